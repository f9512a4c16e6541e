"""Predicting the cost of a sparse factorisation from a breadth-first search on each rank."""

from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse.csgraph import breadth_first_order

from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.system.blocks import Blocks

_PLANE = 0.8  # fitted to the analysis of MUMPS on meshes in two and three dimensions
_DEEPEST = 5000  # levels
_FEW_ZEROS = 0.01  # the share of stored zeros that is not worth a copy


class Fill(NamedTuple):
    """The size of a triangular factor under nested dissection, within a factor of about three."""

    entries: float
    flops: float


def predict_fill(blocks: Blocks, mesh_in_h: bool) -> Fill:
    """The levels of a search are separators, and the widest fronts of a factor are that wide.

    If H spans the mesh by itself, its graph stands for that of K, which need not be assembled. It
    does not if it falls into many bodies, which only the constraints join.
    """
    comm, total = blocks.comm, blocks.n + blocks.m
    graph = blocks.H if mesh_in_h else blocks.K
    own_width, is_spanned = _level_width(graph, layers=3 if mesh_in_h else 1)
    if mesh_in_h and blocks.m and 2 * comm.count(not is_spanned) > comm.size:
        return predict_fill(blocks, mesh_in_h=False)
    long = comm.count(blocks.H.long_rows()) + comm.count(blocks.A.long_rows())
    widths = comm.sum(own_width)
    width = widths / comm.size ** (1 / 3) * total / max(graph.rows.total, 1)  # as if in cubes
    entries = 2 * blocks.nnz + total * (2 * np.log2(total + 1) + long) + 6 * width**2
    flops = 200 * entries + 10 * width**3
    return Fill(float(min(entries, total**2 / 2)), float(min(flops, total**3 / 3)))


def _level_width(matrix: Matrix, layers: int) -> tuple[float, bool]:
    """The width of the levels, summed over up to `layers` components that may overlie.

    Also whether the few searches that it makes have reached most of the rows.
    """
    size, long = matrix.rows.size, matrix.long_rows()
    if matrix.comm.any(long):  # these would join all levels; they go last, and fill one row each
        matrix = matrix.where(~matrix.by_column(long))
    graph = matrix.local_rows().entries(ignoring=_FEW_ZEROS).blocks[0].csr
    widths: list[float] = []
    unseen = (matrix.lengths > 1) & ~long
    while 5 * np.count_nonzero(unseen) > size and len(widths) < 4:
        order, parents = breadth_first_order(graph, int(np.argmax(unseen)))
        widths.append(_width(graph, order, parents))
        unseen[order] = False
    return sum(sorted(widths)[-layers:]), bool(2 * np.count_nonzero(unseen) <= size)


def _width(graph: Any, order: Array, parents: Array) -> float:
    """The mean size of a level of one search, or more if the level that halves the graph says so.

    Only the nodes that touch the next level separate. If the halving level comes late, the levels
    are shells round a corner, and a plane would be smaller.
    """
    places = np.zeros(graph.shape[0], order.dtype)
    places[order] = np.arange(order.size)
    above, starts = places[parents[order[1:]]], [0, 1]  # which ascends
    while starts[-1] < order.size and len(starts) < _DEEPEST:
        starts.append(1 + int(above.searchsorted(above.dtype.type(starts[-1]))))
    depth, half = len(starts) - 1, bisect_right(starts, order.size // 2)
    if half >= depth:
        return order.size / depth
    rows = graph[order[starts[half - 1] : starts[half]]]
    separator = np.count_nonzero(rows.astype(bool) @ (places >= starts[half]))
    return max(order.size / depth, _PLANE * separator * min(depth / half / 2, 1) ** 1.4)
