"""From a Mat to a `Matrix`, and back."""

from dataclasses import replace
from typing import Any

from petsc4py import PETSc

from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.petsc import aij
from saddlekit.linalg.petsc.bridge import IS_COMPLEX, to_vec
from saddlekit.linalg.petsc.storage import BorrowedMat, MatStorage, as_host_aij, local_rows, mat_on
from saddlekit.linalg.rows import LocalRows


def read_mat(mat: Any, rows: Layout, cols: Layout, copy: bool) -> Matrix:
    """An assembled Mat of any type.

    Unless `copy`, an AIJ Mat is used in place. It is never changed, and the result follows what
    the caller does to it later, except that `nnz`, `diagonal` and `fingerprint` keep their first
    values. On a complex PETSc it is always copied, and is real if its entries are.
    """
    ours = as_host_aij(mat)
    if IS_COMPLEX:
        blocks = aij.blocks(ours, rows.size, readonly=True)[0]
        dtype = complex if rows.comm.any([b.data.imag.any() for b in blocks]) else float
        return Matrix(MatStorage(local_rows(ours, cols, True, dtype).copy(), rows, cols))
    if mat.getType() not in ("seqaij", "mpiaij"):
        return Matrix(MatStorage.of(ours, rows, cols))
    matrix = Matrix(BorrowedMat(ours, rows, cols))
    return matrix.copy() if copy else matrix


def from_mat(mat: Any, rows: Layout, cols: Layout, dtype: Any = float) -> Matrix:
    """A Mat that nobody will change, without a copy if it is AIJ."""
    return Matrix(MatStorage.of(as_host_aij(mat), rows, cols, dtype))


def read_level(P: Any, A: Any, fine: Layout) -> tuple[Matrix, Matrix]:
    """The interpolation and the coarse matrix of a level of a PCMG that is about to be destroyed.

    Parallel ones are copied, since hypre's live on a communicator whose garbage nobody collects.
    """
    comm, coarse = fine.comm, Layout(fine.comm, A.getLocalSize()[0])
    if comm.size == 1:
        return from_mat(P, fine, coarse), from_mat(A, coarse, coarse)

    def copied(mat: Any, rows: Layout) -> Matrix:
        (own, away), ghosts = aij.blocks(mat, rows.size, readonly=True)
        blocks = (
            b.with_data(b.data.real.copy()) for b in (own._replace(columns=coarse.size), away)
        )
        return Matrix.from_local(
            LocalRows(tuple(blocks), comm.ghosts(coarse, ghosts)), rows, coarse
        )

    return copied(P, fine), copied(A, coarse)


def to_mat(
    matrix: Matrix, block_size: int = 1, modes: Array | None = None, private: bool = True
) -> Any:
    """A new Mat without stored zeros, with `modes` as its near-null space.

    If `private`, it has values of its own, which may be overwritten, and it is safe from whatever
    the caller does to a borrowed matrix. Otherwise it shares all the arrays that it can, and must
    be dropped before the caller has control again.
    """
    stored, local = matrix.storage.local(), matrix.local_rows().entries()
    own, *away = local.blocks
    if own.data is stored.blocks[0].data:
        own = own.with_data(own.data.copy()) if private else own
        local = replace(local, blocks=(own, *away))
    mat = mat_on(local, matrix.rows, matrix.cols)
    if block_size > 1:
        mat.setBlockSize(block_size)
    if modes is not None:
        vectors = [to_vec(mode, mat.getComm()) for mode in modes.T]
        mat.setNearNullSpace(PETSc.NullSpace().create(vectors=vectors, comm=mat.getComm()))
    return mat
