"""Solving K dz = r for a correction: by the preconditioner alone, or by a Krylov method."""

import math

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.linalg.compact import SINGLE
from saddlekit.linalg.gmres import Product, SingleGMRES
from saddlekit.linalg.seam import Backend, Krylov, Operator, Watch
from saddlekit.options import AUTO
from saddlekit.solver.convergence import ConvergenceTest, Iterate
from saddlekit.solver.fallback import Active
from saddlekit.system.system import System

_SPREAD = 1e6  # by which the caller's units may outweigh the equilibrated ones in a row
_INEXACT = 0.05  # the inner tolerance of a plan that would need outer steps at any tolerance
_TIGHTEST = 1e-12  # a Krylov method's own estimate of its residual means nothing below this


def _allows_single(active: Active, system: System, backend: Backend) -> bool:
    """Whether the plan works in single precision, K has entries, and those are in range.

    A dense row leaves an outlying eigenvalue, which each short round would have to find again.
    """
    plan = active.plan
    if plan.options.get("precision") != "single" or backend.configured("outer"):
        return False
    if plan.probes.has_long_rows or not active.pc.normal:
        return False
    return system.suits_single and system.source.operator is None


def krylov_weights(test: ConvergenceTest) -> Array:
    """The weights of the rows in the norm that a Krylov method minimises.

    Each row has the larger of its weights in the two relative residuals, so that one norm bounds
    both.
    """
    scaled = np.abs(test.system.weights) / (test.scaled_size or 1)
    return np.maximum(scaled, np.minimum(1 / (test.size or 1), _SPREAD * scaled))


def single_operators(active: Active, system: System, weights: Array) -> tuple[Product, Operator]:
    """K with its rows weighted, and the preconditioner for that, in single precision.

    They take flat vectors, which hold a batch if the `weights` do.
    """
    pc, shape, weights = active.pc, weights.shape, weights.astype(SINGLE)
    unweights, scratch = 1 / weights, np.empty_like(weights)
    product = pc.product if pc.product and active.system is system else system.blocks.apply

    def M(v: Array, out: Array) -> None:
        pc.apply(np.multiply(v.reshape(shape), unweights, out=scratch), out.reshape(shape))

    def K(z: Array, out: Array, precise: bool) -> None:
        z, out = z.reshape(shape), out.reshape(shape)
        if precise:
            out[:] = system.blocks.apply(z.astype(float))
        else:
            product(z, out)
        out *= weights
        out[system.empty] = 0

    return K, M


class Corrector:
    """Corrections by one plan."""

    def __init__(
        self, test: ConvergenceTest, active: Active, backend: Backend, factors: Operator | None
    ) -> None:
        """`factors`, if given, take the place of those of a direct plan."""
        self.test, self.active, self.backend, self.system = test, active, backend, test.system
        system, outer = test.system, active.outer
        self._inverse = factors or system.preconditioner(active.pc.apply)
        own = active.system is system and system.source.operator is None
        standard = own and outer == "fgmres" and not backend.overridden("outer")
        self._product = active.pc.product if standard and system.lift is None else None
        self.has_cheap_steps = outer == "fgmres" and active.pc.cheap

        self._norm = krylov_weights(test)
        row_factors = 1.0 if system.factors is None else system.factors
        active.progress.weights = self._norm / np.abs(row_factors)
        # MINRES needs K symmetric, and has a norm of its own.
        self._standard = np.ones(test.b.size) if outer == "minres" else active.progress.weights
        self._weights = self._standard * row_factors
        self._unweights = 1 / self._weights
        self._single: SingleGMRES | None = None
        if self.has_cheap_steps and not factors and _allows_single(active, system, backend):
            terms = (test.scaled_size or 1) * self._standard
            terms /= system.scaling.left * system.scaling.right
            self._single = SingleGMRES(system.comm, terms)

    def norm(self, r: Array) -> float:
        """The norm of a residual that the Krylov method minimises."""
        return self.system.comm.norm(self._norm * r)

    def reduction(self, iterate: Iterate) -> float:
        """The factor by which a correction should reduce the residual of `iterate`."""
        slack = iterate.worst / max(self.norm(iterate.r), iterate.worst)
        return max(0.95 * slack * self.test.reduction(iterate), _TIGHTEST)

    def precondition(self, r: Array, rtol: float) -> Array:
        """The preconditioner times `r`. Any inner iteration aims at `rtol`."""
        b, size = self._prepared(r, rtol)
        dz = np.zeros(b.size)
        if size:
            self._inverse(b, dz)
            dz *= size
            self.system.remove_modes(dz)
        return dz

    def iterate(
        self, r: Array, rtol: float, max_it: int, watch: Watch | None = None
    ) -> tuple[Array, int]:
        """The Krylov method's correction for the residual `r`, and the steps that it took."""
        system, weights = self.system, self._weights
        is_flexible = self.active.outer == "fgmres" and not self.active.pc.exact
        b, size = self._prepared(r, max(rtol, _INEXACT) if is_flexible else rtol)
        if not size:
            return np.zeros(b.size), 0
        b *= weights
        sized = watch and (lambda k, norm, dz: watch(k, norm, lambda: size * dz()))
        how = Krylov(self.active.outer, rtol, max_it, careful=not self.has_cheap_steps)
        if self._is_single(b):
            dz, steps = self._in_single(how, b, sized)
        else:
            dz, steps = self._in_double(how, b, sized)
        dz *= size
        system.remove_modes(dz)
        return dz, steps

    @property
    def is_single(self) -> bool:
        """Whether the Krylov method still works in single precision."""
        return self._single is not None

    def leave_single(self) -> None:
        """Make all further corrections in double precision."""
        self._single = None

    def _is_single(self, b: Array) -> bool:
        """Whether to solve for `b` in single precision, which takes K as its blocks alone."""
        system = self.system
        return bool(self._single) and not (system.lift and system.comm.any(b[system.fixed]))

    def _in_single(self, how: Krylov, b: Array, watch: Watch | None) -> tuple[Array, int]:
        assert self._single is not None
        unit = self.test.scaled_size or 1
        K, M = single_operators(self.active, self.system, unit * self._standard)
        return self._single.solve(how, K, M, unit * b, watch)

    def _in_double(self, how: Krylov, b: Array, watch: Watch | None) -> tuple[Array, int]:
        system, weights = self.system, self._weights
        scratch, fresh = np.empty(b.size), False

        def M(v: Array, out: Array) -> None:
            nonlocal fresh
            self._inverse(np.multiply(v, self._unweights, out=scratch), out)
            fresh = True

        def K(z: Array, out: Array) -> None:
            nonlocal fresh
            if fresh and self._product:  # FGMRES multiplies what it has just preconditioned
                self._product(z, out)
                out *= self._standard
                out[system.empty] = 0
            else:
                np.multiply(system.product(z, out), weights, out=out)
            fresh = False

        return self.backend.iterate("outer", how, K, M, b, watch)

    def solve(self, r: Array, rtol: float, max_it: int) -> Array:
        """A rough solution for `r`, by the quicker of the two means and off the record."""
        if self.active.pc.exact or self.active.outer == "preonly":
            return self.precondition(r, rtol)
        return self.iterate(r, rtol, max_it)[0]

    def _prepared(self, r: Array, rtol: float) -> tuple[Array, float]:
        """The part of `r` that a correction can remove, as a unit vector and its size.

        The size is taken after equilibration, which keeps single precision in range.
        """
        system, given = self.system, self.test.options.inner_rtol
        self.active.progress.rtol = max(0.7 * rtol, 1e-14) if given == AUTO else given
        b = system.weights * r
        for mode in system.left_modes:
            b -= system.comm.dot(mode, b) * mode
        b[system.empty] = 0
        size = system.comm.norm(b)
        if not 0 < size < math.inf:
            return b, 0.0
        b /= system.weights
        b /= size
        return b, size
