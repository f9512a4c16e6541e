"""Recover a field and its source from 36 noisy sensors, with error bars, on any number of ranks.

The field obeys −Δu + κu³ = q on the unit square and vanishes on its edge. The prior on the source
is white noise, q = (s/h) w with w ~ N(0, I). The objective ½‖(u[sensors] − data)/σ‖² + ½‖w‖² is
the negative log posterior, so the covariance is its Laplace approximation. The default grid has
204,800 unknowns and 102,400 constraints.

    mpiexec -n 2 python examples/optimize/source_inversion.py [--grid 320] [--output FILE.png]
"""

import argparse
import time

import numpy as np
import scipy.sparse as sp
from petsc4py import PETSc
from scipy.optimize import NonlinearConstraint

import saddlekit

KAPPA, STRENGTH, SIGMA = 50.0, 8.0, 0.02
COMM = PETSc.COMM_WORLD


def truth(x, y):
    """The field that the sensors measure."""
    return np.sin(np.pi * x) * np.sin(np.pi * y) * (0.5 + 0.5 * np.cos(2 * np.pi * x))


def mat(rows, columns):
    """The Mat of which this rank owns these rows, and so many columns."""
    rows = sp.csr_array(rows)
    csr = rows.indptr.astype(PETSc.IntType), rows.indices.astype(PETSc.IntType), rows.data
    return PETSc.Mat().createAIJ(((rows.shape[0], None), (columns, None)), csr=csr, comm=COMM)


def vec(values):
    """The Vec of which this rank owns these values."""
    return PETSc.Vec().createWithArray(values, (values.size, None), comm=COMM)


class Inversion:
    """Node k holds u in entry 2k and w in entry 2k + 1. A rank owns consecutive nodes."""

    def __init__(self, grid):
        self.h = h = 1 / (grid + 1)
        first, last = (grid**2 * r // COMM.size for r in (COMM.rank, COMM.rank + 1))
        self.nodes, self.columns = np.arange(first, last), 2 * grid**2
        i, j = divmod(self.nodes, grid)

        self.lines = np.rint(np.arange(1, 7) / 7 / h).astype(int) - 1
        sensed = np.isin(i, self.lines) & np.isin(j, self.lines)
        noise = np.random.default_rng(1).normal(0, SIGMA, (6, 6))
        self.readings = truth(*np.meshgrid(*[(self.lines + 1) * h] * 2)) + noise
        self.precision = np.column_stack([sensed / SIGMA**2, np.ones(i.size)]).ravel()
        self.data = np.zeros(self.precision.size)
        self.data[::2][sensed] = self.readings[
            np.searchsorted(self.lines, i[sensed]), np.searchsorted(self.lines, j[sensed])
        ]

        self.linear = self.entries(4.0) + self.entries(-STRENGTH * h, 1)
        for inside, step in ((i > 0, -grid), (i < grid - 1, grid), (j > 0, -1), (j < grid - 1, 1)):
            self.linear += self.entries(-1.0 * inside, 2 * step)
        self.L = mat(self.linear, self.data.size)

    def entries(self, values, offset=0):
        """A row for each node, with its value `offset` columns after that of its u."""
        rows, columns = np.arange(self.nodes.size), (2 * self.nodes + offset) % self.columns
        return sp.csr_array((values + 0.0 * rows, (rows, columns)), (rows.size, self.columns))

    def diagonal(self, values):
        shape = values.size, self.columns
        return mat(sp.diags_array(values, offsets=2 * self.nodes[0], shape=shape), values.size)

    def fun(self, x):
        misfit = x - vec(self.data)
        gradient = misfit * vec(self.precision)
        return gradient.dot(misfit) / 2, gradient

    def hess(self, x):
        return self.diagonal(self.precision)

    def state(self, x):
        """h² (−Δu + κu³ − q)."""
        return self.L @ x + vec(KAPPA * self.h**2 * x.array_r[::2] ** 3)

    def state_jac(self, x):
        cubic = self.entries(3 * KAPPA * self.h**2 * x.array_r[::2] ** 2)
        return mat(self.linear + cubic, self.data.size)

    def state_hess(self, x, v):
        values = np.zeros(self.data.size)
        values[::2] = 6 * KAPPA * self.h**2 * x.array_r[::2] * v.array_r
        return self.diagonal(values)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--grid", type=int, default=320)
    parser.add_argument("--output", default="source_inversion.png")
    arguments = parser.parse_args()
    grid, problem = arguments.grid, Inversion(arguments.grid)

    started = time.perf_counter()
    result = saddlekit.minimize(
        problem.fun,
        vec(np.zeros(problem.data.size)),
        jac=True,
        hess=problem.hess,
        constraints=NonlinearConstraint(problem.state, 0, 0, problem.state_jac, problem.state_hess),
        tau=np.inf,  # the objective holds the whole prior
        ctol=1e-12,
        solver={"method": "direct"},  # one factorisation then serves all the error bars
        disp=True,
    )
    if not result.success:
        raise SystemExit(result.message)
    solved = time.perf_counter()

    # Error bars along a line of sensors: at each sensor, and at the thirds between them.
    row, columns = problem.lines[2], np.rint(np.arange(1, 21) / 21 / problem.h).astype(int) - 1
    wanted = 2 * (row * grid + columns)
    deviation = np.sqrt(result.belief.variances(wanted))
    finished = time.perf_counter()
    start, stop = result.x.getOwnershipRange()
    owned = result.x.array_r[wanted[(start <= wanted) & (wanted < stop)] - start]
    estimate = np.concatenate(COMM.tompi4py().allgather(owned))
    if COMM.rank:
        return

    x, y = (columns + 1) * problem.h, (row + 1) * problem.h
    covered = np.count_nonzero(np.abs(estimate - truth(x, y)) <= 2 * deviation)
    print(f"{result.x.size} unknowns on {COMM.size} ranks: {result.nit} steps", end=" ")
    print(f"in {solved - started:.1f} s, {x.size} error bars in {finished - solved:.1f} s")
    print(f"σ from {deviation.min():.4f} to {deviation.max():.4f}; {covered} hold the truth in 2σ")
    plot(problem, x, y, estimate, deviation, arguments.output)


def plot(problem, x, y, estimate, deviation, output):
    import matplotlib.pyplot as plt  # only one rank needs it

    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    fine = np.linspace(0, 1, 200)
    axes.plot(fine, truth(fine, y), "0.5", label="truth")
    axes.errorbar(x, estimate, 2 * deviation, fmt="o", ms=4, capsize=3, label="estimate ± 2σ")
    axes.plot((problem.lines + 1) * problem.h, problem.readings[2], "rx", label="sensors", zorder=3)
    axes.set(xlabel="x", ylabel="u", title=f"The field along y = {y:.2f}")
    axes.legend()
    figure.savefig(output, dpi=110)


if __name__ == "__main__":
    main()
