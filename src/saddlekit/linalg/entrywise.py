"""Scalings and functions of a matrix's entries, which are applied only when they are read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from saddlekit.linalg import kernels
from saddlekit.linalg.rows import Array, Ghosts, LocalRows

_FUNCTIONS: dict[int, Any] = {
    kernels.ABSOLUTE: np.abs,
    kernels.SQUARE: np.square,
    kernels.PATTERN: lambda values: values != 0,
}


@dataclass(frozen=True, eq=False)
class EntryMap:
    """Turns each entry M_ij into ``factor · form(left_i M_ij right_j)``. None stands for ones."""

    factor: Any = 1.0
    form: int = kernels.PLAIN
    left: Array | None = None
    right: Array | None = None
    fetched: tuple[Ghosts, Array] | None = None  # `right` at the ghost columns

    @property
    def is_multiple(self) -> bool:
        """Whether it only multiplies by `factor`."""
        return self.form == kernels.PLAIN and self.left is None and self.right is None

    def applied(self, local: LocalRows) -> LocalRows:
        """The mapped rows. Their pattern is that of ``local.entries()``."""
        local, blocks = local.entries(), []
        for block, (left, right) in zip(local.blocks, self._weights(local), strict=True):
            data = block.data
            if left.size or right.size:
                data = np.empty_like(data)
                kernels.scale_entries(block.arrays, left, right, data)
            blocks.append(block.with_data(self._finished(data, fresh=data is not block.data)))
        return LocalRows(tuple(blocks), local.ghosts, counts_zeros=True)

    def diagonal(self, stored: Array) -> Array:
        """The mapped diagonal."""
        values = stored
        for weights in (self.left, self.right):
            if weights is not None:
                values = np.multiply(
                    values, weights[: values.size], out=np.zeros_like(values), where=stored != 0
                )
        return self._finished(values, fresh=values is not stored)

    def product(self, local: LocalRows, x: Array, transpose: bool) -> Array:
        """The product with the mapped matrix or its transpose, without `factor`."""
        own, weights = local.blocks[0], self._weights(local)
        x = np.ascontiguousarray(x, own.data.dtype)
        if transpose:
            sources = [x for _ in local.blocks]
            targets = [np.zeros(block.columns, x.dtype) for block in local.blocks]
        else:
            sources = local.by_block(x)
            targets = [np.zeros(own.indptr.size - 1, x.dtype)] * len(sources)
        for block, pair, source, target in zip(
            local.blocks, weights, sources, targets, strict=True
        ):
            kernels.mapped_product(block.arrays, *pair, self.form, source, target, transpose)
        if transpose:
            local.ghosts.combine(targets[-1], targets[0])
        return targets[0]

    def _weights(self, local: LocalRows) -> list[tuple[Array, Array]]:
        """The left and right weights of each block; ones are empty."""
        ones = local.blocks[0].data[:0]
        left, rights = ones if self.left is None else self.left, [ones, ones]
        if self.right is not None and self.fetched:
            ghosts, values = self.fetched
            if ghosts is not local.ghosts:  # the caller has assembled the matrix again
                values = local.ghosts.fetch(self.right)
            rights = [self.right, values]
        return [(left, right) for right in rights[: len(local.blocks)]]

    def _finished(self, values: Array, fresh: bool) -> Array:
        """A new array of ``factor · form(values)``; `values` may be overwritten if `fresh`."""
        if self.form != kernels.PLAIN:
            values, fresh = _FUNCTIONS[self.form](values).astype(values.dtype, copy=False), True
        if fresh and self.factor == 1:
            return values
        return np.multiply(values, self.factor, out=values if fresh else None)
