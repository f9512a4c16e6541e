"""One system after another, solved or preconditioned, on either back end."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from saddlekit.auto.facts import Facts
from saddlekit.backends.comm import Array
from saddlekit.backends.seam import Backend
from saddlekit.errors import ConvergenceError, InputError, SetupError
from saddlekit.options import AUTO, DECLARATIONS, Options
from saddlekit.result import Choice, Result
from saddlekit.solver import report
from saddlekit.solver.climb import climb
from saddlekit.solver.consistency import Contradiction, Search, known_contradiction
from saddlekit.solver.iteration import Iteration, Monitor
from saddlekit.solver.ladder import Active, Ladder
from saddlekit.solver.residual import Goal
from saddlekit.system.modes import without_declared_modes
from saddlekit.system.recognise import recognise
from saddlekit.system.source import Source, check_vector
from saddlekit.system.system import System

# The options that no set-up depends on.
_PASSING = ["lag", *(name for name, option in DECLARATIONS.items() if option.native)]


class Engine:
    """Vectors come and go in the caller's order. Every method is collective."""

    def __init__(self, backend: Backend, options: Options) -> None:
        self.backend, self.options = backend, options
        self._ladder: Ladder | None = None
        self._transposed: Engine | None = None
        self._unbilled = 0.0  # set-up time that no result has reported yet

    @property
    def ladder(self) -> Ladder:
        if self._ladder is None:
            raise InputError("this solver has been destroyed")
        return self._ladder

    @property
    def system(self) -> System:
        return self.ladder.system

    @property
    def facts(self) -> Facts:
        return self.ladder.facts

    @property
    def active(self) -> Active | None:
        """The plan that is set up, if any."""
        return self._ladder.active if self._ladder else None

    def configure(self, options: Options) -> None:
        """Take other options, for the systems that are loaded from now on."""
        if replace(self.options, **{k: getattr(options, k) for k in _PASSING}) != options:
            self._ladder = None
        self.options = options

    def load(self, source: Source, keep: bool = False) -> None:
        """Take a new K, unless it is refused. With `keep` the set-up stays as it is."""
        with self._billed(), self.backend.event("Recognise"), np.errstate(all="ignore"):
            ladder = Ladder(recognise(source, self.options.triangular), self.backend, self.options)
            if self.active:
                ladder.inherit(self.active, keep)
                ladder.facts.hosted = self.facts.hosted
        self._ladder, self._transposed = ladder, None

    def set_up(self) -> Active:
        """The active plan; if there is none, the next one that can be set up."""
        if self.active:
            return self.active
        with self._billed():
            return self.ladder.set_up()

    def goal(self, b: Array) -> Goal:
        """What an answer for this right-hand side must achieve."""
        system = self.system
        return Goal(system, system.ordered(without_declared_modes(system, b)), self.options)

    def solve(self, b: Array, guess: Array | None = None, monitor: Monitor | None = None) -> Result:
        """A verified answer, or a `ConvergenceError` that holds the best that was found."""
        system = self.system
        check_vector(b, system.layout, "b")
        if guess is not None:
            guess = system.ordered(check_vector(guess, system.layout, "the initial guess"))
        told = monitor and (lambda k, norm, z: monitor(k, norm, lambda: system.restored(z())))
        self.set_up().setup.progress.steps = 0
        started, billed = time.perf_counter(), self._unbilled
        with np.errstate(all="ignore"):
            iteration = Iteration(self.goal(b), guess, self.options.max_it, told)
            ending = climb(self.ladder, iteration, self.set_up)
        result = report.result(iteration, ending, self.choices(ending.active))
        result.setup_time, self._unbilled = self._unbilled, 0.0
        result.solve_time = time.perf_counter() - started - (result.setup_time - billed)
        if not result.converged:
            raise ConvergenceError(result)
        return result

    def contradiction(self, b: Array, search: bool = False) -> Contradiction | None:
        """Why `b` has no solution, if known null vectors or, with `search`, new factors tell."""
        system = self.system
        search = search or self._runs_off(b)
        if not (search or system.left_modes or system.comm.any(system.empty.size)):
            return None
        with suppress(SetupError), np.errstate(all="ignore"):
            goal = self.goal(b)
            if (found := known_contradiction(goal)) or not search:
                return found
            return Search(system, self.facts, self.backend, self.options).contradiction(goal)
        return None

    def precondition(self, r: Array, out: Array) -> None:
        """Apply the active method once, as a fixed linear operator as far as it can be one."""
        system, active = self.system, self.set_up()
        given = self.options.inner_rtol
        active.setup.progress.rtol = 1e-12 if given == AUTO else given
        active.setup.progress.weights = None
        r, z = system.ordered(r), out if system.source.order is None else np.empty(out.size)
        if system.modes and system.symmetric and system.factors is None and system.lift is None:
            r = r.copy()
            system.remove_modes(r)  # on both sides, to keep a symmetric method symmetric
        if active.method.definite and system.lift is None:  # whatever the signs of K
            active.method.apply(r if system.factors is None else r * np.abs(system.factors), z)
        else:
            system.preconditioner(active.method.apply)(r, z)
        system.remove_modes(z)
        if z is not out:
            out[system.source.order] = z

    def as_preconditioner(self) -> None:
        """Prepare for a caller's own iteration, which may not be flexible and cannot move on.

        The method is set up in double precision, and an automatic choice gets a short trial.
        """
        system, ladder, active = self.system, self.ladder, self.active
        self.options = replace(self.options.with_defaults(precision="double"), lag=False)
        unfit = active is not None and (
            active.lagged
            or active.plan.options.precision != self.options.precision
            or (active.setup.gamma and not ladder.facts.hosted)
        )
        outdated = ladder.options.precision != self.options.precision
        ladder.options, ladder.facts.hosted = self.options, True
        if unfit or (outdated and active is None):
            ladder.rewind()
        self.set_up()
        if self.options.method == AUTO:
            b = system.product(system.scaling.right * system.blocks.noise(9))
            with np.errstate(all="ignore"):
                goal = Goal(system, b, replace(self.options, rtol=1e-7, atol=0))
                climb(ladder, Iteration(goal, None, 1000, None), self.set_up)

    def transposed(self) -> Engine:
        """The engine for Kᵀ, which is this one if the caller's K is symmetric."""
        system = self.system
        uniform = system.factors is None or not system.comm.any(system.factors != -1)
        if system.symmetric and uniform and system.lift is None and system.source.operator is None:
            return self
        if self._transposed is None:
            engine = Engine(self.backend.sibling(), self.options)
            engine.load(system.source.transposed())
            engine.facts.hosted, self._transposed = self.facts.hosted, engine
        self._transposed.options = self.options
        return self._transposed

    def release(self) -> None:
        """Free the set-up, on all ranks together; `load` must come next."""
        self._ladder = self._transposed = None
        self.backend.release()

    def choices(self, active: Active) -> list[Choice]:
        """Every decision behind this plan."""
        plan = report.plan_choices(active.plan, self.options)
        return [*self.system.choices, *plan, *active.setup.choices]

    def describe(self, active: Active) -> list[str]:
        """The choices, what was abandoned, and the notes, a line each."""
        return [
            *map(str, self.choices(active)),
            *(f"abandoned: {text}" for text in self.ladder.abandoned),
            *(f"note: {text}" for text in report.notes(self.system, active)),
        ]

    def _runs_off(self, b: Array) -> bool:
        """Whether our factors of K map b to a z so large that a host's estimates mean nothing."""
        if not (self.facts.hosted and self.active and self.active.plan.options.method == "direct"):
            return False
        system, z = self.system, np.empty(b.size)
        with np.errstate(all="ignore"):
            self.precondition(np.array(b), z)
            size = system.comm.norm(system.ordered(z) / system.scaling.right)
            return size > 1e8 * system.comm.norm(system.weights * system.ordered(b))

    @contextmanager
    def _billed(self) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self._unbilled += time.perf_counter() - started
