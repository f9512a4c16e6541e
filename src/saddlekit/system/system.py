"""A recognised system: the caller's K, and its standard form for the methods to work on."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from saddlekit.linalg.comm import Array, Comm, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Operator
from saddlekit.linalg.storage import as_slice
from saddlekit.result import Choice
from saddlekit.system.blocks import Blocks
from saddlekit.system.fields import Field
from saddlekit.system.interior import find_clusters
from saddlekit.system.matching import state_columns
from saddlekit.system.pendants import find_pendants
from saddlekit.system.scaling import Scaling, contrast
from saddlekit.system.source import Hints, Source

EPS = float(np.finfo(float).eps)
_PENDANTS = 0.15  # their share of the rows, from which they count as many
_RANGE = 1e16  # of the equilibration weights, within which single precision cannot overflow


@dataclass(eq=False)
class System:
    """With F = diag(factors), the caller's K is F⁻¹ (blocks + lift), in the order [x; y].

    The exception is an empty row, which has a diagonal entry in `blocks`. Units are the caller's.
    """

    source: Source
    blocks: Blocks
    scaling: Scaling  # of the blocks
    hints: Hints
    h_symmetric: bool
    symmetric: bool
    fixed: Array  # the local indices of rows that hold only a diagonal entry
    empty: Array  # and of rows that hold nothing outside the columns of those
    factors: Array | None = None
    lift: Blocks | None = None  # the other entries in the columns of the fixed rows
    modes: list[Array] = field(default_factory=list)  # orthonormal null vectors
    declared_left_modes: list[Array] = field(default_factory=list)  # of the caller's Kᵀ
    left_modes: list[Array] = field(default_factory=list)  # orthonormal among weighted residuals
    choices: list[Choice] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def comm(self) -> Comm:
        return self.blocks.comm

    @cached_property
    def layout(self) -> Layout:
        """How the rows of K are shared out."""
        return Layout(self.comm, self.blocks.size)

    @cached_property
    def weights(self) -> Array:
        """What turns a residual of the caller's K into one of the equilibrated K."""
        return self.scaling.left if self.factors is None else self.scaling.left * self.factors

    @cached_property
    def contrast(self) -> float:
        """The largest jump of the coefficient in H, if it is large."""
        return contrast(self.blocks, self.scaling)

    @cached_property
    def field_rows(self) -> list[Array | slice]:
        """The local rows of each field, as a slice wherever they are consecutive."""
        return [as_slice(field.rows) for field in self.source.fields]

    @cached_property
    def product_noise(self) -> float:
        """The relative error of a product with K: rounding, or that of finite differences."""
        if self.source.operator is None:
            return EPS
        right, K = self.scaling.right, self.product
        u, v = right * self.blocks.noise(3), right * self.blocks.noise(4)
        nonlinearity = self.comm.norm(self.weights * (K(u + v) - K(u) - K(v)))
        return min(max(nonlinearity / (self.comm.norm(u / right) or 1), EPS), 1e-6)

    @cached_property
    def h_diagonal(self) -> Array:
        """diag(H), with something of the right size wherever that is not positive."""
        scales = self.blocks.parts(1 / (self.scaling.left * self.scaling.right))[0]
        return np.where(self.blocks.H.diagonal > 1e-13 * scales, self.blocks.H.diagonal, scales)

    @cached_property
    def s_diagonal(self) -> Array:
        """The diagonal of A diag(H)⁻¹ Aᵀ + C, made positive likewise."""
        blocks = self.blocks
        if self.scaling.natural and not self.comm.any(blocks.H.diagonal <= 0):
            return blocks.parts(self.scaling.left)[1] ** -2
        diagonal = blocks.A.squared().apply(1 / self.h_diagonal) + np.abs(blocks.C.diagonal)
        return np.where(diagonal > 0, diagonal, 1)

    @cached_property
    def suits_single(self) -> bool:
        """Whether the caller's units keep entries and vectors in the range of single precision."""
        weights = np.concatenate(self.scaling[:2])
        return not self.comm.any((weights > _RANGE) | (weights < 1 / _RANGE))

    @cached_property
    def state_columns(self) -> Matrix | None:
        """One column for each row of A, if those form a discretised equation."""
        source = self.source
        return state_columns(self.blocks.A, self.h_diagonal**-0.5, source.primal, source.dual)

    @cached_property
    def clusters(self) -> Array | None:
        """For each row of x, the cell that it lies inside, or −1; None unless most rows do."""
        whole = Field("x", np.arange(self.blocks.H.rows.size), self.hints.structure)
        return find_clusters(self.blocks, (*self.source.primal, whole), least=0.5)

    @property
    def is_time_harmonic(self) -> bool:
        """Whether K is complex symmetric, and a real H_r + H_i stands in for H."""
        embedding = self.source.embedding
        return bool(embedding and embedding.weight and embedding.form == "complex symmetric")

    @cached_property
    def has_pendants(self) -> bool:
        """Whether many unknowns hang on one other, as in an unreduced interior-point step."""
        blocks, count, least = self.blocks, self.comm.count, _PENDANTS * self.layout.total
        if count((blocks.lengths == 2) & (blocks.diagonal != 0)) < least:
            return False
        return count(find_pendants(blocks.K)) >= least

    def ordered(self, vector: Array) -> Array:
        """A vector of the caller's, in the order [x; y]."""
        return vector if self.source.order is None else vector[self.source.order]

    def restored(self, z: Array) -> Array:
        """A vector in the order [x; y], in the caller's order."""
        if self.source.order is None:
            return z
        vector = np.empty_like(z)
        vector[self.source.order] = z
        return vector

    def product(self, z: Array, out: Array | None = None) -> Array:
        """The caller's K times `z`."""
        if self.source.operator is None:
            return self.source.blocks.apply(z, out)
        out, result = np.empty(z.size) if out is None else out, np.empty(z.size)
        self.source.operator(self.restored(z), result)
        out[:] = self.ordered(result)
        return out

    def extended_product(self, z: Array) -> Array:
        """The same in extended precision, unless K is matrix-free."""
        if self.source.operator is not None:
            return self.product(z)
        return self.source.blocks.extended_product(z)

    def preconditioner(self, inverse: Operator) -> Operator:
        """An inverse of the caller's K from one of the blocks."""
        factors, lift, fixed = self.factors, self.lift, self.fixed
        pivots = self.blocks.diagonal[fixed]

        def apply(r: Array, out: Array) -> None:
            if factors is not None:
                r = r * factors
            if lift is not None and self.comm.any(r[fixed]):
                out[:] = 0
                out[fixed] = r[fixed] / pivots
                r = r - lift.apply(out)
            inverse(r, out)
            if self.source.operator is not None:  # whose products may be inexact along them
                self.remove_modes(out)

        return apply

    def remove_modes(self, z: Array) -> None:
        """Make `z` orthogonal to the known null vectors."""
        for mode in self.modes:
            z -= self.comm.dot(mode, z) * mode

    def name_rows(self, sizes: Array, most: int = 8) -> tuple[list[int], str]:
        """The rows that carry most of `sizes`, in the caller's numbering, and a phrase for them."""
        blocks, width = self.blocks, self.source.width
        if width > 1:  # the first row of a pair speaks for both
            sizes = np.kron(np.hypot(sizes[::2], sizes[1::2]), [1, 0])
        found = np.flatnonzero(sizes > 1e-3 * self.comm.max(sizes))
        count = int(self.comm.sum(found.size))
        found = found[np.argsort(-sizes[found], kind="stable")[:100]]
        if self.source.assembled:
            numbers = self.ordered(self.layout.ids)[found]
        else:
            numbers = np.concatenate([blocks.H.rows.ids, blocks.n + blocks.C.rows.ids])[found]
        pairs = self.comm.concatenate(np.column_stack([-sizes[found].round(6), numbers]))
        n, rows = blocks.n // width, [int(row) // width for _, row in sorted(pairs.tolist())][:100]
        shown = sorted(rows[:most])
        groups = {"K": shown}
        if not self.source.assembled:
            groups = {"H": [row for row in shown if row < n]}
            groups["A"] = [row - n for row in shown if row >= n]
        phrase = " and ".join(
            f"row{'s' * (len(group) > 1)} {', '.join(map(str, group))} of {name}"
            for name, group in groups.items()
            if group
        )
        return sorted(rows), phrase + (f" and {count - most} more" if count > most else "")
