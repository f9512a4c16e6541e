"""Predicting the cost of a sparse factorisation from one breadth-first search on each rank."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from saddlekit.backends.matrix import Matrix


class Fill(NamedTuple):
    """The size of a triangular factor under nested dissection, within a factor of about three."""

    entries: float
    flops: float
    planar: bool  # separators are as small as in two dimensions


def predict_fill(matrix: Matrix) -> Fill:
    """The levels of a search are separators, and the widest fronts of a factor are that wide."""
    comm, size = matrix.comm, matrix.rows.size
    long = matrix.long_rows()
    if comm.any(long):  # these would join all levels; they go last, and fill one row each
        matrix = matrix.where(~matrix.by_column(long))
    graph = matrix.local[:, :size] if matrix.ghosts.size else matrix.local
    width, unseen = 0.0, (matrix.lengths > 1) & ~long
    for _ in range(4):  # the largest of the first few components
        if 4 * np.count_nonzero(unseen) <= size:
            break
        order, parents = breadth_first_order(graph, int(np.argmax(unseen)))
        depth, node = 1, order[-1]
        while node != order[0] and depth < 5000:
            depth, node = depth + 1, parents[node]
        width, unseen[order] = max(width, order.size / depth), False
    width, total = comm.max(width), matrix.rows.total
    pieces = max(1.0, comm.size / 2)
    entries = (
        matrix.nnz + total * (3 * np.log2(total + 1) + comm.count(long)) + 6 * pieces * width**2
    )
    flops = 100 * entries + 10 * pieces * width**3
    return Fill(min(entries, total**2 / 2), min(flops, total**3 / 3), width**2 < 25 * total)
