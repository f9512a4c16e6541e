"""The ``saddlekit`` command: solve, inspect and tune, alone or under mpiexec."""

from __future__ import annotations

import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module

from saddlekit.cli import arguments
from saddlekit.cli.console import Console, on_interrupt
from saddlekit.cli.status import Status, explain


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit code."""
    words = list(sys.argv[1:] if argv is None else argv)
    console = Console(json="--json" in words)
    runtime = None
    with ExitStack() as stack:
        # Python's own handler would wait for a factorisation to end.
        stack.enter_context(on_interrupt(signal.SIG_DFL))
        try:
            args = arguments.parse(words, console)
            stack.enter_context(console.opened(args.progress, args.petsc))
            runtime = import_module(f"{__name__}.runtime").start(args, console)
            status = import_module(f"{__name__}.{args.command}").run(args, runtime, console)
        except SystemExit:  # after --help or --version
            status = Status.OK
        except KeyboardInterrupt:
            status = Status.INTERRUPTED
        except BrokenPipeError:
            status = Status.BROKEN_PIPE
        except Exception as error:  # noqa: BLE001
            status, message, collective = explain(error)
            if runtime is not None and not collective:
                runtime.abort(message, status)
            console.fail(message, status)
    # Until MPI has started nothing holds a rank back, and mpiexec ends the job at the first
    # failure, perhaps before rank 0 has said why.
    return status if console.speaks or "petsc4py.PETSc" in sys.modules else Status.OK
