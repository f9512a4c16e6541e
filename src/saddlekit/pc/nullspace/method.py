"""The null-space method: x = x_p + Z v with A Z = 0, and v from the reduced Hessian ZᵀHZ.

Benzi, Golub and Liesen, Acta Numerica 14, 2005, section 6.
"""

from collections.abc import Callable

import numpy as np

from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Operator
from saddlekit.pc.context import Context, Preconditioner, Transposable, transposable, transposed_if
from saddlekit.pc.nodes import NullSpace
from saddlekit.pc.nullspace.bases import Basis, orthonormal, reduction, user_basis
from saddlekit.pc.nullspace.projected import constraint_inverse, projected_inverse
from saddlekit.system.blocks import Blocks


def nullspace(context: Context, node: NullSpace) -> Preconditioner:
    """H need only be regular on null(A)."""
    system, blocks = context.system, context.system.blocks
    if node.basis == "projected":
        if system.symmetric:
            return Preconditioner(projected_inverse(context, node), exact=True)
        return Preconditioner(constraint_inverse(context, node))  # GMRES then stays in null(A)
    if node.basis == "user":  # Z does not fit C, which the outer iteration makes up for
        inverse = _elimination(blocks, user_basis(context, node))
        return Preconditioner(inverse, exact=not blocks.C.nnz)
    build = orthonormal if node.basis == "orthonormal" else reduction
    wx, wy = system.h_diagonal**-0.5, system.s_diagonal**-0.5
    if not blocks.C.nnz:
        return Preconditioner(
            _elimination(blocks, build(context, node, blocks, wx, wy)), exact=True
        )

    # With w = −y on the rows that C uses, [H 0 B; 0 C C; A C 0] has a zero block again.
    C, used = blocks.C, np.flatnonzero(blocks.C.lengths)
    x, y, w = blocks.H.rows, C.rows, Layout(system.comm, used.size)
    Cw, Cww = C.select(used, w, [(np.arange(y.size), y), (used, w)])
    larger = Blocks(
        Matrix.stack([[blocks.H, Matrix.zeros(x, w)], [Matrix.zeros(w, x), Cww]]),
        Matrix.stack([[blocks.B], [Cw]]),
        Matrix.stack([[blocks.A, C.select(np.arange(y.size), y, [(used, w)])[0]]]),
        Matrix.zeros(y, y),
    )
    ww = np.where(Cww.diagonal != 0, np.abs(Cww.diagonal), wy[used] ** -2) ** -0.5
    inverse = _elimination(larger, build(context, node, larger, np.concatenate([wx, ww]), wy))
    original = np.r_[: x.size, x.size + w.size : larger.size]
    padded, solution = np.zeros(larger.size), np.empty(larger.size)

    def apply(r: Array, out: Array, transpose: bool = False) -> None:
        padded[original] = r
        inverse(padded, solution, transpose=transpose)
        out[:] = solution[original]

    return Preconditioner(apply, exact=True)


def _elimination(blocks: Blocks, basis_for: Callable[[bool], Basis]) -> Transposable:
    def make(transpose: bool) -> Operator:
        H, basis = transposed_if(transpose, blocks.H), basis_for(transpose)

        def apply(r: Array, out: Array) -> None:
            (f, g), (x, y) = blocks.parts(r), blocks.parts(out)
            x[:] = basis.particular(g)
            x += basis.correction(H.apply(x, None, -1.0, f))
            y[:] = basis.multipliers(H.apply(x, None, -1.0, f))

        return apply

    return transposable(make)
