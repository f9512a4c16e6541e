"""Telling half of a symmetric matrix from a matrix that is triangular."""

import numpy as np

from saddlekit.errors import InputError
from saddlekit.linalg.entries import is_triangular
from saddlekit.linalg.matrix import Matrix
from saddlekit.system.blocks import Blocks
from saddlekit.system.symmetry import is_symmetric

# Row sums over the diagonal: 0 for pure transport, and 1/2 or more for half a semidefinite matrix.
_BALANCED = 0.25


def refuse_half_of_k(K: Blocks) -> None:
    """Raise if an unsplit K may be half of a symmetric matrix."""
    if _may_be_half(K.H):
        raise one_triangle("K")


def refuse_halves(K: Blocks, stored: Blocks, free: Blocks | None = None) -> None:
    """Raise if an unsymmetric K, or its H or C, may be half of a symmetric matrix.

    `K` is `stored` without its negligible entries, which must not make a block triangular.
    `free` is K without the columns of its Dirichlet rows, if those rows have cut entries from A
    or B. No triangle of H or C does that, so a block that they alone make triangular is whole.
    """
    if _has_one_sided_coupling(K) and not _is_one_way_coupled(K):
        raise one_triangle("K")
    for name in ("H", "C"):
        block, whole = getattr(K, name), getattr(stored, name)
        if not (_may_be_half(block) and (block is whole or is_triangular(whole))):
            continue
        if free is None or is_triangular(getattr(free, name)) or not _has_mirrored_coupling(free):
            raise one_triangle(name)


def one_triangle(name: str) -> InputError:
    """The error for a matrix of which half seems to be missing."""
    return InputError(
        f"only one triangle of {name} is stored. If it is symmetric, fill in the other or declare "
        "it so (SBAIJ, or 'symmetric' in a Matrix Market header); if it really is triangular, "
        "set the option triangular"
    )


def _may_be_half(M: Matrix) -> bool:
    return is_triangular(M) and not _is_transport(M)


def _is_transport(M: Matrix) -> bool:
    """Whether the rows, or the columns, nearly sum to zero, as those of an upwind scheme do.

    Mirroring such a triangle would give a matrix on which a constant has large negative energy,
    though its diagonal is positive. No stiffness, mass or stabilisation matrix is like that.
    """
    comm, ones = M.comm, np.ones(M.rows.size)
    if comm.any(M.diagonal <= 0) and comm.any(M.diagonal >= 0):
        return False
    sums = M.diagonal, M.apply(ones), M.apply_transpose(ones)
    diagonal, *excess = comm.sum([np.abs(v).sum() for v in sums])
    return bool(min(excess) <= _BALANCED * diagonal)


def _has_one_sided_coupling(K: Blocks) -> bool:
    """Whether x and y are coupled, but by no entry whose mirror image is stored too."""
    A, B = K.A, K.B
    if not (A.nnz and B.nnz):
        return bool(A.nnz or B.nnz)
    # If x and y are interleaved, a triangle of K has a part of A and the other part of B.
    if K.H.nnz > K.n and not is_triangular(K.H):
        return False
    return not _mirrored_entries(K)


def _has_mirrored_coupling(K: Blocks) -> bool:
    """Whether B has the pattern of Aᵀ, whatever its values."""
    return 0 < K.A.nnz == K.B.nnz == _mirrored_entries(K)


def _mirrored_entries(K: Blocks) -> int:
    return K.A.pattern().entrywise(K.B.pattern().transposed()).nnz


def _is_one_way_coupled(K: Blocks) -> bool:
    """Whether the diagonal blocks show a block-triangular K to be whole.

    They do if one is unsymmetric. They also do if one is stored in full, and they have the same
    sign: K is then neither a triangle, nor a saddle-point matrix whose Aᵀ was left out.
    """
    comm = K.comm
    if comm.any(K.lengths == 0) or not (K.H.nnz and K.C.nnz):
        return False
    coupled = [M for M in (K.H, K.C) if comm.any(M.lengths > (M.diagonal != 0))]
    if any(map(_may_be_half, coupled)):
        return False
    same_sign = not (comm.any(K.diagonal <= 0) and comm.any(K.diagonal >= 0))
    return any(same_sign or not is_symmetric(M, np.ones(M.rows.size)) for M in coupled)
