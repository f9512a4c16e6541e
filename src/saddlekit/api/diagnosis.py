"""`diagnose`: what a system is and what is wrong with it, without solving it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from saddlekit.api.solver import Solver
from saddlekit.errors import InputError, SetupError
from saddlekit.planning import cost
from saddlekit.result import Choice, Inertia
from saddlekit.solver.driver import dependent_rows
from saddlekit.solver.fallback import FallbackSequence
from saddlekit.solver.inertia import inertia
from saddlekit.solver.report import inertia_choice, plan_choices, system_choices


class RankedPlan(NamedTuple):
    """A plan that the planner would try."""

    options: dict[str, Any]  # the keywords that select it
    why: str
    cost: float  # predicted seconds for the set-up and one solve, on a reference core


@dataclass
class Diagnosis:
    """What was recognised. `problems` would make a solve fail; `notes` would not."""

    n: int = 0
    m: int = 0
    nnz: int = 0
    symmetric: bool = False
    multipliers: Any = field(default=None, repr=False)  # this rank's, as row numbers of K
    recognised: list[Choice] = field(default_factory=list)
    method: str | None = None
    plan: list[Choice] = field(default_factory=list)  # what a solve would try first
    candidates: list[RankedPlan] = field(default_factory=list)  # that plan, and the fallbacks
    inertia: Inertia | None = None  # if K is symmetric, and may be factorised
    factor_seconds: float | None = None  # a factorisation of K, within a factor of about three
    factor_megabytes: float | None = None  # on all ranks together
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    rows: list[int] = field(default_factory=list)  # those that are dependent or contradictory

    def __str__(self) -> str:
        lines = [str(choice) for choice in self.recognised + self.plan]
        lines += [f"note: {text}" for text in self.notes]
        return "\n".join(lines + [f"problem: {text}" for text in self.problems])


def diagnose(
    H: Any,
    A: Any = None,
    f: Any = None,
    g: Any = None,
    C: Any = None,
    *,
    b: Any = None,
    multipliers: Any = None,
    fields: Any = None,
    factorise: bool | None = None,
    **keywords: Any,
) -> Diagnosis:
    """Examine ``diagnose(H, A, f, g)`` or ``diagnose(K, b=b)``; right-hand sides are optional.

    Parameters
    ----------
    H, A, f, g, C, b, multipliers, fields
        As for `solve` and `solve_assembled`.
    factorise : bool, optional
        Whether to look for dependent rows and the inertia, which takes factorisations. By default
        that is done if it is predicted to take a few seconds at most.
    **keywords
        Those of `Solver`.

    Returns
    -------
    Diagnosis
        Bad operands raise nothing, and are listed in its `problems`.
    """
    split = {"multipliers": multipliers, "fields": fields}
    operands = {"K": H, **split} if A is None else {"H": H, "A": A, "C": C}
    report = Diagnosis()
    try:
        with Solver._prepared(operands, keywords, copy=False) as solver, np.errstate(all="ignore"):
            rhs = solver._right_hand_sides(f if b is None else b, g, count=1)[0]
            _examine(report, solver, rhs, factorise)
    except InputError as error:
        report.problems.append(str(error))
    return report


def _count_eigenvalues(report: Diagnosis, sequence: FallbackSequence) -> None:
    try:
        report.inertia = inertia(sequence)
    except SetupError as error:
        report.notes.append(str(error))
    except InputError:  # K is not symmetric
        return
    else:
        report.recognised.append(inertia_choice(report.inertia))


def _examine(report: Diagnosis, solver: Solver, b: Any, factorise: bool | None) -> None:
    engine = solver._engine
    system, sequence, blocks = engine.system, engine.sequence, engine.system.blocks
    assert solver._source is not None
    given, width, embedding = solver._source.blocks, system.source.width, engine.embedding
    report.n, report.m, report.nnz = given.n, given.m, given.nnz
    report.symmetric = embedding.form != "complex, general" if embedding else system.symmetric
    report.recognised = system_choices(system)
    report.multipliers = blocks.parts(system.ordered(system.layout.ids))[1][::width] // width
    report.notes = list(system.notes)
    report.factor_seconds = cost.factor_seconds(sequence.probes)
    report.factor_megabytes = cost.factor_megabytes(sequence.probes)
    plans = list(sequence.planner.plans())
    report.method, report.plan = plans[0].method, plan_choices(plans[0], engine.options)
    distinct = {plan.tree: plan for plan in reversed(plans)}
    report.candidates = [
        RankedPlan(plan.options, plan.why, plan.seconds)
        for plan in plans
        if distinct[plan.tree] is plan
    ]
    if count := system.comm.count(blocks.H.diagonal <= 0) // width:
        report.notes.append(
            f"H is singular or indefinite: {count} diagonal entries are not positive"
        )

    contradiction = engine.contradiction(b)
    factorise = sequence.is_cheap_to_factorise() if factorise is None else factorise
    if factorise:
        _count_eigenvalues(report, sequence)
    if not factorise:
        report.notes.append("dependent rows were not looked for, since that takes a factorisation")
    elif not contradiction:
        try:
            dependent = dependent_rows(engine.sequence)
        except SetupError as error:
            report.notes.append(f"dependent rows could not be looked for: {error}")
        else:
            if dependent:
                report.rows, names = dependent
                report.notes.append(f"K is singular: {names} are dependent")
                contradiction = engine.contradiction(b, search=True)
    if contradiction:
        report.problems.append(contradiction.message)
        report.rows = contradiction.rows
