"""Flexible GMRES with its vectors in single precision, which no library offers beside double.

A round of it gains a few digits at half the memory traffic, and iterative refinement supplies the
rest (Turner and Walker, SIAM J. Sci. Stat. Comput. 13, 1992). Three things make up for the digits:

- Gram–Schmidt is the modified form, with one reduction for all inner products (Świrydowicz, Langou,
  Ananthan, Yang and Thomas, Numer. Linear Algebra Appl. 28, 2021).
- A product whose rounding errors would spoil the round is made in double precision (Simoncini and
  Szyld, SIAM J. Sci. Comput. 25, 2003).
- A restart keeps the slowest modes, as harmonic Ritz vectors (Carvalho, Gratton, Lago and Vasseur,
  SIAM J. Matrix Anal. Appl. 32, 2011).
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dtrsv

from saddlekit.linalg.comm import Array, Comm
from saddlekit.linalg.compact import SINGLE
from saddlekit.linalg.compiler import Kernel, Scalars, ScalarsOut, Work
from saddlekit.linalg.lanes import aligned, fma, lane, load, zeros
from saddlekit.linalg.seam import Krylov, Operator, Watch

Product = Callable[[Array, Array, bool], None]
"""Writes K times the first vector into the second; by way of double precision if told so."""

_NOISE = 2 * float(np.finfo(SINGLE).eps)  # the error of a product, relative to its terms
_LEAST_GAIN = 1e-3  # of a round; a product that would allow less is made in double precision
_SHORT, _KEPT = 18, 6  # the vectors at which the method restarts, and those that it keeps
_SLOW = 0.1  # but it goes on to `Krylov.restart` until the residual has fallen by this
_LANES, _CHUNK = 16, 4096  # a chunk of two vectors stays in the first cache
_ANY_MATRIX = (np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty(0))


@partial(Kernel, work=SINGLE, real=True)
def _inner_products(basis: Work, count: int, sums: ScalarsOut) -> None:
    """Add to `sums` the products of each of `count` vectors with the last two, in one pass."""
    size = basis.size // count
    before, last = basis[max(count - 2, 0) * size :], basis[(count - 1) * size :]
    for start in range(0, size, _CHUNK):
        for j in range(count):
            first = second = third = fourth = zeros(basis, _LANES)
            for i in range(start, min(start + _CHUNK, size), 2 * _LANES):
                u, v = load(basis, j * size + i, _LANES), load(basis, j * size + i + _LANES, _LANES)
                first = fma(u, load(before, i, _LANES), first)
                second = fma(u, load(last, i, _LANES), second)
                third = fma(v, load(before, i + _LANES, _LANES), third)
                fourth = fma(v, load(last, i + _LANES, _LANES), fourth)
            first, second = fma(1, first, third), fma(1, second, fourth)
            for k in range(_LANES):
                sums[j] += lane(first, k)
                sums[count + j] += lane(second, k)


@partial(Kernel, work=SINGLE, real=True)
def _add_combination(basis: Work, size: int, weights: Scalars, x: ScalarsOut) -> None:
    """Add to `x` a combination of vectors that lie `size` apart, in double precision."""
    for start in range(0, x.size, _CHUNK):
        part = x[start : start + _CHUNK]
        for j in range(weights.size):
            vector, weight = basis[j * size + start :], weights[j]
            for i in range(part.size):
                part[i] += weight * vector[i]


class SingleGMRES:
    """Rounds with one K and one preconditioner M. Each starts with the modes of the one before.

    The method keeps K Z = V Qᵀ R, with Z = M V G: V is orthonormal, Q holds the Givens rotations,
    R is triangular, and G is the identity but for the kept modes. The vectors are rows of `_V` and
    `_Z`, whose pages cost nothing until a step reaches them.

    Parameters
    ----------
    comm
        The ranks that share the vectors.
    sensitivity
        What turns a vector z into the size of the terms of K z, entry by entry.
    """

    def __init__(self, comm: Comm, sensitivity: Array) -> None:
        self._comm, self._sensitivity = comm, sensitivity.astype(SINGLE)
        most, padded = Krylov.restart, (sensitivity.size // (2 * _LANES) + 1) * 2 * _LANES
        self._V, self._Z = aligned((2, most + 1, padded), SINGLE)
        self._noise = np.zeros(most)  # the rounding error of each K z
        self._size, self._precise = 0, False
        self._start(np.eye(most + 1, most))

    def solve(
        self, how: Krylov, K: Product, M: Operator, b: Array, watch: Watch | None
    ) -> tuple[Array, int]:
        """As `Backend.iterate`, but it also ends where rounding hides the residual."""
        V, Z, n, size = self._V, self._Z, b.size, self._comm.norm(b)
        x, steps, residual, floor = np.zeros(n), 0, 1.0, _NOISE
        self._keep_modes(b / size)
        while True:
            k, first = self._size, residual
            while True:
                M(V[k, :n], Z[k, :n])
                scaled = self._sensitivity * Z[k, :n]
                noise = _NOISE * math.sqrt(self._comm.dot(scaled, scaled))
                precise = noise * residual > _LEAST_GAIN
                K(Z[k, :n], V[k + 1, :n], precise)
                self._noise[k], self._precise = 0 if precise else noise, self._precise or precise
                steps += 1
                if not self._extend():
                    return self._solution(x, size), steps
                k, residual = k + 1, abs(self._g[k + 1])
                hidden = math.hypot(floor, *self._coordinates() * self._noise[:k])
                done = residual <= max(how.rtol, hidden) or steps >= how.max_it
                solution = partial(self._solution, x, size)
                if done or (watch and watch(steps, residual, solution)):
                    return solution(), steps
                short = k >= _SHORT and residual < _SLOW * first and not self._precise
                if short or k == Krylov.restart:
                    break
            x, floor = self._solution(x, size), hidden
            self._keep_modes(None)

    def _coordinates(self) -> Array:
        k = self._size
        return dtrsv(self._R[:k, :k], self._g[:k]) if k else np.empty(0)

    def _solution(self, start: Array, size: float) -> Array:
        x, Z = start.copy(), self._Z
        _add_combination.compiled_for(_ANY_MATRIX)(
            Z.ravel(), Z.shape[1], size * self._coordinates(), x
        )
        return x

    def _orthogonalise(self, k: int) -> Array:
        """Make vector k the next of the basis, and return its coordinates."""
        V, comm, sums = self._V, self._comm, np.zeros(2 * k + 2)
        column = sums[k + 1 :]
        if k:
            _inner_products.compiled_for(_ANY_MATRIX)(V[: k + 1].ravel(), k + 1, sums)
            sums[:] = comm.sum(sums)
            self._overlaps[k - 1, : k - 1] = sums[: k - 1]
            column[:k] = dtrsv(self._overlaps[:k, :k], column[:k], lower=True)
            V[k] -= column[:k].astype(SINGLE) @ V[:k]
        column[k] = math.sqrt(comm.dot(V[k], V[k]))
        V[k] /= SINGLE.type(column[k] or 1)
        return column

    def _extend(self) -> bool:
        """Take in the newest product; false if it adds nothing or is not finite."""
        k, Q, g = self._size, self._Q, self._g
        column = self._orthogonalise(k + 1)
        column[: k + 1] = Q[: k + 1, : k + 1] @ column[: k + 1]
        pivot = math.hypot(*column[k:])
        if not 0 < pivot < math.inf:
            return False
        c, s = column[k:] / pivot
        rotation = np.array([[c, s], [-s, c]])
        Q[k : k + 2], g[k : k + 2] = rotation @ Q[k : k + 2], rotation @ g[k : k + 2]
        self._R[:k, k], self._R[k, k], self._size = column[:k], pivot, k + 1
        return True

    def _keep_modes(self, r: Array | None) -> None:
        """Restart for the residual `r`; None stands for the present one."""
        V, Z, k, most = self._V, self._Z, self._size, Krylov.restart
        G, kept = np.eye(most + 1, most), 0
        if k:
            Q, R, images = self._Q[: k + 1, : k + 1], self._R[:k, :k], self._modes()
            sources, kept = scipy.linalg.solve_triangular(R, images), images.shape[1]
            new = np.vstack([images.T @ Q[:k], Q[k] * np.sign(self._g[k])])
            G[: kept + 1, :kept] = new @ self._G[: k + 1, :k] @ sources
            self._noise[:kept] = np.sqrt(self._noise[:k] ** 2 @ sources**2)
            new[kept] *= abs(self._g[k])
            _recombine(V[: k + 1], new)
            _recombine(Z[:k], sources.T)
        if r is not None:
            V[kept, : r.size] = r
        self._size = kept
        self._start(G)
        self._g[: kept + 1] = self._orthogonalise(kept)

    def _start(self, G: Array) -> None:
        self._G, self._g, self._precise = G, np.zeros(len(G)), False
        self._overlaps, self._Q, self._R = np.eye(len(G)), np.eye(len(G)), np.eye(len(G))

    def _modes(self) -> Array:
        """K Z times the harmonic Ritz vectors nearest zero: orthonormal columns, in the basis V Qᵀ.

        There are none if rounding a combination of Z would undo a precise product.
        """
        k, count = self._size, min(_KEPT, self._size // 3)
        if self._precise or not count:
            return np.empty((k, 0))
        projected = self._Q[:k, : k + 1] @ self._G[: k + 1, :k]
        inverse = scipy.linalg.solve_triangular(self._R[:k, :k], projected.T, trans="T").T
        values, vectors = np.linalg.eig(inverse)
        sizes = np.abs(values)
        wanted = sizes >= np.sort(sizes)[-count]  # which keeps a complex pair together
        parts = np.where(values.imag < 0, vectors.imag, vectors.real)
        return self._comm.broadcast(np.linalg.qr(parts[:, wanted])[0])


def _recombine(vectors: Array, weights: Array) -> None:
    """Replace the first vectors by these combinations of all, a chunk at a time."""
    weights = weights.astype(SINGLE)
    for start in range(0, vectors.shape[1], _CHUNK):
        part = vectors[:, start : start + _CHUNK]
        part[: len(weights)] = weights @ part
