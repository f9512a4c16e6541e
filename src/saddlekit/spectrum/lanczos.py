"""The Lanczos process, distributed, with full reorthogonalisation."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg

from saddlekit.backends.comm import Array, Comm

Map = Callable[[Array], Array]


class Ritz(NamedTuple):
    """The Ritz values after some steps, ascending; each has an eigenvalue within its residual."""

    values: Array
    residuals: Array
    vector: Callable[[int], Array]  # the Ritz vector of a value, by its index

    @property
    def steps(self) -> int:
        return self.values.size


def lanczos(comm: Comm, T: Map, W: Map, start: Array, max_steps: int) -> Iterator[Ritz]:
    """The Ritz values of T W after each step, for T symmetric and W positive definite.

    It ends early at an invariant subspace. A step costs one product with T, and three reductions.
    """
    basis = np.empty((min(max_steps, 16), start.size))
    alphas: list[float] = []
    betas: list[float] = []
    v, weighted = start, W(start)
    beta = comm.dot(v, weighted) ** 0.5
    for k in range(max_steps):
        if k == len(basis):
            basis = np.vstack([basis, np.empty_like(basis)])
        basis[k], known = v / beta, basis[: k + 1]
        v, alpha = T(weighted / beta), 0.0
        for _ in range(2):
            overlaps = comm.sum(known @ W(v))
            v, alpha = v - overlaps @ known, alpha + overlaps[k]
        weighted = W(v)
        beta = max(comm.dot(v, weighted), 0.0) ** 0.5
        if not np.isfinite(alpha + beta):
            return
        alphas.append(alpha)
        values, vectors = scipy.linalg.eigh_tridiagonal(alphas, betas)
        yield Ritz(values, beta * np.abs(vectors[-1]), lambda i, V=vectors, Q=known: V[:, i] @ Q)  # type: ignore[misc]
        if beta <= 1e-15 * np.abs(values).max():
            return
        betas.append(beta)


def largest(comm: Comm, T: Map, start: Array, rtol: float = 0.02, max_steps: int = 60) -> float:
    """The largest magnitude of an eigenvalue of the symmetric T, from below."""
    top = np.inf
    for ritz in lanczos(comm, T, lambda v: v, start, max_steps):
        i = np.argmax(np.abs(ritz.values))
        top = abs(ritz.values[i])
        if ritz.steps > 2 and ritz.residuals[i] <= rtol * top:
            break
    return float(top)
