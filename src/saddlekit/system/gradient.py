"""Recovering the discrete gradient from H and A, without the mesh.

Under a gauge, the constraint of a vertex acts on the edges of the cells round it. The gradient of
that vertex's basis function is the only null vector of curl-curl on those edges, so a few steps of
inverse iteration with a small dense matrix find it, in whatever units the edges are.
"""

from functools import partial

import numpy as np

from saddlekit.linalg.compiler import Csr, IndicesOut, Kernel, Scalars, ScalarsOut
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.overlap import overlapping
from saddlekit.linalg.rows import Block, unsigned

_STRONG = 0.35  # of its column's largest entry; an edge is first sought among such entries of A
_LARGEST = 128  # edges round a vertex
_SHIFT = 1e-12  # of the diagonal, which makes the small matrix definite
_STEPS = 3
_NULL = 1e-12  # the Rayleigh quotient of a null vector, after scaling to a unit diagonal
_ZERO = 1e-7  # an entry of a null vector, against its largest, that is only rounding


@partial(Kernel, real=True)
def _null_vectors(
    A: Csr, H: Csr, limits: Scalars, diagonal: Scalars, places: IndicesOut, found: ScalarsOut
) -> bool:
    """Write each row's null vector into `found`, on the pattern of A; false if one has none.

    `places` is zero, and holds one more than each edge's place in the small matrix meanwhile.
    """
    (indptr, indices, data), (h_indptr, h_indices, h_data) = A, H
    M, v, entries = np.empty((_LARGEST, _LARGEST)), np.empty(_LARGEST), np.empty(_LARGEST, np.int64)
    for row in range(indptr.size - 1):
        is_null = indptr[row] == indptr[row + 1]
        for share in (_STRONG, 0.0):
            if is_null:
                break
            n = 0
            for p in range(indptr[row], indptr[row + 1]):
                if n < _LARGEST and abs(data[p]) > share * limits[indices[p]]:
                    entries[n], v[n], places[indices[p]] = p, data[p], n + 1
                    n += 1
            for i in range(n):
                edge, line = indices[entries[i]], M[i]
                line[:n], v[i] = 0, v[i] / diagonal[edge]
                for q in range(h_indptr[edge], h_indptr[edge + 1]):
                    if places[h_indices[q]]:
                        line[np.int64(places[h_indices[q]]) - 1] = h_data[q]
                line[i] *= 1 + _SHIFT
            for k in range(n):  # L U, of which U is D Lᵀ
                places[indices[entries[k]]] = 0
                if not M[k, k] > 0:
                    return False
                for i in range(k + 1, n):
                    factor = M[i, k] = M[k, i] / M[k, k]
                    for j in range(i, n if factor else 0):
                        M[i, j] -= factor * M[k, j]
            for _ in range(_STEPS):
                for i in range(n):
                    v[i] *= diagonal[indices[entries[i]]]
                    for k in range(i):
                        v[i] -= M[i, k] * v[k]
                energy = size = largest = 0.0
                for i in range(n - 1, -1, -1):
                    energy += v[i] ** 2 / M[i, i]
                    for k in range(i + 1, n):
                        v[i] -= M[i, k] * v[k]
                    v[i] /= M[i, i]
                    size += diagonal[indices[entries[i]]] * v[i] ** 2
                    largest = max(largest, abs(v[i]))
                is_null = 0 < energy < (_SHIFT + _NULL) * size
                v[:n] /= largest if largest else 1
            for i in range(n):
                found[entries[i]] = v[i] if abs(v[i]) > _ZERO else 0
        if not is_null:
            return False
    return True


def discrete_gradient(H: Matrix, A: Matrix) -> Matrix | None:
    """Gᵀ, with H G = 0 and the pattern within that of A; None if there is no such G."""
    local = A.local_rows().entries()
    rows, square = local.merged(), overlapping(H, A)
    largest = np.zeros(rows.columns)
    np.maximum.at(largest, rows.indices, np.abs(rows.data))
    limits = A.extend(A.collect(largest, np.maximum))
    places, found = np.zeros(rows.columns, rows.indptr.dtype), np.zeros(rows.data.size)
    square = Block.of(square.csr, rows.indptr.dtype)
    arguments = square.arrays, limits, A.extend(H.diagonal), unsigned(places), found
    if A.comm.any(not _null_vectors(rows.arrays, *arguments)):
        return None
    return A.with_values(found).copy()
