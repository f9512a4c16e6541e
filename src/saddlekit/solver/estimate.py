"""Estimating the error of z by solving for its next correction, K dz = b − K z.

This is the forward error estimate of iterative refinement with extended residuals (Demmel, Hida,
Kahan, Li, Mukherjee and Riedy, "Error bounds from extra-precise iterative refinement", 2006),
taken field by field, and with any preconditioner M in place of the factors.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.solver.accuracy import FieldErrors, FieldNorms
from saddlekit.solver.convergence import Iterate
from saddlekit.solver.correction import Corrector
from saddlekit.solver.singularity import null_vector_in
from saddlekit.system.system import EPS, System

KrylovSolve = Callable[[Array, Array, float], Array | None]
"""Told z, its residual and a reduction to aim at; returns a correction, or None if it gives up."""

_ROUGH = 0.05  # the tolerance of inner iterations when M only has to show the size of an error
_CONTRACTION = 0.25  # M alone is applied again while its corrections shrink by this factor
_MOST_CORRECTIONS = 16
_RESOLVED_CONTRAST = 1e4  # a jump in the coefficient that multigrid is trusted to cope with
_DOUBTFUL = 1e-5  # a relative error above which a field may be zero, or K singular
_DETERMINED = 1e-2  # rounding K and b may change a z that they determine by this much


def margin_of_factors(system: System, backward_error: float) -> float:
    """The factor by which a correction from factors of K + E may fall short of the error.

    That is ‖E‖ / λ, for an eigenvalue λ as small as rounding, or far smaller if the equilibration
    is a guess. Good factors meet even a huge margin within a step or two.
    """
    margin = min(max(backward_error / EPS, 10), 1e6)
    if system.scaling.natural:
        return margin
    return max(min(margin**3, 1e12), margin * EPS * system.contrast)


def margin_of_iteration(system: System, steps_per_e_fold: float) -> float:
    """The same for the preconditioner of a Krylov method.

    A method that takes s steps to gain a factor of e sees a condition number near s². It may not
    yet have seen the modes that a jump in the coefficient isolates.
    """
    return min(max(steps_per_e_fold**2, system.contrast / _RESOLVED_CONTRAST, 1), 1e8)


class ErrorEstimate(NamedTuple):
    """The correction that an iterate still needs, and its size."""

    correction: Array
    errors: FieldErrors
    reliable: bool  # whether the solve for it converged; if not, the error may be larger


class ErrorEstimator:
    """Error estimates by one plan.

    M r underestimates the error wherever M is poor: on the slowest modes of multigrid, or below
    the shift or the precision of a factorisation. So it is trusted only if it passes with a
    `margin` for that. Otherwise the solve for the correction goes on until the rest of it does.
    """

    def __init__(self, corrector: Corrector, margin: float) -> None:
        self._corrector, self._margin = corrector, margin
        self._test, self._system = corrector.test, corrector.system
        self._exact = corrector.active.pc.exact
        self._norms = FieldNorms(self._system, self._test.scaled_size)
        self.is_singular = False  # whether K has shown a null vector that was not known
        self.is_doubtful = False  # and whether that may be an effect of the equilibration

    def __call__(self, iterate: Iterate, tolerance: float, krylov: KrylovSolve) -> ErrorEstimate:
        """The error of `iterate`, resolved down to `tolerance`."""
        z, test = iterate.z, self._test
        # Near rounding, a residual in working precision may vanish although z is wrong.
        noisy, step = test.is_near_rounding(iterate), None
        if not (self.is_singular or (noisy and (self._exact or tolerance < 1e-10))):
            step = self._corrector.precondition(iterate.r, _ROUGH)
            rest = self._norms.errors(z, self._margin * step)
            if rest.largest <= tolerance:
                errors = self._norms.errors(z, step) if self._exact else rest
                return ErrorEstimate(step, errors, reliable=True)
        ordinary = self._system.scaling.natural and not (noisy or self._exact)
        dz, r = self._stiff_correction(iterate.r if ordinary else test.extended_residual(z))
        if step is not None and self._exact and not self._system.comm.any(dz):
            dz, r = step, r - self._system.product(step)  # which is not solved for twice
        return self._solve(z, dz, r, tolerance, krylov)

    def rounding_limit(self, z: Array) -> float:
        """The error that rounding K and b causes, apart from that due to a null vector in z."""
        return self._norms.errors(z, self._noise(self._norms.determined(z))).largest

    def is_determined(self, z: Array) -> bool:
        """Whether factors show that rounding K and b would leave the leading digits of z alone."""
        if not self._exact or self.is_singular:
            return False
        return self._norms.errors(z, self._noise(z)).largest < _DETERMINED

    def _solve(
        self, z: Array, dz: Array, r: Array, tolerance: float, krylov: KrylovSolve
    ) -> ErrorEstimate:
        """Solve for the correction to `z`, from a first part `dz` that leaves the residual `r`.

        The residual is updated and not recomputed, so the rounding errors of z, which a penalty
        multiplies, do not come back to hide the other rows.
        """
        corrector, stationary, before = self._corrector, self._exact, None
        for _ in range(_MOST_CORRECTIONS):
            step = corrector.precondition(r, _ROUGH)
            rest = self._rest(z + dz, step, tolerance)
            if rest.largest <= tolerance:
                return self._estimate(z, dz, step, rest)
            stalls = before is not None and not rest.contraction(before, tolerance) < _CONTRACTION
            if stalls and self._excludes_null_vector(step):
                continue
            if stalls and self.is_singular and self._is_noise(z + dz, rest, tolerance):
                return self._estimate(z, dz, step, rest)
            stationary, before = stationary and not stalls, rest
            if stationary:
                dz, r = dz + step, r - self._system.product(step)
                continue
            found = krylov(z + dz, r, min(max(0.3 * rest.reduction(tolerance), 1e-8), 0.1))
            left = r if found is None else r - self._system.product(found)
            if found is not None and corrector.norm(left) < 0.5 * corrector.norm(r):
                dz, r = dz + found, left
            elif not self._excludes_null_vector(step):
                break
        return self._estimate(z, dz, step, rest, reliable=False)

    def _rest(self, z: Array, step: Array, tolerance: float) -> FieldErrors:
        """A bound on the error of `z`, to which M gives the correction `step`."""
        norms, z, error = self._norms, z + step, self._margin * step
        rest = norms.errors(z, error)
        if rest.largest <= max(tolerance, _DOUBTFUL * self._margin):
            return rest
        first, norms.noise = norms.noise is None, self._noise(norms.determined(z))
        large = first and norms.errors(z, norms.noise).largest > _DOUBTFUL
        if large and self._excludes_null_vector(norms.noise, if_certain=True):
            norms.noise = self._noise(norms.determined(z))
        return norms.errors(z, error)

    def _estimate(
        self, z: Array, dz: Array, step: Array, rest: FieldErrors, reliable: bool = True
    ) -> ErrorEstimate:
        """From a correction `dz`, the `step` that M would add to it, and the bound `rest`."""
        dz = dz + step if self._exact else dz  # a step of multigrid alone may raise the residual
        z, norms = z + dz, self._norms
        # Where M is not exact, the margin is likely to be needed.
        bounds = [] if self._exact and reliable else [rest]
        if self.is_singular:  # rounding K matters the more, the farther z has drifted
            self._excludes_null_vector(noise := self._noise(z))
            bounds.append(norms.errors(z, noise))
        errors = max([norms.errors(z, dz), *bounds], key=lambda found: found.largest)
        return ErrorEstimate(dz, errors, reliable)

    def _stiff_correction(self, r: Array) -> tuple[Array, Array]:
        """The correction that solves the stiff rows, and the residual that it leaves."""
        system, dz = self._system, np.zeros(r.size)
        stiff = system.scaling.stiff
        dz[stiff] = r[stiff] / system.source.blocks.diagonal[stiff]
        return dz, r - system.product(dz) if system.comm.any(dz) else r

    def _noise(self, z: Array) -> Array:
        """The change in z that a random change of K and b in their last bits would cause."""
        blocks = self._system.source.blocks
        rounding = self._system.product_noise * (blocks.magnitude(z) + np.abs(self._test.b))
        rounding[self._system.scaling.penalised] = 0  # the other rows hold its effect already
        return self._corrector.precondition(rounding * blocks.noise(13), _ROUGH)

    def _excludes_null_vector(self, v: Array, if_certain: bool = False) -> bool:
        """If `v` is mostly a null vector of K, stop measuring the unknowns that it moves.

        Factors of a singular K turn the rounding errors of a residual into such a vector. It is
        no error, since any multiple of it may be added to z.
        """
        found = null_vector_in(self._corrector, v)
        if found is None or (if_certain and not found.certain):
            return False
        if is_new := self._norms.exclude(found.support):
            self._norms.noise = None  # which held that vector
            self.is_singular, self.is_doubtful = True, self.is_doubtful or not found.certain
        return is_new

    def _is_noise(self, z: Array, rest: FieldErrors, tolerance: float) -> bool:
        """Whether, without its margin, `rest` is within the tolerance or the noise of z.

        Rounding K and b makes a singular system slightly inconsistent, which no step can mend.
        """
        noise = self._norms.errors(z, self._noise(z)).absolute
        small = rest.relative <= tolerance * self._margin
        return bool(np.all(small | (rest.absolute <= 10 * self._margin * noise)))
