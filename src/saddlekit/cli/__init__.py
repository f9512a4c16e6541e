"""The ``saddlekit`` command: solve, inspect and tune, alone or under mpiexec."""

import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack

from saddlekit.cli import arguments, inspect, outputs, solve, start, tune, worker
from saddlekit.cli.console import Console, on_interrupt
from saddlekit.cli.runtime import Runtime
from saddlekit.cli.status import Status, explain
from saddlekit.errors import RealBuildError

_COMMANDS = {"solve": solve.run, "inspect": inspect.run, "tune": tune.run}


def _run(args: Namespace, runtime: Runtime, console: Console) -> Status:
    """Run the command; on scipy, if its data is complex and nothing asks for this real PETSc."""
    try:
        return _COMMANDS[args.command](args, runtime, console)
    except RealBuildError:
        if args.backend or args.petsc or runtime.ranks > 1:
            raise
    args.backend = "scipy"
    return _COMMANDS[args.command](args, start.start(args, console), console)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command.

    Parameters
    ----------
    argv : sequence of str, optional
        The words after ``saddlekit``; by default this process's own.

    Returns
    -------
    int
        The exit code, a member of `Status`.
    """
    words = list(sys.argv[1:] if argv is None else argv)
    console = Console(json="--json" in words)
    runtime = None
    with ExitStack() as stack:
        # Python's own handler would wait for a factorisation to end.
        stack.enter_context(on_interrupt(signal.SIG_DFL))
        try:
            args = arguments.parse(words, console)
            stack.enter_context(console.opened(args.progress, args.petsc))
            # Both may start processes, which is unsafe once MPI has started.
            outputs.prepare_plot(args)
            worker.prepare(args)
            runtime = start.start(args, console)
            status = _run(args, runtime, console)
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
    # Before MPI has started, another rank's nonzero exit could make mpiexec end the job before
    # rank 0 has printed the cause. So only rank 0 reports such a failure.
    return status if console.speaks or "petsc4py.PETSc" in sys.modules else Status.OK
