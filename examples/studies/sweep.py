"""The published measure of work, for saddlekit's preconditioner on a grid of γ, with W = I.

Work is outer steps times the steps of unpreconditioned CG to 1e-10 on H_γ. The outer iteration is
scipy's and has no refinement: MINRES to 1e-14 on the augmented matrix for the diagonal form, and
full GMRES to 1e-10 on the original K for the triangular one.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse.linalg as spla

import saddlekit
from saddlekit.gallery.algebraic import model
from saddlekit.gallery.problem import Array, Problem

GRID = np.logspace(-2, 8, 41)
TARGET = 0.03


def systems(n: int = 12, m: int = 5) -> list[Problem]:
    """24 systems: four values of κ(A), three of κ(H), and two draws of each."""
    cases = itertools.product((10, 1e2, 1e3, 1e4), (10, 1e2, 1e4), range(2))
    return [model(n, m, kappa_H, kappa_A, seed) for seed, (kappa_A, kappa_H, _) in enumerate(cases)]


def exact_smin(p: Problem) -> float:
    """The square of the least singular value of L⁻¹Aᵀ, with H = L Lᵀ."""
    half = np.linalg.solve(np.linalg.cholesky(p.H.toarray()), p.A.T.toarray())
    return float(np.linalg.svd(half, compute_uv=False)[-1] ** 2)


def rule(smin: float, nu: float = TARGET) -> float:
    return nu / ((1 - nu) * smin)


def counted(method: Any, M: Array, b: Array, **settings: Any) -> tuple[int, Array]:
    """The steps that one of scipy's Krylov methods takes, and its answer."""
    steps: list[Any] = []
    x, _ = method(M, b, callback=steps.append, **settings)
    return len(steps), x


def work(p: Problem, gamma: float, form: str = "diag") -> tuple[int, Array]:
    """The work at this γ, and the unrefined answer."""
    n, K, b = p.f.size, p.K.toarray(), p.b
    options = {"gamma": gamma, "weight": "identity", "fact_type": form}
    with saddlekit.Solver(p.H, p.A, method="augmented", **options) as solver:
        inverse = solver.as_preconditioner() @ np.eye(b.size)
    augment = np.eye(b.size)
    augment[:n, n:] = gamma * K[:n, n:]
    augmented = augment @ K
    inner, _ = counted(spla.cg, augmented[:n, :n], p.f, rtol=1e-10, maxiter=10**5)
    if form == "diag":  # split in two, so that MINRES measures in the preconditioner's norm
        values, vectors = np.linalg.eigh(inverse + inverse.T)
        L = vectors * np.sqrt(np.abs(values) / 2)
        M, rhs = L.T @ augmented @ L, L.T @ augment @ b
        # scipy's test is relative to ‖u‖, and ours to ‖rhs‖: move the origin so that they agree.
        origin = rhs - np.linalg.solve(M, rhs)
        outer, u = counted(spla.minres, M, rhs + M @ origin, x0=origin, rtol=1e-14, maxiter=10**4)
        return outer * inner, L @ (u - origin)
    settings = {"rtol": 1e-10, "restart": b.size, "maxiter": 1, "callback_type": "pr_norm"}
    outer, z = counted(spla.gmres, inverse @ K, inverse @ b, **settings)
    return outer * inner, z


@dataclass
class Sweep:
    """One system at every γ of the grid."""

    problem: Problem
    form: str = "diag"

    def __post_init__(self) -> None:
        costs, self.answers = zip(*(work(self.problem, g, self.form) for g in GRID), strict=True)
        self.scores = np.array(costs) / min(costs)
        self.smin = exact_smin(self.problem)

    def score(self, gamma: float) -> float:
        """The work at the nearest γ of the grid, over the least work."""
        return float(self.scores[nearest(gamma)])

    def rule_score(self, nu: float = TARGET) -> float:
        return self.score(rule(self.smin, nu))


def nearest(gamma: float) -> int:
    return int(np.argmin(np.abs(np.log(GRID / gamma))))


def median_and_worst(values: Any) -> str:
    return f"{np.median(values):.3g} / {np.max(values):.3g}"


def best_single(sweeps: list[Sweep]) -> Array:
    """The scores of the one γ whose worst score is least."""
    scores = np.array([sweep.scores for sweep in sweeps])
    return scores[:, scores.max(axis=0).argmin()]


def floor(gammas: Array, costs: Array) -> tuple[float, float]:
    """The ends of the run of γ round the best one whose cost is within 1.3 of the least."""
    best = int(np.argmin(costs))
    outside = np.flatnonzero(costs > 1.3 * costs[best])
    first = outside[outside < best].max(initial=-1) + 1
    return gammas[first], gammas[outside[outside > best].min(initial=costs.size) - 1]
