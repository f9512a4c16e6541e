"""A sparse factorisation of the whole equilibrated K."""

import numpy as np

from saddlekit.pc.context import Context, Preconditioner, Transposable
from saddlekit.pc.inner import SHIFT, Scaled, solver
from saddlekit.pc.nodes import Direct
from saddlekit.system.blocks import Blocks

# With this shift a K whose H is definite is quasi-definite, and any order of pivots will do
# (Vanderbei, SIAM J. Optim. 5, 1995).
_STATIC_SHIFT = 1e-10


def direct(context: Context, node: Direct) -> Preconditioner:
    """LDLᵀ if K is symmetric, LU if not."""
    return Preconditioner(factorised(context, "k", node, context.system.blocks), exact=True)


def factorised(
    context: Context, role: str, node: Direct, blocks: Blocks, shift: float | None = None
) -> Transposable:
    """The inverse of `blocks`, which the system's weights equilibrate, after any shift."""
    system, (left, right) = context.system, context.system.scaling[:2]
    if shift is None:
        shift = SHIFT if node.regularise else 0.0
    shifts = np.full(blocks.size, shift)
    if not node.pivoting:
        shifts[blocks.diagonal == 0] = _STATIC_SHIFT
    if largest := blocks.comm.max(shifts):
        context.record.choose("shift", largest, "on the diagonal; the iteration removes it")
        width = system.source.width  # both parts of a complex unknown get the same shift
        # Equal shifts could cancel along a null vector.
        shifts *= 1 + blocks.noise(5)[::width].repeat(width) / 2
        blocks = blocks.plus_diagonal(shifts / (left * right))
    matrix = blocks.K.scaled(left, right)
    known = {"symmetric": system.symmetric and not node.lu, "pivot": node.pivoting}
    known["full_diagonal"] = will_shift = context.options.correction != "none"
    known["equilibrated"] = system.scaling.natural and not (largest or will_shift)
    inverse = solver(context, role, node, matrix, **known)
    return Scaled(inverse, left, right)
