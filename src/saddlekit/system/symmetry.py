"""Symmetry, found with random products, and the row factors that restore it."""

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.system.blocks import Blocks

TOLERANCE = 1e-11  # on the relative Frobenius norm of the unsymmetric part, after scaling
_UNITS = 100  # a ratio between a row of A and its column of B that only units explain


def is_symmetric(M: Matrix, weights: Array) -> bool:
    """Whether diag(weights) M diag(weights) is symmetric to rounding."""
    return not M.nnz or _ratio(M, M, weights, weights) == 1


def _ratio(A: Matrix, B: Matrix, left: Array, right: Array) -> float | None:
    """The α with Bᵀ = α A on the rows and columns of nonzero weight, if there is one."""
    u = right * A.cols.noise(1)
    direct, mirrored = left * A.apply(u), left * B.apply_transpose(u)
    square, inner, size = A.comm.sum([direct @ direct, direct @ mirrored, mirrored @ mirrored])
    if not square:
        return None if size else 1.0
    for alpha in (1.0, -1.0, inner / square):
        if alpha and A.comm.norm(mirrored - alpha * direct) <= TOLERANCE * size**0.5:
            return float(alpha)
    return None


def row_factors(blocks: Blocks, weights: Array, fixed: Array) -> tuple[Array, bool, bool]:
    """Row factors that give K the standard form, as far as it has one.

    In that form H has a positive diagonal and B = Aᵀ. Also returns whether H is then symmetric,
    and whether the rest is.
    """
    comm, factors = blocks.comm, np.ones(blocks.size)
    (top, bottom), (wx, wy) = blocks.parts(factors), blocks.parts(weights)
    fixed_x, fixed_y = blocks.parts(fixed)
    H, B, A, C = blocks.H, blocks.B, blocks.A, blocks.C

    signs = np.sign(H.diagonal)
    if comm.sum(signs[~fixed_x].sum()) < 0:
        top[:] = -1
    h_symmetric = is_symmetric(H, wx)
    own_sign = fixed_x if h_symmetric else signs != 0
    top[own_sign] = signs[own_sign]
    if comm.any(top != 1):
        h_symmetric = h_symmetric or is_symmetric(H.scaled(top), wx)
        B = B.scaled(top)

    alpha = _ratio(A, B, wy, wx)
    bottom[:], coupled = _row_by_row(A, B, C, wx, wy) if alpha is None else (alpha, True)
    uncoupled = (A.lengths == 0) & (C.diagonal != 0)
    by_diagonal = fixed_y | uncoupled if not A.nnz else fixed_y
    bottom[by_diagonal] = np.sign(C.diagonal[by_diagonal])
    return factors, h_symmetric, coupled and is_symmetric(C.scaled(bottom), wy)


def _row_by_row(A: Matrix, B: Matrix, C: Matrix, wx: Array, wy: Array) -> tuple[Array, bool]:
    """Factors that match each row of A to its column of B, and whether that makes B = Aᵀ."""
    Bt, squares, factors = B.transposed(), wx * wx, np.ones(wy.size)
    sizes, mirrored = A.squared().apply(squares), Bt.squared().apply(squares)
    both = (sizes > 0) & (mirrored > 0)
    factors[both] = np.sqrt(mirrored[both] / sizes[both])
    alignment = A.entrywise(Bt).apply(squares)
    signed = np.where(alignment < 0, -factors, factors)
    if _ratio(A.scaled(signed), B, wy / factors, wx) == 1:
        return signed, True
    # B is no multiple of Aᵀ, as in stabilised convection. Only a change of units is undone, and
    # the signs are those that make diag(C) positive, or else the same for all rows.
    factors[(factors < _UNITS) & (factors > 1 / _UNITS)] = 1
    common = -1.0 if A.comm.sum(np.sign(alignment).sum()) < 0 else 1.0
    return factors * np.where(C.diagonal != 0, np.sign(C.diagonal), common), False
