"""The verify-and-refine loop round the library's Krylov method."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from saddlekit.backends.comm import Array
from saddlekit.backends.seam import Krylov
from saddlekit.methods.setup import Method, Setup
from saddlekit.options import AUTO
from saddlekit.result import Reason
from saddlekit.solver.residual import EPS, Goal, Iterate

Monitor = Callable[[int, float, Callable[[], Array]], None]
"""Told the step, the relative residual, and a way to get the iterate."""

_TIGHTEST = 1e-12  # a Krylov method's own estimate of its residual means nothing below this


class Iteration:
    """The solution of one right-hand side, which successive methods may improve.

    The Krylov method minimises the equilibrated residual. Its verdict is never used: after each
    round the residual is recomputed, and the next round solves for what is left.
    """

    def __init__(
        self, goal: Goal, guess: Array | None, max_it: int, monitor: Monitor | None
    ) -> None:
        self.goal, self.system, self.max_it, self._monitor = goal, goal.system, max_it, monitor
        self.steps = 0
        self.history: list[tuple[int, float]] = []
        self.first = self.best = goal.start(guess)
        self._report(0, self.best.plain, lambda: self.best.z)

    def run(self, setup: Setup, method: Method, patience: Callable[[], float] | None) -> Reason:
        """Iterate until the goal is met, or until more than `patience` further steps are foreseen."""
        goal = self.goal
        self._setup, self._patience = setup, patience
        self._inverse = self.system.preconditioner(method.apply)
        self._plain_steps = method.exact or setup.options.outer == "preonly"
        if goal.growth(self.best) > 1e8:  # a failed method may have run off along a null vector
            self.best = self.first
        start, current, slow = self.steps, self.best, False
        while not (verdict := goal.verdict(current)) and self.steps < self.max_it and not slow:
            plain_step = self._plain_steps
            following, hopeless = self._round(current, 0.9 * goal.reduction(current))
            if setup.options.outer == "preonly":
                self.best = following
                return goal.verdict(following) or Reason.MAX_IT
            gain = min(
                following.worst / self.best.worst, following.scaled / (self.best.scaled or 1)
            )
            if following.worst < self.best.worst or gain < 0.5:
                self.best = following
            current = self.best
            if plain_step:
                self._plain_steps = gain < 1e-3
            slow = hopeless or (gain > 0.5 and not plain_step)
        if self.steps > start and (not verdict or goal.rtol < _TIGHTEST):
            verdict = self._polish()
        return verdict or (Reason.MAX_IT if self.steps >= self.max_it else Reason.STALLED)

    def solves(self, b: Array, rtol: float) -> Array:
        """A rough solution for another right-hand side, which leaves no trace in the record."""
        return self._correction(b, rtol, max(50, 2 * self.steps), None)[0]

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
        rtol, norms, hopeless = max(rtol, _TIGHTEST), {0: 1.0}, False
        progress = self._setup.progress
        spent = progress.steps

        def watch(step: int, norm: float, correction: Callable[[], Array]) -> bool:
            nonlocal hopeless
            norms[step] = norm
            hopeless = self._hopeless(norms, rtol, progress.steps - spent)
            if not hopeless:
                estimate = norm * current.plain
                self._report(self.steps + step, estimate, lambda: current.z + correction())
            return hopeless

        dz, steps = self._correction(current.r, rtol, self.max_it - self.steps, watch)
        z = current.z + dz
        self.system.remove_modes(z)
        following = self.goal.measure(z, extended)
        if not extended and self.goal.verdict(following):
            if EPS * self.goal.growth(following) > self.goal.rtol:  # it may be luck in rounding
                following = self.goal.measure(z, extended=True)
        self.steps += max(steps, 1)
        self._report(self.steps, following.plain, lambda: z)
        return following, hopeless

    def _correction(
        self, r: Array, rtol: float, max_it: int, watch: Callable[..., bool] | None
    ) -> tuple[Array, int]:
        system, setup, inverse = self.system, self._setup, self._inverse
        options, comm, weights = setup.options, system.comm, system.weights
        b = weights * r
        b[system.empty] = 0
        for mode in system.left_modes:
            b -= comm.dot(mode, b) * mode
        size = comm.norm(b)
        if not 0 < size < math.inf:
            return np.zeros(b.size), 0
        b /= size
        given = options.inner_rtol
        setup.progress.rtol = max(0.3 * rtol, 1e-14) if given == AUTO else given
        if options.outer == "minres":  # which needs K symmetric, and has a norm of its own
            weights = np.ones(b.size) if system.factors is None else system.factors
            b *= weights / system.weights
        unweights, scratch = 1 / weights, np.empty(b.size)

        def K(z: Array, out: Array) -> None:
            np.multiply(system.product(z, out), weights, out=out)

        def M(v: Array, out: Array) -> None:
            inverse(np.multiply(v, unweights, out=scratch), out)

        if self._plain_steps:
            dz, steps = np.empty(b.size), 1
            M(b, dz)
        else:
            how = Krylov(options.outer, rtol, max_it)
            dz, steps = setup.backend.iterate("outer", how, K, M, b, watch)
        dz *= size
        return dz, steps

    def _hopeless(self, norms: dict[int, float], rtol: float, inner_steps: int) -> bool:
        """Whether the rate over the latter half of this round foretells too many steps."""
        step = max(norms)
        work = step + inner_steps
        if work < 15 or step < 4:
            return False
        middle = max(k for k in norms if 2 * k <= step)
        rate = math.log(norms[middle] / max(norms[step], 1e-300)) / (step - middle)
        ahead = math.log(norms[step] / rtol) / rate * work / step if rate > 0 else math.inf
        if ahead < 60:
            return False
        if self._patience is None or self._patience() == math.inf:
            return step >= 50 and ahead > max(20 * work, self.max_it)
        allowed = self._patience()
        return ahead > allowed * (1 if 5 * work >= allowed else 10)

    def _report(self, step: int, residual: float, iterate: Callable[[], Array]) -> None:
        if not self.history or step > self.history[-1][0]:
            self.history.append((step, residual))
            if self._monitor:
                self._monitor(step, residual, iterate)
