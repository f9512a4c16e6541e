"""Timing one candidate, within a limit.

A lone process runs each candidate in a child, which it can end at any moment. Ranks cannot do
that to each other: they give a candidate up together, at the first outer step past the limit.
"""

from __future__ import annotations

import multiprocessing
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import saddlekit
from saddlekit.cli.runtime import Runtime, System
from saddlekit.errors import ConvergenceError, SaddleError

SHORT = 1.0  # seconds below which a first run is mostly imports and cold caches, and is repeated
GRACE = 30.0  # seconds past three times the limit, at which ranks that are stuck end the job


@dataclass
class Trial:
    """A candidate, and how it did. Only a verified answer has `seconds`."""

    name: str
    options: dict[str, Any]
    seconds: float | None = None
    setup_time: float | None = None
    iterations: int | None = None
    gamma: float | None = None
    failure: str | None = None
    unused: set[str] | None = field(default=None, repr=False)


class _Overtime(Exception):
    pass


def run(trial: Trial, system: System, runtime: Runtime, limit: float) -> Trial:
    """The trial with its outcome, which is the same on every rank."""
    late = replace(trial, failure=f"stopped after {limit:.2g} s")

    def attempt() -> Trial:
        try:
            return _timed(trial, system, runtime, limit)
        except _Overtime:
            return late

    def measure() -> Trial:
        first = attempt()
        if (first is late and limit < SHORT) or (first.seconds and first.seconds < SHORT):
            return min(first, attempt(), key=lambda done: done.seconds or float("inf"))
        return first

    if runtime.ranks == 1:
        return _in_child(measure, limit + SHORT, late)
    signal.setitimer(signal.ITIMER_REAL, 3 * limit + GRACE)
    try:
        return measure()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _timed(trial: Trial, system: System, runtime: Runtime, limit: float) -> Trial:
    runtime.gather(None)  # start together
    started = time.perf_counter()
    elapsed = lambda: max(runtime.gather(time.perf_counter() - started))

    def monitor(*_: Any) -> None:
        if elapsed() > limit:
            raise _Overtime

    try:
        result = saddlekit.solve_assembled(
            system.K, system.b, monitor=monitor, **system.keywords, **trial.options
        )
    except ConvergenceError as error:
        return replace(trial, failure=str(error), gamma=error.result.gamma)
    except SaddleError as error:
        return replace(trial, failure=str(error))
    return Trial(
        trial.name,
        trial.options | result.options,
        elapsed(),
        max(runtime.gather(result.setup_time)),
        result.iterations,
        result.gamma,
        unused=runtime.unused_options(),
    )


def _in_child(measure: Callable[[], Trial], seconds: float, late: Trial) -> Trial:
    """What `measure` returns in a copy of this process, which an alarm ends if it is late."""

    def child() -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            sender.send(measure())
        except MemoryError:
            sender.send(replace(late, failure="out of memory"))

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=child)
    process.start()
    sender.close()
    with receiver:
        try:
            return receiver.recv()
        except EOFError:
            process.join()
            if process.exitcode == -signal.SIGALRM:
                return late
            return replace(late, failure=f"its process died with status {process.exitcode}")
        finally:
            process.join()
