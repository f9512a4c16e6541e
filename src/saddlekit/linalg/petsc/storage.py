"""A matrix stored as an AIJ Mat, which is ours or the caller's."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from petsc4py import PETSc

from saddlekit.errors import InputError
from saddlekit.linalg.assembly import from_arrays
from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.parts import as_type
from saddlekit.linalg.petsc import aij
from saddlekit.linalg.petsc.bridge import IS_COMPLEX, hollow_vecs
from saddlekit.linalg.rows import Block, LocalRows
from saddlekit.linalg.storage import Storage

_SHORT_ROW = 30  # entries


def mat_on(local: LocalRows, rows: Layout, cols: Layout) -> Any:
    """A Mat on the arrays of `local`, but for its ghost block and values of another type."""
    comm: Any = rows.comm
    comm.free_dropped()
    own, *away = local.blocks
    arrays: Any = _sorted(own)
    if away:  # PETSc renumbers the ghost columns in place
        block = away[0].renumbered(local.ghosts.ids, cols.total)
        arrays = arrays, _sorted(block._replace(data=block.data.copy()))
    sizes = (rows.size, rows.total), (cols.size, cols.total)
    return PETSc.Mat().createAIJWithArrays(sizes, arrays, comm=comm.petsc)


def _sorted(block: Block) -> tuple[Array, ...]:
    """The arrays of a block, with each row's columns ascending, as PETSc needs them."""
    matrix = block.csr
    if not matrix.has_sorted_indices:
        block = Block.of(matrix.sorted_indices(), PETSc.IntType)
    return *block[:2], as_type(block.data, PETSc.ScalarType)


def as_host_aij(mat: Any) -> Any:
    """A reference of our own to `mat` if it is a plain AIJ matrix, and otherwise such a copy."""
    kind = "seqaij" if mat.getComm().size == 1 else "mpiaij"
    if mat.getType() == kind:
        return copy.copy(mat)
    if mat.getType() not in ("seqaij", "mpiaij"):
        mat = mat.convert("mpiaij" if mat.getType().startswith("mpi") else "aij", PETSc.Mat())
    return mat if mat.getType() == kind else mat.getDiagonalBlock()


class MatStorage(Storage):
    """See `Storage`. Rows that we have computed get their Mat when PETSc first needs it."""

    @classmethod
    def of(cls, mat: Any, rows: Layout, cols: Layout, dtype: Any = float) -> Self:
        """The storage of an AIJ Mat that nobody will change, and whose entries have this type."""
        storage = cls(local_rows(mat, cols, readonly=False, dtype=dtype), rows, cols)
        storage.mat = mat
        return storage

    @staticmethod
    def types(largest: int, scalar: Any) -> tuple[Any, Any]:
        return PETSc.IntType, np.result_type(scalar, float)

    @property
    def dtype(self) -> Any:
        """That of the entries, which may be real in a complex Mat."""
        return self.local().blocks[0].data.dtype

    @cached_property
    def mat(self) -> Any:
        return mat_on(self._local, self.rows, self.cols)

    @cached_property
    def _vecs(self) -> tuple[Any, Any, Any]:
        """For x, for the base and for the result."""
        return *hollow_vecs(self.mat), hollow_vecs(self.mat)[1]

    def mult(self, x: Array, out: Array, scale: Any, base: Array) -> None:
        if self.rows.comm.size == 1 or out.dtype != PETSc.ScalarType:
            super().mult(x, out, scale, base)
            return
        if not out.flags.carray:
            raise TypeError("a product needs a contiguous vector to write into")
        # MatMultAdd saves a pass over the vectors, but on long rows it can be far slower than
        # MatMult. The two send the same messages, so each rank may choose for itself.
        if scale == 1 and self.local().blocks[0].data.size < _SHORT_ROW * base.size:
            _on_arrays(self.mat.multAdd, self._vecs, x, base, out)
            return
        product = np.empty_like(out) if np.may_share_memory(base, out) else out
        _on_arrays(self.mat.mult, self._vecs[:2], x, product)
        if scale == -1 and base.size:
            np.subtract(base, product, out=out)
            return
        if scale != 1:
            product *= scale
        if base.size:
            np.add(base, product, out=out)

    def mult_transpose(self, y: Array) -> Array:
        out = np.empty(self.cols.size, PETSc.ScalarType)
        _on_arrays(self.mat.multTranspose, self._vecs[1::-1], as_type(y, out.dtype), out)
        return as_type(out, self.dtype)

    def transposed(self) -> Any:
        return MatStorage.of(
            self._operand().transpose(PETSc.Mat()), self.cols, self.rows, self.dtype
        )

    def times(self, other: MatStorage) -> Any:
        product = aij.forget_factors(self._operand().matMult(other._operand()))
        return MatStorage.of(
            product, self.rows, other.cols, np.result_type(self.dtype, other.dtype)
        )

    def select(
        self, rows: Array, layout: Layout, columns: Sequence[tuple[Array, Layout]]
    ) -> list[Any]:
        parts, row_set = [], _index_set(rows, self.rows)
        for cols, target in columns:
            # Out of order, the columns would give a parallel submatrix unsorted ghosts.
            shuffled = target.comm.any(np.diff(cols) < 0)
            order = np.argsort(cols) if shuffled else slice(None)
            mat = self._operand().createSubMatrix(row_set, _index_set(cols[order], self.cols))
            part = MatStorage.of(mat, layout, target, self.dtype)
            if shuffled:
                steps = np.arange(cols.size + 1)
                moves = from_arrays(np.ones(cols.size), target.ids[order], steps, target)
                part = part.times(MatStorage(moves, target, target))
            parts.append(part)
        return parts

    def _operand(self) -> Any:
        """The Mat, for an operation that makes another; the dropped ones are freed first."""
        self.local()
        self.rows.comm.free_dropped()  # type: ignore[attr-defined]
        return self.mat


class BorrowedMat(MatStorage):
    """The caller's own Mat, which is only read.

    The caller may assemble it again, which moves its arrays, so its state is checked at each use.
    """

    borrowed = True

    def __init__(self, mat: Any, rows: Layout, cols: Layout) -> None:
        self.mat, self.rows, self.cols = mat, rows, cols
        self._kind = mat.getType()
        self._seen: Any = None

    def local(self) -> LocalRows:
        if self._state() == self._seen:
            return self._local
        if self.mat.getType() != self._kind:  # it was converted in place
            self.mat = as_host_aij(self.mat)
        sizes = self.rows.size, self.cols.size
        if not self.mat.isAssembled() or self.mat.getLocalSize() != sizes:
            raise InputError("a matrix in use has been resized, or changed and not assembled")
        self._local, self._seen = local_rows(self.mat, self.cols, readonly=True), self._state()
        return self._local

    def _state(self) -> tuple[int, int, bool]:
        return self.mat.stateGet(), aij.pattern_state(self.mat), self.mat.isAssembled()


def local_rows(mat: Any, cols: Layout, readonly: bool, dtype: Any = float) -> LocalRows:
    """This rank's rows of an AIJ Mat, on its own arrays unless their type is another."""
    blocks, ghosts = aij.blocks(mat, mat.getLocalSize()[0], readonly)
    if IS_COMPLEX:
        blocks = tuple(block._replace(data=as_type(block.data, dtype)) for block in blocks)
    return LocalRows(blocks, cols.comm.ghosts(cols, ghosts))


def _index_set(local: Array, layout: Layout) -> Any:
    comm: Any = layout.comm
    return PETSc.IS().createGeneral((local + layout.start).astype(PETSc.IntType), comm.petsc)


def _on_arrays(method: Any, vecs: tuple[Any, ...], *arrays: Array) -> None:
    """Call a method of a Mat with these Vecs placed on the arrays."""
    try:
        for vec, array in zip(vecs, arrays, strict=True):
            vec.placeArray(array)
        method(*vecs)
    finally:
        for vec in vecs:
            vec.resetArray()
