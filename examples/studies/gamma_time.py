"""The default γ, estimate included, against a sweep of given γ, in time at 100,000 unknowns.

It runs on PETSc if petsc4py is installed. Each time is the least processor time of five.
"""

import math
import time
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from presenting import panels, save, table
from sweep import floor

import saddlekit
from saddlekit import gallery

SIZE = 100_000
CASES = {
    "tied3d": ("amg", np.logspace(-0.5, 2.5, 7)),
    "stokes_mac": ("amg", np.logspace(-1.5, 0.5, 5)),
    "darcy2d": ("direct", np.logspace(4, 12, 9)),
    "cont": ("direct", np.logspace(8, 13, 6)),
}


class Timing(NamedTuple):
    seconds: float
    gamma: float
    steps: int


def timed(p: gallery.Problem, operands: Any, **options: Any) -> Timing:
    """Set-up and solve to 1e-8; a solve that needs over 200 steps counts as endless."""
    options |= {"method": "augmented", "max_it": 200}
    started = time.process_time()
    try:
        if operands:
            result = saddlekit.solve_assembled(*operands, **options)
        else:
            hints = {"block_size": p.block_size, "near_nullspace": p.near_nullspace}
            result = saddlekit.solve(p.H, p.A, p.f, p.g, p.C, **hints, **options)
    except saddlekit.ConvergenceError as failure:
        return Timing(math.inf, failure.result.gamma, failure.result.iterations)
    return Timing(time.process_time() - started, result.gamma, result.iterations)


def main() -> None:
    axes, rows = panels(2), []
    for name, (inner, gammas) in CASES.items():
        p = gallery.build(name, SIZE)
        operands = find_spec("petsc4py") and p.to_petsc()
        rounds = [
            [timed(p, operands, h_solver=inner, gamma=g) for g in (None, *gammas)] for _ in range(5)
        ]
        default, *sweep = map(min, zip(*rounds, strict=True))
        seconds, best = np.array([t.seconds for t in sweep]), min(sweep)
        shown = [f"{t.seconds:.3f} s, γ = {t.gamma:.2g}, {t.steps} steps" for t in (default, best)]
        ends = "{:.2g} to {:.2g}".format(*floor(gammas, seconds))
        rows.append([name, inner, *shown, f"{default.seconds / best.seconds:.2f}", ends])
        ax = axes[int(inner == "direct")]
        (line,) = ax.semilogx(gammas, seconds / best.seconds, ".-", label=name)
        ax.plot(default.gamma, default.seconds / best.seconds, "*", ms=12, c=line.get_c())
        ax.set(title=f"h_solver = {inner}", xlabel="γ (★ the default)", ylabel="time / least")
        ax.set_ylim(0.8, 3)
    table(["system", "inner", "default", "best of the sweep", "ratio", "γ within 1.3×"], rows)
    save(axes, "gamma-time")


if __name__ == "__main__":
    main()
