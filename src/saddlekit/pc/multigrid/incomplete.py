"""ILU(0) on each rank's subdomain, with one layer of overlap.

ILU(0) is (D + L) D⁻¹ (D + U), which is also symmetric Gauss–Seidel for the matrix L + D + U (Saad,
"Iterative Methods for Sparse Linear Systems", 2003, section 10.3), so the same kernels apply it.
The subdomains are joined by restricted additive Schwarz (Cai and Sarkis, SIAM J. Sci. Comput. 21,
1999), which is PCASM's default too.
"""

import math
from functools import partial

import numpy as np

from saddlekit.linalg.comm import Array, Comm, Layout
from saddlekit.linalg.compact import Conforming
from saddlekit.linalg.compiler import Csr, IndicesOut, Kernel, ScalarsOut
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.overlap import overlapping
from saddlekit.linalg.rows import Block, LocalRows, unsigned
from saddlekit.pc.multigrid.cycle import Cycle

_BREAKDOWN = 0.02  # a pivot below this share of its diagonal entry is replaced by that entry


@partial(Kernel, real=True)
def _factorise(rows: Csr, upper: IndicesOut, row: ScalarsOut, factors: ScalarsOut) -> None:
    """Row by row, on sorted columns. `upper` gets where each row's part of U starts.

    `row` is a dense copy of the present row. What falls outside the pattern is added to it too,
    which spares a test, and is never read.
    """
    indptr, indices, data = rows
    one = np.uint64(1)
    for i in range(indptr.size - 1):
        start, end = np.uint64(indptr[i]), np.uint64(indptr[i + 1])
        for q in range(start, end):
            row[indices[q]] = data[q]
        diagonal, p = row[i], start
        while p < end and np.int64(indices[p]) < i:
            j = indices[p]
            first = np.uint64(upper[j])
            multiplier = row[j] / factors[first - one]
            for q in range(first, np.uint64(indptr[j + 1])):
                row[indices[q]] -= multiplier * factors[q]
            p += one
        if not row[i] / diagonal > _BREAKDOWN:
            row[i] = diagonal
        upper[i] = p + one
        for q in range(start, end):
            factors[q] = row[indices[q]]


class Incomplete:
    """One step of ILU(0) on `width` interleaved vectors. No diagonal entry may be zero.

    If `symmetric`, as CG needs, the results in the overlap are averaged and not discarded.
    """

    def __init__(self, A: Matrix, precision: str, width: int = 1, symmetric: bool = False) -> None:
        self._ghosts, self._width = A.storage.local().ghosts, width
        self._is_alone, self._symmetric = A.comm.size == 1, symmetric
        block, size = overlapping(A, A), A.rows.size
        self._first = first = int(np.searchsorted(self._ghosts.ids, A.rows.start))
        order = np.r_[size : size + first, :size, size + first : block.columns]
        if first:  # keep the global order, which the quality of ILU rests on
            block = Block.of(block.csr[order], block.indptr.dtype)
            block = block.renumbered(np.argsort(order), block.columns)
        self._owned = slice(first, first + size)
        self._sweeps = Cycle(_factors(block), [], precision, width)
        if symmetric and not self._is_alone:
            copies = A.extend(A.collect(np.ones(block.columns)))
            self._weights = Conforming(copies[order] ** -0.5)
        self.description = "ILU(0)" + " with overlap" * (A.comm.size > 1)

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        if self._is_alone:
            self._sweeps(b, out, transpose)
            return
        columns = b.shape[1:]  # those of a batch
        first, owned, b = self._first, self._owned, b.reshape(-1, self._width * math.prod(columns))
        away = np.zeros((self._ghosts.ids.size, b.shape[1]), b.dtype)
        if self._symmetric or not transpose:
            self._ghosts.fetch(b, away)
        x = np.concatenate([away[:first], b, away[first:]])
        if self._symmetric:
            x *= self._weights.like(x)
        self._sweeps(x.reshape(-1, *columns), x.reshape(-1, *columns), transpose)
        if self._symmetric:
            x *= self._weights.like(x)
        if self._symmetric or transpose:
            self._ghosts.combine(np.concatenate([x[:first], x[owned.stop :]]), x[owned])
        out[:] = x[owned].reshape(out.shape)


def _factors(block: Block) -> Matrix:
    """L + D + U, as a matrix of this rank alone."""
    if not block.csr.has_sorted_indices:
        block = Block.of(block.csr.sorted_indices(), block.indptr.dtype)
    factors, upper = np.empty_like(block.data), np.empty_like(block.indptr)
    _factorise(block.arrays, unsigned(upper), np.zeros(block.columns), factors)
    layout = Layout(Comm(), block.columns)
    return Matrix.from_local(LocalRows((block.with_data(factors),)), layout, layout)
