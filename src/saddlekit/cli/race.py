"""Timing one candidate, and giving it up at its first outer step past a limit."""

import signal
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import saddlekit
from saddlekit import gallery
from saddlekit.cli.runtime import Runtime, System
from saddlekit.errors import ConvergenceError, SaddleError

SHORT = 1.0  # seconds below which a first run is mostly cold caches, and is repeated
_WARM_UP_SIZE, _WARM_UP_STEPS = 3000, 2  # enough for a multigrid hierarchy, and to apply it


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

    def stopped(self, limit: float) -> Trial:
        """This trial, as one that outlasted its limit."""
        return replace(self, failure=f"stopped after {limit:.2g} s")


class _Overtime(Exception):
    pass


def warm_up(trial: Trial, runtime: Runtime) -> None:
    """Run the trial's method on a small system, so that importing and compiling are not timed."""
    small = runtime.from_gallery(gallery.build("stokes_mac", _WARM_UP_SIZE))
    options = trial.options | {"max_it": _WARM_UP_STEPS}
    with suppress(SaddleError):
        saddlekit.solve_assembled(small.K, small.b, **small.keywords, **options)


def run(trial: Trial, system: System, runtime: Runtime, limit: float, deadline: float) -> Trial:
    """The trial with its outcome, which is the same on every rank.

    Set-up cannot be interrupted, so SIGALRM ends this process if it is still at work after
    `deadline` seconds.
    """
    late = trial.stopped(limit)

    def attempt() -> Trial:
        try:
            return _timed(trial, system, runtime, limit)
        except _Overtime:
            return late

    handler = signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, deadline)
    try:
        first = attempt()
        if first.seconds and first.seconds < SHORT:
            signal.setitimer(signal.ITIMER_REAL, deadline)
            return min(first, attempt(), key=lambda done: done.seconds or float("inf"))
        return first
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


def _timed(trial: Trial, system: System, runtime: Runtime, limit: float) -> Trial:
    runtime.largest(0)  # a barrier, so that the ranks start together
    started = time.perf_counter()
    elapsed = lambda: runtime.largest(time.perf_counter() - started)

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
        runtime.largest(result.setup_time),
        result.iterations,
        result.gamma,
        unused=runtime.unused_options(),
    )
