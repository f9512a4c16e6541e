"""One system and the method that is set up for it, on either back end."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from saddlekit.auto.facts import Facts
from saddlekit.auto.patience import Patience, patience, set_up_cost, stale_patience
from saddlekit.auto.plans import Plan, fits, plans
from saddlekit.backends.comm import Array
from saddlekit.backends.seam import Backend
from saddlekit.errors import ConvergenceError, SetupError
from saddlekit.methods import METHODS
from saddlekit.methods.projected import NegativeCurvature
from saddlekit.methods.setup import Method, Setup
from saddlekit.options import AUTO, DECLARATIONS, Options
from saddlekit.result import Choice, Reason, Result
from saddlekit.solver import consistency
from saddlekit.solver.consistency import Contradiction
from saddlekit.solver.iteration import Iteration, Monitor
from saddlekit.solver.residual import Goal
from saddlekit.system.modes import without_declared_modes
from saddlekit.system.recognise import recognise
from saddlekit.system.source import Source, check_vector
from saddlekit.system.system import System

_TOLERANCES = [name for name, option in DECLARATIONS.items() if option.native]
_SHOWN = ("fact_type", "schur", "basis", "projection", "weight", "ordering", "precision", "outer")


class Active(NamedTuple):
    """A plan that is set up."""

    plan: Plan
    setup: Setup
    method: Method
    fresh_steps: int | None = None  # those of its last solve with the K that it was made for
    lagged: bool = False  # kept for a new K by our choice, not the caller's
    worn: bool = False  # lagged, and by now slow enough to be made afresh for the next K


class Engine:
    """Vectors come and go in the caller's order. Every method is collective."""

    system: System

    def __init__(self, backend: Backend, options: Options) -> None:
        self.backend, self.options = backend, options
        self.active: Active | None = None
        self._transposed: Engine | None = None
        self._abandoned: list[str] = []
        self._unbilled = 0.0  # set-up time that no result has reported yet

    def configure(self, options: Options) -> None:
        """Take other options, for the systems that are loaded from now on."""
        if (
            replace(self.options, **{k: getattr(options, k) for k in (*_TOLERANCES, "lag")})
            != options
        ):
            self.active = None
        self.options = options

    @property
    def is_stale(self) -> bool:
        """Whether the active set-up was made for an earlier K."""
        return self.active is not None and self.active.setup.system is not self.system

    def renew(self) -> None:
        """Drop a stale set-up; its plan is the next to be tried."""
        self.active = None

    def load(self, source: Source, keep: bool = False) -> None:
        """Take a new K; if it is refused, nothing changes. With `keep` the set-up stays as it is."""
        started = time.perf_counter()
        with self.backend.event("Recognise"), np.errstate(all="ignore"):
            system = recognise(source, self.options.triangular)
        before, self.system, self._transposed = self.active, system, None
        self.facts = Facts(system, self.backend)
        self._rewind()
        if before and _same_shape(before.setup.system, system):
            self._smin = before.setup.smin
            if keep:
                self.active = before._replace(plan=before.plan._replace(final=False), lagged=False)
            elif self._worth_keeping(before):
                self.active = before._replace(lagged=True)
            self._plans = _starting_with(before.plan, self._plans)
        else:
            self._smin = None
        self._unbilled += time.perf_counter() - started

    def set_up(self) -> Active:
        """The active plan; if there is none, the next one that can be set up."""
        first_error = None
        while self.active is None:
            plan = next(self._plans, None)
            if plan is None:
                self._rewind()
                raise SetupError(first_error or "no method is left")
            setup = Setup(self.backend, self.system, plan.options, self._smin)
            started = time.perf_counter()
            try:
                with self.backend.event("SetUp"), np.errstate(all="ignore"):
                    method = METHODS[plan.options.method](setup)
                self.active = Active(plan, setup, method)
            except (SetupError, MemoryError) as error:
                if isinstance(error, MemoryError) and self.system.comm.size > 1:
                    raise  # on this rank alone, in the midst of collective work
                first_error = first_error or str(error) or "out of memory"
                self._abandoned.append(f"{plan.options.method}: {error}")
            self._unbilled += time.perf_counter() - started
        return self.active

    def solve(self, b: Array, guess: Array | None = None, monitor: Monitor | None = None) -> Result:
        """A verified answer, or a `ConvergenceError` that holds the best that was found."""
        system = self.system
        check_vector(b, system.layout, "b")
        if guess is not None:
            guess = system.ordered(check_vector(guess, system.layout, "the initial guess"))
        report = monitor and (lambda k, norm, z: monitor(k, norm, lambda: system.restored(z())))
        started, billed = time.perf_counter(), self._unbilled
        with np.errstate(all="ignore"):
            goal = Goal(system, system.ordered(without_declared_modes(system, b)), self.options)
            iteration = Iteration(goal, guess, self.options.max_it, report)
            result = self._result(iteration, *self._climb(iteration))
        result.setup_time, self._unbilled = self._unbilled, 0.0
        result.solve_time = time.perf_counter() - started - (result.setup_time - billed)
        if not result.converged:
            raise ConvergenceError(result)
        return result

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
        system = self.system
        self.options = replace(self.options.with_defaults(precision="double"), lag=False)
        if self.active and self.active.lagged:
            self.renew()
        if self.active and self.active.plan.options.precision != self.options.precision:
            self._rewind()
        self.set_up()
        if self.options.method == AUTO:
            b = system.product(system.scaling.right * system.blocks.noise(9))
            with np.errstate(all="ignore"):
                goal = Goal(system, b, replace(self.options, rtol=1e-5, atol=0))
                self._climb(Iteration(goal, None, 1000, None))

    def transposed(self) -> Engine:
        """The engine for Kᵀ, which is this one if the caller's K is symmetric."""
        system = self.system
        uniform = system.factors is None or not system.comm.any(system.factors != -1)
        if system.symmetric and uniform and system.lift is None and system.source.operator is None:
            return self
        if self._transposed is None:
            self._transposed = Engine(self.backend.sibling(), self.options)
            self._transposed.load(system.source.transposed())
        self._transposed.options = self.options
        return self._transposed

    def release(self) -> None:
        """Free the set-up, on all ranks together; `load` must come next."""
        self.active = self._transposed = None
        self._plans = iter(())
        self.backend.release()

    def choices(self, active: Active) -> list[Choice]:
        """Every decision behind this plan."""
        plan = plan_choices(active.plan, self.options)
        return [*self.system.choices, *plan, *active.setup.choices]

    def describe(self, active: Active) -> list[str]:
        """The choices, what was abandoned, and the notes, a line each."""
        notes = [f"note: {text}" for text in (*self.system.notes, *active.setup.notes)]
        return [
            *map(str, self.choices(active)),
            *(f"abandoned: {a}" for a in self._abandoned),
            *notes,
        ]

    def _worth_keeping(self, old: Active) -> bool:
        """Whether K has changed so little that the last set-up may beat a new one."""
        if not self.options.lag or old.fresh_steps is None or old.worn:
            return False
        before, now = old.setup.system, self.system
        if set_up_cost(self.facts, old.plan) < 15 or self.options.outer not in (AUTO, "fgmres"):
            return False
        return not now.comm.any(np.abs(now.weights / before.weights - 1) > 0.5)

    def _patience(self, active: Active) -> Patience:
        if active.lagged:
            return stale_patience(active.fresh_steps or 0, set_up_cost(self.facts, active.plan))
        return patience(self.facts, self.options, active.plan)

    def _remember(self, active: Active, steps: int) -> None:
        """Note what a verified solve took, to judge later whether the set-up has aged."""
        if active.lagged:
            slower = steps - (active.fresh_steps or 0) > set_up_cost(self.facts, active.plan) / 3
            self.active = active._replace(worn=slower)
        elif not self.is_stale:
            self.active = active._replace(fresh_steps=steps)

    def _rewind(self) -> None:
        self.active, self._abandoned = None, []
        self._plans = plans(self.facts, self.options)

    def _climb(self, iteration: Iteration) -> tuple[Active, Reason, str | Contradiction]:
        """Try the plans in turn, until one is verified or none is left."""
        goal, active = iteration.goal, self.set_up()
        if contradiction := consistency.known_contradiction(goal):
            return active, Reason.INCONSISTENT, contradiction
        while True:
            detail, suspect, start = "", False, iteration.steps
            try:
                with self.backend.event("Iterate"):
                    reason = iteration.run(active.setup, active.method, self._patience(active))
                    if reason is Reason.STALLED and goal.at_rounding(iteration.best):
                        suspect = not consistency.is_well_posed(iteration)
                        reason = reason if suspect else Reason.ROUNDING
            except NegativeCurvature as error:
                reason, detail = Reason.NEGATIVE_CURVATURE, str(error)
            if reason.converged:
                self._remember(active, iteration.steps - start)
            if reason.converged or reason is Reason.MAX_IT:
                return active, reason, detail
            where = f"stalled at a residual of {iteration.best.worst:.1e} by step {iteration.steps}"
            name = active.plan.options.method + " as set up for an earlier K" * self.is_stale
            abandoned = [*self._abandoned, f"{name}: {detail or where}"]
            self.active, self._abandoned = None, abandoned
            try:
                active = self.set_up()
            except SetupError:
                break
        if reason is Reason.STALLED and fits(self.facts, self.options):
            try:
                found = consistency.hidden_contradiction(goal, self.backend, self._sturdy(active))
            except SetupError:
                found, suspect = None, False
            if found:
                reason, detail = Reason.INCONSISTENT, found
            elif suspect and iteration.best.scaled < 1e-3:
                reason = Reason.ROUNDING
        self._abandoned = abandoned[:-1]
        return active, reason, detail

    def _sturdy(self, active: Active) -> Options:
        return replace(active.plan.options, precision="double")

    def _result(
        self, iteration: Iteration, active: Active, reason: Reason, detail: str | Contradiction
    ) -> Result:
        system, best, setup = self.system, iteration.best, active.setup
        notes = [*system.notes, *setup.notes]
        if setup.system is not system:
            notes.append("the set-up made for an earlier K was kept")
        inner_steps, capped = setup.progress.steps, setup.progress.capped
        capped += sum(getattr(inverse, "capped", 0) for inverse in setup.inverses.values())
        if capped:
            notes.append(f"{capped} inner solves since set-up stopped at their step limit")
        if inner_steps:
            notes.append(f"the inner iterations took {inner_steps} steps")
        setup.progress.steps = 0
        name = active.plan.options.method
        outcome = (
            f"{name}, {iteration.steps} steps, residual {best.plain:.1e} "
            f"({best.scaled:.1e} after equilibration)"
        )
        if isinstance(detail, Contradiction):
            message, rows = detail
        else:
            message, rows = f"{_OUTCOMES[reason]}{detail}: {outcome}", []
        x, y = system.blocks.parts(best.z)
        chosen = asdict(active.plan.options)
        result = Result(
            x,
            y,
            system.restored(best.z),
            reason,
            message,
            iteration.steps,
            best.plain,
            best.scaled,
            name,
            setup.gamma,
            setup.smin if setup.gamma else None,
            {
                k: v
                for k, v in chosen.items()
                if v != DECLARATIONS[k].default and k not in _TOLERANCES
            },
            self.choices(active),
            self._abandoned,
            notes,
            [system.restored(mode).copy() for mode in system.modes],
            rows,
            iteration.history,
        )
        self._abandoned = [] if self.active is None else list(self._abandoned)
        return result


_OUTCOMES = {
    Reason.RTOL: "converged",
    Reason.ATOL: "converged to atol",
    Reason.ROUNDING: "converged as far as rounding allows",
    Reason.MAX_IT: "not converged at the step limit",
    Reason.STALLED: "not converged, and no longer improving",
    Reason.NEGATIVE_CURVATURE: "projected CG cannot go on, though augmented or direct may, since ",
}


def plan_choices(plan: Plan, asked: Options) -> list[Choice]:
    """The decisions in a plan."""
    rest = [
        Choice(name, value, "" if getattr(asked, name) == AUTO else "as requested")
        for name in _SHOWN
        if (value := getattr(plan.options, name)) != AUTO
    ]
    return [Choice("method", plan.options.method, plan.why), *rest]


def _same_shape(old: System, new: System) -> bool:
    """Whether what was set up for one system can act on the vectors of the other."""
    sizes = [(s.blocks.H.rows.size, s.blocks.size, s.symmetric, len(s.modes)) for s in (old, new)]
    orders = [s.ordered(np.arange(s.blocks.size)) for s in (old, new)]
    return not new.comm.any(sizes[0] != sizes[1] or not np.array_equal(*orders))


def _starting_with(plan: Plan, others: Iterator[Plan]) -> Iterator[Plan]:
    """The plan that served the last system, and then the usual ones."""
    yield plan
    yield from (
        other for other in others if other.options != plan.options or other.final > plan.final
    )
