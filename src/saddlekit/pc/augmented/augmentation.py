"""H_γ = H + γ B W A, and an inner solver for it."""

from functools import cached_property
from typing import Any

import numpy as np

from saddlekit.errors import InputError, SetupError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.pc import inner
from saddlekit.pc.augmented.woodbury import with_long_rows
from saddlekit.pc.context import Context, Transposable
from saddlekit.pc.nodes import Augmented, Direct, Krylov
from saddlekit.spectrum.pencil import Pencil

_INNER_RTOL = 1e-8  # of the solves in an estimate, if they are iterated


class Augmentation:
    """The family of matrices H_γ of one system, and the member that is set up at present."""

    def __init__(self, context: Context, node: Augmented) -> None:
        self.context, self.node, system = context, node, context.system
        self.blocks, self.comm = system.blocks, system.comm
        A, kind = self.blocks.A, node.weight
        sizes = A.squared().apply(1 / system.h_diagonal)
        if kind == "user":
            if system.hints.W is None:
                raise InputError("weight='user' needs the argument W")
            self.W = system.hints.W
        else:
            diagonal = 1 / np.where(sizes > 0, sizes, system.s_diagonal)
            self.W = Matrix.from_diagonal(
                diagonal if kind == "diagonal" else np.ones(sizes.size), A.rows
            )
        self.row_norms = np.sqrt(sizes)
        self.scale = self.comm.max(self.W.diagonal * sizes) or 1.0
        self.is_diagonal = self.W.nnz == self.blocks.m
        self.long = A.long_rows() & (A.lengths > 2 * self.blocks.H.nnz**0.5) & self.is_diagonal
        self.factorised = isinstance(node.h, Direct)
        self.is_rough = not isinstance(node.h, Direct | Krylov)
        self.gamma, self._with_c = -1.0, False

    @cached_property
    def term(self) -> Matrix:
        """B W A, without the long rows of A."""
        return self._term(self.W)

    def damping(self, gamma: float) -> Array:
        """γW diag(C). With a C, ((γW)⁻¹ + diag C)⁻¹ takes the place of a diagonal γW."""
        return self.is_diagonal * gamma * self.W.diagonal * np.abs(self.blocks.C.diagonal)

    def set_up(self, gamma: float, with_c: bool = True) -> None:
        """Build an inner solver for H_γ, in place of the last one."""
        with_c = with_c and self.comm.any(self.damping(gamma) * self.blocks.A.lengths)
        if (gamma, with_c) == (self.gamma, self._with_c):
            return
        self.gamma, self._with_c = -1.0, with_c  # no member is set up until this one succeeds
        damping = self.damping(gamma) * (with_c | (self.blocks.A.lengths == 0))
        self.gW = self.W.scaled(gamma / (1 + damping)).evaluated()
        H = self.context.system.hints.H or self.blocks.H
        if not gamma and self.blocks.m and self.comm.any(H.lengths == 0):
            raise SetupError("H has an empty row")
        self.inverse = (
            self._unformed(H, h) if isinstance(h := self.node.h, Krylov) else self._formed(H, gamma)
        )
        self.gamma = gamma

    def multiply(self, x: Array, out: Array, transpose: bool = False) -> None:
        """H_γ x, for the present γ."""
        H, B, A, gW = self.blocks.H, self.blocks.B, self.blocks.A, self.gW
        if transpose:
            out[:] = H.apply_transpose(x) + A.apply_transpose(
                gW.apply_transpose(B.apply_transpose(x))
            )
        else:
            B.apply(gW.apply(A.apply(x)), out, base=H.apply(x, out))

    def solve(self, f: Array, accurately: bool) -> Array:
        """H_γ⁻¹ f by the inner solver, which is iterated if it is rough and that will not do."""
        inverse, x = self.inverse, np.empty(f.size)
        self.context.progress.rtol = _INNER_RTOL
        if accurately and self.is_rough:
            inverse = inner.iteration(self.context, "smin", "fgmres", self.multiply, inverse)
        inverse(f, x)
        return x

    def pencil(self, accurately: bool) -> Pencil:
        """What Lanczos needs to estimate s_min through the present H_γ."""
        A, B, before = self.blocks.A, self.blocks.B, self.context.earlier_smin
        root = np.sqrt(self.W.diagonal)
        start = A.rows.noise(6) / root
        if before and not self.comm.any(np.shape(before.vector) != start.shape):
            start *= 0.01 / self.comm.norm(root * start)  # in case another s is now the smallest
            start += before.vector / self.comm.norm(root * before.vector)
        return Pencil(
            A.rows,
            H=self.blocks.H.apply,
            A=A.apply,
            B=B.apply,
            W=self.W.apply,
            solve=lambda f: self.solve(f, accurately),
            gamma=self.gamma,
            start=start,
            h_diagonal=self.context.system.h_diagonal,
            row_norms=self.row_norms,
            rough=self.is_rough and not accurately,
        )

    def _unformed(self, H: Matrix, node: Krylov) -> Transposable:
        """CG on H_γ, preconditioned by way of H and only the diagonal of the augmentation."""
        near = H.plus_diagonal(2 * self.blocks.B.squared().apply(self.gW.diagonal))
        return inner.smoothed_iteration(
            self.context, "h", node, self.multiply, near, self.context.system.symmetric
        )

    def _formed(self, H: Matrix, gamma: float) -> Transposable:
        """A factorisation of H_γ, or a cycle for it."""
        system = self.context.system
        if gamma:
            H = H + (self._term(self.gW) if self._with_c else self.term * gamma)
        shifted, has_long = H, bool(gamma) and self.comm.any(self.long)
        if has_long:  # what the long rows hold in place may float without them
            shifted = H.plus_diagonal(1e-10 * system.h_diagonal + 1e-15 * np.abs(H.diagonal))
        elif self.comm.any(H.lengths == 0):
            shifted = H.plus_diagonal((H.lengths == 0) * system.h_diagonal)
        known: dict[str, Any] = {"precision": "double"} if self.factorised or has_long else {}
        structure, known["symmetric"] = system.hints.structure, system.symmetric
        inverse = inner.definite_solver(self.context, "h", self.node.h, shifted, structure, **known)
        if not has_long:
            return inverse
        weights = self.long * self.gW.diagonal
        return with_long_rows(self.context, H, inverse, weights, sweeps=3 if self.factorised else 1)

    def _term(self, W: Matrix) -> Matrix:
        A = self.blocks.A
        weighted = A.scaled(W.diagonal) if self.is_diagonal else W @ A
        if self.comm.any(self.long):
            weighted = weighted.where(weighted.by_row(~self.long))
        return inner.sparse_product(self.context, self.blocks.B, weighted, "AᵀWA")
