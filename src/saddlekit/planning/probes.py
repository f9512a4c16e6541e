"""What is measured of a system before a plan is chosen.

Each probe runs when it is first asked for, and gives the same answer on every rank. One that only
a single strategy needs stands in that strategy's file.
"""

from functools import cached_property

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.memory import memory_share
from saddlekit.linalg.seam import Backend
from saddlekit.planning import groups
from saddlekit.planning.fill import Fill, predict_fill
from saddlekit.spectrum.lanczos import lanczos
from saddlekit.system.fields import Field
from saddlekit.system.system import System

SMALL = 3000  # rows up to which set-up outweighs everything, and nothing beats a factorisation
LOCAL = 5  # the bound on AᵀA, over H, for constraints within a cell; it counts each of them
_LOOSE = 0.3  # `h_coupling` below which H is near its diagonal
_MASS_LOWEST = 0.35  # `h_lowest` of a mass matrix on regular tetrahedra
_CONTROLS = 1, 4.5  # the ratio of unknowns to constraints in optimal control
_SLENDER = 0.16  # the row sums of diag(H)⁻¹ H for each node of a face; a clamped cube has 0.25
_CONTRAST = 1e3  # the range of diag(H) from which multigrid takes markedly more steps
_WALLS = 0.12  # the mean row sum of diag(H)⁻¹ H from which H acts partly like a mass matrix
_MASS_DAMPING = 0.5  # and from which nothing but a mass term explains it
_FLAT = 4  # the aspect ratio from which a cell counts as flat
_SKEW = 3  # a row sum over that of the symmetric part, from which it is mostly skew
_SAMPLE = 24  # rows of A on each rank
_JUMP = 100  # the ratio of neighbouring diagonal entries that marks a sharp interface
_NORMAL_GROWTH = 20  # entries of A Aᵀ for each entry of K, up to which it counts as sparse


class Probes:
    """The measurements that strategies and the cost model read."""

    def __init__(self, system: System, backend: Backend) -> None:
        self.system, self.backend = system, backend
        self.blocks, self.comm, self.hints = system.blocks, system.comm, system.hints
        self.n, self.m, self.nnz = self.blocks.n, self.blocks.m, self.blocks.nnz
        self.ranks, self.is_small = self.comm.size, self.n + self.m <= SMALL
        self.singular = bool(system.modes)
        self.H: Matrix = self.hints.H or self.blocks.H  # what H's inner solver is built from

    @cached_property
    def memory(self) -> float:
        """Megabytes on each rank."""
        return memory_share(self.comm)

    @cached_property
    def fill(self) -> Fill:
        """The size of a factorisation of K, from a search of its graph."""
        in_h = self.h_elliptic or (not self.h_diagonal and self.a_is_incidence)
        return predict_fill(self.blocks, mesh_in_h=in_h)

    @property
    def character(self) -> tuple[object, ...]:
        """The measurements that most sway the choice between iterating and factorising."""
        convection = int(np.log2(1 + self.convection) / 2)
        return self.h_positive, self.h_diagonal, self.h_elliptic, self.h_contrasts, convection

    @cached_property
    def groups(self) -> tuple[Field, ...]:
        """The fields of x that differ in kind."""
        return groups.find_groups(self.system, self.H, self._balanced)

    @cached_property
    def has_mixed_fields(self) -> bool:
        """Whether H is elliptic on some of the `groups`, and not on others."""
        return len({self.is_elliptic(group) for group in self.groups}) > 1

    def is_elliptic(self, group: Field) -> bool:
        """Whether H acts like a Laplacian on one of the `groups`."""
        if len(self.groups) == 1:
            return self.h_elliptic
        within = groups.mask(group, self.H.rows.size)
        return groups.is_elliptic(self.H, within, groups.balanced_rows(self.H, within))

    def bends(self, group: Field) -> bool:
        """Whether a group is a slender solid: one that is held on little of its surface."""
        size, modes = group.structure
        if size == 1 or modes is None or modes.shape[1] <= size or not self.system.h_symmetric:
            return False
        coupled = group.rows[self.H.lengths[group.rows] > 1]
        held, nodes = self.comm.sum([self._row_sums[coupled].sum() / size, coupled.size / size])
        return bool(held < _SLENDER * nodes ** (1 - 1 / size))

    @cached_property
    def h_positive(self) -> bool:
        """Whether diag(H) is positive."""
        return not self.comm.any(self.H.diagonal <= 0)

    @cached_property
    def h_diagonal(self) -> bool:
        """Whether H is diagonal and positive."""
        return self.H.nnz <= self.n and self.h_positive

    @cached_property
    def h_elliptic(self) -> bool:
        """Whether H acts like a Laplacian: it nearly annihilates a constant."""
        everywhere = np.ones(self.H.rows.size, dtype=bool)
        return self.h_positive and groups.is_elliptic(self.H, everywhere, self._balanced)

    @cached_property
    def h_damping(self) -> float:
        """The mean row sum of diag(H)⁻¹ H: how strongly walls and mass terms hold a constant."""
        coupled = self.H.lengths > 1
        total, count = self.comm.sum([self._row_sums[coupled].sum(), coupled.sum()])
        return float(total / max(count, 1))

    @property
    def h_is_viscous(self) -> bool:
        """Whether H is a symmetric Laplacian with no mass term, on cells that are not flat."""
        plain = self.h_elliptic and self.system.h_symmetric and self.h_damping < _WALLS
        return plain and not self.has_flat_cells

    @cached_property
    def has_flat_cells(self) -> bool:
        """Whether a typical row of A sees some direction much more strongly than another.

        A divergence couples a row to each node by a vector. On a flat cell, whichever way it lies,
        those vectors are nearly parallel. A sample of the rows is enough to tell.
        """
        size = self.hints.block_size
        if size == 1 or not self.m:
            return False
        rows = self.blocks.A.local_rows().blocks[0].csr
        flat = []
        for row in np.unique(np.linspace(0, rows.shape[0], _SAMPLE, False, dtype=int))[
            : rows.shape[0]
        ]:
            entries = slice(*rows.indptr[row : row + 2])
            nodes, components = np.divmod(rows.indices[entries], size)
            vectors = np.zeros((nodes.size, size))
            vectors[np.unique(nodes, return_inverse=True)[1], components] = rows.data[entries]
            spread = np.linalg.eigvalsh(vectors.T @ vectors)
            flat += [spread[-1] > _FLAT**2 * spread[0]] * bool(spread[0] > 0)
        return 2 * self.comm.count(flat) > self.comm.sum(len(flat))

    @cached_property
    def convection(self) -> float:
        """The unsymmetric part of H over its damping; about 1 for each 100 of a Reynolds number."""
        if self.system.h_symmetric or not self.h_positive:
            return 0.0
        weights = self.H.diagonal**-0.5
        u = weights * self.H.rows.noise(15)
        plain, flipped = weights * self.H.apply(u), weights * self.H.apply_transpose(u)
        skewness = self.comm.norm(plain - flipped) / self.comm.norm(plain + flipped)
        damping = self.h_damping
        if not self.h_elliptic and damping < _MASS_DAMPING:
            # In a hierarchical basis, such as one with bubbles, ones are not the smoothest vector.
            symmetric = lambda v: (self.H.apply(v) + self.H.apply_transpose(v)) / 2
            start = self.H.diagonal * (self.H.lengths > 1)
            *_, ritz = lanczos(self.comm, symmetric, lambda v: v * weights**2, start, 6)
            damping = min(damping, float(ritz.values[0]))
        return skewness / max(damping, self.n**-0.5)

    @cached_property
    def h_lowest(self) -> float:
        """The least eigenvalue of diag(H)⁻¹ H that six Lanczos steps see."""
        if not (self.h_positive and self.system.h_symmetric):
            return 0.0
        H, reciprocal = self.H, 1 / self.H.diagonal
        start = H.rows.noise(8) * np.sqrt(H.diagonal)
        runs = lanczos(self.comm, H.apply, lambda v: v * reciprocal, start, 6)
        return min((float(ritz.values[0] - ritz.residuals[0] / 4) for ritz in runs), default=0.0)

    @cached_property
    def h_coupling(self) -> float:
        """The mean sum of squares off the diagonal in a row of H scaled to a unit diagonal."""
        weights = self.system.h_diagonal**-0.5
        squares = self.H.scaled(weights, weights).squared().apply(np.ones(weights.size))
        return float(self.comm.sum(squares.sum())) / self.n - 1

    @cached_property
    def h_stiffness(self) -> float:
        """The factor by which an H without constant smooth vectors slows a local smoother down.

        It is 1 for the mass matrix of well-shaped cells. Flat simplices raise it, and so does a
        viscous term between fluxes.
        """
        local = self.augmentation_entries <= LOCAL * self.H.nnz
        if self.h_elliptic or not (local and self.system.h_symmetric) or self.h_coupling < _LOOSE:
            return 1.0
        return max(_MASS_LOWEST / max(self.h_lowest, 0.01), 1.0)

    @cached_property
    def has_corner(self) -> bool:
        """Whether C has entries, apart from those of fixed rows such as a pinned pressure."""
        blocks = self.blocks
        return self.comm.any((blocks.C.lengths > 0) & (blocks.parts(blocks.lengths)[1] > 1))

    def c_outweighs(self, share: float) -> bool:
        """Whether C is not diagonal, and mostly has this share of diag(A diag(H)⁻¹ Aᵀ + C)."""
        C = self.blocks.C
        if C.nnz <= self.m:
            return False
        return 2 * self.comm.count(C.diagonal > share * self.system.s_diagonal) > self.m

    @cached_property
    def h_annihilates_gradients(self) -> bool:
        """Whether H is small on range(Aᵀ), as curl-curl is on the gradients of a gauge."""
        plain = (self.system.symmetric or self.system.is_time_harmonic) and not self.h_diagonal
        if not (self.h_positive and plain and self.m):
            return False
        H, B = self.H, self.blocks.B
        force = B.apply(B.cols.noise(8) / np.sqrt(self.system.s_diagonal))
        u = force / H.diagonal
        return self.comm.dot(u, H.apply(u)) < 0.25 * self.comm.dot(u, force)

    @cached_property
    def h_contrasts(self) -> bool:
        """Whether diag(H) varies over many orders, fixed and penalised rows apart."""
        settled = self.blocks.parts(self.system.scaling.stiff)[0]
        d = self.H.diagonal[(self.H.lengths > 1) & ~settled]
        return self.comm.max(d) * self.comm.max(1 / d) > _CONTRAST

    @cached_property
    def h_graded(self) -> bool:
        """Whether H is elliptic, and its diagonal varies so without jumps between neighbours."""
        if not (self.h_elliptic and self.h_contrasts):
            return False
        H = self.H
        neighbours = H.pattern().apply(H.diagonal)
        return self.comm.max(neighbours / (H.diagonal * H.lengths)) < _JUMP

    @cached_property
    def a_row_length(self) -> float:
        """The mean number of entries in a row of A."""
        return self.blocks.A.nnz / max(self.m, 1)

    @cached_property
    def normal_entries(self) -> float:
        """A bound on the entries of A Aᵀ."""
        return min(self.comm.sum(np.square(self.blocks.B.lengths, dtype=float).sum()), self.m**2)

    @property
    def sparse_normal_equations(self) -> bool:
        """Whether A Aᵀ has not many more entries than K."""
        return bool(self.normal_entries < _NORMAL_GROWTH * self.nnz)

    @cached_property
    def augmentation_entries(self) -> float:
        """A bound on the entries of AᵀA, without any long rows."""
        A = self.blocks.A
        return self.comm.sum(np.square(A.lengths[~A.long_rows()], dtype=float).sum())

    @property
    def sparse_augmentation(self) -> bool:
        """Whether those are fewer than H has."""
        return bool(self.augmentation_entries <= self.blocks.H.nnz)

    @property
    def has_local_constraints(self) -> bool:
        """Whether one elliptic field has so few constraints that augmentation adds little."""
        plain = self.h_elliptic and self.m and self.hints.S is None
        sparse = plain and self.augmentation_entries <= LOCAL * self.blocks.H.nnz
        return bool(sparse and self.a_samples and len(self.groups) == 1)

    @cached_property
    def has_long_rows(self) -> bool:
        """Whether K has a nearly dense row, from a mean value or from a global unknown."""
        blocks = self.blocks
        return any(self.comm.any(M.long_rows()) for M in (blocks.H, blocks.A, blocks.B))

    @cached_property
    def a_is_incidence(self) -> bool:
        """Whether each x joins two constraints with opposite signs, so that A Aᵀ is a Laplacian."""
        B = self.blocks.B
        if self.comm.any(B.lengths > 2):
            return False
        pairs = self.comm.count(B.lengths == 2)
        return 2 * pairs > self.m and self._balanced_columns > 0.99 * pairs

    @cached_property
    def a_is_divergence(self) -> bool:
        """Whether Aᵀ nearly annihilates a constant, as a gradient does."""
        reached = self.comm.count(self.blocks.B.lengths)
        return 2 * self._balanced_columns > reached > self.n / 4

    @cached_property
    def a_samples(self) -> bool:
        """Whether the constraints take values, means or jumps of x, and not derivatives."""
        if self.sparse_augmentation:
            return True
        A, ones = self.blocks.A, 1.0 * (self.H.lengths > 1)
        sums, sizes = np.abs(A.apply(ones)), abs(A).apply(ones)
        return self.comm.count(2 * sums > sizes) > 0.8 * self.m

    @cached_property
    def has_states(self) -> bool:
        """Whether A = [A₁ A₂] with A₁ a differential operator, on the states."""
        least, most = _CONTROLS
        if not least * self.m <= self.n <= most * self.m or self.a_is_incidence:
            return False
        return self.system.state_columns is not None

    @cached_property
    def _row_sums(self) -> Array:
        """Those of diag(H)⁻¹ H, less any skew term such as a rotation; 1 for a lone entry."""
        H, ones = self.H, np.ones(self.H.rows.size)
        sums = H.apply(ones)
        if not self.system.h_symmetric:
            symmetric = (sums + H.apply_transpose(ones)) / 2
            sums = np.where(np.abs(sums) < _SKEW * np.abs(symmetric), sums, symmetric)
        return np.divide(sums, H.diagonal, out=np.ones_like(sums), where=H.diagonal > 0)

    @property
    def _balanced(self) -> Array:
        return np.abs(self._row_sums) < groups.BALANCED

    @cached_property
    def _balanced_columns(self) -> int:
        """The number of columns of A whose entries nearly sum to zero."""
        B, ones = self.blocks.B, np.ones(self.blocks.B.cols.size)
        return self.comm.count(np.abs(B.apply(ones)) < groups.BALANCED * abs(B).apply(ones))
