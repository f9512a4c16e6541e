"""Putting a rank's rows together from arrays, or from its rows of other matrices."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from saddlekit.linalg.comm import Layout
from saddlekit.linalg.rows import Array, Block, LocalRows, joined


def from_arrays(data: Array, columns: Array, indptr: Array, cols: Layout) -> LocalRows:
    """From CSR arrays with global column numbers, which are kept if their types allow."""
    index, scalar = cols.comm.storage.types(max(data.size, cols.total, indptr.size), data.dtype)
    indptr, columns = (np.ascontiguousarray(a, index) for a in (indptr, columns))
    whole = Block(indptr, columns, np.ascontiguousarray(data, scalar), cols.total)
    if cols.comm.size == 1:
        return LocalRows((whole,))
    owned = (columns >= cols.start) & (columns < cols.start + cols.size)
    before = np.concatenate([[0], np.cumsum(owned)])[indptr].astype(index)
    own = Block(before, columns[owned] - index(cols.start), whole.data[owned], cols.size)
    away = Block(indptr - before, columns[~owned], whole.data[~owned], cols.total)
    return with_ghosts(own, away, cols)


def with_ghosts(own: Block, away: Block, cols: Layout) -> LocalRows:
    """From the block of the owned columns, and that of the others under their global numbers."""
    ids, slots = np.unique(away.indices, return_inverse=True)
    away = Block(away.indptr, slots.astype(ids.dtype), away.data, ids.size)
    return LocalRows((own, away), cols.comm.ghosts(cols, ids))


def stacked(
    grid: Sequence[Sequence[LocalRows]], widths: Sequence[Layout], cols: Layout
) -> LocalRows:
    """The rows of a block matrix, in which each rank owns its part of every block in turn.

    No entry changes rank. PETSc's conversion of a nest would give the same matrix, but it gathers
    the numbers of all columns on every rank.
    """
    firsts = np.cumsum([0, *(layout.size for layout in widths)]).tolist()
    lines = [[(M.blocks[0], at) for M, at in zip(line, firsts, strict=False)] for line in grid]
    own = joined(lines, cols.size)
    if cols.comm.size == 1:
        return LocalRows((own,))

    def away(M: LocalRows, j: int) -> Block:
        owners = np.searchsorted(widths[j].starts, M.ghosts.ids, side="right") - 1
        earlier = sum(layout.starts[owners + 1] - layout.starts[owners] for layout in widths[:j])
        numbers = M.ghosts.ids - widths[j].starts[owners] + earlier + cols.starts[owners]
        return M.blocks[1].renumbered(numbers, cols.total)

    lines = [[(away(M, j), 0) for j, M in enumerate(line)] for line in grid]
    return with_ghosts(own, joined(lines, cols.total), cols)


def combined(
    first: LocalRows, second: LocalRows, how: Callable[[Any, Any], Any], cols: Layout
) -> LocalRows:
    """An entry-by-entry operation on scipy matrices, applied to the rows of two matrices.

    No entry changes rank. On different patterns MatAXPY would insert the entries one by one.
    """
    own = _block(how(first.blocks[0].csr, second.blocks[0].csr), cols)
    if cols.comm.size == 1:
        return LocalRows((own,))
    ids = np.union1d(first.ghosts.ids, second.ghosts.ids)
    pair = (
        M.blocks[1].renumbered(np.searchsorted(ids, M.ghosts.ids), ids.size)
        for M in (first, second)
    )
    away = _block(how(*(block.csr for block in pair)), cols)
    return LocalRows((own, away), cols.comm.ghosts(cols, ids))


def _block(matrix: Any, cols: Layout) -> Block:
    index, _ = cols.comm.storage.types(max(matrix.nnz, *matrix.shape), matrix.dtype)
    return Block.of(matrix, index)
