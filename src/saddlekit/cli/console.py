"""What the command says. Reports go to standard output; progress and errors to standard error."""

import atexit
import json
import math
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from saddlekit.cli.status import Status

_LAUNCHERS = [("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE")]


def launched() -> tuple[int, int]:
    """This process's rank and the job's size, as mpiexec tells them before MPI has started."""
    for rank, size in _LAUNCHERS:
        if rank in os.environ and size in os.environ:
            return int(os.environ[rank]), int(os.environ[size])
    return 0, 1


def under_mpiexec() -> bool:
    """Whether mpiexec started this process, even as the only rank."""
    return any(rank in os.environ for rank, _ in _LAUNCHERS)


@contextmanager
def on_interrupt(handler: Any) -> Iterator[None]:
    """Use this handler for Ctrl-C within the block, unless the signal is being ignored."""
    before = signal.getsignal(signal.SIGINT)
    signal.signal(signal.SIGINT, before if before is signal.SIG_IGN else handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


class Console:
    """The command's output, which only rank 0 prints."""

    def __init__(self, json: bool) -> None:
        self.json, self.speaks = json, launched()[0] == 0
        self._out, self._err = sys.stdout, sys.stderr
        self._live = self._shown = False
        self._started, self._drawn = time.monotonic(), 0.0
        if hasattr(self._out, "reconfigure"):
            self._out.reconfigure(errors="backslashreplace")  # γ, on a terminal without it

    @contextmanager
    def opened(self, progress: bool | None, petsc: Sequence[str]) -> Iterator[None]:
        """Start showing progress, and keep what libraries print out of a JSON report."""
        if progress is None:
            monitored = any("monitor" in word for word in petsc)
            progress = self._err.isatty() and os.environ.get("TERM") != "dumb" and not monitored
        self._live = progress and self.speaks
        if not self.json:
            yield
            return
        atexit.register(os.dup2, 2, 1)  # PETSc prints -log_view when Python has finished
        with os.fdopen(os.dup(1), "w") as self._out, redirect_stdout(self._err):
            os.dup2(2, 1)
            try:
                yield
            finally:
                os.dup2(self._out.fileno(), 1)

    def doing(self, text: str) -> None:
        """Replace the line of progress."""
        if self._live:
            self._drawn = time.monotonic()
            line = f"[{self._drawn - self._started:5.1f} s] {text}"
            self._err.write(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K")
            self._err.flush()
            self._shown = True

    def step(self, step: int, residual: float, rtol: float) -> None:
        """Show a bar for the share of the requested digits that the residual has reached."""
        if step == 0:
            self.doing("setting up")
        elif self._live and time.monotonic() - self._drawn > 0.1:
            goal = max(rtol, sys.float_info.epsilon)
            won = math.log(max(residual, goal)) / math.log(goal) if max(residual, goal) < 1 else 0
            self.doing(f"[{'#' * round(20 * won):.<20}] step {step}, residual {residual:.1e}")

    def clear(self) -> None:
        """Remove the line of progress."""
        if self._shown:
            print("\r\x1b[K", end="", file=self._err, flush=True)
            self._shown = False

    def say(self, text: str) -> None:
        """Print a part of the report for people."""
        self.clear()
        if self.speaks and not self.json:
            print(text, file=self._out, flush=True)

    def report(self, facts: Mapping[str, Any], status: Status) -> None:
        """Print the report for programs."""
        self.clear()
        if self.speaks and self.json:
            text = json.dumps(_plain({"exit_code": status, **facts}), allow_nan=False)
            print(text, file=self._out, flush=True)

    def warn(self, text: str) -> None:
        """Print a line on standard error."""
        self.clear()
        if self.speaks:
            print(f"saddlekit: {text}", file=self._err, flush=True)

    def fail(self, message: str, status: Status) -> None:
        """Report an error that left nothing else to report."""
        self.warn(f"error: {message}")
        self.report({"error": message}, status)


def _plain(value: Any) -> Any:
    """`value` in JSON's types, which have null for a number that is not finite."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
