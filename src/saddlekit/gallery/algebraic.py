"""Families given by formulas: steps of quadratic programs, and the dense model family."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from saddlekit.errors import InputError
from saddlekit.gallery.problem import Array, Problem, pose


def cvxqp(size: int, seed: int = 0, *, ratio: float = 0.5, spread: float = 2.0) -> Problem:
    """An interior-point step on a problem of CUTEst's CVXQP type, with m = ``ratio`` n.

    With indices from 1 and modulo n, the objective is Σ (i/2) (xᵢ + x₂ᵢ + x₃ᵢ)² and constraint
    i is on xᵢ + 2 x₄ᵢ + 3 x₅ᵢ. CVXQP1, 2 and 3 have the ratios 1/2, 1/4 and 3/4.
    """
    n = max(round(size / (1 + ratio)), 10)

    def combinations(count: int, strides: list[int], weights: list[float]) -> sp.csr_array:
        columns = (np.outer(np.arange(1, count + 1), strides).ravel() - 1) % n
        rows = np.arange(count).repeat(len(strides))
        return sp.csr_array((np.tile(weights, count), (rows, columns)), shape=(count, n))

    terms = combinations(n, [1, 2, 3], [1.0, 1.0, 1.0])
    P = terms.T @ sp.diags_array(np.arange(1.0, n + 1)) @ terms
    A = combinations(round(ratio * n), [1, 4, 5], [1.0, 2.0, 3.0])
    return _step("cvxqp", P, A, seed, spread)


def cont(size: int, seed: int = 0, *, alpha: float = 0.01, spread: float = 2.0) -> Problem:
    """An interior-point step on a problem of CUTEst's CONT type: boundary control on a square.

    The five-point Laplacian ties the states inside to the controls on the four sides. The
    objective weighs a state by h² and a control by ``alpha`` h.
    """
    cells = max(round((size / 2) ** 0.5), 3)
    shape = cells - 1, cells + 1
    second = sp.diags_array([-1.0, 2.0, -1.0], offsets=[0, 1, 2], shape=shape)
    inner = sp.eye_array(*shape, k=1)
    A = sp.kron(second, inner, format="csr") + sp.kron(inner, second, format="csr")
    weights = np.full((cells + 1, cells + 1), alpha / cells)
    weights[1:-1, 1:-1] = 1 / cells**2
    used = np.unique(A.indices)  # all but the corners
    return _step("cont", sp.diags_array(weights.ravel()[used]), A[:, used], seed, spread)


def _step(name: str, P: Any, A: Any, seed: int, spread: float) -> Problem:
    """Pose the step with H = P + diag(10^U(−spread, spread)), the barrier's curvature."""
    rng = np.random.default_rng(seed)
    barrier = 10 ** rng.uniform(-spread, spread, P.shape[0])
    return pose(name, P + sp.diags_array(barrier), A, rng)


def model(n: int, m: int, kappa_H: float = 100.0, kappa_A: float = 100.0, seed: int = 0) -> Problem:
    """A dense system with prescribed condition numbers, and H positive definite.

    H and A have random orthogonal factors, and singular values that fall geometrically from 1.

    Parameters
    ----------
    n, m : int
        The numbers of primal unknowns and of constraints, with 0 < m <= n.
    kappa_H, kappa_A : float
        The condition numbers of H and of A.
    seed : int
        Draws the orthogonal factors and the loads.

    Returns
    -------
    Problem
    """
    if not 0 < m <= n:
        raise InputError(f"the model family needs 0 < m <= n, not m = {m} and n = {n}")
    if not (kappa_H >= 1 and kappa_A >= 1):
        raise InputError(f"condition numbers are at least 1, not {kappa_H} and {kappa_A}")
    rng = np.random.default_rng(seed)

    def orthonormal(rows: int, columns: int) -> Array:
        Q, R = np.linalg.qr(rng.standard_normal((rows, columns)))
        return np.asarray(Q * np.sign(R.diagonal()))

    Q, U, V = orthonormal(n, n), orthonormal(m, m), orthonormal(n, m)
    H = (Q * np.geomspace(1, 1 / kappa_H, n)) @ Q.T
    A = (U * np.geomspace(1, 1 / kappa_A, m)) @ V.T
    f, g = rng.standard_normal(n), rng.standard_normal(m)
    return Problem("model", sp.csr_array((H + H.T) / 2), sp.csr_array(A), None, f, g)
