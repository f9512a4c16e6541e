"""Safeguards: the line search, leaving a saddle point, and regaining feasibility."""

from contextlib import suppress

import numpy as np

from saddlekit.errors import SaddleError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.optimize.differences import typical_size
from saddlekit.optimize.noise import EPS, noise_along
from saddlekit.optimize.problem import Point
from saddlekit.optimize.quadratic import Indefinite
from saddlekit.optimize.rounding import constraint_rounding
from saddlekit.optimize.steps import UNSOLVED, Step, Steps

_ESCAPE_HALVINGS = 80
_ESCAPE_SHARE = 0.05  # of curvature × length², which is a tenth of the fall that the model predicts


class Search:
    """Lowers the merit f + ν‖W c‖, where W divides each constraint by its first gradient.

    References
    ----------
    J. Nocedal and S. J. Wright, Numerical Optimization, 2nd ed., sections 15.4 to 15.6 and 18.3.
    """

    def __init__(self, steps: Steps, start: Point, ctol: float) -> None:
        self.steps, self.problem, self.comm = steps, steps.problem, steps.comm
        self.penalty, self._ctol = 0.0, ctol
        self.noise = 0.0  # the error in the values of f, once it has been measured
        self._weigh(start)
        # Far from the constraints the merit may have no lower bound, so no step may go there.
        self._max_distance = 10 * self.distance(start.c) + 2 * (1 + self.comm.norm(start.x))

    def distance(self, c: Array) -> float:
        """‖W c‖, which is in the units of x."""
        return self.comm.norm(self.weights * c)

    def merit(self, point: Point) -> float:
        """Infinite outside the domain of the functions."""
        return point.f + self.penalty * self.distance(point.c) if point.is_finite else np.inf

    def along(self, point: Point, step: Step) -> tuple[Point, float] | None:
        """A point that lowers the merit enough (Armijo), and the fraction of the step taken."""
        comm, p = self.comm, step.p
        distance, slope = self.distance(point.c), comm.dot(point.g, p)
        drop = distance - self.distance(point.c + point.A.apply(p))
        needed = 1.1 * comm.norm(step.y / self.weights)
        if drop > 0.1 * distance:
            needed = max(needed, (2 * slope + abs(step.curvature)) / drop) or 1.0
        elif point.violation > self._ctol and distance > 1e3 * self._rounding(point)[1]:
            return None
        self.penalty = max(needed, self.penalty / 4)
        slope = min(slope - self.penalty * drop, 0)
        start, noise = self.merit(point), self._rounding(point)[0]
        radius = 1 + comm.norm(point.x)
        max_distance = max(self._max_distance, distance, 1e-3 * radius)

        def is_accepted(trial: Point, length: float) -> bool:
            change = self.merit(trial) - start
            if not change <= noise or self.distance(trial.c) > max_distance:
                return False
            if change < -noise:
                return change <= 1e-4 * length * slope and trial.is_smooth()
            # The values are lost in rounding, but the trapezoidal rule on gradients is not.
            return trial.is_smooth() and (
                self.distance(trial.c) < distance / 2
                or comm.dot(point.residual(step.y) + trial.residual(step.y), p) < 0
            )

        length = min(1.0, 1e3 * (point.A.cols.total**0.5 + radius + distance) / (comm.norm(p) or 1))
        for attempt in range(50):
            x = point.x + length * p
            if not comm.any(x != point.x):  # only the multipliers were wrong
                return None if attempt else (point, 1.0)
            if is_accepted(trial := Point(self.problem, x), length):
                return trial, length
            if length == 1 and self.problem.nonlinear:
                corrected = self._corrected(trial, comm.norm(p))
                if corrected is not trial and is_accepted(corrected, length):
                    return corrected, length
            excess = self.merit(trial) - start - length * slope
            least = -length * slope / (2 * excess) if 0 < excess < np.inf else 0.25
            length *= min(max(least, 0.1), 0.5) if attempt > 1 else 0.5
        return None

    def measure_noise(self, point: Point) -> None:
        """Measure the error in the values of f, under which the gradients judge a step."""
        direction = typical_size(point.x) * self.problem.space.layout.noise(9)
        self.noise = noise_along(lambda t: self.problem.objective.value(point.x + t * direction))

    def is_lower(self, trial: Point, point: Point) -> bool:
        """Whether the merit is lower at `trial` by more than rounding."""
        return self.merit(trial) < self.merit(point) - self._rounding(point)[0]

    def escape(self, point: Point, y: Array, found: Indefinite, unsure: Array) -> Point | None:
        """A lower point along negative curvature, or None if the functions do not bear it out.

        The values of f decide if they can. Where an offset or a low precision hides the descent
        from them, the gradient does; it counts beyond `unsure`, in each component.
        """
        comm, r = self.comm, point.residual(y)
        self.measure_noise(point)
        self.penalty = 2 * comm.norm(y / self.weights)
        if self.problem.nonlinear:
            self.steps.multipliers(point)  # so that corrections are the shortest ones
        start, noise = self.merit(point), self._rounding(point)[0]
        slope = comm.dot(np.abs(r), np.abs(found.direction))
        unsure_slope = slope + comm.dot(unsure, np.abs(found.direction))
        length = 1 + comm.norm(point.x)
        for _ in range(_ESCAPE_HALVINGS):
            fall = -_ESCAPE_SHARE * found.curvature * length  # the mean slope that is asked for
            values_tell = fall * length > noise + 0.1 * slope * length
            if not (values_tell or fall > unsure_slope):
                break
            for direction in (found.direction, -found.direction):
                trial = Point(self.problem, point.x + length * direction)
                for _ in range(2 * self.problem.nonlinear):
                    trial = self._corrected(trial, length)
                change = self.merit(trial) - start
                if values_tell and change < -fall * length and trial.is_smooth():
                    return trial
                if (
                    abs(change) <= noise
                    and fall > unsure_slope
                    and trial.is_smooth()
                    and comm.dot(trial.residual(y), trial.x - point.x) < -2 * fall * length
                ):
                    return trial
            length /= 2
        return None

    def restore(self, point: Point) -> tuple[Point, bool]:
        """A point nearer to the constraints, and whether it is a local minimiser of ‖W c‖."""
        start = self.distance(point.c)
        best, stuck = self._levenberg_marquardt(point, 0.01 * start)
        for seed in range(4 * self.problem.nonlinear):  # it may be a saddle or a maximum of ‖W c‖
            if not stuck:
                break
            nudge = 0.01 * 4**seed * (1 + np.abs(best.x)) * self.problem.space.layout.noise(seed)
            if (trial := Point(self.problem, best.x + nudge)).is_smooth():
                trial, ended = self._levenberg_marquardt(trial, 0.01 * start)
                if self.distance(trial.c) < 0.99 * self.distance(best.c):
                    best, stuck = trial, ended
        stuck = stuck or self.distance(best.c) > 0.999 * start
        self.penalty = 0.0
        self._weigh(best)
        self._max_distance = self.distance(point.c) / 2  # the steps failed at that distance
        return best, stuck

    def _levenberg_marquardt(self, point: Point, target: float) -> tuple[Point, bool]:
        """Steps that minimise ‖W (c + A p)‖² + μ‖p‖²: the constraints as noisy observations.

        Returns the last point, and whether the steps came to a halt above `target`.
        """
        noise = Matrix.from_diagonal(self.weights**-2, self.problem.rows)
        mu, refused = 1e-4, False
        for _ in range(100):
            if (distance := self.distance(point.c)) <= target:
                break
            gain = promise = 0.0
            with suppress(*UNSOLVED):
                self.steps.system.load(self.problem.space.products().shifted(mu), point.A, noise)
                p = self.steps.correction(point.c)
                promise = distance - self.distance(point.c + point.A.apply(p))
                if (trial := Point(self.problem, point.x + p)).is_smooth():
                    gain = distance - self.distance(trial.c)
            if gain > max(0.25 * promise, 0):
                point = trial
            if mu > 1e12 or (promise < 1e-7 * distance and (refused or mu < 1e-14)):
                return point, True
            refused = not gain > max(0.25 * promise, 0)
            mu *= 4 if refused else 0.2 if gain > 0.75 * promise else 1
        return point, False

    def _corrected(self, trial: Point, reach: float) -> Point:
        """A second-order correction, without which curved constraints refuse good steps."""
        if trial.is_finite:
            with suppress(SaddleError):
                move = self.steps.correction(trial.c)
                if self.comm.norm(move) <= reach:
                    return Point(self.problem, trial.x + move)
        return trial

    def _weigh(self, point: Point) -> None:
        """Take W from this point, but so that no constraint seems further off than 1 + ‖x‖."""
        radius = 1 + self.comm.norm(point.x)
        norms = np.maximum(point.norms, np.abs(point.c) / radius)
        self.weights = 1 / np.where(norms, norms, 1)

    def _rounding(self, point: Point) -> tuple[float, float]:
        """The errors to be expected in the merit and in the distance."""
        size = np.abs(point.x)
        distance = self.distance(constraint_rounding(point))
        value = 100 * EPS * (abs(point.f) + self.comm.dot(np.abs(point.g), size))
        return value + 2 * self.noise + self.penalty * distance, distance
