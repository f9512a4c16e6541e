"""The augmented Lagrangian method: γW stands in for the inverse Schur complement of H_γ.

Golub and Greif, SIAM J. Sci. Comput. 24, 2003; Benzi and Olshanskii, SIAM J. Sci. Comput. 28, 2006.
"""

import numpy as np

from saddlekit.errors import InputError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.compact import Conforming
from saddlekit.pc.augmented.augmentation import Augmentation
from saddlekit.pc.augmented.gamma import settle
from saddlekit.pc.block import BlockInverse
from saddlekit.pc.context import Context, Preconditioner, transposable, transposed_if
from saddlekit.pc.nodes import Augmented


def augmented(context: Context, node: Augmented) -> Preconditioner:
    """A preconditioner for the original K, so that refinement wins back the digits γ costs.

    The diagonal form is diag(H_γ, (γW)⁻¹), and leaves the eigenvalues 1 and −ν. A triangular form
    first adds γBW times the second block row to the first, and leaves 1 and ν.
    """
    if node.gamma == 0:
        raise InputError("augmented needs gamma > 0; without augmentation the method is schur")
    family = Augmentation(context, node)
    settle(family)
    blocks, gW = family.blocks, family.gW
    weigh = transposable(lambda transpose: transposed_if(transpose, gW).apply)
    inverse = BlockInverse(node.fact_type, blocks, family.inverse, weigh)
    if node.fact_type == "diag":
        return Preconditioner(inverse, definite=True)
    scratch = Conforming(np.zeros(blocks.size))

    def forward(r: Array, out: Array) -> None:
        combined = scratch.like(r)
        (f, g), (top, bottom) = blocks.parts(r), blocks.parts(combined)
        bottom[:] = g
        blocks.B.apply(gW.apply(g), top, base=f)
        inverse(combined, out)

    def backward(r: Array, out: Array) -> None:
        inverse(r, out, transpose=True)
        x, y = blocks.parts(out)
        y += gW.apply_transpose(blocks.B.apply_transpose(x))

    return Preconditioner(transposable(lambda transpose: backward if transpose else forward))
