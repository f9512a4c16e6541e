"""saddlekit.minimize against scipy's trust-constr, on sparse problems with exact derivatives.

Both get the same functions, start and tolerance, and run on scipy, in a fresh process each. The
optimality of their answers is recomputed here. Memory is the peak that the call adds, from /proc.

    python examples/benchmarks/minimize.py [--sizes 12500 50000] [--problems control chain]
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import scipy.optimize
import scipy.sparse as sp
from scipy.optimize import NonlinearConstraint

import saddlekit

TOLERANCE = 1e-8


def control(size):
    """min ½‖u − d‖² + (α/2)‖q‖² subject to −Δu + u³ = q, by five-point differences."""
    grid = int(np.ceil((size / 2) ** 0.5))
    m, h = grid**2, 1 / (grid + 1)
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(grid, grid))
    L = sp.kronsum(line, line, format="csr") / h**2
    t = np.pi * h * np.arange(1, grid + 1)
    target = np.append(3 * np.outer(np.sin(t), np.sin(2 * t)).ravel(), np.zeros(m))
    weights = np.repeat([1.0, 1e-4], m)
    constraint = NonlinearConstraint(
        lambda x: L @ x[:m] + x[:m] ** 3 - x[m:],
        0,
        0,
        lambda x: sp.hstack([L + sp.diags_array(3 * x[:m] ** 2), -sp.eye_array(m)], format="csr"),
        lambda x, v: sp.diags_array(np.append(6 * x[:m] * v, np.zeros(m)), format="csr"),
    )
    return {
        "fun": lambda x: weights @ (x - target) ** 2 / 2,
        "x0": np.zeros(2 * m),
        "jac": lambda x: weights * (x - target),
        "hess": lambda x: sp.diags_array(weights, format="csr"),
        "constraints": constraint,
    }


def chain(size):
    """Unit vectors in the plane, tied by springs and pulled by a rough field: an XY spin chain."""
    m = size // 2
    D = sp.kron(sp.eye_array(m - 1, m) - sp.eye_array(m - 1, m, k=1), sp.eye_array(2), format="csr")
    H = sp.csr_array(100 * D.T @ D)
    field = (np.random.default_rng(0).normal(size=(m, 2)) + np.array([0.5, 0])).ravel()
    constraint = NonlinearConstraint(
        lambda x: (x[::2] ** 2 + x[1::2] ** 2 - 1) / 2,
        0,
        0,
        lambda x: sp.csr_array((x.copy(), np.arange(2 * m), np.arange(0, 2 * m + 1, 2))),
        lambda x, v: sp.diags_array(np.repeat(v, 2), format="csr"),
    )
    return {
        "fun": lambda x: x @ (H @ x) / 2 - field @ x,
        "x0": np.tile([0.0, 1.0], m),
        "jac": lambda x: H @ x - field,
        "hess": lambda x: H,
        "constraints": constraint,
    }


PROBLEMS = {"control": control, "chain": chain}
ENTRANTS = {
    "saddlekit": saddlekit.minimize,
    "trust-constr": partial(scipy.optimize.minimize, method="trust-constr"),
}


def megabytes(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def run(entrant, name, size, limit):
    """One line of the table. A small problem goes first, so no library loads on the clock."""

    def solve(problem):
        deadline = time.perf_counter() + limit
        return ENTRANTS[entrant](
            **problem,
            callback=lambda x, state: time.perf_counter() > deadline,
            options={"gtol": TOLERANCE, "maxiter": 10**6},
        )

    solve(PROBLEMS[name](50))
    problem = PROBLEMS[name](size)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, started = megabytes("VmRSS"), time.perf_counter()
    result = solve(problem)
    seconds, memory = time.perf_counter() - started, megabytes("VmHWM") - before

    x, constraint = result.x, problem["constraints"]
    optimality = np.abs(problem["jac"](x) + constraint.jac(x).T @ result.v[0]).max()
    violation = np.abs(constraint.fun(x)).max()
    return x.size, seconds, memory, result.nit, problem["fun"](x), optimality, violation


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[12_500, 50_000])
    parser.add_argument("--problems", choices=PROBLEMS, nargs="+", default=list(PROBLEMS))
    parser.add_argument("--entrants", choices=ENTRANTS, nargs="+", default=list(ENTRANTS))
    parser.add_argument("--limit", type=float, default=300, help="seconds for one run")
    arguments = parser.parse_args()
    print(
        "| Problem | Unknowns | Solver | Seconds | MB | Steps | f | Optimality | Violation | Met |"
    )
    print("|---" * 10 + "|")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for name in arguments.problems:
            for size in arguments.sizes:
                for entrant in arguments.entrants:
                    job = pool.submit(run, entrant, name, size, arguments.limit)
                    n, seconds, memory, steps, f, *errors = job.result()
                    print(
                        f"| {name} | {n:,} | {entrant} | {seconds:.2f} | {memory:.0f} | {steps} | "
                        f"{f:.10g} | {errors[0]:.0e} | {errors[1]:.0e} | "
                        f"{'yes' if max(errors) <= TOLERANCE else 'no'} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
