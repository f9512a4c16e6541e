"""The fallback sequence: the plans for one system, and the one that is set up at present."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, dropwhile, tee

import numpy as np

from saddlekit.errors import SetupError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.seam import Backend
from saddlekit.options import AUTO, Options
from saddlekit.pc.build import build
from saddlekit.pc.context import Context, Nested, Preconditioner, Progress, Record, Transposable
from saddlekit.pc.direct import factorised
from saddlekit.pc.nodes import Direct, is_nested, iterates_inside
from saddlekit.planning import cost, stagnation
from saddlekit.planning.defaults import Needs, ordered, tuned
from saddlekit.planning.planner import Plan, Planner
from saddlekit.planning.probes import Probes
from saddlekit.result import Estimate, Inertia
from saddlekit.solver.recycling import DEPTH
from saddlekit.system.system import System

CHEAP_SECONDS = 3  # of arithmetic, up to which K may be factorised only to learn something of it
_WORTH_LAGGING = 15  # steps that a new set-up must cost for the last one to be kept instead
_DRIFT = 0.5  # the relative change of the equilibration weights from which it is not kept
_LEAST_INNER = 400  # steps that an inner iteration may always take, since a restart slows CG
_REFINEMENTS = 3  # steps that factors in single precision may take in a sequence
_FEW = 0.1  # the share of the entries that may come or go without changing the fill
_SLOW = 50  # steps from which a plan may give way to a factorisation in a sequence


@dataclass(frozen=True)
class Active:
    """A plan that is set up."""

    plan: Plan
    pc: Preconditioner
    system: System  # the one that `pc` was built for, which may be an earlier one
    record: Record
    progress: Progress
    fresh_steps: int | None = None  # the most for a solve with the K that it was made for
    lagged: bool = False  # kept for a new K by our choice, not the caller's
    outdated: bool = False  # lagged, and by now slow enough to be made afresh for the next K

    @property
    def name(self) -> str:
        """schur, nullspace, augmented or direct."""
        return self.plan.method

    @property
    def outer(self) -> str:
        """The Krylov method on K."""
        return self.plan.outer

    @property
    def factorises(self) -> bool:
        """Whether any piece is a sparse factorisation."""
        return self.plan.factorises


class FallbackSequence:
    """Every decision rests on reduced quantities, so all ranks move together."""

    active: Active | None
    abandoned: list[str]  # each plan that was given up, with the cause
    _plans: Iterator[Plan]  # those still to come

    def __init__(
        self, system: System, backend: Backend, options: Options, needs: Needs, nested: Nested
    ) -> None:
        self.system, self.backend, self.options, self._nested = system, backend, options, nested
        self.planner = Planner(Probes(system, backend), options, needs)
        self.probes = self.planner.probes
        self.setup_time = 0.0
        self.notes: list[str] = []  # how earlier systems have affected the choice
        self.earlier: list[Array] = []  # the last solution of each earlier K, newest first
        self.latest: Array | None = None  # and that of this one
        self.inertia: Inertia | None = None  # once it is known
        self._character: tuple[object, ...] | None = None  # of the K that came to be factorised
        self._smin: Estimate | None = None
        self.rewind()

    def inherit(self, earlier: FallbackSequence, keep: bool) -> None:
        """Start from the plan of an earlier K, and from its set-up if `keep` or if that pays."""
        before = earlier.active
        if before is None or not _same_shape(before.system, self.system):
            return
        if self.options.recycle:
            self.earlier = [z for z in (earlier.latest, *earlier.earlier) if z is not None][:DEPTH]
        change = abs(earlier.probes.nnz - self.probes.nnz)
        if "fill" in vars(earlier.probes) and change <= _FEW * self.probes.nnz:
            self.probes.fill = earlier.probes.fill
        plan = replace(before.plan, probes=self.probes)
        if not keep and self._has_new_character(plan, earlier):
            return
        left = [f"for an earlier K, {text} was abandoned" for text in earlier.abandoned[:1]]
        self.notes = (earlier.notes or left) if plan.method == "direct" else []
        if not keep and self._skips_to_better_factors(plan, before.fresh_steps or 0):
            return
        self._smin = before.record.smin
        self._plans = chain([plan], (other for other in self._plans if other != plan))
        if keep:
            self.active = replace(before, plan=replace(plan, final=False), lagged=False)
        elif self._is_worth_lagging(before):
            self.active = replace(before, plan=plan, lagged=True)

    def borrow(self, other: FallbackSequence) -> None:
        """Begin with the set-up of a K that differs from this one by rounding alone."""
        if other.active is not None and _same_shape(other.system, self.system):
            plan = replace(other.active.plan, final=False)
            self.active = replace(other.active, plan=plan, system=self.system, lagged=False)

    def set_up(self) -> Active:
        """The active plan; if there is none, the next one that can be set up."""
        if self.options.outer == "minres" and not self.system.symmetric:
            raise SetupError("minres needs a symmetric K; use the outer iteration fgmres or bcgs")
        causes: list[str] = []
        while self.active is None:
            started = time.perf_counter()
            with self.backend.event("SetUp"), np.errstate(all="ignore"):
                if (plan := next(self._plans, None)) is None:
                    self.rewind()
                    raise SetupError("; then ".join(dict.fromkeys(causes)) or "no method is left")
                try:
                    self.active = self._built(plan)
                except (SetupError, MemoryError) as error:
                    if isinstance(error, MemoryError) and self.system.comm.size > 1:
                        raise  # on this rank alone, in the midst of collective work
                    causes.append(str(error) if isinstance(error, SetupError) else "out of memory")
                    self.abandoned.append(f"{plan.method}: {causes[-1]}")
            self.setup_time += time.perf_counter() - started
        return self.active

    def abandon(self, why: str) -> None:
        """Drop the active plan, and put the cause on record."""
        active = self.set_up()
        stale = " as set up for an earlier K" * (active.system is not self.system)
        self.abandoned.append(f"{active.name}{stale}: {why}")
        self.active = None

    def rewind(self) -> None:
        """Start again from the first plan."""
        self.active, self.abandoned = None, []
        self._plans = self.planner.plans()

    def stagnation_test(self) -> stagnation.StagnationTest:
        """When to give the active plan up."""
        active = self.set_up()
        # An inner iteration must hand control back in time to be judged, unless it judges itself.
        if iterates_inside(active.plan.tree) and not is_nested(active.plan.tree):
            allowed = stagnation.allowance(active.plan, self._following)
            active.progress.limit = max(_LEAST_INNER, allowed)
        if active.lagged:
            renewal = stagnation.renewal_steps(active.plan)
            return stagnation.lagged_stagnation_test(active.fresh_steps or 0, renewal)
        return stagnation.stagnation_test(active.plan, self._following, self.options.max_it)

    def remember(self, steps: int, z: Array) -> None:
        """Note a verified solve, and what it took, to judge later whether the set-up has aged."""
        active = self.set_up()
        if self.options.recycle and not active.pc.exact:
            self.latest = z.copy()
        if active.lagged:
            extra = steps - (active.fresh_steps or 0)
            self.active = replace(
                active, outdated=extra > stagnation.renewal_steps(active.plan) / 3
            )
        elif active.system is self.system and steps:
            self.active = replace(active, fresh_steps=max(steps, active.fresh_steps or 0))

    def shifted_inverse(self, shift: float) -> Transposable:
        """Factors of the equilibrated K plus `shift`, apart from any plan's."""
        if not cost.fits(self.probes, self.options):
            raise SetupError("a factorisation of K is forbidden, or would not fit in memory")
        node = ordered(tuned(Direct(), self.probes, Needs()), self.probes)
        context = Context(self.backend.sibling(), self.system, self.options)
        return factorised(context, "null", node, self.system.blocks, shift)

    def is_cheap_to_factorise(self) -> bool:
        """Whether a factorisation of K is predicted to take a few seconds at most."""
        return cost.factor_seconds(self.probes) < CHEAP_SECONDS

    def _following(self) -> Plan | None:
        """The plan after the active one, which stays in the sequence."""
        self._plans, ahead = tee(self._plans)
        return next(ahead, None)

    def _built(self, plan: Plan) -> Active:
        memory = self.options.memory
        if plan.method == "direct" and memory != AUTO and not cost.fits(self.probes, self.options):
            # Not every library can be held to a limit.
            raise SetupError(
                f"out of memory: the factors of K are predicted to exceed {memory:g} MB"
            )
        if plan.method == "direct" and self._character is None and not self.probes.is_small:
            self._character = self.probes.character
        context = Context(self.backend, self.system, self.options, self._smin, self._nested)
        return Active(
            plan, build(context, plan.tree), self.system, context.record, context.progress
        )

    def _has_new_character(self, plan: Plan, earlier: FallbackSequence) -> bool:
        """Whether K is unlike the one for which `plan`, a factorisation, was chosen."""
        if plan.method != "direct" or self.probes.is_small or self.options.correction != "none":
            return False
        if earlier._character not in (None, self.probes.character):
            return True
        self._character = earlier._character
        return False

    def _skips_to_better_factors(self, plan: Plan, steps: int) -> bool:
        """If `plan` took too many `steps`, drop the plans before a quicker factorisation."""
        if self._is_outrun(plan, steps):
            self._plans = dropwhile(lambda other: other.method != "direct", self._plans)
            took = f"{plan.method} took {steps} steps for an earlier K"
            self.notes = [f"{took}, and factorising on a known pattern is predicted to be quicker"]
            return True
        if self._is_too_coarse(plan, steps):
            self._plans = dropwhile(lambda other: not _is_in_double(other), self._plans)
            return True
        return False

    def _is_outrun(self, plan: Plan, steps: int) -> bool:
        """Whether factorising each further K, with the symbolic phase reused, would beat `plan`."""
        if plan.final or plan.factorises or steps < _SLOW:
            return False
        self._plans, ahead = tee(self._plans)
        direct = next((other for other in ahead if other.method == "direct"), None)
        if direct is None:
            return False
        return (
            stagnation.renewal_seconds(direct) + _REFINEMENTS * direct.cost.step
            < steps * plan.cost.step
        )

    def _is_too_coarse(self, plan: Plan, steps: int) -> bool:
        """Whether factors in single precision have taken more steps than they save."""
        single = plan.method == "direct" and plan.options["precision"] == "single"
        return single and self.options.precision == AUTO and steps > _REFINEMENTS

    def _is_worth_lagging(self, old: Active) -> bool:
        """Whether K has changed so little that the last set-up may beat a new one."""
        if self.planner.needs.fixed or not self.options.lag or old.outdated:
            return False
        if is_nested(old.plan.tree):  # whose own solver decides
            return False
        if old.fresh_steps is None or stagnation.renewal_steps(old.plan) < _WORTH_LAGGING:
            return False
        change = self.system.weights / old.system.weights - 1
        return not self.system.comm.any(np.abs(change) > _DRIFT)


def _is_in_double(plan: Plan) -> bool:
    return plan.method == "direct" and plan.options["precision"] == "double"


def _same_shape(old: System, new: System) -> bool:
    """Whether what was set up for one system can act on the vectors of the other."""
    sizes = [(s.blocks.H.rows.size, s.blocks.size, s.symmetric, len(s.modes)) for s in (old, new)]
    before, now = (s.ordered(np.arange(s.blocks.size)) for s in (old, new))
    return not new.comm.any(sizes[0] != sizes[1] or not np.array_equal(before, now))
