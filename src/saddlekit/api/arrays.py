"""Reading one numpy or scipy operand, and giving vectors back in the same kind."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from saddlekit.errors import InputError
from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.entries import checked
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.scipy_krylov import as_linear_operator
from saddlekit.linalg.seam import Backend, Operator
from saddlekit.system.source import check_vector


def real_array(values: Any, name: str) -> Array:
    """`values` as an array of real numbers, of whatever precision."""
    try:
        array = np.asarray(values.toarray() if sp.issparse(values) else values)
        array = array.astype(float) if array.dtype == object and array.ndim else array
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not an array of real numbers: {error}") from None
    if array.dtype.kind == "c":
        at = ", ".join(map(str, np.unravel_index(np.argmax(array.imag != 0), array.shape)))
        raise InputError(f"{name} is complex, as in {name}[{at}]; saddlekit solves real systems")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} is {type(values).__name__}, not an array of real numbers")
    return array


def _canonical(M: Any, copy: bool) -> Any:
    """A checked CSR matrix of doubles without duplicates; on M's own arrays if it is one."""
    if not copy and getattr(M, "format", None) == "csr" and M.dtype == float:
        shared = sp.csr_array((M.data, M.indices, M.indptr), shape=M.shape)
        shared.check_format()
        if shared.has_canonical_format and all(
            a.flags.carray for a in (M.data, M.indices, M.indptr)
        ):
            return shared
    M = M.astype(float)  # a copy, since the check may rewrite its indices
    if hasattr(M, "check_format"):
        M.check_format()
    part = sp.csr_array(M)
    part.sum_duplicates()
    return part


class ArrayReader:
    """Checks operands. Unless `copy`, a matrix shares the caller's entries where it can."""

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
            M = real_array(M, name)
            M = M.reshape(0, cols.total) if M.shape == (0,) and cols else np.atleast_2d(M)
        elif M.dtype.kind == "c":
            entries = sp.coo_array(M)
            at = [int(c[np.argmax(entries.data.imag != 0)]) for c in entries.coords if c.size]
            raise InputError(f"{name} is complex, as in {name}{at}; saddlekit solves real systems")
        if M.ndim != 2:
            raise InputError(f"{name} has shape {M.shape}, and should be a matrix")
        if max(*M.shape, M.size) >= 2**31:
            raise InputError(f"{name} is too large for one rank: the limit is 2**31 - 1 entries")
        rows, cols = self.layouts(M.shape, M.shape, name, rows, cols)
        try:
            part = _canonical(M, self.copy)
        except ValueError as error:
            raise InputError(f"{name} is not a valid sparse matrix: {error}") from None
        return checked(Matrix.from_rows(part.data, part.indices, part.indptr, rows, cols), name)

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
        return check_vector(array.astype(float).ravel(), layout, name)

    def count_columns(self, values: Any) -> int:
        """How many vectors `values` holds; a row or a column of numbers is one."""
        shape: tuple[int, ...] = getattr(values, "shape", ())
        return shape[1] if len(shape) == 2 and min(shape) > 1 else 1

    def columns(self, values: Any, layout: Layout, name: str) -> Array:
        """This rank's rows of a few vectors, given as the columns of an array."""
        with self.comm.together():
            array = real_array(values, name).astype(float)
            if array.ndim not in (1, 2):
                raise InputError(f"{name} has shape {array.shape}, and should have columns")
        return check_vector(array[:, None] if array.ndim == 1 else array, layout, name)

    def array(self, values: Any, name: str) -> Array:
        return real_array(values, name)

    def wrap(self, values: Array) -> Any:
        """A vector of the caller's kind."""
        return values

    def wrap_preconditioner(self, apply: Operator, transpose: Operator, size: int) -> Any:
        """A preconditioner of the caller's kind."""
        return as_linear_operator(apply, size, transpose)

    def is_matrix_free(self, M: Any) -> bool:
        return isinstance(M, LinearOperator)

    def products(self, M: Any) -> tuple[Operator, Operator]:
        """The products with M and with its transpose, by the caller's object itself."""
        M = M if sp.issparse(M) or self.is_matrix_free(M) else np.atleast_2d(real_array(M, ""))
        return (
            lambda v, out: np.copyto(out, M @ v if out.size and v.size else 0),
            lambda v, out: np.copyto(out, M.T @ v if out.size and v.size else 0),
        )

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
            given = self.array(given, name).ravel()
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
            not (sp.issparse(value) or isinstance(value, Matrix))
            and real_array(value, "W").ndim == 1
        )
