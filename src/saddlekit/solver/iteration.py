"""The iteration for one right-hand side: reduce the residual, and then refine the error."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from saddlekit.linalg.comm import Array
from saddlekit.planning.stagnation import StagnationTest
from saddlekit.result import Reason
from saddlekit.solver.convergence import ConvergenceTest, Iterate
from saddlekit.solver.correction import Corrector
from saddlekit.solver.estimate import ErrorEstimator, margin_of_factors, margin_of_iteration
from saddlekit.solver.forecast import Forecast
from saddlekit.solver.recycling import recycled
from saddlekit.system.system import EPS

Monitor = Callable[[int, float, Callable[[], Array]], None]
"""Told the step, the relative residual, and a way to get the iterate. It may raise to stop."""

ERROR_MULTIPLE = 100  # the estimated error of a field may be this multiple of rtol
_FULL_ACCURACY = 4 * EPS  # the error of a z that is right but for its last bits
_WORST_ERROR = 2e-2  # an error above this is a failure even if only rounding causes it
_SINGULAR_ERROR, _SINGULAR_RESIDUAL = 1e-9, 1e-11  # the limits if K has an unknown null vector
_FAST = 1e-3  # factors need no Krylov method while each step reduces the residual by this
_MOST_REFINEMENTS = 8


class HeadStart(NamedTuple):
    """A z that the active plan has reached in a batch, and what that showed of the plan."""

    z: Array
    steps: int
    steps_per_e_fold: float
    backward_error: float  # of the first correction, if the plan is exact


class Iteration:
    """The solution of one right-hand side, which successive plans may improve.

    A library's verdict is never used. After each correction the residual is recomputed, and the
    next correction solves for what is left.
    """

    def __init__(self, test: ConvergenceTest, guess: Array | None, monitor: Monitor | None) -> None:
        self.system, self._monitor = test.system, monitor
        self.steps = self.inner_steps = 0
        self.history: list[tuple[int, float]] = []
        self._head_start: HeadStart | None = None
        self.restart(test, guess)
        self._report(0, self.best.plain, lambda: self.best.z)

    def restart(self, test: ConvergenceTest, guess: Array | None = None) -> None:
        """Drop the present iterate, and perhaps take another b. The count of steps goes on."""
        self.test, self.best, self.error = test, test.start(guess), math.inf

    def resume(self, start: HeadStart) -> None:
        """Go on from `start`, unless the present iterate is better."""
        self.steps, self._head_start = start.steps, start
        self.best = min(self._measured(start.z), self.best, key=lambda i: i.worst)

    def recycle(self, earlier: Sequence[Array]) -> None:
        """Take one step in the span of the solutions of `earlier` systems, if that gains."""
        if self.test.verdict(self.best) or not self._can_step:
            return
        if (dz := recycled(self.system, earlier, self.best.r)) is not None:
            self.steps += 1
            self.best = min(self._measured(self.best.z + dz), self.best, key=lambda i: i.worst)

    def run(self, corrector: Corrector, stagnation_test: StagnationTest) -> Reason:
        """Improve `best` with one plan, until it is verified or the plan stagnates."""
        test, active, self.corrector = self.test, corrector.active, corrector
        self._active, self._forecast = active, Forecast(active, stagnation_test)
        start, self._head_start = self._head_start, None  # which says nothing of a later plan
        self._backward_error, self.error = start.backward_error if start else math.inf, math.inf
        self._least_pace = start.steps_per_e_fold if start else 0.0
        try:
            if active.outer == "preonly":
                return self._apply_once()
            self._reduce_residual()
            met = test.verdict(self.best)
            if not met and not self._can_step:
                return Reason.MAX_IT
            if not (met or test.is_near_rounding(self.best) or test.at_rounding(self.best)):
                return Reason.STALLED
            return self._refine()
        finally:
            self.inner_steps += self._forecast.inner_steps

    @property
    def _can_step(self) -> bool:
        return self.steps < self.test.options.max_it

    @property
    def tolerance(self) -> float:
        """The largest error that agrees with rtol; infinite if the residual alone decides."""
        tolerance = ERROR_MULTIPLE * max(self.test.rtol, EPS)
        return math.inf if tolerance >= 1 or self.test.meets_atol(self.best) else tolerance

    def _apply_once(self) -> Reason:
        """One application of the preconditioner, which is verified like any other answer."""
        test = self.test
        if not test.verdict(self.best) and self._can_step:
            self.best = self._corrected(self.best, krylov=False)
        if not (verdict := test.verdict(self.best)):
            return Reason.MAX_IT
        self.estimator = ErrorEstimator(self.corrector, self._margin())
        self.error = self.estimator(self.best, self.tolerance, lambda *_: None).errors.largest
        return verdict if self.error <= self.tolerance else Reason.MAX_IT

    def _reduce_residual(self) -> None:
        """Correct `best` until its residual meets a tolerance or stops falling."""
        test, forecast = self.test, self._forecast
        krylov = not self._active.pc.exact
        while not test.verdict(self.best) and self._can_step:
            current, work, single = self.best, forecast.work, self.corrector.is_single
            following = self._corrected(current, krylov)
            gain = following.worst / current.worst
            if current.scaled:
                gain = min(gain, following.scaled / current.scaled)
            # In the caller's units, the rounding errors of a right answer may exceed b itself.
            sound = following.worst < 1 or following.scaled <= test.rtol
            improved = following.worst < current.worst or (gain < 0.5 and sound)
            if improved:
                self.best = following
            if krylov:
                poor = gain > 0.5 or not improved
                if forecast.stagnated or (poor and not single) or self._at_floor(current):
                    return
                if poor:
                    self.corrector.leave_single()
            elif gain >= _FAST or not improved:
                krylov, work = True, forecast.work - work
                if work > 1 and forecast.rules_out(gain, work, test.reduction(self.best)):
                    return  # the preconditioner iterates inside, and does so too slowly

    def _at_floor(self, before: Iterate) -> bool:
        """Whether only rounding in the caller's units keeps the residual from the tolerance."""
        best, rtol = self.best, self.test.rtol
        fell_short = best.plain > 3 * self._forecast.reduction * before.worst
        return best.scaled <= rtol < best.plain and fell_short and self.test.at_rounding(best)

    def _refine(self) -> Reason:
        """Add corrections to `best` until its estimated error agrees with rtol or stops falling."""
        test, before, met = self.test, None, self.test.verdict(self.best)
        self.estimator = ErrorEstimator(self.corrector, self._margin())
        self._work_on_residual = self._forecast.work
        for _ in range(_MOST_REFINEMENTS):
            # The last bits of z may still bring its residual under a tolerance that it misses.
            worth_polishing = self._active.pc.exact or self.best.scaled > test.rtol
            polish = worth_polishing and not test.verdict(self.best)
            aim, steps = _FULL_ACCURACY if polish else self.tolerance, self.steps
            dz, errors, reliable = self.estimator(self.best, aim, self._krylov_or_none)
            if not reliable and polish:
                aim = self.tolerance
                dz, errors, reliable = self.estimator(self.best, aim, self._krylov_or_none)
            self.error = errors.largest if reliable else min(errors.largest, 1.0)
            # With factors it is cheap to resolve a tiny field too, and not just call it zero.
            left = errors.own.max() if self._active.pc.exact else self.error
            finished = not reliable or left <= aim or not self._can_step
            if finished or (before and not errors.contraction(before, aim) < 0.5):
                break
            self._advance(self.best.z + dz, taken=self.steps > steps)
            before = errors
            if met and not self._active.pc.exact:  # the residual must not be lost on the way
                self._reduce_residual()
        return self._conclusion(reliable)

    def _conclusion(self, reliable: bool) -> Reason:
        """The reason for ending, once refinement can do no more."""
        test, verdict = self.test, self.test.verdict(self.best)
        if verdict and reliable and self.error <= self.tolerance:
            # An absolute tolerance is the caller's own measure, which no error vetoes.
            agrees = self.error <= ERROR_MULTIPLE * test.rtol or not test.meets_atol(self.best)
            return verdict if agrees else Reason.ATOL
        if not self._can_step:
            return Reason.MAX_IT
        return Reason.ROUNDING if reliable and self._is_limited_by_rounding() else Reason.STALLED

    def _is_limited_by_rounding(self) -> bool:
        """Whether rounding explains all that the residual and the error still lack."""
        test, best, limit = self.test, self.best, _WORST_ERROR
        if self.estimator.is_singular:
            # Along a null vector z can grow until its rounding errors cover any residual or error.
            if best.scaled > max(test.rtol, _SINGULAR_RESIDUAL):
                return False
            limit = min(limit, max(_SINGULAR_ERROR, 30 * self.estimator.rounding_limit(best.z)))
            small = False
        else:
            small = best.scaled <= 100 * EPS
        accurate = self.error <= max(self.tolerance, limit)
        return accurate and bool(small or test.verdict(best) or test.at_rounding(best))

    def _margin(self) -> float:
        if self._active.pc.exact and not self._forecast.inner_steps:
            return margin_of_factors(self.system, self._backward_error)
        return margin_of_iteration(
            self.system, max(self._forecast.steps_per_e_fold, self._least_pace)
        )

    def _corrected(self, current: Iterate, krylov: bool) -> Iterate:
        """`current` after one correction, by the Krylov method or by the preconditioner alone."""
        rtol = self.corrector.reduction(current)
        if krylov:
            z = self._krylov(current.z, current.r, rtol, current.plain)
        else:
            z = self.corrector.precondition(current.r, rtol)
            self._count(1)
        z += current.z
        following = self._measured(z)
        if not krylov and math.isinf(self._backward_error):
            self._backward_error = following.scaled / (current.scaled or 1)
        return following

    def _advance(self, z: Array, taken: bool) -> None:
        """Make `z` the best iterate; that is one step, unless Krylov steps were `taken` for it."""
        self._count(0 if taken else 1)
        self.best = self._measured(z)

    def _measured(self, z: Array) -> Iterate:
        test = self.test
        self.system.remove_modes(z)
        found = test.measure(z)
        if test.verdict(found) and test.may_be_luck(found):
            found = test.measure(z, extended=True)
        self._report(self.steps, found.plain, lambda: z)
        return found

    def _krylov(self, z: Array, r: Array, rtol: float, residual: float) -> Array:
        """The Krylov method's correction to `z`, with each step reported and tested."""
        forecast, corrector = self._forecast, self.corrector
        forecast.begin(rtol)
        may_restart = corrector.has_cheap_steps and not corrector.is_single

        def watch(step: int, norm: float, correction: Callable[[], Array]) -> bool:
            forecast.record(step, norm)
            if may_restart and forecast.favours_restart(step):
                forecast.stagnated = False
                return True
            if not forecast.stagnated:
                self._report(self.steps + step, norm * residual, lambda: z + correction())
            return forecast.stagnated

        dz, steps = corrector.iterate(r, rtol, self.test.options.max_it - self.steps, watch)
        self._count(max(steps, 1))
        return dz

    def _krylov_or_none(self, z: Array, r: Array, rtol: float) -> Array | None:
        """The same for the error estimate, unless the plan has stagnated or no step is left."""
        if not self._can_step or self._forecast.has_overrun(self._work_on_residual):
            return None
        residual = self.system.comm.norm(r) / self.test.size
        dz = self._krylov(z, r, rtol, residual)
        self._report(self.steps, self._forecast.reduction * residual, lambda: z + dz)
        return None if self._forecast.stagnated else dz

    def _count(self, steps: int) -> None:
        self.steps += steps
        self._forecast.steps += steps

    def _report(self, step: int, residual: float, iterate: Callable[[], Array]) -> None:
        if not self.history or step > self.history[-1][0]:
            self.history.append((step, residual))
            if self._monitor:
                self._monitor(step, residual, iterate)
