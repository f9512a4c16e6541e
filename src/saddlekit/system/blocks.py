"""K as a 2×2 grid of distributed matrices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saddlekit.linalg.comm import Array, Comm, Layout
from saddlekit.linalg.matrix import Matrix


@dataclass(frozen=True, eq=False)
class Blocks:
    """K = [H B; A −C], where usually B = Aᵀ. A rank's vectors hold its x and then its y."""

    H: Matrix
    B: Matrix
    A: Matrix
    C: Matrix

    @classmethod
    def unsplit(cls, K: Matrix) -> Blocks:
        """All of K as the leading block."""
        x, y = K.rows, Layout(K.comm, 0)
        return cls(K, Matrix.zeros(x, y), Matrix.zeros(y, x), Matrix.zeros(y, y))

    @classmethod
    def split(cls, K: Matrix, x: Array, y: Array) -> Blocks:
        """The blocks of K for these local rows of x and of y."""
        fields = [(rows, Layout(K.comm, rows.size)) for rows in (x, y)]
        (H, B), (A, D) = (K.select(*field, fields) for field in fields)
        return cls(H, B, A, D * -1)

    @property
    def comm(self) -> Comm:
        return self.H.comm

    @property
    def n(self) -> int:
        """The length of x on all ranks together."""
        return self.H.rows.total

    @property
    def m(self) -> int:
        """The length of y on all ranks together."""
        return self.C.rows.total

    @property
    def size(self) -> int:
        """The number of rows on this rank."""
        return self.H.rows.size + self.C.rows.size

    @property
    def nnz(self) -> int:
        return self.H.nnz + self.B.nnz + self.A.nnz + self.C.nnz

    @cached_property
    def diagonal(self) -> Array:
        return np.concatenate([self.H.diagonal, -self.C.diagonal])

    @cached_property
    def lengths(self) -> Array:
        """The number of entries in each row."""
        return np.concatenate([self.H.lengths + self.B.lengths, self.A.lengths + self.C.lengths])

    @property
    def K(self) -> Matrix:
        """The blocks as one matrix. This is a copy, which is not kept."""
        return Matrix.stack([[self.H, self.B], [self.A, self.C * -1]]) if self.m else self.H

    def parts(self, z: Array) -> tuple[Array, Array]:
        """Views of the x and the y in `z`."""
        return z[: self.H.rows.size], z[self.H.rows.size :]

    def noise(self, seed: int) -> Array:
        """A random vector that does not depend on the number of ranks."""
        return np.concatenate([self.H.rows.noise(2 * seed), self.C.rows.noise(2 * seed + 1)])

    def apply(self, z: Array, out: Array | None = None) -> Array:
        """K z."""
        out = np.empty_like(z) if out is None else out
        (x, y), (f, g) = self.parts(z), self.parts(out)
        self.B.apply(y, f, base=self.H.apply(x, f))
        self.A.apply(x, g)
        if self.C.nnz:
            self.C.apply(y, g, -1.0, base=g)
        return out

    def apply_transpose(self, z: Array) -> Array:
        """Kᵀ z."""
        x, y = self.parts(z)
        top = self.H.apply_transpose(x) + self.A.apply_transpose(y)
        return np.concatenate([top, self.B.apply_transpose(x) - self.C.apply_transpose(y)])

    def extended_product(self, z: Array) -> Array:
        """K z in extended precision."""
        (x, y), (high, low) = self.parts(z), np.zeros((2, z.size))
        top, bottom = zip(self.parts(high), self.parts(low), strict=True)
        for M, v, sums in (
            (self.H, x, top),
            (self.B, y, top),
            (self.A, x, bottom),
            (self.C, -y, bottom),
        ):
            if M.nnz:
                M.add_exactly(v, *sums)
        return high.astype(np.longdouble) + np.nan_to_num(low, posinf=0, neginf=0)

    def magnitude(self, z: Array) -> Array:
        """|K| |z|, the scale of the rounding errors in K z."""
        return Blocks(abs(self.H), abs(self.B), abs(self.A), abs(self.C) * -1).apply(np.abs(z))

    def transposed(self) -> Blocks:
        return Blocks(*(block.transposed() for block in (self.H, self.A, self.B, self.C)))

    def scaled_rows(self, factors: Array) -> Blocks:
        """diag(factors) K."""
        top, bottom = self.parts(factors)
        return Blocks(*_scaled_rows(top, self.H, self.B), *_scaled_rows(bottom, self.A, self.C))

    def plus_diagonal(self, values: Array) -> Blocks:
        """[H + diag(values of x), B; A, −(C + diag(values of y))]."""
        H, C = (
            M.plus_diagonal(v) if self.comm.any(v) else M
            for M, v in zip((self.H, self.C), self.parts(values), strict=True)
        )
        return Blocks(H, self.B, self.A, C)


def _scaled_rows(factors: Array, left: Matrix, right: Matrix) -> tuple[Matrix, Matrix]:
    """Two blocks with scaled rows, fit for many products. A common factor needs no copy."""
    common = left.comm.min(factors)
    if left.comm.any(factors != common):
        return left.scaled(factors).evaluated(), right.scaled(factors).evaluated()
    return (left, right) if common in (1, np.inf) else (left * common, right * common)
