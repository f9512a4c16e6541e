"""A level's matrices in the form that the sweeps read.

That form is CSR with the ghost columns after the owned ones, in the cycle's precision. Each row is
led by zeros up to a multiple of `GROUP` entries.
"""

from typing import Any

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.linalg.compiler import CompactOut, Csr, Kernel, Scalars, ScalarsOut, WorkOut
from saddlekit.linalg.kernels import GROUP
from saddlekit.linalg.matrix import Matrix

Padded = tuple[Array, Array, Array]

# A sweep converges if twice the pivot exceeds the diagonal entry plus the row's entries on other
# ranks (Baker, Falgout, Kolev and Yang, "Multigrid smoothers for ultraparallel computing", 2011).
_SHARE_OF_SUM = 0.65  # the least pivot as a share of that sum, with a margin above one half
_SHARE_OF_DIAGONAL = 0.5  # the least pivot after lumping, as a share of the diagonal entry


def _split(
    own: Csr,
    away: Csr,
    diagonal: Scalars,
    floor: Scalars,
    pivots: ScalarsOut,
    lower_ptr: CompactOut,
    lower_at: CompactOut,
    lower: WorkOut,
    upper_ptr: CompactOut,
    upper_at: CompactOut,
    upper: WorkOut,
) -> None:
    """See `split_rows`. To spare a branch, each entry is written and then perhaps overwritten."""
    (indptr, indices, data), (away_ptr, away_at, away_data) = own, away
    n, low, up = indptr.size - 1, 0, 0
    for i in range(n):
        first, last = (
            (np.int64(away_ptr[i]), np.int64(away_ptr[i + 1])) if away_ptr.size else (0, 0)
        )
        centre, outside, below, above = diagonal[i], 0.0, 0, 0
        for p in range(indptr[i], indptr[i + 1]):
            j = indices[p]
            kept = abs(data[p]) > min(floor[i], floor[j])
            centre += 0.0 if kept else data[p]
            below += kept & (np.int64(j) < i)
            above += kept & (np.int64(j) > i)
        for q in range(first, last):
            kept = abs(away_data[q]) > min(floor[i], floor[n + np.int64(away_at[q])])
            centre += 0.0 if kept else away_data[q]
            outside += abs(away_data[q]) if kept else 0.0
            above += kept
        pivot = max(centre, _SHARE_OF_DIAGONAL * diagonal[i], _SHARE_OF_SUM * (centre + outside))
        pivot = pivot if diagonal[i] > 0 else diagonal[i]
        pivots[i] = pivot = pivot if pivot else 1.0
        scale, remainder = 1 / pivot, diagonal[i] != 0 and pivot != centre

        for k in range(GROUP):
            lower_at[low + k], lower[low + k], upper_at[up + k], upper[up + k] = 0, 0, 0, 0
        low += -below % GROUP
        up += -(above + remainder) % GROUP
        if remainder:
            upper_at[up], upper[up] = i, centre * scale - 1
            up += 1
        for q in range(first, last):
            ghost = n + np.int64(away_at[q])
            upper_at[up], upper[up] = ghost, away_data[q] * scale
            up += abs(away_data[q]) > min(floor[i], floor[ghost])
        start, end = np.int64(indptr[i]), np.int64(indptr[i + 1])
        for k in range(end - start):
            at, to = np.uint64(start + k), np.uint64(low)
            j = indices[at]
            lower_at[to], lower[to] = j, data[at] * scale
            low += (abs(data[at]) > min(floor[i], floor[j])) & (np.int64(j) < i)
            at, to = np.uint64(end - 1 - k), np.uint64(up)
            j = indices[at]
            upper_at[to], upper[to] = j, data[at] * scale
            up += (abs(data[at]) > min(floor[i], floor[j])) & (np.int64(j) > i)
        lower_ptr[i + 1], upper_ptr[i + 1] = low, up


def _pad(
    own: Csr,
    away: Csr,
    owned: int,
    left: Scalars,
    right: Scalars,
    starts: CompactOut,
    at: CompactOut,
    values: WorkOut,
) -> None:
    """See `padded`."""
    (indptr, indices, data), (away_ptr, away_at, away_data) = own, away
    end = np.int64(0)
    for i in range(indptr.size - 1):
        first, last = (
            (np.int64(away_ptr[i]), np.int64(away_ptr[i + 1])) if away_ptr.size else (0, 0)
        )
        for k in range(GROUP):
            at[end + k], values[end + k] = 0, 0
        end += -(np.int64(indptr[i + 1] - indptr[i]) + last - first) % GROUP
        for p in range(indptr[i], indptr[i + 1]):
            at[end], values[end] = indices[p], data[p] * left[i] * right[indices[p]]
            end += 1
        for q in range(first, last):
            ghost = owned + np.int64(away_at[q])
            at[end], values[end] = ghost, away_data[q] * left[i] * right[ghost]
            end += 1
        starts[i + 1] = end


_SPLIT, _PAD = (
    {dtype: Kernel(function, dtype, real=True) for dtype in (np.float32, np.float64)}
    for function in (_split, _pad)
)


def split_rows(A: Matrix, drop: float, dtype: Any) -> tuple[Array, Padded, Padded]:
    """Pivots d, and L and U with A ≈ diag(d) (L + I + U).

    L is the strict lower triangle of the owned block. The rows of U are reversed, so that a
    backward sweep reads last the entry that it wrote last. An entry below `drop` times both of its
    diagonal entries is moved to the diagonal. A pivot is the diagonal entry, raised if the row's
    entries on other ranks are large enough to make the smoother diverge.
    """
    local, pivots = A.local_rows(), np.empty(A.rows.size)
    diagonal = local.survey.diagonal
    lower, upper = _room(A, dtype), _room(A, dtype)
    _SPLIT[dtype](*local.pair, diagonal, A.extend(drop * np.abs(diagonal)), pivots, *lower, *upper)
    return pivots, _trimmed(lower), _trimmed(upper)


def padded(M: Matrix, left: Array, right: Array, dtype: Any) -> Padded:
    """diag(left) M diag(right)."""
    arrays = _room(M, dtype)
    _PAD[dtype](*M.local_rows().pair, M.cols.size, left, M.extend(right), *arrays)
    return _trimmed(arrays)


def _room(M: Matrix, dtype: Any) -> Padded:
    """Arrays that are large enough for any padding; the pages that are not used cost nothing."""
    size = sum(block.data.size for block in M.storage.local().blocks) + GROUP * (M.rows.size + 1)
    return np.zeros(M.rows.size + 1, np.uint32), np.empty(size, np.uint32), np.empty(size, dtype)


def _trimmed(arrays: Padded) -> Padded:
    for array in arrays[1:]:
        array.resize(int(arrays[0][-1]), refcheck=False)
    return arrays
