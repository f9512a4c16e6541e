"""The Lanczos process, distributed, with full reorthogonalisation.

References
----------
B. N. Parlett, The Symmetric Eigenvalue Problem, SIAM, 1998, chapter 13.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from saddlekit.linalg.comm import Array, Comm

Map = Callable[[Array], Array]

_BREAKDOWN = 1e-15  # a new vector this short, relative to the operator, is only rounding


class Ritz(NamedTuple):
    """The Ritz values after some steps, ascending; each has an eigenvalue within its residual."""

    values: Array
    residuals: Array
    betas: Array  # the norm of each new vector before it was normalised
    coordinates: Array  # of the Ritz vectors in the basis, as columns
    basis: Array
    asymmetry: float  # how far the projected matrix is from symmetric: the error in a product

    @property
    def steps(self) -> int:
        return self.values.size

    @property
    def top(self) -> float:
        """The largest magnitude of a Ritz value."""
        return float(np.abs(self.values).max())

    @property
    def is_invariant(self) -> bool:
        """Whether the basis spans an invariant subspace, so that no further step is possible."""
        return bool(self.betas[-1] <= _BREAKDOWN * self.top)

    def vector(self, i: int) -> Array:
        """The Ritz vector of a value, by its index."""
        return self.coordinates[:, i] @ self.basis

    def share(self, theta: float) -> float:
        """A bound on the unit start vector's component along an eigenvector for `theta`.

        The j-th Lanczos vector is pⱼ(T W) times the start. These are orthonormal, so the square
        of that component is at most 1 / Σ pⱼ(theta)², the Christoffel function. The last
        polynomial is Π (theta − θᵢ) / βᵢ, and the Ritz residuals give the sum of the others.
        """
        with np.errstate(all="ignore"):
            gaps = np.abs(theta - self.values)
            last = np.exp(np.log(gaps / self.betas).sum())
            return float(1 / (last * np.sqrt(1 + np.sum((self.residuals / gaps) ** 2))))


def lanczos(comm: Comm, T: Map, W: Map, start: Array, max_steps: int) -> Iterator[Ritz]:
    """The Ritz values of T W after each step, for T symmetric and W positive definite.

    It ends early at an invariant subspace. A step costs one product with T, and three reductions.

    Parameters
    ----------
    comm : Comm
        The ranks that share the vectors.
    T, W : callable
        The products. The basis is orthonormal in the inner product of W.
    start : ndarray
        This rank's part of a nonzero vector.
    max_steps : int
        The most steps.

    Yields
    ------
    Ritz
    """
    basis = np.empty((min(max_steps, 16), start.size))
    alphas: list[float] = []
    betas: list[float] = []
    v, weighted, asymmetry = start, W(start), 0.0
    beta = comm.dot(v, weighted) ** 0.5
    for k in range(max_steps):
        if k == len(basis):
            basis = np.vstack([basis, np.empty_like(basis)])
        basis[k], known = v / beta, basis[: k + 1]
        v, column = T(weighted / beta), np.zeros(k + 1)
        for _ in range(2):
            overlaps = comm.sum(known @ W(v))
            v, column = v - overlaps @ known, column + overlaps
        weighted = W(v)
        beta = max(comm.dot(v, weighted), 0.0) ** 0.5
        if not np.isfinite(column.sum() + beta):
            return
        alphas.append(column[k])
        column[k - 1 : k] -= betas[-1:]
        asymmetry = np.abs(column[:k]).max(initial=asymmetry)
        values, vectors = scipy.linalg.eigh_tridiagonal(alphas, betas)
        betas.append(beta)
        ritz = Ritz(values, beta * np.abs(vectors[-1]), np.array(betas), vectors, known, asymmetry)
        yield ritz
        if ritz.is_invariant:
            return


def largest(comm: Comm, T: Map, start: Array, rtol: float = 0.02, max_steps: int = 60) -> float:
    """The largest magnitude of an eigenvalue of the symmetric T, from below."""
    top = np.inf
    for ritz in lanczos(comm, T, lambda v: v, start, max_steps):
        i = np.argmax(np.abs(ritz.values))
        top = abs(ritz.values[i])
        if ritz.steps > 2 and ritz.residuals[i] <= rtol * top:
            break
    return float(top)
