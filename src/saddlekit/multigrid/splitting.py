"""The Gauss–Seidel splitting of a level's matrix, in one compiled pass."""

from __future__ import annotations

from typing import Any

import numpy as np

from saddlekit.backends.comm import Array
from saddlekit.backends.kernels import compiled, unsigned, vector_type
from saddlekit.backends.matrix import Matrix

_INDEX, _REAL = vector_type(np.uint32), vector_type(np.float64)


@compiled(*[(_INDEX, _INDEX, _REAL, _REAL, _REAL, vector_type(t)) for t in "fd"])
def _split(
    indptr: Array, indices: Array, data: Array, diagonal: Array, floor: Array, like: Array
) -> Any:
    n = indptr.size - 1
    pivots = np.empty(n)
    lower_ptr, upper_ptr = np.zeros(n + 1, np.int32), np.zeros(n + 1, np.int32)
    lower_at, upper_at = np.empty(data.size + 1, np.int32), np.empty(data.size + n + 1, np.int32)
    lower, upper = np.empty(lower_at.size, like.dtype), np.empty(upper_at.size, like.dtype)
    low = up = 0
    for i in range(n):
        centre, away = diagonal[i], 0.0
        for p in range(indptr[i], indptr[i + 1]):
            kept = abs(data[p]) >= min(floor[i], floor[indices[p]])
            centre += 0.0 if kept else data[p]
            away += abs(data[p]) if kept and indices[p] >= n else 0.0
        pivot = max(centre, 0.5 * diagonal[i], 0.75 * away) if diagonal[i] > 0 else diagonal[i]
        pivots[i] = pivot = pivot if pivot else 1.0
        scale = 1 / pivot
        for p in range(indptr[i], indptr[i + 1]):
            j = indices[p]
            kept = abs(data[p]) >= min(floor[i], floor[j])
            lower_at[low] = upper_at[up] = j
            lower[low] = upper[up] = data[p] * scale
            low += kept & (j < i)
            up += kept & (j > i)
        if diagonal[i] and pivot != centre:
            upper_at[up], upper[up] = i, centre * scale - 1
            up += 1
        lower_ptr[i + 1], upper_ptr[i + 1] = low, up
    return pivots, (lower_ptr, lower_at[:low], lower[:low]), (upper_ptr, upper_at[:up], upper[:up])


def split_rows(A: Matrix, dtype: type, drop: float) -> Any:
    """Pivots d, and the CSR arrays of L and U with A ≈ diag(d) (L + I + U).

    L is the strict lower triangle of the owned block. An entry below `drop` times both of its
    diagonal entries is moved to the diagonal. A pivot is the diagonal entry, raised if the row's
    entries on other ranks are large enough to make the smoother diverge.
    """
    part, floor = A.local, A.extend(drop * np.abs(A.diagonal))
    pattern = unsigned(part.indptr), unsigned(part.indices)
    return _split(*pattern, part.data, A.diagonal, floor, np.empty(0, dtype))
