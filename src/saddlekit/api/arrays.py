"""Reading one numpy or scipy operand, and giving vectors back in the same kind."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from saddlekit.errors import InputError, RealBuildError
from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.entries import checked
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.parts import assign, is_complex
from saddlekit.linalg.scipy_krylov import as_linear_operator
from saddlekit.linalg.seam import Backend, Operator
from saddlekit.system.source import check_vector


def numbers(values: Any, name: str) -> Array:
    """`values` as an array of real or complex numbers, of whatever precision."""
    try:
        array = np.asarray(values.toarray() if sp.issparse(values) else values)
        if array.dtype == object and array.ndim:
            array = array.astype(complex if any(map(np.iscomplexobj, array.flat)) else float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of numbers: {error}") from None
    if array.dtype.kind not in "biufc":
        raise InputError(f"{name} is {type(values).__name__}, not an array of numbers")
    return array


def real_array(values: Any, name: str) -> Array:
    """The same for an operand that must be real, though its type may be complex."""
    array = numbers(values, name)
    if is_complex(array) and array.imag.any():
        raise InputError(f"{name} is complex, and must be real")
    return array.real


def _canonical(M: Any, copy: bool) -> Any:
    """A checked CSR matrix of doubles without duplicates; on M's own arrays if it is one."""
    if not copy and getattr(M, "format", None) == "csr" and M.dtype == float:
        shared = sp.csr_array((M.data, M.indices, M.indptr), shape=M.shape)
        shared.check_format()
        if shared.has_canonical_format and all(
            a.flags.carray for a in (M.data, M.indices, M.indptr)
        ):
            return shared
    # A copy, since the check may rewrite its indices.
    M = M.astype(complex if is_complex(M) else float)
    if hasattr(M, "check_format"):
        M.check_format()
    part = sp.csr_array(M)
    part.sum_duplicates()
    return part.real.copy() if is_complex(part) and not part.data.imag.any() else part


class ArrayReader:
    """Checks operands. Unless `copy`, a matrix shares the caller's entries where it can.

    A matrix whose imaginary parts are all zero is read as a real one.
    """

    real_for: str | None = None  # who reads by it, if that takes real operands alone
    has_complex_type = False  # whether any matrix that it has read had one

    def __init__(self, backend: Backend, copy: bool = True) -> None:
        self.backend, self.comm, self.copy = backend, backend.comm, copy

    def matrix(self, M: Any, name: str, rows: Layout | None, cols: Layout | None) -> Matrix:
        """`M` with these layouts; a missing one is taken from M."""
        if isinstance(M, Matrix):
            self.layouts((M.rows.total, M.cols.total), (M.rows.size, M.cols.size), name, rows, cols)
            return checked(M.copy(), name)
        if self.is_matrix_free(M):
            raise InputError(f"{name} has no entries to read; pass an approximation of it as P")
        if not sp.issparse(M):
            M = numbers(M, name)
            M = M.reshape(0, cols.total) if M.shape == (0,) and cols else np.atleast_2d(M)
        self.has_complex_type |= is_complex(M)
        if M.ndim != 2:
            raise InputError(f"{name} has shape {M.shape}, and should be a matrix")
        if max(*M.shape, M.size) >= 2**31:
            raise InputError(f"{name} is too large for one rank: the limit is 2**31 - 1 entries")
        rows, cols = self.layouts(M.shape, M.shape, name, rows, cols)
        try:
            part = _canonical(M, self.copy)
        except ValueError as error:
            raise InputError(f"{name} is not a valid sparse matrix: {error}") from None
        self.check_scalars(is_complex(part), name)
        return checked(Matrix.from_rows(part.data, part.indices, part.indptr, rows, cols), name)

    def check_scalars(self, are_complex: bool, name: str) -> None:
        """Refuse a complex operand that the caller or the back end cannot take."""
        if are_complex and self.real_for:
            raise InputError(f"{name} is complex, and {self.real_for} is for real problems")
        if are_complex and not self.backend.complex_scalars:
            raise RealBuildError(name)

    def layouts(
        self, shape: Any, local: Any, name: str, rows: Layout | None, cols: Layout | None
    ) -> tuple[Layout, Layout]:
        """The layouts of a matrix of this global and local shape, checked against those given."""
        wanted = [
            shape[i] if given is None else given.total for i, given in enumerate((rows, cols))
        ]
        if list(shape) != wanted:
            flipped = rows is None and cols is not None and shape[0] == cols.total
            raise InputError(
                f"{name} is {shape[0]}×{shape[1]}, and should be {wanted[0]}×{wanted[1]}"
                + ("; is it transposed?" if flipped else "")
            )
        if rows is not None and self.comm.any(local[0] != rows.size):
            raise InputError(f"the ranks own other rows of {name} than of the blocks beside it")
        return rows or Layout(self.comm, local[0]), cols or Layout(self.comm, local[1])

    def square(self, M: Any, name: str) -> Matrix:
        """`M`, with its columns shared out like its rows."""
        matrix = self.matrix(M, name, None, None)
        rows, cols = matrix.rows, matrix.cols
        if rows.total != cols.total:
            raise InputError(f"{name} is {rows.total}×{cols.total}, and should be square")
        return matrix if rows == cols else self.matrix(M, name, rows, rows)

    def vector(self, values: Any, layout: Layout, name: str) -> Array:
        """This rank's part of a vector; None stands for zero."""
        with self.comm.together():
            array = np.zeros(layout.size) if values is None else self.array(values, name)
            if sum(length != 1 for length in array.shape) > 1:
                raise InputError(f"{name} has shape {array.shape}, and should be one vector")
        return check_vector(self._in_double(array).ravel(), layout, name)

    def count_columns(self, values: Any) -> int:
        """How many vectors `values` holds; a row or a column of numbers is one."""
        shape: tuple[int, ...] = getattr(values, "shape", ())
        return shape[1] if len(shape) == 2 and min(shape) > 1 else 1

    def columns(self, values: Any, layout: Layout, name: str) -> Array:
        """This rank's rows of a few vectors, given as the columns of an array."""
        with self.comm.together():
            array = self.array(values, name)
            if array.ndim not in (1, 2):
                raise InputError(f"{name} has shape {array.shape}, and should have columns")
        array = self._in_double(array)
        return check_vector(array[:, None] if array.ndim == 1 else array, layout, name)

    def array(self, values: Any, name: str) -> Array:
        """This rank's numbers in `values`."""
        array = numbers(values, name)
        if self.real_for and is_complex(array):
            self.check_scalars(bool(array.imag.any()), name)
            return array.real
        return array

    def _in_double(self, array: Array) -> Array:
        """A copy in double precision, which is complex on all ranks if on one."""
        return array.astype(complex if self.comm.any(is_complex(array)) else float)

    def wrap(self, values: Array) -> Any:
        """A vector of the caller's kind."""
        return values.astype(complex, copy=False) if self.has_complex_type else values

    def wrap_preconditioner(self, apply: Operator, transpose: Operator, size: int) -> Any:
        """A preconditioner of the caller's kind."""
        return as_linear_operator(
            apply, size, transpose, complex if self.has_complex_type else float
        )

    def is_matrix_free(self, M: Any) -> bool:
        return isinstance(M, LinearOperator)

    def products(self, M: Any) -> tuple[Operator, Operator]:
        """The products with M and with its transpose, by the caller's object itself."""
        M = M if sp.issparse(M) or self.is_matrix_free(M) else np.atleast_2d(numbers(M, ""))
        return (
            lambda v, out: assign(out, M @ v if out.size and v.size else np.zeros(1)),
            lambda v, out: assign(out, M.T @ v if out.size and v.size else np.zeros(1)),
        )

    def typed_like(self, matrix: Matrix, M: Any, layout: Layout, name: str) -> Matrix:
        """A stand-in for a part of the matrix-free M, with a complex type if M is complex."""
        if not self.is_complex_operator(M, layout, name):
            return matrix
        self.check_scalars(True, name)
        self.has_complex_type = True
        return matrix.mapped(lambda values: values + 0j)

    def is_complex_operator(self, M: Any, layout: Layout, name: str) -> bool:
        return is_complex(M)

    def operator(self, M: Any, layout: Layout, name: str) -> tuple[Operator, Operator]:
        """The products with a matrix-free M, which must be square with this layout."""
        self.layouts(*self.shapes(M), name, layout, layout)
        return self.products(M)

    def shapes(self, M: Any) -> tuple[Any, Any]:
        """The shape of a matrix-free M, and that of this rank's part."""
        return M.shape, M.shape

    def rows(self, given: Any, layout: Layout, name: str) -> Array:
        """The owned rows among global indices, in their order; or from a slice or a mask."""
        with self.comm.together():
            if isinstance(given, slice):
                chosen = range(layout.total)[given]
                steps, off = np.divmod(layout.ids - chosen.start, chosen.step)
                return np.flatnonzero((off == 0) & (steps >= 0) & (steps < len(chosen)))
            given = real_array(self.array(given, name), name).ravel()
            if given.dtype == bool:
                if given.size != layout.size:
                    raise InputError(f"the mask of {name} should have {layout.size} entries")
                return np.flatnonzero(given)
            if ((given < 0) | (given >= layout.total) | (given % 1 != 0)).any():
                raise InputError(f"{name} must be row numbers from 0 to {layout.total - 1}")
            rows = given.astype(int) - layout.start
            return rows[(rows >= 0) & (rows < layout.size)]

    def collect_garbage(self) -> None:
        """Free the vectors that `wrap` made and the caller has dropped."""

    def is_vector(self, value: Any) -> bool:
        return (
            not (sp.issparse(value) or isinstance(value, Matrix)) and numbers(value, "W").ndim == 1
        )
