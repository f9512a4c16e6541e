"""The constraint preconditioner, and projected CG with it as an inverse of K."""

from dataclasses import replace

import numpy as np

from saddlekit.errors import SaddleError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Operator
from saddlekit.pc.block import BlockInverse
from saddlekit.pc.context import Context, Transposable, transposable, transposed_if
from saddlekit.pc.direct import factorised
from saddlekit.pc.inner import Diagonal
from saddlekit.pc.nodes import NullSpace
from saddlekit.pc.nullspace.projected_cg import ProjectedCG, Stop
from saddlekit.pc.schur.approximations import normal_inverse


class NegativeCurvature(SaddleError):
    """H is indefinite on null(A). K may still be regular, but CG does not apply."""


def constraint_inverse(context: Context, node: NullSpace) -> Transposable:
    """The inverse of the constraint preconditioner [G B; A −C], with G = diag(H).

    Through A G⁻¹ B + C it is cheaper but squares cond(A), which refinement must then win back.
    """
    blocks, G = context.system.blocks, context.system.h_diagonal
    if node.projection == "normal":
        normal = normal_inverse(context, node.s, many_solves=True)
        return BlockInverse("full", blocks, Diagonal(G), normal)
    assert node.factors is not None
    preconditioner = replace(blocks, H=Matrix.from_diagonal(G, blocks.H.rows))
    factors, correction = (
        factorised(context, "p", node.factors, preconditioner),
        np.empty(blocks.size),
    )

    def refined(transpose: bool) -> Operator:  # pivots on G alone would square cond(A) too
        M, inverse = transposed_if(transpose, preconditioner), transposed_if(transpose, factors)

        def apply(b: Array, out: Array) -> None:
            inverse(b, out)
            inverse(b - M.apply(out), correction)
            out += correction

        return apply

    return transposable(refined)


def projected_inverse(context: Context, node: NullSpace) -> Transposable:
    """An inverse of a symmetric K by projected CG, to the tolerance asked for at the time."""
    system, progress, limit = context.system, context.progress, context.options.inner_max_it
    blocks, G = system.blocks, system.h_diagonal
    cg = ProjectedCG(
        system.comm,
        G.size,
        H=blocks.H.apply,
        G=lambda x, out: np.multiply(G, x, out=out),
        project=constraint_inverse(context, node),
        C=blocks.C.apply if blocks.C.nnz else None,
    )

    def solve(b: Array, out: Array, transpose: bool = False) -> None:
        weights = system.scaling.left if progress.weights is None else progress.weights
        outcome = cg.solve(b, out, progress.rtol, progress.most_steps(limit), weights)
        progress.steps += outcome.steps
        progress.capped += outcome.stop is Stop.MAX_STEPS and outcome.steps >= limit
        if outcome.stop is Stop.NEGATIVE_CURVATURE:
            raise NegativeCurvature("H is indefinite on null(A)")

    return solve
