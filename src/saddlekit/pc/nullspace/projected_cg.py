"""Projected conjugate gradients, as a plain algorithm on callables.

It solves [H Aᵀ; A −C] [x; y] = [f; g] by CG on the equivalent problem

    min ½ xᵀHx + ½ wᵀCw − fᵀx   subject to   A x − C w = g,

whose multiplier y tends to w. The constraint preconditioner [G Aᵀ; A −C] keeps every iterate
feasible, so no basis of null(A) is needed, and A itself is never applied.

References
----------
N. I. M. Gould, M. E. Hribar and J. Nocedal, On the solution of equality constrained quadratic
programming problems arising in optimization, SIAM J. Sci. Comput. 23 (2001).

H. S. Dollar, N. I. M. Gould, W. H. A. Schilders and A. J. Wathen, Implicit-factorization
preconditioning and iterative solvers for regularized saddle-point systems, SIAM J. Matrix Anal.
Appl. 28 (2006), for C ≠ 0.
"""

import enum
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from saddlekit.linalg.comm import Array, Comm
from saddlekit.linalg.seam import Operator

# Limits on the curvature along a search direction, relative to the squared residual in G's norm.
_NEGATIVE = -1e-10
_FLAT = 1e-15


class Stop(enum.Enum):
    """Why the iteration ended."""

    CONVERGED = enum.auto()
    MAX_STEPS = enum.auto()
    ZERO_CURVATURE = enum.auto()
    NEGATIVE_CURVATURE = enum.auto()


class Outcome(NamedTuple):
    """How a solve ended.

    After zero or negative curvature, `direction` is the x part p of the search direction [p; q],
    with A p = C q, and `curvature` is pᵀHp + qᵀCq.
    """

    stop: Stop
    steps: int
    direction: Array | None = None
    curvature: float = 0.0


@dataclass(frozen=True)
class ProjectedCG:
    """Projected CG for one system. Each operator writes its result into its second argument.

    Parameters
    ----------
    comm : Comm
        The ranks that share the vectors.
    n : int
        The number of entries of x on this rank. A whole vector is [x; y].
    H, G : callable
        Products with H and with its approximation G, both symmetric. G is definite on null(A).
    project : callable
        The inverse of [G Aᵀ; A −C], on whole vectors.
    C : callable, optional
        The product with a semidefinite C. None stands for zero.
    """

    comm: Comm
    n: int
    H: Operator
    G: Operator
    project: Operator
    C: Operator | None = None

    def solve(
        self, b: Array, out: Array, rtol: float, max_steps: int, weights: Array | None = None
    ) -> Outcome:
        """Solve for b = [f; g], and leave the last iterate [x; y] in `out`.

        Parameters
        ----------
        b, out : ndarray
            The right-hand side, and room for the solution.
        rtol : float
            The relative residual at which to stop.
        max_steps : int
            The most steps. Each takes one product with H, one projection and two reductions.
        weights : ndarray, optional
            With them the residual is measured in the 2-norm of its weighted rows, against that
            of b. Otherwise it is measured in the preconditioner's norm, which is free of units.

        Returns
        -------
        Outcome
        """
        comm, n, C = self.comm, self.n, self.C
        x, y = out[:n], out[n:]
        residual, projected = np.zeros((2, b.size))
        r, Ca, d, v = residual[:n], residual[n:], projected[:n], projected[n:]
        p, Hp = np.zeros((2, n))
        a, q, Cq = np.zeros((3, y.size if C else 0))  # a is y − w, and q the direction of w

        self.project(b, out)
        self.G(x, r)
        target = rtol**2 * (comm.dot(x, r) if weights is None else comm.norm(weights * b) ** 2)
        self.H(x, Hp)
        r -= Hp
        rho = 1.0
        for step in range(max_steps):
            # The residual update of Gould, Hribar and Nocedal: the part of r in range(Aᵀ) moves
            # into y, so that the next projection's rounding is relative to what remains.
            self.project(residual, projected)
            y += v
            self.G(d, r)
            sums = [r @ d]
            if C:
                a += v
                C(a, Ca)
                sums[0] += a @ Ca
            if weights is not None:
                rows = slice(None if C else n)
                weighted = weights[rows] * residual[rows]
                sums.append(weighted @ weighted)
            totals = comm.sum(sums)
            before, rho, remaining = rho, totals[0], totals[-1]
            if weights is None and not step:
                target = max(target, rtol**2 * rho)
            if not remaining > target:
                return Outcome(Stop.CONVERGED, step)

            p *= rho / before
            p += d
            self.H(p, Hp)
            if C:
                q *= rho / before
                q += a
                C(q, Cq)
            curvature = float(comm.sum(p @ Hp + q @ Cq))
            if not curvature > _FLAT * rho:
                negative = curvature < _NEGATIVE * rho
                stop = Stop.NEGATIVE_CURVATURE if negative else Stop.ZERO_CURVATURE
                return Outcome(stop, step, p, curvature)
            alpha = rho / curvature
            x += alpha * p
            r -= alpha * Hp
            if C:
                a -= alpha * q
                Ca -= alpha * Cq
        return Outcome(Stop.MAX_STEPS, max_steps)
