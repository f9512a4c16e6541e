"""A gauge condition: H G = 0 for the discrete gradient G, which has a column for each constraint.

Multiplying the first block row by Gᵀ leaves L y = Gᵀf, with the Laplacian L = A G. The equation
H x = f − B y is then singular but consistent, and CG solves it as quickly with jumps in the
coefficient as without (Ren, IEEE Trans. Magn. 32, 1996). Adding a gradient to that x meets the
constraints. Estrin and Greif give this inverse in SIAM J. Matrix Anal. Appl. 36, 2015.
"""

import numpy as np

from saddlekit.errors import SetupError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.parts import is_complex
from saddlekit.linalg.real_form import RealFormInverse, complex_form
from saddlekit.linalg.seam import Operator
from saddlekit.pc import inner
from saddlekit.pc.context import Context, Preconditioner, Transposable
from saddlekit.pc.multigrid.auxiliary import smooth_gradients
from saddlekit.pc.nodes import Krylov, Multigrid, Node, Schur
from saddlekit.system.blocks import Blocks
from saddlekit.system.gradient import discrete_gradient
from saddlekit.system.source import Hints

_CONSISTENT = 1e-3  # the tolerance of the solves with L, over that of the solve with H
_ILU_SHIFT = 0.03  # of diag(H), without which ILU(0) breaks down
_CYCLE_SHIFT = 1e-6  # a larger one would blind a cycle to smooth fields
_EDDY_SHIFT = 1e-4  # the same where L is solved roughly, so that some gradient is left in f


def gauge(context: Context, node: Schur) -> Preconditioner:
    """`node.h` preconditions CG on H, and `node.s` CG on L."""
    system, progress = context.system, context.progress
    if system.is_time_harmonic:
        return _with_eddy_currents(context, node)
    blocks, H = system.blocks, system.blocks.H
    G, Gt, L = _gradient(blocks if system.symmetric else None)
    shift = _CYCLE_SHIFT if isinstance(node.h, Multigrid) else _ILU_SHIFT
    h_inverse = _cg(context, "h", node.h, H, H.plus_diagonal(shift * H.diagonal))
    l_inverse = _cg(context, "s", node.s, L, L)

    def solve_l(b: Array, out: Array) -> None:
        asked, progress.rtol = progress.rtol, max(_CONSISTENT * progress.rtol, 1e-13)
        l_inverse(b, out)
        progress.rtol = asked

    return Preconditioner(_inverse(blocks, G, Gt, h_inverse, solve_l), exact=True)


def _with_eddy_currents(context: Context, node: Schur) -> Preconditioner:
    """The same for H_r + H_i, with G from H_r. That is inexact anyway, so CG would not pay."""
    system = context.system
    K = system.blocks
    halves = [M and complex_form(M) for M in (K.H, system.hints.H, K.B, K.A, K.C)]
    if not all(halves) or any(map(is_complex, halves[1:])):
        raise SetupError("a gauge under eddy currents needs a real A, and a positive H_r + H_i")
    H, near, *rest = filter(None, halves)
    blocks = Blocks(H.mapped(np.real), *rest)
    G, Gt, L = _gradient(blocks)
    l_inverse = inner.plain_solver(context, "s", node.s, L, symmetric=True)
    hints = Hints(G=G, near_nullspace=smooth_gradients(G, L, l_inverse))
    shift = _EDDY_SHIFT if isinstance(node.h, Multigrid) else _ILU_SHIFT
    near = near.plus_diagonal(shift * near.diagonal)
    h_inverse = inner.plain_solver(context, "h", node.h, near, symmetric=True, hints=hints)
    return Preconditioner(
        RealFormInverse(_inverse(blocks, G, Gt, h_inverse, l_inverse), is_real=True)
    )


def _gradient(blocks: Blocks | None) -> tuple[Matrix, Matrix, Matrix]:
    """G, Gᵀ and L."""
    Gt = blocks and discrete_gradient(blocks.H, blocks.A)
    if not (blocks and Gt):
        raise SetupError("H has no null vector within each constraint, as a gauge would")
    G = Gt.transposed()
    return G, Gt, blocks.A @ G + blocks.C  # C holds the multipliers that are fixed


def _inverse(
    blocks: Blocks, G: Matrix, Gt: Matrix, solve_h: Operator, solve_l: Operator
) -> Transposable:
    is_fixed = blocks.A.lengths == 0

    def apply(r: Array, out: Array, transpose: bool = False) -> None:
        (f, g), (x, y) = blocks.parts(r), blocks.parts(out)
        solve_l(Gt.apply(f) - is_fixed * g, y)
        solve_h(blocks.B.apply(y, None, -1.0, f), x)
        potential = blocks.A.apply(x, None, -1.0, g)
        solve_l(potential.copy(), potential)
        G.apply(potential, x, base=x)

    return apply


def _cg(context: Context, role: str, node: Node | None, M: Matrix, near: Matrix) -> Transposable:
    """CG on M, preconditioned by the solver that `node` describes for the matrix `near` it."""
    assert node is not None
    krylov = node if isinstance(node, Krylov) else Krylov(node)
    return inner.smoothed_iteration(
        context, role, krylov, inner.product_with(M), near, symmetric=True
    )
