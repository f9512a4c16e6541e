"""Coarsening elements of higher order to linear ones, from the pattern of the matrix alone.

The support of a vertex's basis function contains those of the edges, faces and cells round it, so
the vertex *covers* such a node: it has that node's neighbours too. A node that none covers is a
vertex, and any other takes the mean of the vertices that cover it. Multigrid on linear elements is
several times cheaper to set up (Heys, Manteuffel, McCormick and Olson, J. Comput. Phys. 204, 2005).
"""

from functools import partial

import numpy as np
import scipy.sparse as sp

from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.compiler import Csr, Indices, IndicesOut, Kernel, Scalar, Scalars, ScalarsOut
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.overlap import overlapping
from saddlekit.linalg.rows import Block, unsigned

_TOLERANCES = 0.0, 0.3  # the share of a node's neighbours that a vertex may lack, if entries cancel
_WORSE = 0.11  # a vertex that lacks this share more than the best one is not a node's own
_HELD = 0.02  # the row sum over the diagonal entry from which a node is beside a Dirichlet boundary
_MOST_VERTICES = 0.3  # the share of the nodes above which the elements are linear already
_INEXACT = 1e-4  # the error in a mode, against its largest entry, at which a node is kept
_MIDWAY = 1e-8  # the tolerance of a midpoint, relative to the length of its edge
_SAMPLE = 2000  # rows
_LEAST_SPREAD = 1.35  # of the rows' lengths: the 95th percentile over the median


@partial(Kernel, real=True)
def _cover(
    graph: Csr,
    lengths: Indices,
    order: Indices,
    tolerance: Scalar,
    marks: IndicesOut,
    fewest: ScalarsOut,
    missing: ScalarsOut,
) -> None:
    """For each entry (j, i) in which j covers i, write the share of i's neighbours that j lacks.

    `fewest` gets the least such share of each owned node, and starts at 1. Nodes come in the
    `order` of falling length, so one that is covered within the `tolerance` is known, and skipped.
    """
    indptr, indices, _ = graph
    for j in order:
        if j < fewest.size and fewest[j] <= tolerance:
            continue
        for p in range(indptr[j], indptr[j + 1]):
            marks[indices[p]] = j
        for p in range(indptr[j], indptr[j + 1]):
            i = indices[p]
            if i < fewest.size and lengths[j] > (1 + tolerance) * lengths[i]:
                lacks = 0
                for q in range(indptr[i], indptr[i + 1]):
                    lacks += marks[indices[q]] != j
                missing[p] = lacks / lengths[i]
                fewest[i] = min(fewest[i], missing[p])


@partial(Kernel, real=True)
def _midpoints(
    graph: Csr,
    lengths: Indices,
    nodes: Indices,
    places: Scalars,
    room: IndicesOut,
    ends: IndicesOut,
) -> None:
    """For each of `nodes`, the nearest two neighbours with longer rows that it lies midway between.

    `places` is a generic linear function of the coordinates. One of the two rows may be only as
    long as the node's own. The `ends` of a node without such a pair are left as they are.
    """
    indptr, indices, _ = graph
    for n, i in enumerate(nodes):
        count, nearest = 0, np.inf
        for p in range(indptr[i], indptr[i + 1]):
            room[count] = indices[p]
            count += (lengths[indices[p]] >= lengths[i]) & (indices[p] != i)
        for j in room[:count]:
            gap = places[j] - places[i]
            for k in room[: count if lengths[j] > lengths[i] and abs(gap) < nearest else 0]:
                if abs(places[k] - places[i] + gap) < _MIDWAY * abs(gap):
                    ends[2 * n], ends[2 * n + 1], nearest = j, k, abs(gap)


def vertex_interpolation(A: Matrix, modes: Array | None = None) -> tuple[Matrix, Array] | None:
    """The interpolation from the vertices, and their rows; None if the elements are linear.

    The `modes`, which have a row for each node, are interpolated exactly. That corrects the pattern
    on a free surface, whose vertices are covered by those beneath them.
    """
    if (found := _parents(A)) is None:
        return None
    graph, is_vertex, nodes, parents = found
    # Beside a Dirichlet boundary a node has lost parents, whose values are zero.
    held = A.apply(np.ones(A.rows.size)) > _HELD * A.diagonal
    weights = 1 / np.maximum(np.bincount(nodes, minlength=held.size), 1 + held)[nodes]
    W = sp.csr_array((weights, (nodes, parents)), (held.size, A.labels.size))
    if modes is not None:
        extended = A.extend(modes)
        errors = np.abs(W @ extended - modes).max(axis=1)
        wrong = (errors > _INEXACT * A.comm.max(np.abs(modes))) & ~held & ~is_vertex
        wrong &= A.lengths > 1
        halves = _halves(A, graph, np.flatnonzero(wrong), extended)
        W = sp.diags_array(1.0 * ~wrong) @ W + halves
        is_vertex |= wrong & (np.diff(halves.indptr) == 0)
    rows = np.flatnonzero(is_vertex)
    vertices = Layout(A.comm, rows.size)
    W += sp.csr_array((np.ones(rows.size), (rows, rows)), W.shape)
    step = Matrix.from_rows(W.data, A.labels[W.indices], W.indptr, A.rows, A.rows)
    P = Matrix.from_rows(
        np.ones(rows.size), vertices.ids, np.r_[0, np.cumsum(is_vertex)], A.rows, vertices
    )
    # A cell's centre is midway between two faces', and those between two edges'.
    for _ in range(1 if modes is None else 3):
        P = step @ P
    return P, rows


def _halves(A: Matrix, graph: Block, nodes: Array, modes: Array) -> sp.csr_array:
    """Those of `nodes` that lie midway between two others, as the mean of the two."""
    places = modes @ np.sqrt(2 + np.arange(modes.shape[1]))
    lengths, index = A.extend(A.lengths), graph.indptr.dtype
    ends, room = np.full(2 * nodes.size, -1, index), np.empty(lengths.size + 1, index)
    sizes, turns = (unsigned(array.astype(index)) for array in (lengths, nodes))
    _midpoints(graph.arrays, sizes, turns, places, unsigned(room), unsigned(ends))
    entries = np.repeat(nodes, 2)[ends >= 0], ends[ends >= 0]
    return sp.csr_array((np.full(entries[0].size, 0.5), entries), (A.rows.size, lengths.size))


def _parents(A: Matrix) -> tuple[Block, Array, Array, Array] | None:
    """The graph, its vertices, and the pairs of another node and a vertex of its own."""
    comm, coupled = A.comm, A.lengths > 1
    sample = comm.concatenate(A.lengths[coupled][:: 1 + A.rows.total // _SAMPLE])
    if not sample.size or np.quantile(sample, 0.95) < _LEAST_SPREAD * np.median(sample):
        return None
    graph, lengths = overlapping(A, A), A.extend(A.lengths)
    order = np.argsort(-np.minimum(lengths, 2**15 - 1).astype(np.int16), kind="stable")
    for tolerance in _TOLERANCES:
        fewest, missing = np.ones(A.rows.size), np.ones(graph.data.size)
        sizes, turns, marks = (
            unsigned(a.astype(graph.indptr.dtype)) for a in (lengths, order, 0 * order - 1)
        )
        _cover(graph.arrays, sizes, turns, tolerance, marks, fewest, missing)
        is_vertex = coupled & (fewest > tolerance)
        if 0 < comm.count(is_vertex) < _MOST_VERTICES * comm.count(coupled):
            pairs = np.flatnonzero(missing <= tolerance)
            nodes, parents = graph.indices[pairs], np.searchsorted(graph.indptr, pairs, "right") - 1
            own = A.extend(is_vertex)[parents] & (missing[pairs] <= fewest[nodes] + _WORSE)
            return graph, is_vertex, nodes[own], parents[own]
    return None
