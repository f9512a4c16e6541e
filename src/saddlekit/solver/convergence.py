"""The convergence test on the residual, which is measured as given and after equilibration."""

from copy import copy
from typing import NamedTuple

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.options import Options
from saddlekit.result import Reason
from saddlekit.system.system import EPS, System


class Iterate(NamedTuple):
    """A candidate answer, its residual, and that residual's two relative norms."""

    z: Array
    r: Array
    plain: float  # in the caller's units
    scaled: float  # after equilibration

    @property
    def worst(self) -> float:
        """The larger of the two norms."""
        return max(self.plain, self.scaled)


class ConvergenceTest:
    """What the residual of an answer to K z = b must achieve. Vectors are in the order [x; y].

    A *stiff* row, such as a Dirichlet or penalised one, is solved by its diagonal entry alone.
    `origin` is the z that solves those rows and is zero elsewhere, and `lifted` is its residual.
    The equilibrated residual is relative to `lifted`, or else a penalty of 1e30 in b would hide
    all other rows.
    """

    def __init__(self, system: System, b: Array, options: Options) -> None:
        self.system, self.comm, self.b = system, system.comm, b
        self.options, self.rtol, self.atol = options, options.rtol, options.atol
        self.size = self.comm.norm(b)
        self._stiff = np.flatnonzero(system.scaling.stiff)
        self._stiff_values = b[self._stiff] / system.source.blocks.diagonal[self._stiff]
        self.origin = self._with_stiff_rows_solved(np.zeros(b.size))
        lifted = b - system.product(self.origin) if self.comm.any(self._stiff_values) else b.copy()
        self.lifted = self._cleaned(lifted)
        norm, weights = self.comm.norm, system.weights
        self.scaled_size = norm(weights * self.lifted) or norm(weights * b)

    def anchored(self, z: Array) -> ConvergenceTest:
        """This test, with the rows under a coupled penalty taken from `z` and counted as solved.

        Its `lifted` and `scaled_size` are then free of that penalty, so contradictions show.
        """
        other, heavy, weights = copy(self), self.system.scaling.heavy, self.system.weights
        other.origin = np.where(heavy, z, self.origin)
        other.lifted = self._cleaned(self.extended_residual(other.origin))
        other.scaled_size = self.comm.norm((weights * other.lifted)[~heavy]) or self.scaled_size
        return other

    def start(self, guess: Array | None) -> Iterate:
        """The first iterate."""
        if guess is None or not self.size:
            return self._norms(self.origin, self.lifted, self.comm.norm(self.lifted))
        given = self.measure(guess.copy())
        return given if self.verdict(given) else self.measure(self._with_stiff_rows_solved(given.z))

    def measure(self, z: Array, extended: bool = False) -> Iterate:
        """`z` with its residual. If `extended`, the norms hold in both precisions."""
        found = self._measured(z, self.b - self.system.product(z))
        if not extended:
            return found
        exact = self._measured(z, self.extended_residual(z))
        return exact._replace(
            plain=max(found.plain, exact.plain), scaled=max(found.scaled, exact.scaled)
        )

    def extended_residual(self, z: Array) -> Array:
        """b − K z, summed in extended precision unless K is matrix-free."""
        return (self.b - self.system.extended_product(z)).astype(float)

    def may_be_luck(self, iterate: Iterate) -> bool:
        """Whether rounding in K z could be all that puts this residual under the tolerance."""
        scaled = 2 * EPS * self.growth(iterate)
        free = np.delete(self.system.weights, self._stiff)
        spread = self.comm.norm(1 / free) / max(self.system.layout.total, 1) ** 0.5
        plain = scaled * spread * self.scaled_size / (self.size or 1)
        return max(iterate.scaled + scaled, iterate.plain + plain) > self.rtol

    def verdict(self, iterate: Iterate) -> Reason | None:
        """The tolerance that the residual meets, if any."""
        if iterate.worst <= self.rtol:
            return Reason.RTOL
        return Reason.ATOL if self.meets_atol(iterate) else None

    def meets_atol(self, iterate: Iterate) -> bool:
        """Whether the caller has set an absolute tolerance, and the residual meets it."""
        return bool(self.atol) and iterate.plain * self.size <= self.atol

    def reduction(self, iterate: Iterate) -> float:
        """The factor by which the residual must still fall."""
        by_atol = self.atol / (iterate.plain * self.size) if iterate.plain else 0.0
        return max(self.rtol / iterate.worst, by_atol)

    def growth(self, iterate: Iterate) -> float:
        """‖z‖ / ‖b‖ after equilibration, a lower bound on the condition number."""
        moved = (iterate.z - self.origin) / self.system.scaling.right
        return self.comm.norm(moved) / (self.scaled_size or 1)

    def is_near_rounding(self, iterate: Iterate) -> bool:
        """Whether the equilibrated residual is within four digits of its own rounding errors."""
        return iterate.scaled <= 1e4 * EPS * (1 + self.growth(iterate))

    def noise(self, z: Array) -> Array:
        """A bound on the rounding error in each entry of the residual of `z`."""
        blocks = self.system.source.blocks
        return (4 + np.sqrt(blocks.lengths)) * EPS * (blocks.magnitude(z) + np.abs(self.b))

    def at_rounding(self, iterate: Iterate) -> bool:
        """Whether the rows that are not at their own rounding level meet the tolerance."""
        noise, weights = self.noise(iterate.z), np.abs(self.system.weights)
        rest = np.where(np.abs(iterate.r) <= noise, 0, iterate.r)
        others = self._norms(iterate.z, rest, self.comm.norm(rest))
        if others.worst <= max(self.rtol, 100 * EPS):
            return True
        # A row whose own terms vanish still inherits the errors of its unknowns: compare norms.
        floor = self.comm.norm(np.delete(weights * noise, self._stiff))
        within = self.comm.norm(weights * iterate.r) <= floor
        return within and (
            others.plain <= self.rtol or iterate.plain * self.size <= self.comm.norm(noise)
        )

    def _with_stiff_rows_solved(self, z: Array) -> Array:
        z[self._stiff] = self._stiff_values
        return z

    def _measured(self, z: Array, r: Array) -> Iterate:
        plain = self.comm.norm(r)
        return self._norms(z, self._cleaned(r), plain)

    def _cleaned(self, r: Array) -> Array:
        """`r`, without the rounding errors in the stiff rows, which no z can remove."""
        stiff = self._stiff
        r[stiff[np.abs(r[stiff]) <= 4 * EPS * np.abs(self.b[stiff])]] = 0
        return r

    def _norms(self, z: Array, r: Array, plain: float) -> Iterate:
        scaled = self.comm.norm(self.system.weights * r)
        if not np.isfinite(plain + scaled):
            return Iterate(z, r, np.inf, np.inf)
        return Iterate(z, r, plain / (self.size or 1), scaled / (self.scaled_size or 1))
