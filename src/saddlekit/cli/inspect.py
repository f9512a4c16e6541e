"""``saddlekit inspect``."""

from argparse import Namespace
from dataclasses import fields
from typing import Any

import numpy as np

import saddlekit
from saddlekit.cli import candidates, inputs, outputs, petsc_options
from saddlekit.cli.console import Console
from saddlekit.cli.runtime import Runtime, System
from saddlekit.cli.solve import setting
from saddlekit.cli.status import Status

CELLS = 300  # the most along a side of the picture


def run(args: Namespace, runtime: Runtime, console: Console) -> Status:
    """Describe the system, without solving it."""
    outputs.check(args, runtime)
    system = inputs.load(args, runtime, console)
    console.doing("examining")
    found = inputs.diagnose(system, runtime, runtime.options.get("factorise"))

    size = runtime.shape(system.K)[0]
    console.say(_describe(found, system, size))
    if args.plot is not None:
        console.doing("drawing")
        panels = _panels(system, found.multipliers, runtime)
        outputs.draw(args.plot, "structure", runtime, system.name, size, size - found.m, panels)
        console.say(f"wrote {args.plot}")
    unused = runtime.unused_options()
    petsc_options.warn_unused(unused, console)

    status = Status.OK
    if found.problems:
        status = Status.NO_SOLUTION if found.method and found.rows else Status.BAD_INPUT
    facts = {f.name: getattr(found, f.name) for f in fields(found) if f.name != "multipliers"}
    console.report({"unknowns": size} | facts | setting(runtime, unused), status)
    return status


def _describe(found: saddlekit.Diagnosis, system: System, size: int) -> str:
    heading = f"{system.name}: {size:,} unknowns"
    if found.n:
        heading += f" (n = {found.n:,}, m = {found.m:,}), {found.nnz:,} entries"
    verdict = "none found" + ("; b was not given, so it was not tested" * system.test_load)
    plan: list[Any] = [*found.plan]
    if found.factor_seconds is not None:
        cost = f"about {found.factor_seconds:,.0f} s" if found.factor_seconds > 1 else "under 1 s"
        plan.append(f"(factorising K would take {cost}, and {found.factor_megabytes:,.1f} MB)")
    sections: dict[str, list[Any]] = {
        "What it is": found.recognised + found.notes,
        "What a solve would try first": plan,
        "Candidates, in the order in which a solve would try them": [
            f"{number}. predicted {plan.cost:.2g} s: {plan.why}\n"
            f"   {candidates.flags(plan.options)}"
            for number, plan in enumerate(found.candidates, 1)
        ],
        "Problems": found.problems or [verdict],
    }
    parts = [
        "\n".join([title, *map(str, lines)]).replace("\n", "\n  ")
        for title, lines in sections.items()
        if lines
    ]
    return "\n\n".join([heading, *parts])


def _panels(system: System, multipliers: Any, runtime: Runtime) -> dict[str, np.ndarray]:
    """The number of entries of H, Aᵀ, A and C in each cell of a grid, for each order of K."""
    entries = runtime.rows(system.K).tocoo()
    entries.eliminate_zeros()
    size = entries.shape[1]
    cells = min(size, CELLS)
    is_y = np.isin(runtime.row_ids(system.K), () if multipliers is None else multipliers)
    counts = np.array([np.sum(~is_y), np.sum(is_y)])
    x_before, y_before = runtime.total_before(counts)
    y_before += runtime.total(counts)[0]
    grouped = np.where(is_y, y_before + np.cumsum(is_y), x_before + np.cumsum(~is_y)) - 1

    orders = {"as stored": inputs.numbers(system, runtime)}
    if runtime.largest((grouped != orders["as stored"]).any()):
        orders["with the multipliers last"] = grouped
    columns, where = np.unique(entries.col, return_inverse=True)
    block = 2 * is_y[entries.row] + runtime.look_up(is_y, columns)[where]
    panels = {}
    for title, places in orders.items():
        cell = places * cells // size
        flat = (block * cells + cell[entries.row]) * cells + runtime.look_up(cell, columns)[where]
        filled = runtime.total(np.bincount(flat, minlength=4 * cells**2))
        panels[title] = filled.reshape(4, cells, cells)
    return panels
