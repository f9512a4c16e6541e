"""The first- and second-order conditions at one point, in spite of scale, offsets and noise."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saddlekit.errors import SaddleError
from saddlekit.linalg.comm import Array, Comm
from saddlekit.optimize.differences import typical_size
from saddlekit.optimize.problem import Point
from saddlekit.optimize.quadratic import Curvature, Indefinite
from saddlekit.optimize.rounding import constraint_rounding, gradient_rounding
from saddlekit.optimize.search import Search
from saddlekit.optimize.settings import Settings

_ERROR_MARGIN = 3.0  # on the estimated errors of differences
_SLACKS = 1e-15, 1e-12, 1e-9, 1e-6, 1e-3  # negative curvature that is passed over, in turn
_NEWTON_RTOL = 1e-8
# The errors of differences may move the minimiser by this many of their steps, and by this much
# relative to max(|x|, 1).
_UNCERTAIN_STEPS, _UNCERTAIN = 4.0, 1e-3


@dataclass
class Optimality:
    """The tests of one point and its multipliers. All are collective.

    `errors` are those of each entry of the gradient, where it comes from differences.
    """

    search: Search
    settings: Settings
    point: Point
    y: Array
    errors: Array

    @property
    def comm(self) -> Comm:
        return self.search.comm

    @property
    def is_feasible(self) -> bool:
        """Whether each constraint meets ctol, or its own rounding level."""
        allowed = self.settings.ctol + constraint_rounding(self.point)
        return not self.comm.any(np.abs(self.point.c) > allowed)

    @property
    def meets_gtol(self) -> bool:
        """Whether g + Aᵀy is under gtol, and is known that well."""
        return self._is_within(self.settings.gtol, self.y) and not self._is_blurred

    @cached_property
    def allowed(self) -> Array:
        """For each component of g + Aᵀy, gtol plus its own errors and rounding."""
        rounding = gradient_rounding(self.point, self.y)
        return self.settings.gtol + _ERROR_MARGIN * self.errors + rounding

    @cached_property
    def is_stationary(self) -> bool:
        """Whether each component of g + Aᵀy is within what it is allowed. This may improve `y`.

        Multipliers spread the rounding of one component over the others, unless they are fitted
        with weights.
        """
        if self._is_within(self.settings.gtol + _ERROR_MARGIN * self.errors, self.y):
            return True
        if self._is_within(self.allowed, self.y):
            return True
        with suppress(SaddleError):
            y = self.search.steps.weighted_multipliers(self.point, self.y, self.allowed)
            if self._is_within(self.allowed, y):
                self.y = y
                return True
        return False

    @property
    def cause(self) -> str:
        """Why differences cannot show a minimiser here, or nothing if they are not to blame."""
        if not self._is_blurred:
            return ""
        return (
            f"differences give the gradient only to {self.comm.max(self.errors):.0e}, which does "
            f"not locate x: the values have errors of {self.search.noise:.0e} from noise, low "
            "precision or a large offset, or are not smooth; give jac"
        )

    @cached_property
    def hessian(self) -> Curvature:
        """The Hessian of the Lagrangian itself, whatever the iteration's model is."""
        problem, x = self.point.problem, self.point.x
        B = problem.hessian(x, self.y)
        if B.products:
            v = typical_size(x) * problem.space.layout.noise(2)
            problem.space.differences.fit_second(lambda: B(v))
        return B.equilibrated()

    def newton_step(self) -> tuple[Point, Array] | None:
        """A clearly better point and its multipliers, if a Newton step finds one.

        A poor model can stagnate short of the minimiser. And where stiff and soft directions mix
        in the same components, the rounding of the stiff ones can cover a slope along the soft.
        """
        search, steps, point = self.search, self.search.steps, self.point
        steps.shift = steps.prior
        search.measure_noise(point)
        try:
            step = steps.propose(point, self.y, self.hessian, _NEWTON_RTOL)
            found = search.along(point, step)
        except SaddleError:  # such as differences that leave the domain
            return None
        if found is None:
            return None
        new = found[0]
        if search.is_lower(new, point):
            return new, step.y
        after = Optimality(search, self.settings, new, step.y, self.errors)
        if self.is_stationary or not after.is_feasible:
            return None
        return (new, after.y) if after.is_stationary or after._size < self._size / 2 else None

    def second_order(self) -> tuple[Point | None, bool]:
        """A lower point along negative curvature if there is one, and whether that is settled.

        Negative curvature that the functions do not bear out is rounding. It may cover some that
        is real, so the search is repeated with enough added to the Hessian to pass it over.
        """
        shift = 0.0
        for slack in _SLACKS:
            try:
                return None, self.search.steps.is_minimum(
                    self.point, self.hessian.shifted(shift), slack
                )
            except Indefinite as found:
                if lower := self.search.escape(self.point, self.y, found, self.allowed):
                    return lower, True
                shift = 4 * (shift + abs(found.curvature))
            except SaddleError:  # such as differences that leave the domain
                break
        return None, False

    def is_determined(self) -> bool:
        """Whether the errors of differences are too small to move the minimiser much."""
        if not self._is_blurred:
            return True
        space, x = self.point.problem.space, self.point.x
        allowed = np.minimum(
            _UNCERTAIN_STEPS * space.differences.steps(x), _UNCERTAIN * typical_size(x)
        )
        forces = [2 * self.errors * space.layout.noise(seed) for seed in range(2)]
        try:
            for force in (self.point.residual(self.y), *forces):
                move = self.search.steps.response(self.point, self.hessian, force)
                if self.comm.any(~(np.abs(move) <= allowed)):
                    return False
        except SaddleError:  # the curvature is lost in the noise too
            return False
        return True

    @property
    def _size(self) -> float:
        return self.comm.max(np.abs(self.point.residual(self.y)))

    @property
    def _is_blurred(self) -> bool:
        return self.comm.any(self.errors > self.settings.gtol)

    def _is_within(self, allowed: float | Array, y: Array) -> bool:
        return not self.comm.any(~(np.abs(self.point.residual(y)) <= allowed))
