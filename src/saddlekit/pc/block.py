"""The block factorisations of K, under PETSc's names, with S = A H⁻¹ B + C:

diag  [H 0]    lower  [H  0]    upper  [H  B]    full  [H  0] [I H⁻¹B]
      [0 S]           [A −S]           [0 −S]          [A −S] [0   I ]

With exact blocks, a Krylov method needs three, two, two and one steps (Murphy, Golub and Wathen,
SIAM J. Sci. Comput. 21, 2000).
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.linalg.compact import Conforming
from saddlekit.pc.context import Transposable, transposed_if
from saddlekit.system.blocks import Blocks


class BlockInverse:
    """The inverse of a factorisation, from inverses of H and of S.

    `h_product`, if given, is a quicker ``base + H x`` with the arguments of `Matrix.apply`.
    """

    def __init__(
        self,
        kind: str,
        blocks: Blocks,
        h_inverse: Transposable,
        s_inverse: Transposable,
        h_product: Callable[..., Array] | None = None,
    ) -> None:
        self.kind, self.blocks = kind if blocks.m else "diag", blocks
        self.h_inverse, self.s_inverse = h_inverse, s_inverse
        self.h_product = h_product or blocks.H.apply
        self._scratch = Conforming(np.zeros(blocks.size))
        self._By = Conforming(np.zeros(blocks.H.rows.size))

    @cached_property
    def _transpose(self) -> BlockInverse:
        kind = {"lower": "upper", "upper": "lower"}.get(self.kind, self.kind)
        parts = (transposed_if(True, p) for p in (self.blocks, self.h_inverse, self.s_inverse))
        return BlockInverse(kind, *parts)

    def __call__(self, r: Array, out: Array, transpose: bool = False) -> None:
        if transpose:
            self._transpose(r, out)
            return
        kind, blocks = self.kind, self.blocks
        (f, g), (x, y) = blocks.parts(r), blocks.parts(out)
        top, bottom = blocks.parts(self._scratch.like(r))
        if kind != "upper":
            self.h_inverse(f, x)
        if kind in ("lower", "full"):
            g = blocks.A.apply(x, bottom, -1.0, g)
        if blocks.m:
            self.s_inverse(g, y)
        if kind != "diag":
            np.negative(y, out=y)
        if kind in ("upper", "full"):
            self.h_inverse(np.subtract(f, blocks.B.apply(y, self._By.like(r)), out=top), x)

    def product(self, z: Array, out: Array) -> None:
        """K z for the z that was returned last, whose B y may be known already."""
        blocks = self.blocks
        (x, y), (f, g) = blocks.parts(z), blocks.parts(out)
        if self.kind in ("diag", "lower"):
            blocks.B.apply(y, self._By.like(z))
        self.h_product(x, f, base=self._By.like(z))
        blocks.A.apply(x, g)
        if blocks.C.nnz:
            blocks.C.apply(y, g, -1.0, g)
