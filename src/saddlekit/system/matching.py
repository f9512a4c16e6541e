"""Choosing one column of A for each row, so that the square block they form is well conditioned.

A choice is an m×n matrix Q with a single 1 in each row; the block is A Qᵀ.
"""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from saddlekit.errors import SetupError
from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.compiler import Csr, IndicesOut, Kernel, Scalars
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.rows import unsigned
from saddlekit.system.fields import Field

MATCHING_LIMIT = 20_000  # its time grows with the square of the rows
_ASYMMETRY = 0.5  # of a pattern, in which some entries may have cancelled
_STENCIL = 2.7  # symmetric entries in a row; the least stencil has three
_BALANCED = 0.05  # |row sum| over the row's 1-norm, below which it annihilates a constant
_COST_PER_BIT = 16  # costs are whole numbers: this many for each halving of an entry
_PAIRINGS = 6  # of fields, that are tried
_ROUNDS = 200  # of bidding between ranks
_SINGULAR = 1e-14  # the last pivot of a QR factorisation against its first
_DEPENDENT = "variable reduction needs an A of full row rank; use the basis projected"


@partial(Kernel, real=True)
def _largest(rows: Csr, weights: Scalars, sign: int, columns: IndicesOut) -> bool:
    """Find each row's largest weighted entry of this sign, or of any if 0; false at a tie."""
    indptr, indices, data = rows
    for i in range(indptr.size - 1):
        top, tied = 0.0, indptr[i] < indptr[i + 1]
        for p in range(indptr[i], indptr[i + 1]):
            size = (sign * data[p] if sign else abs(data[p])) * weights[indices[p]]
            if size >= top:
                top, tied, columns[i] = size, size == top, indices[p]
        if tied:
            return False
    return True


def state_columns(
    A: Matrix, weights: Array, primal: Sequence[Field] = (), dual: Sequence[Field] = ()
) -> Matrix | None:
    """The columns that form a discretised equation, or None.

    Its diagonal dominates each row of A diag(weights) or of A; under convection, among the entries
    of one sign only. If it has multipliers itself, it must be in about the order of the rows: in
    named fields of x with the sizes of those of y, or in the first or last columns of each rank.
    """
    for sign, scales in itertools.product((0, 1, -1), (weights, np.ones(weights.size))):
        if (Q := _dominant(A, scales, sign, allow_empty=True)) and _is_equation(A, Q, True):
            return Q
    for Q in _by_fields(A, primal, dual):
        if _is_equation(A, Q):
            return Q
    spare = A.cols.size - A.rows.size
    for first in () if A.comm.any(spare < 0) else (0, spare):
        Q = Matrix.selection(A.cols.ids[first : first + A.rows.size], A.rows, A.cols)
        if _is_equation(A, Q):
            return Q
    return None


def _by_fields(A: Matrix, primal: Sequence[Field], dual: Sequence[Field]) -> Iterator[Matrix]:
    """The ways to pair each field of y with one of x, row by row across all ranks."""
    xs, ys = ([(f.rows, Layout(A.comm, f.rows.size)) for f in side] for side in (primal, dual))
    alike = [[i for i, (_, x) in enumerate(xs) if x.total == y.total] for _, y in ys]
    distinct = (choice for choice in itertools.product(*alike) if len({*choice}) == len(ys) > 0)
    for choice in itertools.islice(distinct, _PAIRINGS):
        columns = np.empty(A.rows.size, int)
        for (rows, y), (states, x) in zip(ys, (xs[i] for i in choice), strict=True):
            moves = Matrix.selection(y.ids, y, x)
            columns[rows - A.cols.size] = moves.apply(1.0 * A.cols.ids[states])
        yield Matrix.selection(columns, A.rows, A.cols)


def _is_equation(A: Matrix, Q: Matrix, in_time: bool = False) -> bool:
    """Whether A Qᵀ has a nearly symmetric pattern, and nearly annihilates a constant.

    If it may be an equation `in_time`, it is enough that each row has a few symmetric entries.
    """
    comm, u, pattern = A.comm, A.rows.noise(16), A.pattern()
    direct, mirrored = pattern.apply(Q.apply_transpose(u)), Q.apply(pattern.apply_transpose(u))
    symmetric = comm.norm(direct - mirrored) < _ASYMMETRY * comm.norm(direct)
    if not (symmetric or (in_time and comm.dot(direct, mirrored) > _STENCIL * comm.dot(u, u))):
        return False
    constant = Q.apply_transpose(np.ones(A.rows.size))
    cancelled = np.abs(A.apply(constant)) < _BALANCED * abs(A).apply(constant)
    return 2 * comm.count(cancelled) > A.rows.total


def dominant_columns(A: Matrix, weights: Array) -> Matrix | None:
    """The largest entry in each row of A diag(weights), if no two share a column."""
    return _dominant(A, weights, 0, allow_empty=False)


def _dominant(A: Matrix, weights: Array, sign: int, allow_empty: bool) -> Matrix | None:
    """With `allow_empty`, the empty rows of Dirichlet nodes take empty columns, in order."""
    rows, empty = A.local_rows().entries().merged(), np.flatnonzero(A.lengths == 0)
    columns = np.zeros(A.rows.size, rows.indices.dtype)
    if A.comm.any(not _largest(rows.arrays, A.extend(weights), sign, unsigned(columns))):
        return None
    if A.comm.any(empty.size):
        unused = np.flatnonzero(A.pattern().apply_transpose(np.ones(A.rows.size)) == 0)
        if A.comm.any(unused.size < empty.size or not allow_empty):
            return None
        columns[empty] = unused[: empty.size]
    uses = A.collect(np.bincount(columns, minlength=rows.columns))
    return None if A.comm.any(uses > 1) else Matrix.selection(A.labels[columns], A.rows, A.cols)


def match(A: Matrix, weights: Array) -> Matrix:
    """The matching with the largest product of entries of A diag(weights), rank by rank.

    Ranks bid for a column that both want. The loser finds it dearer next time, and bids more for
    it if it still has no better choice.
    """
    comm = A.comm
    if comm.any(A.rows.size > MATCHING_LIMIT):
        raise SetupError(
            f"no column dominates each row of A, and a weighted matching takes at most "
            f"{MATCHING_LIMIT} rows a rank; use another basis or Schur approximation"
        )
    local = A.local
    sizes = np.abs(local.data) * A.by_column(weights)
    costs = 1 + np.round(_COST_PER_BIT * np.log2(A.by_row(A.row_max(sizes)) / sizes))
    losses = np.zeros(local.shape[1], dtype=np.int64)
    for _ in range(_ROUNDS):
        prices = costs + _COST_PER_BIT * losses[local.indices] ** 2
        with comm.together():
            columns = _local_matching(
                sp.csr_array((prices, local.indices, local.indptr), local.shape, copy=True)
            )
        bids = np.full(losses.size, -1)
        bids[columns] = losses[columns] * comm.size + comm.rank
        lost = columns[A.extend(A.collect(bids.copy(), np.maximum))[columns] != bids[columns]]
        if not comm.any(lost.size):
            return Matrix.selection(A.labels[columns], A.rows, A.cols)
        losses[lost] += 1
    raise SetupError(_DEPENDENT)


def _local_matching(costs: sp.csr_array) -> Array:
    if not costs.shape[0]:
        return np.empty(0, dtype=int)
    try:
        columns = min_weight_full_bipartite_matching(costs)[1]
    except ValueError:
        raise SetupError(_DEPENDENT) from None
    if columns.size < costs.shape[0]:
        raise SetupError(_DEPENDENT)
    return columns


def pivot(A: Matrix, B: Matrix, left: Array, right: Array) -> Matrix:
    """Column-pivoted QR of diag(left) A diag(right), for few rows: by rank, then the winners."""
    m = A.rows.total

    def best(rows: Array, ids: Array) -> tuple[Array, Array, Array]:
        R, order = scipy.linalg.qr(rows.T, mode="r", pivoting=True)
        return rows[order[:m]], ids[order[:m]], np.abs(R.diagonal())

    winners = best(B.scaled(right, left).dense_rows(), B.rows.ids)[:2]
    _, chosen, pivots = best(*map(A.comm.concatenate, winners))
    if chosen.size < m or pivots[-1] <= _SINGULAR * pivots[0]:
        raise SetupError(_DEPENDENT)
    return Matrix.selection(chosen[A.rows.ids], A.rows, A.cols)
