"""H_γ = H + γ B W A, and an inner solver for it."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import scipy.linalg

from saddlekit.backends.comm import Array
from saddlekit.backends.matrix import Matrix
from saddlekit.backends.seam import Operator
from saddlekit.errors import InputError, SetupError
from saddlekit.methods.setup import Setup
from saddlekit.spectrum.smin import Pencil

_INNER_RTOL = 1e-8  # of the solves in an estimate, if they are iterated


class Augmentation:
    """The family of matrices H_γ of one system, and the member that is set up at present."""

    def __init__(self, setup: Setup) -> None:
        self.setup, system = setup, setup.system
        self.blocks, self.comm = system.blocks, system.comm
        A, kind = self.blocks.A, setup.options.weight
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
        self.scale = self.comm.max(self.W.diagonal * sizes) or 1.0
        self.is_diagonal = self.W.nnz == self.blocks.m
        self.long = A.long_rows() & (A.lengths > 2 * self.blocks.H.nnz**0.5) & self.is_diagonal
        self.factorised = setup.options.h_solver == "direct"
        self.gamma, self._with_c = -1.0, False

    @cached_property
    def term(self) -> Matrix:
        """B W A, without the long rows of A."""
        return self._term(self.W)

    def damping(self, gamma: float) -> Array:
        """γW diag(C). With a C, ((γW)⁻¹ + diag C)⁻¹ takes the place of a diagonal γW."""
        return self.is_diagonal * gamma * self.W.diagonal * np.abs(self.blocks.C.diagonal)

    def set_up(self, gamma: float, with_c: bool = True) -> None:
        """Form H_γ and its inner solver, in place of the last ones."""
        setup, system, hints = self.setup, self.setup.system, self.setup.system.hints
        with_c = with_c and self.comm.any(self.damping(gamma))
        if (gamma, with_c) == (self.gamma, self._with_c):
            return
        self.gamma, self._with_c = -1.0, with_c  # no member is set up until this one succeeds
        self.gW = self.W.scaled(gamma / (1 + with_c * self.damping(gamma)))
        H = hints.H or self.blocks.H
        if gamma:
            H = H + (self._term(self.gW) if with_c else self.term * gamma)
        sparse_part, has_long = H, bool(gamma) and self.comm.any(self.long)
        if has_long:  # what the long rows hold in place may float without them
            H = H.plus_diagonal(1e-10 * system.h_diagonal + 1e-15 * np.abs(H.diagonal))
        if self.comm.any(H.lengths == 0):
            if not gamma and self.blocks.m:
                raise SetupError("H has an empty row")
            H = H.plus_diagonal((H.lengths == 0) * system.h_diagonal)
        self.inverse: Operator = setup.definite_inverse(
            "h",
            H,
            setup.options.h_solver,
            symmetric=system.symmetric,
            block_size=hints.block_size,
            near_nullspace=hints.near_nullspace if setup.options.aggregate else None,
            **({"precision": "double"} if self.factorised or has_long else {}),
        )
        if has_long:
            self.inverse = self._with_long_rows(sparse_part, self.inverse)
        self.gamma = gamma

    def multiply(self, x: Array, gamma: float) -> Array:
        """H_γ x."""
        blocks = self.blocks
        return blocks.B.apply(self.W.apply(blocks.A.apply(x)), None, gamma, blocks.H.apply(x))

    def solve(self, f: Array, accurately: bool) -> Array:
        """H_γ⁻¹ f by the inner solver, which is iterated if it is rough and that will not do."""
        inverse, x = self.inverse, np.empty(f.size)
        if accurately and not self.factorised:
            self.setup.progress.rtol = _INNER_RTOL
            H = lambda v, out: np.copyto(out, self.multiply(v, self.gamma))
            inverse = self.setup.iteration("smin", "fgmres", H, inverse)
        inverse(f, x)
        return x

    def is_dependency(self, v: Array) -> bool:
        """Whether the rows of A, combined by W v with vᵀWv = 1, cancel."""
        force = self.blocks.B.apply(self.W.apply(v))
        return self.comm.dot(force, force / self.setup.system.h_diagonal) < 1e-12 * self.scale

    def pencil(self, accurately: bool) -> Pencil:
        """What Lanczos needs to estimate s_min through the present H_γ."""
        A, B, before = self.blocks.A, self.blocks.B, self.setup.smin
        root = np.sqrt(self.W.diagonal)
        start = A.rows.noise(6) / root
        if before and not self.comm.any(np.shape(before.vector) != start.shape):
            start *= 0.01 / self.comm.norm(root * start)  # in case another s is now the smallest
            start += before.vector / self.comm.norm(root * before.vector)
        S = lambda y: A.apply(self.solve(B.apply(y), accurately))
        rough = not (accurately or self.factorised)
        return Pencil(A.rows, S, self.W.apply, self.gamma, start, self.is_dependency, rough)

    def _term(self, W: Matrix) -> Matrix:
        A = self.blocks.A
        weighted = A.scaled(W.diagonal) if self.is_diagonal else W @ A
        if self.comm.any(self.long):
            weighted = weighted.where(weighted.by_row(~self.long))
        return self.setup.product(self.blocks.B, weighted, "AᵀWA")

    def _with_long_rows(self, H: Matrix, inverse: Operator) -> Operator:
        """Add the long rows L to H by Woodbury's formula, since their term would be dense.

        That solves H x + Lᵀw = f and L x = (γW)⁻¹ w. Both are refined: a large γ magnifies the
        error in the second, and `inverse` is that of a shifted H.
        """
        comm, A, B, long = self.comm, self.blocks.A, self.blocks.B, self.long

        def long_part(y: Array) -> Array:
            return np.concatenate(comm.allgather(y[long]))

        ids, slack = long_part(A.rows.ids), 1 / long_part(self.gW.diagonal)
        L = np.array([B.apply((A.rows.ids == i).astype(float)) for i in ids])
        V, dx = np.empty(L.shape), np.empty(H.rows.size)
        for row, column in zip(L, V, strict=True):
            inverse(row, column)
        core = np.column_stack([long_part(A.apply(column)) for column in V]) + np.diag(slack)
        factors = scipy.linalg.lu_factor(core, check_finite=False)
        self.setup.record("long rows of A", ids.size, "added to H_γ by Woodbury's formula")

        def apply(f: Array, x: Array) -> None:
            x[:], w = 0, np.zeros(ids.size)
            for sweep in range(3 if self.factorised else 1):
                inverse(f - H.apply(x) - w @ L if sweep else f, dx)
                x += dx
                for _ in range(2):
                    defect = long_part(A.apply(x)) - slack * w
                    dw = scipy.linalg.lu_solve(factors, defect, check_finite=False)
                    x -= dw @ V
                    w += dw

        return apply
