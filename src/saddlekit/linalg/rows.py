"""A rank's rows of a matrix, as the CSR arrays that the kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from saddlekit.linalg import kernels

Array = NDArray[Any]
_CHUNK = 200_000  # entries


def unsigned(indices: Array) -> Array:
    """The same indices, as the kernels take them."""
    return indices.view(np.uint32 if indices.itemsize == 4 else np.uint64)


class Block(NamedTuple):
    """A CSR matrix. Its arrays are read-only if they belong to the caller."""

    indptr: Array
    indices: Array
    data: Array
    columns: int

    @classmethod
    def of(cls, matrix: Any, index: Any) -> Block:
        """The arrays of a scipy CSR matrix, with indices of this type."""
        indptr, indices = (a.astype(index, copy=False) for a in (matrix.indptr, matrix.indices))
        return cls(indptr, indices, matrix.data, matrix.shape[1])

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        """What a kernel takes as a `Csr`."""
        return unsigned(self.indptr), unsigned(self.indices), self.data

    @property
    def csr(self) -> Any:
        """A scipy matrix on the same arrays."""
        shape = self.indptr.size - 1, self.columns
        return sp.csr_array((self.data, self.indices, self.indptr), shape=shape)

    def with_data(self, data: Array) -> Block:
        """Other values on this pattern, which is copied if the caller could free it."""
        indptr, indices = (a if a.flags.writeable else a.copy() for a in self[:2])
        return Block(indptr, indices, data, self.columns)

    def without_zeros(self) -> Block:
        """A copy without the stored zeros."""
        indptr, indices, data = (np.empty_like(array) for array in self[:3])
        kernels.drop_zeros(self.arrays, unsigned(indptr), unsigned(indices), data)
        return Block(indptr, indices, data, self.columns).trimmed()

    def trimmed(self) -> Block:
        """This block, after its own arrays have been cut in place to the entries in use."""
        for array in (self.indices, self.data):
            array.resize(self.indptr[-1], refcheck=False)
        return self

    def times(self, x: Array) -> Array:
        """The product with `x`. scipy copies the entries to a higher precision, so go by chunks."""
        if x.dtype == self.data.dtype or self.data.size <= _CHUNK:
            return self.csr @ x
        cuts = np.searchsorted(self.indptr, np.arange(_CHUNK, self.data.size, _CHUNK)).tolist()
        parts = []
        for first, last in pairwise([0, *cuts, self.indptr.size - 1]):
            indptr = self.indptr[first : last + 1]
            entries = slice(indptr[0], indptr[-1])
            chunk = Block(
                indptr - indptr[0], self.indices[entries], self.data[entries], self.columns
            )
            parts.append(chunk.csr @ x)
        return np.concatenate(parts)

    def renumbered(self, numbers: Array, columns: int) -> Block:
        """The same rows, with column j moved to ``numbers[j]`` of so many columns."""
        indices = numbers.astype(self.indices.dtype).take(self.indices)
        return Block(self.indptr.copy(), indices, self.data, columns)


def joined(grid: Sequence[Sequence[tuple[Block, int]]], columns: int) -> Block:
    """One block from lines of blocks, each of which is paired with its first column."""
    blocks = [block for line in grid for block, _ in line]
    count = sum(block.data.size for block in blocks)
    index = np.result_type(*(b.indptr for b in blocks), np.min_scalar_type(-max(count, columns, 1)))
    starts, filled = [], 0
    for line in grid:
        starts.append(sum((b.indptr[:-1] for b, _ in line), np.full(1, filled, index)))
        filled += sum(block.data.size for block, _ in line)
    indptr = np.concatenate([*starts, np.full(1, count, index)])
    scalar = np.result_type(*(block.data for block in blocks))
    indices, data = np.empty(count, index), np.empty(count, scalar)
    for line, ends in zip(grid, starts, strict=True):
        for block, shift in line:
            if block.data.size:
                pointers, at = (unsigned(a.astype(index, copy=False)) for a in block[:2])
                arrays = pointers, at, block.data.astype(scalar, copy=False)
                kernels.append_rows(arrays, shift, unsigned(ends), unsigned(indices), data)
    return Block(indptr, indices, data, columns)


class Ghosts:
    """The columns of other ranks that a rank's rows use. On one rank there are none."""

    ids: Array = np.empty(0, dtype=int)  # their global numbers, ascending

    def fetch(self, owned: Array, out: Array | None = None) -> Array:
        """The owners' rows of `owned`, one for each ghost."""
        return owned[:0]

    def combine(self, values: Array, owned: Array, how: np.ufunc = np.add) -> None:
        """Combine a row of `values` for each ghost into its owner's row of `owned`."""


class Survey(NamedTuple):
    """What one pass over a rank's entries finds."""

    lengths: Array
    diagonal: Array
    digest: int  # a hash of the pattern
    finite: bool
    extremes: tuple[float, float]  # the smallest and the largest magnitude of a nonzero entry
    zeros: int  # stored ones, which `lengths` leaves out


@dataclass(frozen=True, eq=False)
class LocalRows:
    """The block of the owned columns and, on several ranks, the block of the ghost columns."""

    blocks: tuple[Block, ...]
    ghosts: Ghosts = field(default_factory=Ghosts)
    counts_zeros: bool = False  # whether a stored zero is an entry, as after `Matrix.with_values`

    @cached_property
    def survey(self) -> Survey:
        own = self.blocks[0]
        rows, index = own.indptr.size - 1, own.indptr.dtype
        lengths, diagonal = np.zeros(rows, index), np.empty(min(rows, own.columns), own.data.dtype)
        names = unsigned(self.ghosts.ids.astype(index))
        extras = (names[:0], diagonal), (names, diagonal[:0])
        found = [
            kernels.survey(block.arrays, name, self.counts_zeros, unsigned(lengths), centre)
            for block, (name, centre) in zip(self.blocks, extras, strict=False)
        ]
        digests, finite, smallest, largest = zip(*found, strict=True)
        zeros = sum(block.data.size for block in self.blocks) - int(lengths.sum())
        extremes = min(smallest), max(largest)
        return Survey(lengths, diagonal, hash(digests), all(finite), extremes, zeros)

    @cached_property
    def pair(self) -> tuple[Any, Any]:
        """Both blocks as kernels take them. A missing ghost block has no row pointers."""
        own = self.blocks[0].arrays
        return own, self.blocks[1].arrays if self.blocks[1:] else tuple(a[:0] for a in own)

    def entries(self, ignoring: float = 0.0) -> LocalRows:
        """These rows without stored zeros, unless those count or are at most this share."""
        stored = sum(block.data.size for block in self.blocks)
        if self.counts_zeros or self.survey.zeros <= ignoring * stored:
            return self
        return LocalRows(tuple(block.without_zeros() for block in self.blocks), self.ghosts)

    def copy(self) -> LocalRows:
        """`entries`, with values of their own."""
        copied = self.entries()
        if copied is self:
            copied = replace(self, blocks=tuple(b.with_data(b.data.copy()) for b in self.blocks))
        vars(copied)["survey"] = self.survey._replace(zeros=0)  # which saves a pass
        return copied

    def by_block(self, owned: Array) -> list[Array]:
        """For each block, the entries of a distributed vector in its columns."""
        return [owned, self.ghosts.fetch(owned)][: len(self.blocks)]

    def merged(self) -> Block:
        """One block, with the ghost columns after the owned ones."""
        own = self.blocks[0]
        if not self.ghosts.ids.size:
            return own
        columns = own.columns + self.ghosts.ids.size
        return joined([[(own, 0), (self.blocks[1], own.columns)]], columns)

    def like(self, merged: Block, counts_zeros: bool = False) -> LocalRows:
        """Other rows with the same ghosts, from a block that is numbered as `merged` does it."""
        size, blocks = self.blocks[0].columns, (merged,)
        if self.blocks[1:]:
            matrix, index = merged.csr, merged.indptr.dtype
            blocks = Block.of(matrix[:, :size], index), Block.of(matrix[:, size:], index)  # type: ignore[assignment]
        return replace(self, blocks=blocks, counts_zeros=counts_zeros)
