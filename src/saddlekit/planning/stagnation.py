"""When to give a plan up. Costs are counted in its own steps, so that no choice needs a clock."""

import math
from collections.abc import Callable

from saddlekit.planning.planner import Plan

StagnationTest = Callable[[int, float], bool]
"""Told the steps spent and the steps foreseen; returns true to give up."""

_FAIR_TRIAL = 20  # steps before which a forecast means little, since GMRES often starts slowly
_LONG_TRIAL = 100  # steps after which a forecast is taken at its word
_NEARLY_DONE = 60  # steps foreseen, below which no plan is given up
_LEAST_ALLOWED = 80  # steps that a plan may take whatever the next one is predicted to cost
_REFRESH = 0.5  # what new values on a known pattern cost a factorisation, over the first set-up


def stagnation_test(
    plan: Plan, following: Callable[[], Plan | None], max_it: int
) -> StagnationTest:
    """Give up if the `following` plan would be done sooner, or failing that if nothing moves."""

    def give_up(spent: int, ahead: float) -> bool:
        if ahead < _NEARLY_DONE:
            return False
        if plan.method == "direct" and not plan.final:  # its factors are poor or singular
            return spent >= 6
        if spent < _FAIR_TRIAL:
            return False
        allowed = allowance(plan, following)
        if math.isinf(allowed):
            return spent >= 50 and ahead > max(20 * spent, max_it)
        # GMRES often rests before it gains speed, so an early forecast must be far worse.
        return ahead > allowed * max(1, min(allowed / 2, _LONG_TRIAL) / spent) ** 2

    return give_up


def allowance(plan: Plan, following: Callable[[], Plan | None]) -> float:
    """The steps of `plan` that cost as much as the whole of the plan that follows it."""
    rival = None if plan.final else following()
    if rival is None or (rival.final and rival.method != "direct"):  # the last resort is no rival
        return math.inf
    return max(_LEAST_ALLOWED, rival.cost.total(min(rival.steps, 1e3)) / plan.cost.step)


def lagged_stagnation_test(fresh_steps: int, renewal: float) -> StagnationTest:
    """Give up the set-up of an earlier K when a new one, worth `renewal` steps, is quicker."""
    afresh = fresh_steps + renewal
    return lambda spent, ahead: (
        spent >= max(3, fresh_steps / 2)
        and (ahead > afresh or spent > 2 * afresh or math.isinf(ahead))
    )


def renewal_seconds(plan: Plan) -> float:
    """The cost of setting `plan` up again, for new values on the same pattern."""
    return plan.cost.setup * (_REFRESH if plan.factorises else 1)


def renewal_steps(plan: Plan) -> float:
    """That cost in steps, up to a number beyond which a Krylov basis becomes dear."""
    return min(_NEARLY_DONE, renewal_seconds(plan) / plan.cost.step)
