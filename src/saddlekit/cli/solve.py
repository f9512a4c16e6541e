"""``saddlekit solve``."""

import math
import time
from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from saddlekit.cli import inputs, outputs, petsc_options
from saddlekit.cli.console import Console
from saddlekit.cli.runtime import Monitor, Runtime, System
from saddlekit.cli.status import Status
from saddlekit.errors import InputError
from saddlekit.options import DECLARATIONS
from saddlekit.result import Reason, Result

_ROWS_SHOWN = 8
_VECTORS = ("x", "y", "z", "removed", "columns")  # the fields of a result that a report leaves out


def run(args: Namespace, runtime: Runtime, console: Console) -> Status:
    """Solve, report, and write z if it has been verified."""
    if args.output is not None and not inputs.has_rhs(args):
        raise InputError("there is no right-hand side to solve for; give --rhs, or --f and --g")
    outputs.check(args, runtime)
    started = time.perf_counter()
    system = inputs.load(args, runtime, console)
    guess = _guess(args, system, runtime)
    load_time = time.perf_counter() - started

    rtol = runtime.options.get("rtol", DECLARATIONS["rtol"].default)
    console.doing("setting up")

    def monitor(step: int, residual: float) -> None:
        console.step(step, residual, rtol)

    result = _solve(system, guess, monitor, runtime)
    if system.test_load:
        result.notes.append("no right-hand side was given, so b is a test load")

    written = args.output if result.converged else None
    if written is not None:
        console.doing(f"writing {written}")
        with outputs.tidily():
            runtime.save(written, system, result.z)
    size = runtime.shape(system.K)[0]
    console.say(f"{system.name}: {size:,} unknowns, on {where(runtime)}")
    console.say(_summary(result, args))
    error = f"{result.error_estimate:.1e}" if math.isfinite(result.error_estimate) else "unknown"
    console.say(f"error estimate: {error} (relative, in the worst field)")
    console.say(f"work: {result.work:,} (outer and inner steps together)")
    console.say(
        f"time: {load_time:.3g} s to load, {result.setup_time:.3g} s to set up, "
        f"{result.solve_time:.3g} s to solve"
    )
    if written is not None:
        console.say(f"wrote {written}")
    if args.plot is not None:
        outputs.draw(args.plot, "convergence", runtime, system.name, result, rtol)
        console.say(f"wrote {args.plot}")
    if not result.converged:
        console.warn(f"error: {result.message}")
        if args.output is not None:
            older = "; the file of that name is older" if Path(args.output).exists() else ""
            console.warn(f"{args.output} was not written{older}")
    unused = runtime.unused_options()
    petsc_options.warn_unused(unused, console)

    status = Status.of(result.reason)
    facts = {"unknowns": size, "load_time": load_time, "output": written}
    console.report(_facts(result) | facts | setting(runtime, unused), status)
    return status


def where(runtime: Runtime) -> str:
    """The back end, in words."""
    if runtime.name == "scipy":
        return "scipy"
    return "PETSc" + (f" with {runtime.ranks} ranks" if runtime.ranks > 1 else "")


def setting(runtime: Runtime, unused: set[str]) -> dict[str, Any]:
    """What every JSON report says of the run."""
    return {"backend": runtime.name, "ranks": runtime.ranks, "unused_options": sorted(unused)}


def _solve(system: System, guess: Any, monitor: Monitor, runtime: Runtime) -> Result:
    """The result. A failure names rows as the user numbers them, which the solver may not."""
    if system.numbers is None:
        return runtime.solve(system, guess, monitor)
    try:
        result = runtime.solve(system, guess, monitor)
    except InputError as error:
        problems = inputs.diagnose(system, runtime, factorise=False).problems
        raise InputError(problems[0] if problems else str(error)) from error
    if result.rows:
        result.rows = sorted(runtime.look_up(system.numbers, np.array(result.rows)).tolist())
    if result.rows and result.reason is Reason.INCONSISTENT:
        shown, more = result.rows[:_ROWS_SHOWN], len(result.rows) > _ROWS_SHOWN
        result.message = (
            f"the system has no solution: rows {', '.join(map(str, shown))}{' and more' * more} "
            "are dependent in K, and contradict each other in b "
            f"(the relative residual is {result.residual:.1e})"
        )
    return result


def _guess(args: Namespace, system: System, runtime: Runtime) -> Any:
    if args.guess is None:
        return None
    size = runtime.shape(system.K)[0]
    values = runtime.owned(inputs.read_vector(args.guess, size, "K", args, runtime))
    return runtime.look_up(values, inputs.numbers(system, runtime))


def _summary(result: Result, args: Namespace) -> str:
    if args.verbose:
        return result.summary()
    lines = [result.message if result.converged else f"failed: {result.reason}"]
    shown = ["split", "method", "gamma"] + ["fields"] * (args.fields is not None)
    lines += [str(choice) for choice in result.choices if choice.name in shown]
    lines += [f"abandoned: {text}" for text in result.abandoned]
    return "\n".join(lines + [f"note: {text}" for text in result.notes])


def _facts(result: Result) -> dict[str, Any]:
    """Every field of the result but its vectors."""
    names = [f.name for f in fields(result) if f.name not in _VECTORS]
    facts = {"converged": result.converged} | {name: getattr(result, name) for name in names}
    return facts | {"smin": result.smin and result.smin.value, "null_modes": len(result.null_modes)}
