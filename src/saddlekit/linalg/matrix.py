"""The sparse matrix that all methods are written against. A back end's `Storage` does the work."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from saddlekit.linalg import assembly, kernels
from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.compact import SINGLE, CompactRows
from saddlekit.linalg.entrywise import EntryMap
from saddlekit.linalg.rows import LocalRows
from saddlekit.linalg.storage import Storage

LONG_ROW = 200  # entries up to which no row counts as long
_NOTHING = np.empty(0)
_UNMAPPED = EntryMap()


class Fingerprint(NamedTuple):
    """Enough of a matrix's pattern to recognise it, after the matrix has changed or is gone."""

    rows: Layout
    cols: Layout
    digest: int  # a hash of this rank's part

    def matches(self, matrix: Matrix) -> bool:
        """Whether `matrix` had this pattern when it was read. Collective."""
        other = matrix.fingerprint
        return self[:2] == other[:2] and not matrix.comm.any(self.digest != other.digest)


class Matrix:
    """A sparse matrix whose rows and columns are shared out by the layouts `rows` and `cols`.

    Operations are collective and return new matrices; none changes a matrix in place. `scaled`,
    `squared`, `pattern`, ``abs`` and ``*`` return views, which copy nothing. A zero that the caller
    or a library has stored is not an entry. Vectors hold a rank's own part.
    """

    def __init__(self, storage: Storage, entry_map: EntryMap = _UNMAPPED) -> None:
        self.storage, self._map = storage, entry_map
        self.rows, self.cols, self.comm = storage.rows, storage.cols, storage.rows.comm
        self.dtype = storage.local().blocks[0].data.dtype
        # The caller may change a borrowed pattern later, so it is recorded now.
        self._digest = storage.local().survey.digest if storage.borrowed else None
        self._is_zero, self._is_multiple = False, entry_map.is_multiple
        self._copies: dict[int, CompactRows] = {}  # by width

    @classmethod
    def from_local(cls, local: LocalRows, rows: Layout, cols: Layout) -> Matrix:
        """From this rank's blocks, in the storage of the layouts' back end."""
        return cls(rows.comm.storage(local, rows, cols))

    @classmethod
    def from_rows(
        cls, data: Array, columns: Array, indptr: Array, rows: Layout, cols: Layout
    ) -> Matrix:
        """From CSR arrays with global column numbers and no duplicates. It may keep the arrays."""
        return cls.from_local(assembly.from_arrays(data, columns, indptr, cols), rows, cols)

    @classmethod
    def zeros(cls, rows: Layout, cols: Layout) -> Matrix:
        """A matrix without entries."""
        indptr = np.zeros(rows.size + 1, np.int8)
        matrix = cls.from_rows(_NOTHING, indptr[:0], indptr, rows, cols)
        matrix.nnz, matrix._is_zero = 0, True
        return matrix

    @classmethod
    def from_diagonal(cls, values: Array, layout: Layout) -> Matrix:
        """A diagonal matrix."""
        return cls.from_rows(values, layout.ids, np.arange(layout.size + 1), layout, layout)

    @classmethod
    def selection(cls, columns: Array, rows: Layout, cols: Layout) -> Matrix:
        """The matrix whose owned rows pick out these global `columns`, one each."""
        return cls.from_rows(np.ones(rows.size), columns, np.arange(rows.size + 1), rows, cols)

    @classmethod
    def stack(cls, grid: Sequence[Sequence[Matrix]]) -> Matrix:
        """One matrix from a grid of blocks; a rank keeps its rows of each block, in turn."""
        comm, widths = grid[0][0].comm, [block.cols for block in grid[0]]
        rows = Layout(comm, sum(line[0].rows.size for line in grid))
        cols = Layout(comm, sum(layout.size for layout in widths))
        parts = [[block.local_rows().entries() for block in line] for line in grid]
        return cls.from_local(assembly.stacked(parts, widths, cols), rows, cols)

    # Questions. Of these only `nnz`, `long_rows`, `same_pattern` and `replicated` communicate.

    @cached_property
    def nnz(self) -> int:
        """The number of entries on all ranks."""
        return int(self.comm.sum(self.lengths.sum()))

    @property
    def lengths(self) -> Array:
        """The number of entries in each owned row."""
        return self.storage.local().survey.lengths

    def long_rows(self) -> Array:
        """Which owned rows are so long that they would fill any product with themselves."""
        return self.lengths > max(LONG_ROW, 3 * self.nnz**0.5)

    @cached_property
    def diagonal(self) -> Array:
        """The owned part of the diagonal of a square matrix."""
        stored = self.storage.local().survey.diagonal
        return stored if self._map is _UNMAPPED else self._map.diagonal(stored)

    @property
    def extremes(self) -> tuple[float, float]:
        """The smallest and largest magnitude of this rank's nonzero entries; or infinity and 0."""
        if not self._is_multiple or not self._map.factor:
            return self.local_rows().survey.extremes
        smallest, largest = self.storage.local().survey.extremes
        return abs(self._map.factor) * smallest, abs(self._map.factor) * largest

    @property
    def fingerprint(self) -> Fingerprint:
        """Of the pattern as it was when the matrix was read."""
        digest = self.storage.local().survey.digest if self._digest is None else self._digest
        return Fingerprint(self.rows, self.cols, digest)

    def same_pattern(self, other: Matrix) -> bool:
        """Whether both had their entries in the same places when they were read."""
        return self.fingerprint.matches(other)

    def dense_rows(self) -> Array:
        """The owned rows of a matrix with few columns."""
        dense = np.zeros((self.rows.size, self.cols.total), self.dtype)
        dense[:, self.labels] = self.local.toarray()
        return dense

    def replicated(self) -> Array:
        """The whole of a small matrix, dense, on every rank."""
        return self.comm.concatenate(self.dense_rows())

    # Products with vectors.

    def apply(
        self,
        x: Array,
        out: Array | None = None,
        scale: float = 1.0,
        base: Array = _NOTHING,
        width: int = 1,
    ) -> Array:
        """``base + scale · M x`` for `width` interleaved vectors, written into `out` if given.

        If the result is in single precision, so is the work, on a copy that is made at first use.
        The vectors may be batches, with `BATCH` columns.
        """
        if out is None:
            shape = self.rows.size * width, *x.shape[1:]
            out = np.empty(shape, SINGLE if x.dtype == SINGLE else self.dtype)
        if x.ndim > 1:
            self.apply(x.ravel(), out.ravel(), scale, base.ravel(), width * x.shape[1])
            return out
        base = base if base.size else out[:0]
        x, base = np.ascontiguousarray(x, out.dtype), np.ascontiguousarray(base, out.dtype)
        factor = self._map.factor if self._is_multiple else 1
        if self._is_zero:
            out[:] = base if base.size else 0
        elif out.dtype == SINGLE:
            self._compact(width).mult(x, out, scale * factor, base)
        elif width > 1:
            local = self.storage.local() if self._is_multiple else self.local_rows()
            kernel = kernels.batch_product if width == kernels.BATCH else kernels.product(width)
            for block, part in zip(local.blocks, local.by_block(x.reshape(-1, width)), strict=True):
                kernel(block.arrays, part.ravel(), scale * factor, base, out)
                base = out
        elif self._is_multiple:
            self.storage.mult(x, out, scale * self._map.factor, base)
        else:
            product = self._map.product(self.storage.local(), x, transpose=False)
            np.multiply(product, scale * self._map.factor, out=product if base.size else out)
            if base.size:
                np.add(base, product, out=out)
        return out

    def apply_transpose(self, y: Array) -> Array:
        """Mᵀ y, without forming the transpose."""
        if self._is_zero:
            return np.zeros((self.cols.size, *y.shape[1:]), np.result_type(y, self.dtype))
        if y.ndim > 1 or np.result_type(y, self.dtype) != self.dtype:
            return self.collect(self.local.T @ y)
        if self._is_multiple:
            product = self.storage.mult_transpose(y)
        else:
            product = self._map.product(self.storage.local(), y, transpose=True)
        return product if self._map.factor == 1 else self._map.factor * product

    def add_exactly(self, x: Array, high: Array, low: Array) -> None:
        """Add M x to ``high + low``, which together hold twice the digits of a double."""
        local = self.local_rows()
        for block, part in zip(local.blocks, local.by_block(x), strict=True):
            kernels.compensated_product(block.arrays, np.ascontiguousarray(part), high, low)

    def times(self, x: Array) -> Array:
        """M x for several columns at once."""
        local = self.local_rows()
        own, *away = (b.times(v) for b, v in zip(local.blocks, local.by_block(x), strict=True))
        return sum(away, own)

    # A rank's entries one by one. Arrays of entries are all in the order of `values`.

    def local_rows(self) -> LocalRows:
        """This rank's blocks, perhaps with stored zeros. Only a view has to copy them."""
        local = self.storage.local()
        return local if self._map is _UNMAPPED else self._map.applied(local)

    @property
    def local(self) -> Any:
        """This rank's rows as a scipy matrix, with the ghost columns last. It may be a copy."""
        return self.local_rows().entries().merged().csr

    @property
    def labels(self) -> Array:
        """The global number of each column of `local`."""
        return np.concatenate([self.cols.ids, self.storage.local().ghosts.ids])

    def extend(self, x: Array) -> Array:
        """The entries of `x`, one row of it for each column of `local`."""
        parts = self.storage.local().by_block(x)
        return np.concatenate(parts) if parts[1:] else x

    def collect(self, extended: Array, combine: np.ufunc = np.add) -> Array:
        """Values by column of `local`, combined on the ranks that own those columns."""
        owned = extended[: self.cols.size]
        self.storage.local().ghosts.combine(extended[self.cols.size :], owned, combine)
        return owned

    @property
    def values(self) -> Array:
        """This rank's entries, row by row."""
        return self.local_rows().entries().merged().data

    def by_row(self, values: Array) -> Array:
        """For each entry, the value that belongs to its row."""
        return np.repeat(values, self.lengths)

    def by_column(self, values: Array) -> Array:
        """For each entry, the value that belongs to its column."""
        return self.extend(values).take(self.storage.local().entries().merged().indices)

    def row_max(self, entries: Array) -> Array:
        """The largest of `entries` in each row, or 0 for an empty row."""
        top, lengths = np.zeros(self.rows.size), self.lengths
        filled = lengths > 0
        top[filled] = np.maximum.reduceat(entries, (np.cumsum(lengths) - lengths)[filled])
        return top

    def with_values(self, data: Array) -> Matrix:
        """The same pattern with other values, of which zeros too stay entries."""
        local = self.storage.local().entries()
        block = local.merged().with_data(np.require(data, self.dtype, ["C", "W"]))
        return self._with(local.like(block, counts_zeros=True))

    def mapped(self, function: Callable[[Array], Array]) -> Matrix:
        """The matrix with `function` applied to the entries, which may change their type."""
        local = self.local_rows().entries()
        blocks = tuple(b.with_data(np.array(function(b.data))) for b in local.blocks)
        return self._with(LocalRows(blocks, local.ghosts).entries())

    def where(self, keep: Array) -> Matrix:
        """The nonzero entries for which `keep` is true."""
        local = self.local_rows().entries()
        block = local.merged()
        return self._with(local.like(block._replace(data=block.data * keep).without_zeros()))

    # Views.

    def scaled(self, left: Array | None = None, right: Array | None = None) -> Matrix:
        """diag(left) M diag(right)."""
        source = self if self._is_multiple else self.evaluated()
        left, right = (v if v is None else np.array(v, self.dtype) for v in (left, right))
        ghosts = source.storage.local().ghosts
        fetched = None if right is None else (ghosts, ghosts.fetch(right))
        return source._view(left=left, right=right, fetched=fetched)

    def squared(self) -> Matrix:
        """The squares of the entries."""
        source = self if self._map.form == kernels.PLAIN else self.evaluated()
        return source._view(form=kernels.SQUARE, factor=source._map.factor**2)

    def pattern(self) -> Matrix:
        """Ones in place of the nonzero entries."""
        return self._view(form=kernels.PATTERN, factor=1.0, left=None, right=None)

    def __abs__(self) -> Matrix:
        source = self if self._map.form == kernels.PLAIN else self.evaluated()
        return source._view(form=kernels.ABSOLUTE, factor=abs(source._map.factor))

    def __mul__(self, factor: float) -> Matrix:
        return self._view(factor=self._map.factor * factor)

    def evaluated(self) -> Matrix:
        """The same matrix, with its entries stored if it was a view."""
        return self if self._map is _UNMAPPED else self._with(self.local_rows())

    # New matrices.

    def copy(self) -> Matrix:
        """The same matrix, with values of its own and without stored zeros."""
        if self._map is _UNMAPPED and not self.storage.local().counts_zeros:
            return self._with(self.storage.local().copy())
        local = self._map.applied(self.storage.local())
        return self._with(replace(local, counts_zeros=False).entries())

    def select(
        self, rows: Array, layout: Layout, columns: Sequence[tuple[Array, Layout]]
    ) -> list[Matrix]:
        """The submatrices of these owned rows, one for each set of owned columns."""
        return [Matrix(part) for part in self.evaluated().storage.select(rows, layout, columns)]

    def transposed(self) -> Matrix:
        """Mᵀ."""
        if self._is_zero:
            return Matrix.zeros(self.cols, self.rows)
        source = self if self._is_multiple else self.evaluated()
        return Matrix(source.storage.transposed(), source._map)

    def plus_diagonal(self, values: Array) -> Matrix:
        """M + diag(values)."""
        return self + Matrix.from_diagonal(values, self.rows)

    def entrywise(self, other: Matrix) -> Matrix:
        """The product of the two, entry by entry."""
        pair = self.local_rows(), other.local_rows()
        return self._with(assembly.combined(*pair, operator.mul, self.cols))

    def __add__(self, other: Matrix) -> Matrix:
        if not other.nnz:
            return self
        pair = self.local_rows(), other.local_rows()
        return self._with(assembly.combined(*pair, operator.add, self.cols))

    def __matmul__(self, other: Matrix) -> Matrix:
        return Matrix(self.evaluated().storage.times(other.evaluated().storage))

    def _compact(self, width: int) -> CompactRows:
        if width not in self._copies:
            local = self.storage.local() if self._is_multiple else self.local_rows()
            self._copies[width] = CompactRows(local, width)
        return self._copies[width]

    def _with(self, local: LocalRows) -> Matrix:
        return Matrix.from_local(local, self.rows, self.cols)

    def _view(self, **changes: Any) -> Matrix:
        if self._is_zero:
            return self
        view = Matrix(self.storage, replace(self._map, **changes))
        view._digest = self._digest
        if "nnz" in vars(self):
            view.nnz = self.nnz
        return view
