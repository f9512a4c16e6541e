"""H_γ = H + γ B W A, and an inner solver for it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from saddlekit.backends.comm import Array
from saddlekit.backends.matrix import Matrix
from saddlekit.backends.seam import Operator
from saddlekit.errors import InputError
from saddlekit.methods.setup import Setup
from saddlekit.spectrum.smin import Pencil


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
        self.long = A.long_rows() & self.is_diagonal
        self.gamma = -1.0

    @cached_property
    def term(self) -> Matrix:
        """B W A, without the long rows of A."""
        return self._term(self.W)

    def weight(self, gamma: float, with_c: bool) -> Matrix:
        """γW, or ((γW)⁻¹ + diag C)⁻¹, which takes its place if there is a C."""
        if with_c and self.blocks.C.nnz and self.is_diagonal:
            scaled = gamma * self.W.diagonal
            values = scaled / (1 + scaled * np.abs(self.blocks.C.diagonal))
            return Matrix.from_diagonal(values, self.W.rows)
        return self.W * gamma

    def set_up(self, gamma: float, with_c: bool = True) -> None:
        """Form H_γ and its inner solver, in place of the last ones."""
        setup, system, hints = self.setup, self.setup.system, self.setup.system.hints
        self.gamma, self.gW = gamma, self.weight(gamma, with_c)
        H = hints.H or self.blocks.H
        if gamma:
            H = H + (self._term(self.gW) if with_c and self.blocks.C.nnz else self.term * gamma)
        has_long = bool(gamma) and self.comm.any(self.long)
        if has_long:  # what the long rows hold in place may float without them
            H = H.plus_diagonal(1e-10 * np.maximum(H.diagonal, system.h_diagonal))
        if self.comm.any(H.lengths == 0):
            H = H.plus_diagonal((H.lengths == 0) * system.h_diagonal)
        kind = setup.options.h_solver
        self.inverse: Operator = setup.definite_inverse(
            "h",
            H,
            kind,
            symmetric=system.symmetric,
            block_size=hints.block_size,
            near_nullspace=hints.near_nullspace if setup.options.aggregate else None,
            **({"precision": "double"} if kind == "direct" else {}),
        )
        if has_long:
            self.inverse = self._with_long_rows(self.inverse)

    def multiply(self, x: Array, gamma: float) -> Array:
        """H_γ x."""
        blocks = self.blocks
        return blocks.B.apply(self.W.apply(blocks.A.apply(x)), None, gamma, blocks.H.apply(x))

    def solve(self, f: Array, accurately: bool) -> Array:
        """H_γ⁻¹ f by the inner solver, which is iterated if it is rough and that will not do."""
        inverse, x = self.inverse, np.empty(f.size)
        if accurately and self.setup.options.h_solver != "direct":
            H = lambda v, out: np.copyto(out, self.multiply(v, self.gamma))
            inverse = self.setup.iteration("smin", "fgmres", H, inverse)
        inverse(f, x)
        return x

    def pencil(self, accurately: bool) -> Pencil:
        """What Lanczos needs to estimate s_min through the present H_γ."""
        A, B, before = self.blocks.A, self.blocks.B, self.setup.smin
        root = np.sqrt(self.W.diagonal)
        start = A.rows.noise(6) / root
        if before and not self.comm.any(np.shape(before.vector) != start.shape):
            start = 0.01 * start / self.comm.norm(root * start)
            start += before.vector / self.comm.norm(root * before.vector)
        S = lambda y: A.apply(self.solve(B.apply(y), accurately))
        return Pencil(A.rows, S, self.W.apply, self.gamma, self.scale, start)

    def _term(self, W: Matrix) -> Matrix:
        A = self.blocks.A
        weighted = A.scaled(W.diagonal) if self.is_diagonal else W @ A
        if self.comm.any(self.long):
            weighted = weighted.where(weighted.by_row(~self.long))
        return self.setup.product(self.blocks.B, weighted, "AᵀWA")

    def _with_long_rows(self, inverse: Operator) -> Operator:
        """Add the long rows by Woodbury's formula, since their term would be dense."""
        comm, A, B, long = self.comm, self.blocks.A, self.blocks.B, self.long

        def long_part(y: Array) -> Array:
            return np.concatenate(comm.allgather(y[long]))

        ids = long_part(A.rows.ids)
        V = np.empty((ids.size, B.rows.size))
        for i, column in zip(ids, V, strict=True):
            inverse(B.apply((A.rows.ids == i).astype(float)), column)
        core = np.column_stack([long_part(A.apply(column)) for column in V])
        core = np.linalg.inv(core + np.diag(1 / long_part(self.gW.diagonal)))
        self.setup.record("long rows of A", ids.size, "added to H_γ by Woodbury's formula")

        def apply(f: Array, out: Array) -> None:
            inverse(f, out)
            out -= (core @ long_part(A.apply(out))) @ V

        return apply
