"""Forecasting how many more steps a plan needs, for the stagnation test to judge."""

import math
from bisect import bisect_right

from saddlekit.planning.stagnation import StagnationTest
from saddlekit.solver.fallback import Active

_OVERRUN = 10  # the most work in all, as a multiple of that which the residual took
_EARLY_RESTART = range(10, 17)  # the steps of a Krylov solve at which restarting it may pay


class Forecast:
    """The convergence history of one plan on one right-hand side, over its Krylov solves.

    A history maps a step to the natural logarithm of the residual's reduction by then. Work is
    counted in outer and inner steps together.
    """

    def __init__(self, active: Active, stagnation_test: StagnationTest) -> None:
        self._progress, self._test = active.progress, stagnation_test
        self._inner_at_start = active.progress.steps
        self._whole = {0: 0.0}
        self.steps = 0  # the outer steps of the corrections that are finished
        self.begin(1.0)

    @property
    def inner_steps(self) -> int:
        """The inner steps of this plan so far."""
        return self._progress.steps - self._inner_at_start

    @property
    def work(self) -> int:
        """Its outer and inner steps so far."""
        return self.steps + self.inner_steps

    @property
    def steps_per_e_fold(self) -> float:
        """The mean number of Krylov steps for a reduction by a factor of e, or 0 if none ran."""
        last = max(self._whole)
        return last / max(self._whole[last], 1.0)

    def begin(self, rtol: float) -> None:
        """Start the history of a Krylov solve that aims at `rtol`."""
        self._rtol, self._latest = rtol, {0: 0.0}
        self._before, self._inner_before = self._whole[max(self._whole)], self.inner_steps
        self.reduction = rtol  # what the Krylov method believes that it has reached
        self.stagnated = False

    def record(self, step: int, norm: float) -> None:
        """Note the relative residual at a step of that solve, and apply the stagnation test."""
        self.reduction = max(norm, 1e-300)
        self._latest[step] = -math.log(self.reduction)
        self._whole[self.steps + step] = self._before + self._latest[step]
        # A restart begins with a plateau, which the whole history sees past.
        ahead = min(self._steps_ahead(self._latest), self._steps_ahead(self._whole))
        work_per_step = 1 + (self.inner_steps - self._inner_before) / step
        self.stagnated = step >= 3 and self._test(self.work + step, ahead * work_per_step)

    def favours_restart(self, step: int) -> bool:
        """Whether convergence is so fast that a longer basis would cost more than it saves."""
        fast = step in _EARLY_RESTART and self.reduction < 1e-2
        return fast and 5 < self._steps_ahead(self._latest) < 80

    def rules_out(self, gain: float, work: int, reduction: float) -> bool:
        """The stagnation test, if each `work` steps gain `gain` and `reduction` is still needed."""
        repeats = math.log(max(reduction, 1e-300)) / math.log(min(gain, 0.9))
        return self._test(self.work, repeats * work)

    def has_overrun(self, since: int) -> bool:
        """The stagnation test, if as much work is still to come as was done after `since`."""
        return self._test(self.work, self.work - since) or self.work > _OVERRUN * max(since, 50)

    def _steps_ahead(self, history: dict[int, float]) -> float:
        """The steps that are left at the rate over the latter half of this history."""
        steps = list(history)
        last, middle = steps[-1], steps[bisect_right(steps, steps[-1] / 2) - 1]
        rate = (history[last] - history[middle]) / (last - middle)
        return math.log(self.reduction / self._rtol) / rate if rate > 0 else math.inf
