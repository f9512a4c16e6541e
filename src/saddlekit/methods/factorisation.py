"""The block factorisations of K, under PETSc's names, with S = A H⁻¹ B + C:

diag  [H 0]    lower  [H  0]    upper  [H  B]    full  [H  0] [I H⁻¹B]
      [0 S]           [A −S]           [0 −S]          [A −S] [0   I ]
"""

from __future__ import annotations

import numpy as np

from saddlekit.backends.comm import Array
from saddlekit.backends.seam import Operator
from saddlekit.system.blocks import Blocks


def block_inverse(kind: str, blocks: Blocks, h_inverse: Operator, s_inverse: Operator) -> Operator:
    """The inverse of a factorisation, from inverses of H and of S."""
    top, bottom = blocks.parts(np.empty(blocks.size))

    def apply(r: Array, out: Array) -> None:
        (f, g), (x, y) = blocks.parts(r), blocks.parts(out)
        if kind != "upper":
            h_inverse(f, x)
        if not blocks.m and kind != "upper":
            return
        s_inverse(g if kind in ("diag", "upper") else blocks.A.apply(x, bottom, -1.0, g), y)
        if kind != "diag":
            np.negative(y, out=y)
        if kind in ("upper", "full"):
            h_inverse(blocks.B.apply(y, top, -1.0, f), x)

    return apply
