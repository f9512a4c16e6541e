"""Inverses of the Schur complement S = A H⁻¹ B + C, or of something like it. D is diag(H)."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from saddlekit.errors import InputError, SetupError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Operator
from saddlekit.pc import inner
from saddlekit.pc.context import Context, Transposable, transposable, transposed_if
from saddlekit.pc.nodes import Node, Schur, Smoother
from saddlekit.pc.schur.commutators import convection_diffusion, least_squares
from saddlekit.pc.schur.fitted import fitted_sum
from saddlekit.system.symmetry import is_symmetric

EXPLICIT_LIMIT = 4000  # rows of a dense S, which every rank holds
_JACOBI = Smoother("jacobi", "double")
_PINNED = 0.02  # S over its diagonal on a constant y, below which that vector is deflated


def explicit(context: Context, node: Schur, h_inverse: Transposable) -> Transposable:
    """S itself, dense, from m solves with H. Dependent constraints get its pseudo-inverse."""
    system = context.system
    blocks, comm = system.blocks, system.comm
    if blocks.m > EXPLICIT_LIMIT:
        raise SetupError(
            f"an explicit Schur complement needs m <= {EXPLICIT_LIMIT}, not {blocks.m}"
        )
    S, ids = complement(context, h_inverse), blocks.C.rows.ids
    columns = np.empty((blocks.m, ids.size))
    for j, column in enumerate(columns):
        S((ids == j).astype(float), column)
    weights = comm.concatenate(system.s_diagonal) ** -0.5
    scaled = weights[:, None] * comm.concatenate(columns.T.copy()) * weights
    if not np.isfinite(scaled).all():
        raise SetupError("the Schur complement is not finite")
    U, values, Vt = scipy.linalg.svd(scaled)
    kept = values > 1e-15 * blocks.m**0.5 * values[0]
    factors = U[:, kept].T * weights, Vt[kept] * weights / values[kept, None]

    def make(transpose: bool) -> Operator:
        first, second = factors[:: -1 if transpose else 1]
        owned = second.T[ids]
        return lambda b, out: np.copyto(out, owned @ (first @ comm.concatenate(b)))

    return transposable(make)


def exact(context: Context, node: Schur, h_inverse: Transposable) -> Transposable:
    """An inner iteration on S, preconditioned by the user's S or by A D⁻¹ B + C."""
    preconditioner = (user if context.system.hints.S else selfp)(context, node, h_inverse)
    return inner.iteration(
        context, "schur", "fgmres", complement(context, h_inverse), preconditioner
    )


def selfp(context: Context, node: Schur, h_inverse: Transposable) -> Transposable:
    """A D⁻¹ B + C, assembled."""
    # With Gauss–Seidel or ILU for H, D is so rough that a cheaper hierarchy loses nothing.
    rough = isinstance(node.h, Smoother) and node.h.kind != "jacobi"
    return normal_inverse(context, node.s, aggressive_paths=int(rough))


def normal_inverse(context: Context, node: Node | None, **known: Any) -> Transposable:
    """An inner solver for A D⁻¹ B + C."""
    system = context.system
    is_jacobi = isinstance(node, Smoother) and node.kind == "jacobi"
    if is_jacobi and system.symmetric and not context.backend.overridden("s"):
        return _diagonal_inverse(context)
    return _solver(context, node, _normal_matrix(context, system.h_diagonal), **known)


def fitted(context: Context, node: Schur, h_inverse: Transposable) -> Transposable:
    """A weighted sum of the inverses of A D⁻¹ B + C and of its diagonal."""
    L = _normal_matrix(context, _stable_diagonal(context))
    return fitted_sum(context, complement(context, h_inverse), L, _solver(context, node.s, L))


def corner(context: Context, node: Schur, h_inverse: Transposable) -> Transposable:
    """C, plus the diagonal of A D⁻¹ B."""
    C = context.system.blocks.C
    return _solver(context, node.s, C.plus_diagonal(context.system.s_diagonal - C.diagonal))


def diagonal(context: Context, node: Schur, h_inverse: Transposable) -> Transposable:
    """The diagonal of A D⁻¹ B + C."""
    return _diagonal_inverse(context)


def scaled(context: Context, node: Schur, h_inverse: Transposable) -> Transposable:
    """That diagonal, scaled by one product with S to lie near the top of S's spectrum.

    A triangular form with an inexact H converges fastest when those eigenvalues stay below 1.
    """
    system, comm = context.system, context.system.comm
    S, d = complement(context, h_inverse), system.s_diagonal
    typical, image = ~system.blocks.A.long_rows(), np.empty(d.size)  # a long row is an outlier of S
    u = typical * system.blocks.C.rows.noise(11) / np.sqrt(d)
    S(u, image)
    image *= typical
    square, inner_product = comm.sum([image @ (image / d), u @ image])
    scale = float(square / inner_product) if inner_product > 0 and np.isfinite(square) else 1.0
    context.record.choose("scale of the diagonal", scale, "a Rayleigh quotient of S")
    return _with_constant_deflated(
        context, S, _diagonal_inverse(context, scale), scale * d, typical
    )


def lsc(context: Context, node: Schur, h_inverse: Transposable) -> Transposable:
    """The least-squares commutator, weighted and stabilised."""
    D = _stable_diagonal(context)
    return least_squares(context, D, _solver(context, node.s, _normal_matrix(context, D)))


def pcd(context: Context, node: Schur, h_inverse: Transposable) -> Transposable:
    """Pressure convection–diffusion, from the caller's operators."""
    return convection_diffusion(context, node.s, complement(context, h_inverse))


def user(context: Context, node: Schur, h_inverse: Transposable) -> Transposable:
    """The caller's matrix."""
    if context.system.hints.S is None:
        raise InputError("schur='user' needs the argument S, or a (2,2) block of its own in Pmat")
    return _solver(context, node.s, context.system.hints.S)


def complement(context: Context, h_inverse: Transposable) -> Transposable:
    """The product with S, through this solver for H."""

    def make(transpose: bool) -> Operator:
        blocks, solve = (transposed_if(transpose, p) for p in (context.system.blocks, h_inverse))
        x = np.empty(blocks.H.rows.size)

        def apply(y: Array, out: Array) -> None:
            solve(blocks.B.apply(y), x)
            blocks.C.apply(y, out, base=blocks.A.apply(x, out))

        return apply

    return transposable(make)


def _with_constant_deflated(
    context: Context, S: Transposable, inverse: Transposable, d: Array, typical: Array
) -> Transposable:
    """`inverse`, of diag(d), plus an exact solve along a constant y if S is very small on that.

    A pressure that is pinned at one node leaves one such eigenvalue far below the rest.
    """
    system, comm = context.system, context.system.comm
    constant, image = 1.0 * (typical & (system.blocks.A.lengths > 0)), np.empty(d.size)
    force = system.blocks.B.apply(constant)
    held = comm.dot(force, force / system.h_diagonal) > 10 * comm.max(system.s_diagonal)
    if system.modes or held:
        return inverse  # the constant is null already, or more than a few nodes hold it
    S(constant, image)
    energy, size = comm.sum([constant @ image, constant @ d])
    if not 1e-12 * size < energy < _PINNED * size:
        return inverse
    why = f"S is only {energy / size:.0e} of the diagonal on it"
    context.record.choose("constant y", "deflated", why)

    def apply(b: Array, out: Array, transpose: bool = False) -> None:
        inverse(b, out, transpose=transpose)
        out += np.multiply.outer(constant, comm.sum(constant @ b) / energy)

    return apply


def _stable_diagonal(context: Context) -> Array:
    """D; but under convection, where that may be small, the absolute row sums of H."""
    system, D = context.system, context.system.h_diagonal
    return D if system.h_symmetric else np.maximum(abs(system.blocks.H).apply(np.ones(D.size)), D)


def _normal_matrix(context: Context, D: Array) -> Matrix:
    blocks = context.system.blocks
    return (
        inner.sparse_product(context, blocks.A, blocks.B.scaled(1 / D), "A diag(H)⁻¹ Aᵀ") + blocks.C
    )


def _diagonal_inverse(context: Context, scale: float = 1.0) -> Transposable:
    S = Matrix.from_diagonal(scale * context.system.s_diagonal, context.system.blocks.C.rows)
    return inner.solver(context, "s", _JACOBI, S, symmetric=True)


def _solver(context: Context, node: Node | None, S: Matrix, **known: Any) -> Transposable:
    system = context.system
    own = system.symmetric and S is not system.hints.S
    symmetric = own or is_symmetric(S, system.s_diagonal**-0.5)
    return inner.definite_solver(context, "s", node, S, symmetric=symmetric, **known)


APPROXIMATIONS: dict[str, Callable[[Context, Schur, Transposable], Transposable]] = {
    function.__name__: function
    for function in (explicit, exact, selfp, corner, diagonal, scaled, fitted, lsc, pcd, user)
}
