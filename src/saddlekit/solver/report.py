"""What a result says of the plan behind it."""

from typing import Any

from saddlekit.options import AUTO, DECLARATIONS, Options
from saddlekit.planning.planner import Plan
from saddlekit.result import Choice, Inertia
from saddlekit.solver.fallback import Active, FallbackSequence
from saddlekit.system.system import System

_SHOWN = ("fact_type", "schur", "basis", "projection", "weight", "ordering", "precision", "outer")


def plan_choices(plan: Plan, asked: Options) -> list[Choice]:
    """The decisions in a plan, and last its tree."""
    chosen = plan.options
    settings = [
        Choice(name, chosen[name], "as requested" if getattr(asked, name) != AUTO else "")
        for name in _SHOWN
        if name in chosen
    ]
    tree = Choice("plan", "\n".join(plan.tree.lines()), "")
    return [Choice("method", plan.method, plan.why), *settings, tree]


def plan_fields(sequence: FallbackSequence, active: Active) -> dict[str, Any]:
    """The fields of a `Result` that describe the plan."""
    system, asked, record = sequence.system, sequence.options, active.record
    general = {k: v for k, v in asked.changed().items() if not DECLARATIONS[k].native}
    return {
        "method": active.name,
        "inertia": sequence.inertia,
        "shifts": system.source.shifts,
        "gamma": record.gamma,
        "smin": record.smin if record.gamma else None,
        "options": general | active.plan.options,
        "choices": [
            *system_choices(system),
            *plan_choices(active.plan, asked),
            *record.choices.values(),
            *_inertia_choices(sequence),
        ],
        "notes": _notes(sequence, active),
    }


def system_choices(system: System) -> list[Choice]:
    """What was recognised of K, with its fields if they are named."""
    choices, groups = list(system.choices), (system.source.primal, system.source.dual)
    if any(groups):
        x, y = (", ".join(field.name for field in group) or "nothing" for group in groups)
        choices.append(Choice("fields", f"x holds {x}, and y holds {y}", ""))
    return choices


def _inertia_choices(sequence: FallbackSequence) -> list[Choice]:
    choices, (h, c) = [], sequence.system.source.shifts
    if h or c:
        choices.append(Choice("shifts", f"{h:.3g} on H, {c:.3g} on C", "by inertia correction"))
    return choices + [inertia_choice(counts) for counts in [sequence.inertia] if counts]


def inertia_choice(counts: Inertia) -> Choice:
    """The inertia in words."""
    return Choice("inertia", "{} positive, {} negative, {} zero".format(*counts), "")


def _notes(sequence: FallbackSequence, active: Active) -> list[str]:
    """What the caller should know of the system, the set-up and the inner solves."""
    lines, progress = (
        [*sequence.system.notes, *sequence.notes, *active.record.notes],
        active.progress,
    )
    if active.system is not sequence.system:
        lines.append("the set-up made for an earlier K was kept")
    inverses = active.record.inverses.values()
    if capped := progress.capped + sum(getattr(M, "capped", 0) for M in inverses):
        lines.append(f"{capped} inner solves since set-up stopped at their step limit")
    if progress.steps:
        lines.append(f"the inner iterations took {progress.steps} steps")
    return lines
