"""From the strategies' candidates to the plans that are tried in turn, the cheapest first."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from saddlekit.errors import InputError
from saddlekit.options import AUTO, Options
from saddlekit.pc.nodes import (
    METHODS,
    Adaptive,
    Augmented,
    Direct,
    Krylov,
    Node,
    NullSpace,
    Schur,
    factorises,
)
from saddlekit.planning import cost
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.defaults import GAUSS_SEIDEL, Needs, finished, ordered, tuned
from saddlekit.planning.keywords import keywords_of, method_of, patched
from saddlekit.planning.probes import Probes
from saddlekit.planning.strategies import STRATEGIES, factorisation

_STURDY = {"regularise": True, "pivoting": True, "precision": "double", "projection": "augmented"}
_WORTH_A_SEARCH = 2  # that least cost is about half the real one even on a plane mesh
_LIGHTEST = Candidate(Schur(schur="diagonal", h=GAUSS_SEIDEL), "it needs little memory", 1000)
_LIGHTEST_IF_SINGULAR = _LIGHTEST._replace(tree=Augmented(h=Krylov()))
_DEFINITE = Candidate(Augmented(h=Direct()), "its diagonal form is positive definite", 10)


@dataclass(frozen=True)
class Plan:
    """A finished tree, the Krylov method round it, and the reason for it."""

    tree: Node
    outer: str
    why: str = field(compare=False)
    steps: float = field(compare=False)  # predicted
    probes: Probes = field(compare=False, repr=False)
    proposed: Node | None = field(default=None, compare=False)  # the tree before the options
    final: bool = False  # nothing quicker follows, so it is left only when it stalls for good

    @property
    def method(self) -> str:
        return method_of(self.tree)

    @property
    def factorises(self) -> bool:
        return factorises(self.tree)

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that select this plan."""
        return keywords_of(self.tree) | {"outer": self.outer}

    @cached_property
    def cost(self) -> cost.Cost:
        rough = cost.least_fill(self.probes) if self.probes.is_small else None  # spares a search
        return cost.predict(self.probes, self.proposed or self.tree, rough)

    @property
    def seconds(self) -> float:
        """The predicted cost of the set-up and one solve."""
        return self.cost.total(self.steps)


class Planner:
    """Plans for one system. The caller's options always stand, and a named method is never left."""

    def __init__(self, probes: Probes, options: Options, needs: Needs) -> None:
        self.probes, self.options = probes, options
        self.needs = Needs(
            fixed=needs.fixed or options.outer not in (AUTO, "fgmres"),
            definite=needs.definite or options.outer == "minres" or options.fact_type == "diag",
            refined=needs.refined and options.outer != "preonly",
        )

    def plans(self) -> Iterator[Plan]:
        """What to try in turn. Each plan is worked out only when it is asked for."""
        method = self._named_method()
        if method == "direct" and self.options.factorise is False:
            raise InputError("the method direct factorises K, which the option factorise forbids")
        plans = self._ranked() if method == AUTO else self._of_method(method)
        return (replace(plan, tree=ordered(plan.tree, self.probes)) for plan in plans)

    def plan(self, candidate: Candidate, **defaults: Any) -> Plan:
        """A candidate, finished. The options come first, then its own choices, then `defaults`."""
        probes, options = self.probes, self.options
        tree = patched(candidate.tree, options).filled(**defaults)
        if self.needs.definite and hasattr(tree, "fact_type") and options.fact_type == AUTO:
            tree = replace(tree, fact_type="diag")  # type: ignore[call-arg]
        tree = patched(finished(tree, probes, self.needs), options)
        tree = tuned(tree.mapped(lambda node: node.filled(**defaults)), probes, self.needs)
        outer = "fgmres" if options.outer == AUTO else options.outer
        return Plan(tree, outer, candidate.why, candidate.steps, probes)

    def _of_method(self, method: str) -> Iterator[Plan]:
        why = "as requested" if method == self.options.method else "implied by the other options"
        candidate = Candidate(METHODS[method](), why, 1 if method == "direct" else 50)
        first = replace(self.plan(candidate), final=True)
        yield first
        sturdy = self.plan(candidate._replace(why=f"{why}, now in its sturdiest form"), **_STURDY)
        if sturdy.tree != first.tree:
            yield replace(sturdy, final=True)

    def _ranked(self) -> Iterator[Plan]:
        """Every candidate by predicted cost, and at last the best iterative one without a limit."""
        probes, tried = self.probes, []
        # The search of K's graph is put off while some plan is near the least that factors cost.
        bound = cost.least_fill(probes)
        queue: list[tuple[float, int, Plan | None]] = []
        for order, plan in enumerate(self._structured()):
            least = cost.predict(probes, plan.proposed or plan.tree, bound).total(plan.steps)
            queue.append((least, order, plan))
        queue.append((_WORTH_A_SEARCH * factorisation.least_cost(probes, bound), len(queue), None))
        heapq.heapify(queue)
        while queue:
            least, order, next_plan = heapq.heappop(queue)
            if next_plan is None:
                least = 0.0
                for plan in self._factorisations():  # which keep their order
                    least, order = max(least, plan.seconds), order + 1
                    heapq.heappush(queue, (least, order, plan))
            elif next_plan.seconds > least:
                heapq.heappush(queue, (next_plan.seconds, order, next_plan))
            elif next_plan not in tried and self._is_allowed(next_plan.tree):
                tried.append(next_plan)
                yield next_plan
        if not (probes.is_small and any(plan.method == "direct" for plan in tried)):
            lightest = _LIGHTEST if probes.h_positive else _LIGHTEST_IF_SINGULAR
            last = next((p for p in tried if p.method != "direct"), None) or self.plan(lightest)
            yield replace(last, why=f"{last.why}, and no factorisation serves", final=True)

    def _structured(self) -> list[Plan]:
        """The plans that the strategies propose, and that meet the needs."""
        probes = self.probes
        if probes.is_small and self.options.factorise is not False:
            asked = []
        else:
            asked = [s for s in STRATEGIES if probes.h_positive or hasattr(s, "TAKES_SINGULAR_H")]
        candidates = [found for strategy in asked for found in strategy.propose(probes)]
        if self.needs.definite:
            candidates = [c for c in candidates if _can_be_definite(c.tree)]
            candidates += [_DEFINITE] * bool(probes.m and not candidates)
        # The options patch the plan that is chosen, and do not sway the choice.
        unpatched = lambda tree: tuned(finished(tree, probes, self.needs), probes, self.needs)
        return [replace(self.plan(c), proposed=unpatched(c.tree)) for c in candidates]

    def _is_allowed(self, tree: Node) -> bool:
        """Whether the tree's factors, if they are about as large as those of K, may be made."""
        if self.options.factorise is False:
            return not factorises(tree)
        large = isinstance(tree, Augmented) and isinstance(tree.h, Direct)
        return not large or cost.fits(self.probes, self.options)

    def _factorisations(self) -> Iterator[Plan]:
        """Factorisations of K, each sturdier than the one before."""
        if not cost.fits(self.probes, self.options):
            return
        *quick, sturdiest = (self.plan(c) for c in factorisation.propose(self.probes))
        if self.needs.fixed and self.options.precision == AUTO:  # rounding makes those nonlinear
            quick = [plan for plan in quick if plan.options["precision"] == "double"]
        for plan in (*quick, replace(sturdiest, final=True)):
            if self.needs.definite and self.probes.m:  # which factors of K are not: they come last
                outer = "fgmres" if plan.outer == "minres" else plan.outer
                plan = replace(plan, outer=outer, steps=float("inf"))
            yield plan

    def _named_method(self) -> str:
        """The method that the caller names, or names a piece of."""
        options, hints, overridden = self.options, self.probes.hints, self.probes.backend.overridden
        if options.method != AUTO:
            return options.method
        if hints.Z is not None or options.basis != AUTO:
            return "nullspace"
        if hints.W is not None or {options.gamma, options.nu, options.weight} != {AUTO}:
            return "augmented"
        if overridden("k"):
            return "direct"
        if {options.schur, options.s_solver} != {AUTO} or overridden("s"):
            return "schur"
        if options.h_solver != AUTO or overridden("h"):  # which two methods have
            best = min(self._structured(), key=lambda plan: plan.seconds, default=None)
            augments = best is not None and best.method == "augmented"
            return "augmented" if augments or not self.probes.h_positive else "schur"
        return AUTO


def _can_be_definite(tree: Node) -> bool:
    unsymmetric = any(isinstance(node, NullSpace | Adaptive) for node in tree.walk())
    return not unsymmetric and getattr(tree, "schur", None) not in ("control", "gauge", "condensed")
