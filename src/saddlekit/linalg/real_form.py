"""A complex matrix as a real one of twice the size, and back.

Each entry a + ib becomes the block [a −b; b a], which acts on interleaved vectors (the "K
formulation" of Day and Heroux, SIAM J. Sci. Comput. 23, 2001). The transpose of a real form is the
real form of the adjoint, so it is symmetric just if the complex matrix is Hermitian.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.parts import times_i

_ROUNDING = 1e-12  # of a row's terms, by which the two rows of a pair may differ


def doubled(layout: Layout) -> Layout:
    """The layout of interleaved vectors."""
    return Layout(layout.comm, 2 * layout.size)


def doubled_rows(rows: Array) -> Array:
    """Where the parts of these entries are in an interleaved vector."""
    return np.add.outer(2 * rows, np.arange(2)).ravel()


def real_form(M: Matrix, values: Array | None = None) -> Matrix:
    """That of M, or of the matrix with M's pattern and these `values`."""
    local, rows, cols = M.local, doubled(M.rows), doubled(M.cols)
    values = local.data if values is None else values
    blocks = np.stack([values.real, -values.imag, values.imag, values.real], 1).reshape(-1, 2, 2)
    arrays = blocks, M.labels[local.indices], local.indptr
    whole = sp.bsr_array(arrays, shape=(rows.size, cols.total)).tocsr()
    whole.eliminate_zeros()
    return Matrix.from_rows(whole.data, whole.indices, whole.indptr, rows, cols)


def complex_form(M: Matrix) -> Matrix | None:
    """The matrix of which M is the real form, if any; of a real type if it is real."""
    comm = M.comm
    if comm.any(M.rows.size % 2 or M.cols.size % 2):
        return None
    u = M.cols.noise(21)
    mismatch = M.apply(times_i(u)) - times_i(M.apply(u))
    if comm.any(np.abs(mismatch) > _ROUNDING * abs(M).apply(np.ones(u.size))):
        return None
    first, (rows, cols) = M.local[::2], (Layout(comm, of.size // 2) for of in (M.rows, M.cols))
    columns, is_imaginary = np.divmod(M.labels[first.indices], 2)
    values = first.data * np.where(is_imaginary, -1j, 1) if comm.any(is_imaginary) else first.data
    half = sp.csr_array((values, columns, first.indptr), shape=(rows.size, cols.total))
    half.sum_duplicates()
    return Matrix.from_rows(half.data, half.indices, half.indptr, rows, cols)


class RealFormInverse:
    """The inverse of a real form, from that of its `complex_form`."""

    def __init__(self, inverse: Callable[..., None], is_real: bool) -> None:
        self._inverse, self._is_real = inverse, is_real
        self.singular = getattr(inverse, "singular", False)
        self.description = "real, for both parts" if is_real else "complex"

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        if self._is_real:
            for part in (slice(0, None, 2), slice(1, None, 2)):
                source = np.ascontiguousarray(b[part])
                self._inverse(source, solution := np.empty_like(source), transpose=transpose)
                out[part] = solution
            return
        sign = -1.0 if transpose else 1.0  # the adjoint is the transpose between two conjugations
        source = np.asarray(b[::2] + sign * 1j * b[1::2], complex)
        self._inverse(source, solution := np.empty_like(source), transpose=transpose)
        out[::2], out[1::2] = solution.real, sign * solution.imag
