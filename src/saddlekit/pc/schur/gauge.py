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
from saddlekit.pc import inner
from saddlekit.pc.context import Context, Preconditioner, Transposable
from saddlekit.pc.nodes import Krylov, Multigrid, Node, Schur
from saddlekit.system.gradient import discrete_gradient

_CONSISTENT = 1e-3  # the tolerance of the solves with L, over that of the solve with H
_ILU_SHIFT = 0.03  # of diag(H), without which ILU(0) breaks down
_CYCLE_SHIFT = 1e-6  # a larger one would blind a cycle to smooth fields


def gauge(context: Context, node: Schur) -> Preconditioner:
    """`node.h` preconditions CG on H, and `node.s` CG on L."""
    system, progress = context.system, context.progress
    blocks, H = system.blocks, system.blocks.H
    Gt = discrete_gradient(H, blocks.A) if system.symmetric else None
    if Gt is None:
        raise SetupError("H has no null vector within each constraint, as a gauge would")
    G = Gt.transposed()
    L = blocks.A @ G + blocks.C  # C holds the multipliers that are fixed
    signs = np.where(blocks.A.lengths > 0, 1.0, -1.0)
    shift = _CYCLE_SHIFT if isinstance(node.h, Multigrid) else _ILU_SHIFT
    h_inverse = _cg(context, "h", node.h, H, H.plus_diagonal(shift * H.diagonal))
    l_inverse = _cg(context, "s", node.s, L, L)

    def solve_l(b: Array, out: Array) -> None:
        asked, progress.rtol = progress.rtol, max(_CONSISTENT * progress.rtol, 1e-13)
        l_inverse(b, out)
        progress.rtol = asked

    def apply(r: Array, out: Array, transpose: bool = False) -> None:
        (f, g), (x, y) = blocks.parts(r), blocks.parts(out)
        solve_l(Gt.apply(f) + np.minimum(signs, 0) * g, y)
        h_inverse(blocks.B.apply(y, None, -1.0, f), x)
        potential = blocks.A.apply(x, None, -1.0, g)
        solve_l(potential.copy(), potential)
        G.apply(potential, x, base=x)

    return Preconditioner(apply, exact=True)


def _cg(context: Context, role: str, node: Node | None, M: Matrix, near: Matrix) -> Transposable:
    """CG on M, preconditioned by the solver that `node` describes for the matrix `near` it."""
    assert node is not None
    krylov = node if isinstance(node, Krylov) else Krylov(node)
    return inner.smoothed_iteration(
        context, role, krylov, inner.product_with(M), near, symmetric=True
    )
