"""The scalar matrices inside that of a vector field whose components are interleaved.

Coarsening the components apart is the "unknown approach" of Ruge and Stüben, "Algebraic
multigrid", 1987.
"""

from functools import partial

import numpy as np
import scipy.sparse as sp

from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.compiler import Csr, Indices, IndicesOut, Kernel, Scalars, ScalarsOut
from saddlekit.linalg.kernels import MAX_WIDTH
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.rows import Block, LocalRows, unsigned

_NOISE = 1e-13  # an entry this small against the diagonal is rounding in the assembly
_UNLIKE = 8  # a ratio of two components' diagonal entries beyond which they share no hierarchy
_NODES = 40  # that each rank samples to find a block size
_SAME_NEIGHBOURS = 0.9  # the share of a node's neighbours that each of its rows must reach
_MOST_NODES = 0.7  # the share of the sampled nodes of which that must hold


@partial(Kernel, real=True)
def _gather(
    rows: Csr,
    size: int,
    merge: int,
    component: Indices,
    target: Indices,
    row_root: Scalars,
    root: Scalars,
    slots: IndicesOut,
    starts: IndicesOut,
    columns: IndicesOut,
    values: ScalarsOut,
) -> None:
    """Average each `merge` rows over the columns of the row's own component, by target column.

    ``slots[j]`` is one more than the place at which target column j was last written.
    """
    indptr, indices, data = rows
    count = 0
    for row in range(starts.size - 1):
        for i in range(row * merge, (row + 1) * merge):
            floor, mine = _NOISE * row_root[i], np.uint64(i % size)
            for p in range(indptr[i], indptr[i + 1]):
                j = indices[p]
                if component[j] == mine and abs(data[p]) > floor * root[j]:
                    column = target[j]
                    if slots[column] <= starts[row]:
                        slots[column], columns[count], values[count] = count + 1, column, 0.0
                        count += 1
                    values[np.int64(slots[column]) - 1] += data[p] / merge
        starts[row + 1] = count


def scalar_form(matrix: Matrix, size: int) -> tuple[Matrix, int]:
    """The matrix without couplings between components, and how many components share it.

    If the components' blocks are alike, their mean serves them all.
    """
    merge = size if 1 < size <= MAX_WIDTH and _alike(matrix, size) else 1
    local, root = matrix.local_rows(), np.sqrt(np.abs(matrix.diagonal))
    layout = Layout(matrix.comm, matrix.rows.size // merge)

    def gathered(block: Block, ids: Array, target: Array, column_root: Array, width: int) -> Block:
        index = block.indptr.dtype
        starts, slots = np.zeros(layout.size + 1, index), np.zeros(width, index)
        columns, values = np.empty_like(block.indices), np.empty_like(block.data)
        tables = (unsigned(table.astype(index)) for table in (ids % size, target))
        outputs = *map(unsigned, (slots, starts, columns)), values
        _gather(block.arrays, size, merge, *tables, root, column_root, *outputs)
        result = Block(starts, columns, values, width).trimmed()
        result.csr.sort_indices()
        return result

    ghosts, ghost_targets = np.unique(local.ghosts.ids // merge, return_inverse=True)
    owned = np.arange(matrix.rows.size)
    tables = (owned, owned // merge, layout.size), (local.ghosts.ids, ghost_targets, ghosts.size)
    blocks = tuple(
        gathered(block, ids, target, column_root, width)
        for block, column_root, (ids, target, width) in zip(
            local.blocks, local.by_block(root), tables, strict=False
        )
    )
    entries = matrix.comm.sum(sum(block.data.size for block in blocks))
    if merge == 1 and entries == matrix.nnz:
        return matrix, 1
    scalar = LocalRows(blocks, matrix.comm.ghosts(layout, ghosts))
    return Matrix.from_local(scalar, layout, layout), merge


def for_each_component(P: Matrix, rows: Layout, size: int) -> Matrix:
    """P ⊗ I, which applies the scalar P to each of `size` interleaved components."""
    whole = sp.kron(P.local, sp.eye_array(size), "csr")
    labels = np.add.outer(size * P.labels, np.arange(size)).ravel()
    cols = Layout(P.comm, size * P.cols.size)
    return Matrix.from_rows(whole.data, labels[whole.indices], whole.indptr, rows, cols)


def _alike(matrix: Matrix, size: int) -> bool:
    """Whether the components have similar diagonals, and are fixed at the same nodes."""
    first, *others = (matrix.diagonal[c::size] for c in range(size))
    alone, *also = (matrix.lengths[c::size] == 1 for c in range(size))
    unlike = [((d > _UNLIKE * first) | (first > _UNLIKE * d)).any() for d in others]
    return not matrix.comm.any(unlike + [(a != alone).any() for a in also])


def find_block_size(matrix: Matrix, within: Array | None = None) -> int:
    """3 or 2 if so many consecutive rows nearly always reach the same nodes, and otherwise 1.

    With a mask `within`, it is that of the submatrix of those rows and columns.
    """
    own, comm = matrix.local_rows().blocks[0], matrix.comm
    rows = np.arange(matrix.rows.size) if within is None else np.flatnonzero(within)

    def columns(row: int) -> Array:
        entries = slice(*own.indptr[row : row + 2])
        found = own.indices[entries][own.data[entries] != 0]
        return found if within is None else rows.searchsorted(found[within[found]])

    for size in (3, 2):
        if comm.any(rows.size % size):
            continue
        nodes = np.unique(np.linspace(0, rows.size // size, _NODES, False).astype(int))
        agree = []
        for first in size * nodes[: rows.size]:
            reached = [set(columns(row) // size) for row in rows[first : first + size]]
            if len(every := set.union(*reached)) > 1:
                agree.append(len(set.intersection(*reached)) > _SAME_NEIGHBOURS * len(every))
        if comm.count(agree) > _MOST_NODES * comm.sum(len(agree)):
            return size
    return 1
