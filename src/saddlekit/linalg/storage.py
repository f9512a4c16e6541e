"""How a back end stores a matrix and computes with it, and scipy's way of doing so."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from saddlekit.linalg import kernels
from saddlekit.linalg.rows import Array, Block, LocalRows

if TYPE_CHECKING:
    from saddlekit.linalg.comm import Layout


class Storage(ABC):
    """A library's sparse matrix. Every operation is collective, and none changes an operand."""

    borrowed = False  # whether the matrix is the caller's, who may change it at any time

    def __init__(self, local: LocalRows, rows: Layout, cols: Layout) -> None:
        self._local, self.rows, self.cols = local, rows, cols

    def local(self) -> LocalRows:
        """This rank's rows as they are now, without a copy."""
        return self._local

    @staticmethod
    @abstractmethod
    def types(largest: int, scalar: Any) -> tuple[Any, Any]:
        """The index and scalar types that hold indices up to `largest` and such scalars."""

    def mult(self, x: Array, out: Array, scale: Any, base: Array) -> None:
        """Write ``base + scale · M x`` into `out`, which may be `base`. An empty base is zero.

        The kernel does in one pass what takes scipy or PETSc two or three.
        """
        local = self.local()
        for block, part in zip(local.blocks, local.by_block(x), strict=True):
            kernels.product(1)(block.arrays, part, scale, base, out)
            base = out

    @abstractmethod
    def mult_transpose(self, y: Array) -> Array:
        """Mᵀ y."""

    @abstractmethod
    def transposed(self) -> Self:
        """Mᵀ."""

    @abstractmethod
    def times(self, other: Self) -> Self:
        """The product of the two."""

    @abstractmethod
    def select(
        self, rows: Array, layout: Layout, columns: Sequence[tuple[Array, Layout]]
    ) -> list[Self]:
        """See `Matrix.select`."""


class ScipyStorage(Storage):
    """A ``scipy.sparse.csr_array``."""

    @staticmethod
    def types(largest: int, scalar: Any) -> tuple[Any, Any]:
        index = np.int32 if largest <= np.iinfo(np.int32).max else np.int64
        return index, np.result_type(scalar, float)

    @cached_property
    def csr(self) -> Any:
        return self._local.blocks[0].csr

    def mult_transpose(self, y: Array) -> Array:
        return self.csr.T @ y

    def transposed(self) -> Self:
        return self._of(self.csr.T.tocsr(), self.cols, self.rows)

    def times(self, other: Self) -> Self:
        return self._of(self.csr @ other.csr, self.rows, other.cols)

    def select(
        self, rows: Array, layout: Layout, columns: Sequence[tuple[Array, Layout]]
    ) -> list[Self]:
        part = self.csr[as_slice(rows)]
        return [self._of(part[:, as_slice(cols)], layout, target) for cols, target in columns]

    @classmethod
    def _of(cls, matrix: Any, rows: Layout, cols: Layout) -> Self:
        index, _ = cls.types(max(matrix.nnz, *matrix.shape), matrix.dtype)
        return cls(LocalRows((Block.of(matrix, index),)), rows, cols)


def as_slice(indices: Array) -> Any:
    """Consecutive indices as a slice, which is extracted faster."""
    consecutive = indices.size and (np.diff(indices) == 1).all()
    return slice(indices[0], indices[-1] + 1) if consecutive else indices
