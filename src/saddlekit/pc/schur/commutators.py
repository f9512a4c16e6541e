"""Schur approximations that move H across the constraints, as if the operators commuted.

They suit convection, and constraints that sample x, for which S⁻¹ is itself like H.
"""

import numpy as np

from saddlekit.errors import InputError, SetupError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.compact import Conforming
from saddlekit.linalg.seam import Operator
from saddlekit.pc import inner
from saddlekit.pc.context import Context, Transposable, transposable, transposed_if
from saddlekit.pc.nodes import Node, Smoother
from saddlekit.system.symmetry import is_symmetric

_MASS_SOLVER = Smoother("sor", "double")


def least_squares(context: Context, D: Array, l_inverse: Transposable) -> Transposable:
    """L⁻¹ (A D⁻¹ H D⁻¹ B + C) L⁻¹, with L = A D⁻¹ B + C.

    Elman, Howle, Shadid, Shuttleworth and Tuminaro, SIAM J. Sci. Comput. 27, 2006. C stabilises it:
    on the modes that B misses, it is C⁻¹, as S⁻¹ is.
    """
    weights = Conforming(1 / D)

    def make(transpose: bool) -> Operator:
        blocks, solve = (transposed_if(transpose, p) for p in (context.system.blocks, l_inverse))

        def apply(b: Array, out: Array) -> None:
            solve(b, out)
            w = weights.like(b)
            middle = blocks.A.apply(w * blocks.H.apply(w * blocks.B.apply(out)))
            solve(blocks.C.apply(out, middle, base=middle), out)

        return apply

    return transposable(make)


def convection_diffusion(context: Context, node: Node | None, S: Transposable) -> Transposable:
    """Mp⁻¹ Fp Ap⁻¹, from the caller's operators on the pressure space; `node` solves with Ap.

    Kay, Loghin and Wathen, SIAM J. Sci. Comput. 24, 2002. One product with S sets the sign and the
    scale, so the caller's conventions for those do not matter.
    """
    hints = context.system.hints
    Mp, Fp, Ap = hints.Mp, hints.Fp, hints.Ap
    if Mp is None or Fp is None or Ap is None:
        raise InputError("schur='pcd' needs all three of the matrices Mp, Fp and Ap")
    if Ap.comm.any((Ap.diagonal <= 0) | (Mp.diagonal <= 0)):
        raise InputError("Mp and Ap must have positive diagonals")
    symmetric = is_symmetric(Ap, Ap.diagonal**-0.5)
    parts = (
        inner.definite_solver(context, "s", node, Ap, symmetric=symmetric),
        transposable(lambda transpose: transposed_if(transpose, Fp).apply),
        inner.solver(context, "mass", _MASS_SOLVER, Mp, symmetric=True),
    )

    def apply(b: Array, out: Array, transpose: bool = False, scale: float = 1.0) -> None:
        for part in parts[:: -1 if transpose else 1]:
            part(b, result := np.empty_like(b), transpose=transpose)
            b = result
        np.multiply(b, scale, out=out)

    u, image = Ap.rows.noise(11), np.empty(Ap.rows.size)
    S(u, image)
    apply(image, image)
    square, inner_product = Ap.comm.sum([image @ (Mp.diagonal * image), image @ (Mp.diagonal * u)])
    if not 0 < square < np.inf:
        raise SetupError("Mp⁻¹ Fp Ap⁻¹ does not resemble the inverse of the Schur complement")
    scale = float(inner_product / square)
    context.record.choose("scale of PCD", scale, "fitted to S")
    return lambda b, out, transpose=False: apply(b, out, transpose, scale)
