"""A matrix in single precision and in small dense blocks, for products that need few digits.

A product is bound by the bytes that it reads. This copy has a half to a third of them. The shape of
the blocks is chosen from a sample of the rows (Vuduc, Demmel and Yelick, "OSKI", J. Phys. Conf.
Ser. 16, 2005), so the components of a node are found without being declared.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from saddlekit.linalg import kernels
from saddlekit.linalg.compiler import Compact, CompactOut, Csr, Kernel, Scalar, Work, WorkOut
from saddlekit.linalg.lanes import fma, lane, load, zeros
from saddlekit.linalg.rows import Array, Block, LocalRows

SINGLE = np.dtype(np.float32)
_SLACK = 4  # entries after the end of an array, which a load of four lanes may touch
_PLACES, _RUN = 6, 18  # a sample is so many runs of so many rows
_WORTH_SAMPLING = 20_000  # entries
_LONG = 7  # the mean length of a row from which its entries are taken four at a time


class Conforming:
    """A vector in the precision of another, and repeated if that is a batch of columns."""

    def __init__(self, vector: Array) -> None:
        self._vector = vector
        self._copies = {(vector.dtype, vector.shape[1:]): vector}

    def like(self, other: Array) -> Array:
        """The copy for `other`, which is made once."""
        key = other.dtype, other.shape[1:]
        if key not in self._copies:
            copy = self._vector.astype(other.dtype)
            self._copies[key] = copy[:, None].repeat(other.shape[1], axis=1) if key[1] else copy
        return self._copies[key]


class Shape(NamedTuple):
    """The blocks, and how a kernel goes through them."""

    rows: int = 1
    columns: int = 1
    group: int = 2  # each row of blocks is padded with zeros to a multiple of this
    width: int = 1  # interleaved vectors; more than one only if the blocks are single entries


_BLOCKS = [Shape(*shape) for size in (2, 3) for shape in ((size, 1), (1, size), (size, size))]


def _product(shape: Shape) -> Kernel:
    """The kernel ``out = base + scale · M x``. A block is stored row by row."""
    rows, columns, group, width = shape
    lanes = {1: 1, 2: 2, 3: 4}[max(rows, columns, width)]
    size, step, outputs, u = rows * columns, columns * width, rows * width, np.uint64

    def blocks_times(
        indptr: Compact,
        indices: Compact,
        data: Work,
        x: Work,
        scale: Scalar,
        base: Work,
        out: WorkOut,
    ) -> None:
        zero = zeros(data, lanes)
        for i in range(indptr.size - 1):
            first = second = third = zero
            p, end = u(indptr[i]), u(indptr[i + 1])
            while p < end:
                a = b = c = zero  # a sum of its own, so that a group need not wait for the last
                for _ in range(group):
                    at, j = p * u(size), u(indices[p]) * u(step)
                    if width > 1:
                        a = fma(data[at], load(x, j, lanes), a)
                    elif columns == 1:
                        a = fma(x[j], load(data, at, lanes), a)
                    else:
                        part = load(x, j, lanes)
                        a = fma(load(data, at, lanes), part, a)
                        if rows > 1:
                            b = fma(load(data, at + u(columns), lanes), part, b)
                        if rows > 2:
                            c = fma(load(data, at + u(2 * columns), lanes), part, c)
                    p += u(1)
                first, second, third = fma(1, a, first), fma(1, b, second), fma(1, c, third)
            for k in range(outputs):
                sums = first if k == 0 or columns == 1 else second if k == 1 else third
                total = lane(sums, k if columns == 1 else 0)
                for other in range(1, columns):
                    total += lane(sums, other)
                row = u(i * outputs + k)
                if rows == 1 or row < u(out.size):
                    out[row] = base[row] + scale * total if base.size else scale * total

    return Kernel(blocks_times, np.float32, real=True)


_PRODUCTS = {
    shape: _product(shape)
    for shape in (Shape(), *(Shape(group=4, width=width) for width in (1, 2, 3)), *_BLOCKS)
}


@partial(Kernel, work=np.float32, real=True)
def _fill(
    own: Csr,
    away: Csr,
    first_ghost: int,
    rows: int,
    columns: int,
    group: int,
    slots: CompactOut,
    starts: CompactOut,
    at: CompactOut,
    values: WorkOut,
) -> None:
    """Gather the entries in blocks; `values` starts as zeros.

    ``slots[j]`` is one more than the place of the last block in block column j.
    """
    u, count = np.uint64, np.uint64(0)
    size, reciprocal = u(rows * columns), u(-(-(2**33) // columns))  # which spares a division
    for block_row in range(starts.size - 1):
        start, top = count, block_row * rows
        for i in range(top, min(top + rows, own[0].size - 1)):
            offset = u((i - top) * columns)
            for side in range(2 if away[0].size else 1):
                indptr, indices, data = away if side else own
                shift = u(side * first_ghost)
                for p in range(indptr[i], indptr[i + 1]):
                    j = u(indices[p]) + shift
                    if size == 1:
                        at[count], values[count] = j, data[p]
                        count += u(data[p] != 0)
                    elif data[p] != 0:
                        column = (j * reciprocal) >> u(33)
                        if slots[column] <= start:
                            at[count] = column
                            count += u(1)
                            slots[column] = count
                        block = (u(slots[column]) - u(1)) * size
                        values[block + offset + j - column * u(columns)] = data[p]
        count += (start - count) & u(group - 1)
        starts[block_row + 1] = count


class CompactRows:
    """A rank's rows, with the ghost columns after the owned ones, for `width` vectors at once."""

    def __init__(self, local: LocalRows, width: int) -> None:
        own, self._ghosts = local.blocks[0], local.ghosts
        size, entries = own.indptr.size - 1, sum(block.data.size for block in local.blocks)
        plain = Shape(group=4 if width > 1 or entries > _LONG * size else 2, width=width)
        rows, columns, group, _ = shape = plain if width > 1 else _best_shape(own, plain)
        first_ghost = -(-own.columns // columns) * columns
        reach = first_ghost + self._ghosts.ids.size
        room = entries + group * size + _SLACK  # the pages that are not used cost nothing
        starts, at = np.zeros(-(-size // rows) + 1, np.uint32), np.zeros(room, np.uint32)
        values, slots = np.zeros(room * rows * columns, np.float32), np.zeros(reach, np.uint32)
        _fill(*local.pair, first_ghost, rows, columns, group, slots, starts, at, values)
        at.resize(int(starts[-1]), refcheck=False)
        values.resize(at.size * rows * columns + _SLACK, refcheck=False)
        is_batch = width > kernels.MAX_WIDTH  # a forward sweep into another vector is a product
        kernel = kernels.sweep(width, np.float32) if is_batch else _PRODUCTS[shape]
        self._kernel = partial(kernel.compiled_for(local.pair[0]), starts, at, values)
        self._direction = (False,) * is_batch
        self._in_place = (is_batch or columns * width == 1) and len(local.blocks) == 1
        self._x = np.zeros(0 if self._in_place else reach * width + _SLACK, np.float32)
        nodes = self._x[: reach * width].reshape(-1, width)
        self._owned, self._away = nodes[: own.columns], nodes[first_ghost:]

    def mult(self, x: Array, out: Array, scale: float, base: Array) -> None:
        """As `Storage.mult`, on contiguous vectors in single precision."""
        if not self._in_place:
            self._owned.ravel()[:], x = x, self._x
            self._ghosts.fetch(self._owned, self._away)
        self._kernel(x, np.float32(scale), base, out, *self._direction)


def _best_shape(block: Block, plain: Shape) -> Shape:
    """The shape in which a sample of the rows takes the fewest bytes."""
    if block.data.size < _WORTH_SAMPLING:
        return plain
    size = block.indptr.size - 1
    firsts = (np.arange(_PLACES) + 0.5) * size / _PLACES // _RUN * _RUN
    sample = block.csr[np.add.outer(firsts.astype(int), np.arange(_RUN)).ravel() % size]
    i, j = (index.astype(np.int64) for index in sample.nonzero())

    def words(shape: Shape) -> float:
        keys = np.sort(i // shape.rows * block.columns + j // shape.columns)
        padding = _PLACES * _RUN / shape.rows * (shape.group - 1) / 2
        return (np.count_nonzero(np.diff(keys)) + padding) * (1 + shape.rows * shape.columns)

    return min([plain, *_BLOCKS], key=words)
