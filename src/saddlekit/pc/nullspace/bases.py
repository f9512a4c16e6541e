"""Explicit bases Z of null(A). The weights wx and wy equilibrate the columns and rows of A.

Each function returns a way to get the `Basis` for K, or with the argument True for Kᵀ.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from saddlekit.errors import InputError, SetupError
from saddlekit.linalg.comm import Array, Comm, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.pc import inner
from saddlekit.pc.context import Context, transposed_if
from saddlekit.pc.nodes import NullSpace
from saddlekit.pc.nullspace.projected import constraint_inverse
from saddlekit.spectrum.lanczos import Map
from saddlekit.system.blocks import Blocks
from saddlekit.system.matching import dominant_columns, match, pivot
from saddlekit.system.symmetry import is_symmetric

ORTHONORMAL_LIMIT = 5000  # rows of K
_PIVOTING_WORK = 2e9  # n m², up to which columns are chosen by dense QR


class Basis(NamedTuple):
    """The three solves of the null-space method."""

    particular: Map  # an x with A x = g
    correction: Map  # Z (ZᵀHZ)⁻¹ Zᵀ r
    multipliers: Map  # the y with B y = r


def orthonormal(
    context: Context, node: NullSpace, blocks: Blocks, wx: Array, wy: Array
) -> Callable[[bool], Basis]:
    """A dense Z with orthonormal columns, so that cond(ZᵀHZ) <= cond(H) whatever A is."""
    comm, x, ids = blocks.comm, blocks.H.rows, blocks.C.rows.ids
    if blocks.n + blocks.m > ORTHONORMAL_LIMIT:
        raise SetupError(f"an orthonormal basis is dense, and needs n + m <= {ORTHONORMAL_LIMIT}")

    def spaces(M: Matrix) -> tuple[Array, Array, Array]:
        """Bases of M's range and of its complement, and M⁺ on the first; M is n×m."""
        U, values, Vt = _svd(comm, M.scaled(wx, wy).dense_rows())
        rank = np.count_nonzero(values > 1e-15 * blocks.n**0.5 * values.max(initial=0))
        U = U[:, :rank]
        Z = np.random.default_rng(0).standard_normal((x.total, x.total - rank))[x.ids]
        for _ in range(2):
            Z = _svd(comm, Z - U @ comm.sum(U.T @ Z))[0]
        return wx[:, None] * U, wx[:, None] * Z, wy[:, None] * (Vt[:rank].T / values[:rank])[ids]

    right = left = spaces(blocks.B)
    if not context.system.symmetric:
        right = spaces(blocks.A.transposed())
    reduced = comm.sum(left[1].T @ blocks.H.times(right[1]))
    if context.system.symmetric and np.linalg.eigvalsh(reduced).min(initial=0) < -1e-10:
        note = "H is indefinite on null(A), so x is a saddle point and no minimiser"
        context.record.notes.append(note)
    inverse = scipy.linalg.pinv(reduced, atol=1e-15 * blocks.n**0.5)

    def basis(transpose: bool) -> Basis:
        (Y, Z, pseudo), (Yl, Zl, pseudo_left) = (right, left)[:: -1 if transpose else 1]
        core = inverse.T if transpose else inverse
        return Basis(
            lambda g: Y @ comm.sum(pseudo.T @ g),
            lambda r: Z @ (core @ comm.sum(Zl.T @ r)),
            lambda r: pseudo_left @ comm.sum(Yl.T @ r),
        )

    return basis


def _svd(comm: Comm, rows: Array) -> tuple[Array, Array, Array]:
    """The thin SVD of a matrix that is distributed by rows; ranks share only triangular factors."""
    Q, R = np.linalg.qr(rows)
    U, values, Vt = np.linalg.svd(comm.concatenate(R), full_matrices=False)
    return Q @ U[Layout(comm, len(R)).ids], values, Vt


def reduction(
    context: Context, node: NullSpace, blocks: Blocks, wx: Array, wy: Array
) -> Callable[[bool], Basis]:
    """Z = [−A₁⁻¹A₂; I], never formed. A reduced vector is an x that is zero on A₁'s columns."""
    system, dense = context.system, 0 < blocks.n * blocks.m**2 <= _PIVOTING_WORK
    if dense:
        Q = pivot(blocks.A, blocks.B if system.symmetric else blocks.A.transposed(), wy, wx)
    else:
        Q = dominant_columns(blocks.A, wx) or match(blocks.A, wx)
    context.record.choose("basic variables", "by pivoted QR" if dense else "by weighted matching")
    Qt = Q.transposed()
    free, basic_weights = Qt.lengths == 0, Q.apply(wx)
    square = (blocks.A @ Qt).scaled(wy, basic_weights)
    try:
        factors = inner.solver(context, "b", node.factors, square, symmetric=False)
    except SetupError as error:
        raise SetupError(
            f"the basic columns of A are dependent; use projected ({error})"
        ) from error
    definite = system.symmetric and not blocks.comm.any(blocks.H.diagonal < 0)

    def solve(g: Array, transpose: bool = False) -> Array:
        out = np.empty(g.size)
        inner.Scaled(factors, wy, basic_weights)(g, out, transpose)
        return out

    def multipliers(r: Array) -> Array:
        return solve(Q.apply(r), transpose=True)

    def basis(transpose: bool) -> Basis:
        K = transposed_if(transpose, blocks)

        def expand(v: Array) -> Array:
            return Qt.apply(solve(K.A.apply(v)), None, -1.0, v)

        def restrict(r: Array) -> Array:
            return free * K.B.apply(multipliers(r), None, -1.0, r)

        def product(v: Array, out: Array, transpose: bool = False) -> None:
            out[:] = restrict(K.H.apply(expand(v)))

        kind = "cg" if definite else "fgmres"
        reduced = inner.iteration(context, "z", kind, product, inner.Diagonal(wx**-2))

        def correction(r: Array) -> Array:
            v = np.empty(r.size)
            reduced(restrict(r), v)
            return expand(v)

        return Basis(lambda g: Qt.apply(solve(g)), correction, multipliers)

    return basis


def user_basis(context: Context, node: NullSpace) -> Callable[[bool], Basis]:
    """The caller's Z, checked; x_p and y come from the constraint preconditioner."""
    system, Z = context.system, context.system.hints.Z
    blocks, comm = system.blocks, system.comm
    if Z is None:
        raise InputError("basis='user' needs the argument Z")
    root = np.sqrt(system.h_diagonal)
    lengths = np.sqrt(Z.scaled(root).squared().apply_transpose(np.ones(root.size)))
    Z = Z.scaled(right=1 / np.where(lengths > 0, lengths, 1))
    sample = Z.apply(Z.cols.noise(5))
    defect = comm.norm(blocks.A.apply(sample) / np.sqrt(system.s_diagonal))
    if defect > 1e-10 * (size := comm.norm(root * sample)):
        raise InputError(f"Z is not in the null space of A: ‖A Z v‖ / ‖Z v‖ = {defect / size:.1e}")
    if Z.cols.total < blocks.n - blocks.m:
        least = blocks.n - blocks.m
        raise InputError(f"Z has {Z.cols.total} columns, and null(A) needs at least {least}")
    Zt = Z.transposed()
    reduced = inner.sparse_product(context, Zt, blocks.H @ Z, "ZᵀHZ")
    symmetric = system.h_symmetric and is_symmetric(reduced, np.ones(Z.cols.size))
    inverse = inner.definite_solver(context, "z", node.factors, reduced, symmetric=symmetric)
    project = constraint_inverse(context, node)

    def basis(transpose: bool) -> Basis:
        def projection(part: int, values: Array) -> Array:
            b, out = np.zeros(blocks.size), np.empty(blocks.size)
            blocks.parts(b)[part][:] = values
            project(b, out, transpose=transpose)
            return blocks.parts(out)[1 - part]

        def correction(r: Array) -> Array:
            v = np.empty(Z.cols.size)
            inverse(Zt.apply(r), v, transpose=transpose)
            return Z.apply(v)

        return Basis(lambda g: projection(1, g), correction, lambda r: projection(0, r))

    return basis
