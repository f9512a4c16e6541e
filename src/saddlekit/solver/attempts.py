"""Trying the plans of the fallback sequence in turn, until one gives a verified answer."""

import math
from contextlib import suppress
from typing import NamedTuple

from saddlekit.errors import SetupError
from saddlekit.linalg.seam import Operator
from saddlekit.pc.nullspace.projected import NegativeCurvature
from saddlekit.planning.stagnation import StagnationTest
from saddlekit.result import Reason
from saddlekit.solver.consistency import (
    Contradiction,
    Search,
    contradiction_if_rescaled,
    is_well_posed,
    known_contradiction,
)
from saddlekit.solver.convergence import ConvergenceTest, Iterate
from saddlekit.solver.correction import Corrector
from saddlekit.solver.fallback import Active, FallbackSequence
from saddlekit.solver.iteration import Iteration
from saddlekit.solver.rescaling import other_factorisations
from saddlekit.system.system import EPS


class Outcome(NamedTuple):
    """What one plan achieved."""

    active: Active
    best: Iterate
    error: float  # the estimate for `best`
    reason: Reason
    detail: str = ""
    abandoned: tuple[str, ...] = ()
    suspect: bool = False  # converged, but perhaps only because z has run along a null vector
    singular: bool = False  # converged, but for the unknowns that a null vector of K moves
    doubtful: bool = False  # converged, but another scaling may show K regular or give more digits
    contradiction: Contradiction | None = None

    @property
    def is_verified(self) -> bool:
        """Whether it converged beyond doubt."""
        return self.reason.converged and not (self.suspect or self.doubtful)


def try_plans(sequence: FallbackSequence, iteration: Iteration) -> Outcome:
    """The first outcome that is verified, or else the best one."""
    test, active = iteration.test, sequence.set_up()
    kept = None  # the best outcome that converged under some doubt
    direct = None  # the last direct plan
    while True:
        start = iteration.steps
        outcome = _attempt(sequence, iteration, active, sequence.stagnation_test())
        if outcome.doubtful and not outcome.suspect and active.name == "direct":
            outcome = _rescaled(sequence, iteration, outcome) or outcome._replace(doubtful=False)
        if outcome.is_verified:
            sequence.remember(iteration.steps - start, outcome.best.z)
            return _checked(sequence, iteration, outcome)
        if outcome.reason is Reason.MAX_IT:
            return outcome
        direct = active if active.name == "direct" else direct
        if outcome.reason.converged:
            kept = min(kept or outcome, outcome, key=lambda o: (o.suspect, o.best.worst))
        sequence.abandon(outcome.detail or f"{_shortfall(outcome)} by step {iteration.steps}")
        # Where the sturdiest factors meet the residual and miss the error, an iteration will too.
        if active is direct and active.plan.final and test.verdict(outcome.best):
            sequence.rewind()
            return _last_resort(sequence, iteration, kept or outcome, direct)
        try:
            active = sequence.set_up()
        except SetupError:
            return _last_resort(sequence, iteration, kept or outcome, direct)
        # A failed plan may have run along a null vector, and factors need no head start.
        if outcome.suspect or test.growth(iteration.best) > (1e3 if active.pc.exact else 1e8):
            iteration.restart(test)


def _attempt(
    sequence: FallbackSequence,
    iteration: Iteration,
    active: Active,
    stagnation_test: StagnationTest,
    factors: Operator | None = None,
) -> Outcome:
    test, abandoned = iteration.test, tuple(sequence.abandoned)
    try:
        with sequence.backend.event("Iterate"):
            corrector = Corrector(test, active, sequence.backend, factors)
            reason = iteration.run(corrector, stagnation_test)
            outcome = Outcome(active, iteration.best, iteration.error, reason, "", abandoned)
            if not reason.converged:
                return outcome
            # Factors can invert the rounding errors that make a singular K regular.
            by_factors = reason is Reason.RTOL and active.factorises
            large = by_factors and 4 * EPS * test.growth(iteration.best) > test.rtol
            # Rounding may limit the error only because of how K is scaled or factorised.
            short = iteration.error > 5 * iteration.tolerance and (
                not test.system.scaling.natural
                or (active.name == "direct" and sequence.is_cheap_to_factorise())
            )
            return outcome._replace(
                suspect=(large or reason is Reason.ROUNDING) and not is_well_posed(iteration),
                singular=iteration.estimator.is_singular,
                doubtful=iteration.estimator.is_doubtful or short,
            )
    except NegativeCurvature as error:
        reason = Reason.NEGATIVE_CURVATURE
        return Outcome(active, iteration.best, math.inf, reason, str(error), abandoned)


def _rescaled(sequence: FallbackSequence, iteration: Iteration, failed: Outcome) -> Outcome | None:
    """A better outcome than that of a direct plan, by factors of K under another scaling."""
    test, best = iteration.test, None
    rival = failed.error if failed.reason.converged and not failed.singular else math.inf
    for how, system, inverse in other_factorisations(sequence):
        iteration.restart(ConvergenceTest(system, test.b, test.options))
        outcome = _attempt(sequence, iteration, failed.active, _gives_up_early, inverse)
        sound = outcome.reason.converged and not outcome.suspect and outcome.error < rival
        if sound and outcome.singular:
            # A null vector that is certain is no fault of the scaling, whatever digits are left.
            gains = not failed.reason.converged or failed.suspect or outcome.error < failed.error
            sound = not iteration.estimator.is_doubtful and (gains or not outcome.doubtful)
        elif sound:
            # Factors that leave a larger residual than those that failed misjudge their error.
            no_worse = outcome.best.scaled <= failed.best.scaled
            stable = no_worse or iteration.test.is_near_rounding(outcome.best)
            sound = stable and iteration.estimator.is_determined(outcome.best.z)
        iteration.restart(test)
        del inverse  # before the next factorisation
        if sound:
            why = f"direct: {_shortfall(failed)}, so K was factorised again, {how}"
            best = outcome._replace(abandoned=(*failed.abandoned, why), doubtful=False)
            rival = outcome.error
            if not outcome.doubtful:
                break
    return best


def _gives_up_early(spent: int, ahead: float) -> bool:
    """The stagnation test for factors, which are of no use unless they converge quickly."""
    return spent + ahead > 50


def _checked(sequence: FallbackSequence, iteration: Iteration, outcome: Outcome) -> Outcome:
    """A verified outcome, unless b has a contradiction that the residuals cannot show."""
    test, system = iteration.test, sequence.system
    # Large rounding errors could hide one, and so could a coupled penalty.
    hidden = outcome.reason is Reason.ROUNDING and outcome.best.scaled > max(test.rtol, 1e-10)
    if (outcome.singular or system.left_modes) and system.comm.any(system.scaling.heavy):
        if found := known_contradiction(test.anchored(outcome.best.z)):
            return outcome._replace(reason=Reason.INCONSISTENT, contradiction=found)
        hidden |= outcome.singular
    return (
        _diagnosed(sequence, iteration, outcome)
        if hidden and outcome.active.factorises
        else outcome
    )


def _last_resort(
    sequence: FallbackSequence, iteration: Iteration, outcome: Outcome, direct: Active | None
) -> Outcome:
    """What can still be done for the best outcome, once no plan is left."""
    if outcome.reason is Reason.NEGATIVE_CURVATURE:
        return outcome
    project = iteration.test.options.inconsistent == "project"
    if outcome.reason.converged and not outcome.suspect:
        outcome = _checked(sequence, iteration, outcome)
    # The search can still make these a success. Otherwise it would only explain a failure.
    elif outcome.suspect or project or sequence.is_cheap_to_factorise():
        outcome = _diagnosed(sequence, iteration, outcome)
    if direct is None or outcome.contradiction:
        return outcome
    found = _rescaled(sequence, iteration, outcome._replace(active=direct))
    outcome = _checked(sequence, iteration, found) if found else outcome
    # A singular K that took another scaling to get near its tolerance is in doubt too.
    short = bool(found) and outcome.singular and outcome.reason is Reason.ROUNDING
    unexplained = short or not (outcome.reason.converged or outcome.contradiction)
    if unexplained and sequence.is_cheap_to_factorise():
        hidden = contradiction_if_rescaled(sequence, iteration.test, tolerant=short)
        if hidden:
            return outcome._replace(reason=Reason.INCONSISTENT, contradiction=hidden)
    return outcome


def _shortfall(outcome: Outcome) -> str:
    """Why a plan is abandoned."""
    if outcome.suspect:
        return "z is too large for a regular K"
    if outcome.doubtful and outcome.singular:
        return "K seems singular"
    if outcome.best.worst < outcome.error < math.inf:
        return f"stalled at an estimated error of {outcome.error:.1e}"
    return f"stalled at a residual of {outcome.best.worst:.1e}"


def _diagnosed(sequence: FallbackSequence, iteration: Iteration, outcome: Outcome) -> Outcome:
    """Factorise K to tell an inconsistent system from one that is singular or merely hard."""
    test, system, cleared = iteration.test, sequence.system, False
    with suppress(SetupError):
        search = Search(sequence)
        tolerant = outcome.reason.converged  # a failure shows that even a small one matters
        found = search.contradiction(test, tolerant)
        if not found and system.comm.any(system.scaling.heavy):
            found = search.contradiction(test.anchored(search.solution(test)), tolerant)
        if found:
            return outcome._replace(reason=Reason.INCONSISTENT, contradiction=found)
        cleared = outcome.best.scaled < 1e-6 and search.finds_moderate_solution(test)
    doubted = outcome.suspect and outcome.reason is Reason.ROUNDING and not cleared
    return outcome._replace(reason=Reason.STALLED) if doubted else outcome
