"""The verify-and-refine loop round the library's Krylov method."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from saddlekit.auto.patience import Patience
from saddlekit.backends.comm import Array
from saddlekit.backends.seam import Watch
from saddlekit.methods.setup import Method, Setup
from saddlekit.result import Reason
from saddlekit.solver.correction import Corrector
from saddlekit.solver.residual import EPS, Goal, Iterate

Monitor = Callable[[int, float, Callable[[], Array]], None]
"""Told the step, the relative residual, and a way to get the iterate."""

_TIGHTEST = 1e-12  # a Krylov method's own estimate of its residual means nothing below this
_SHORT = range(10, 17)  # a round that has gained a factor of 100 at one of these steps ends there


class Iteration:
    """The solution of one right-hand side, which successive methods may improve.

    The Krylov method's verdict is never used: after each round the residual is recomputed, and
    the next round solves for what is left. Rounds are short while convergence is fast, since a
    long Krylov basis then costs more than it saves.
    """

    def __init__(
        self, goal: Goal, guess: Array | None, max_it: int, monitor: Monitor | None
    ) -> None:
        self.goal, self.system, self.max_it, self._monitor = goal, goal.system, max_it, monitor
        self.steps = 0
        self.history: list[tuple[int, float]] = []
        self.best = goal.start(guess)
        self._report(0, self.best.plain, lambda: self.best.z)

    def run(self, setup: Setup, method: Method, give_up: Patience) -> Reason:
        """Iterate until the goal is met, or until `give_up` says that it is too far off."""
        goal = self.goal
        self._corrector = corrector = Corrector(goal, setup, method)
        self._progress, self._give_up = setup.progress, give_up
        self._start = self.steps + setup.progress.steps
        start, slow = self.steps, False
        while not (verdict := goal.verdict(self.best)) and self.steps < self.max_it and not slow:
            current, plain_step = self.best, corrector.plain_steps
            following, hopeless = self._round(current, corrector.reduction(current))
            if setup.options.outer == "preonly":
                self.best = following
                return goal.verdict(following) or Reason.MAX_IT
            gain = min(following.worst / current.worst, following.scaled / (current.scaled or 1))
            if following.worst < current.worst or (gain < 0.5 and following.worst < 1):
                self.best = following
            if plain_step:
                corrector.plain_steps = gain < 1e-3 and self.best is following
            slow = hopeless or (not plain_step and (gain > 0.5 or self.best is current))
        # Refinement with factors mends what an equilibration had to guess, whatever the norm.
        guessed = setup.options.method == "direct" and not self.system.scaling.natural
        if self.steps > start and (not verdict or goal.rtol < _TIGHTEST or guessed):
            verdict = self._polish()
        return verdict or (Reason.MAX_IT if self.steps >= self.max_it else Reason.STALLED)

    def solves(self, b: Array, rtol: float) -> Array:
        """A rough solution for another right-hand side, which leaves no trace in the record."""
        return self._corrector(b, rtol, max(50, 2 * self.steps), None)[0]

    def _polish(self) -> Reason | None:
        """Near the rounding level, refine with residuals in extended precision."""
        goal, comm, right = self.goal, self.system.comm, self.system.scaling.right
        if self.best.scaled > max(goal.rtol, 1e4 * EPS * (1 + goal.growth(self.best))):
            return goal.verdict(self.best)
        current = goal.measure(self.best.z, extended=True)
        for _ in range(3):
            if self.steps >= self.max_it or not current.scaled:
                break
            following, hopeless = self._round(current, 1e-4, extended=True)
            change = comm.norm((following.z - current.z) / right) / comm.norm(current.z / right)
            limit = goal.rtol if current.worst <= goal.rtol else 4 * current.worst
            if hopeless or following.worst > limit or not change < 0.1:
                break
            self.best = current = following
            if change < 1e4 * EPS:
                break
        return goal.verdict(self.best)

    def _round(self, current: Iterate, rtol: float, extended: bool = False) -> tuple[Iterate, bool]:
        """One correction, and whether it was given up."""
        goal, rtol, self._hopeless = self.goal, max(rtol, _TIGHTEST), False
        watch = self._watch(current, rtol, may_end_early=not extended)
        z, steps = self._corrector(current.r, rtol, self.max_it - self.steps, watch)
        z += current.z
        self.system.remove_modes(z)
        following = goal.measure(z, extended)
        if not extended and goal.verdict(following) and goal.may_be_luck(following):
            following = goal.measure(z, extended=True)
        self.steps += max(steps, 1)
        self._report(self.steps, following.plain, lambda: z)
        return following, self._hopeless

    def _watch(self, current: Iterate, rtol: float, may_end_early: bool) -> Watch:
        """Report each step of a round, and end the round if that pays or if it is hopeless."""
        norms, progress = {0: 1.0}, self._progress
        inner_before = progress.steps
        may_end_early = may_end_early and self._corrector.has_cheap_steps

        def watch(step: int, norm: float, correction: Callable[[], Array]) -> bool:
            norms[step] = norm = max(norm, 1e-300)
            middle = max(k for k in norms if 2 * k <= step)
            rate = math.log(norms[middle] / norm) / (step - middle)
            ahead = math.log(norm / rtol) / rate if rate > 0 else math.inf
            if may_end_early and step in _SHORT and norm < 1e-2 and 5 < ahead < 80:
                return True
            spent = self.steps + step + progress.steps - self._start
            work = 1 + (progress.steps - inner_before) / step
            self._hopeless = step >= 3 and self._give_up(spent, ahead * work)
            if not self._hopeless:
                estimate = norm * current.plain
                self._report(self.steps + step, estimate, lambda: current.z + correction())
            return self._hopeless

        return watch

    def _report(self, step: int, residual: float, iterate: Callable[[], Array]) -> None:
        if not self.history or step > self.history[-1][0]:
            self.history.append((step, residual))
            if self._monitor:
                self._monitor(step, residual, iterate)
