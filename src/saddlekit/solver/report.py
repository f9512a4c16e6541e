"""Putting the end of a solve into words, and into a `Result`."""

from __future__ import annotations

from dataclasses import asdict

from saddlekit.auto.plans import Plan
from saddlekit.options import AUTO, DECLARATIONS, Options
from saddlekit.result import Choice, Reason, Result
from saddlekit.solver.climb import Ending
from saddlekit.solver.consistency import Contradiction
from saddlekit.solver.iteration import Iteration
from saddlekit.solver.ladder import Active
from saddlekit.system.system import System

_SHOWN = ("fact_type", "schur", "basis", "projection", "weight", "ordering", "precision", "outer")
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


def notes(system: System, active: Active) -> list[str]:
    """What the caller should know of the system, the set-up and the inner solves."""
    setup = active.setup
    lines = [*system.notes, *setup.notes]
    if setup.system is not system:
        lines.append("the set-up made for an earlier K was kept")
    inverses = setup.inverses.values()
    if capped := setup.progress.capped + sum(getattr(M, "capped", 0) for M in inverses):
        lines.append(f"{capped} inner solves since set-up stopped at their step limit")
    if setup.progress.steps:
        lines.append(f"the inner iterations took {setup.progress.steps} steps")
    return lines


def result(iteration: Iteration, ending: Ending, choices: list[Choice]) -> Result:
    """The report on one solve, with this rank's part of each vector."""
    system, best, (plan, setup, *_) = iteration.system, ending.best, ending.active
    if isinstance(ending.detail, Contradiction):
        message, rows = ending.detail
    else:
        rows, steps = [], f"{iteration.steps} step{'s' * (iteration.steps != 1)}"
        message = (
            f"{_OUTCOMES[ending.reason]}{ending.detail}: {plan.options.method}, {steps}, "
            f"residual {best.plain:.1e} ({best.scaled:.1e} after equilibration)"
        )
    settled = {
        name: value
        for name, value in asdict(plan.options).items()
        if value != DECLARATIONS[name].default and not DECLARATIONS[name].native
    }
    x, y = system.blocks.parts(best.z)
    return Result(
        x=x,
        y=y,
        z=system.restored(best.z),
        reason=ending.reason,
        message=message,
        iterations=iteration.steps,
        residual=best.plain,
        scaled_residual=best.scaled,
        method=plan.options.method,
        gamma=setup.gamma,
        smin=setup.smin if setup.gamma else None,
        options=settled,
        choices=choices,
        abandoned=list(ending.abandoned),
        notes=notes(system, ending.active),
        null_modes=[system.restored(mode).copy() for mode in system.modes],
        rows=rows,
        history=iteration.history,
    )
