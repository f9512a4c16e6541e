"""A second process for ``tune``, in which a candidate can be ended at any moment.

A process must not fork once MPI has started. So a fork server is launched beforehand, and the
worker is forked from that. The worker starts a runtime of its own, loads the system, and runs
one trial after another; if one outlasts its limit the worker dies, and the next gets a new one.
"""

import multiprocessing
import multiprocessing.forkserver
import signal
import sys
from argparse import Namespace
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from saddlekit import files
from saddlekit.cli import inputs, race, start
from saddlekit.cli.arguments import files_named
from saddlekit.cli.console import Console, under_mpiexec
from saddlekit.cli.race import Trial
from saddlekit.errors import InputError


def prepare(args: Namespace) -> None:
    """Launch the fork server if `tune` can use a worker, and record that in `args.has_worker`."""
    paths = [files.split_name(name)[0] for name in files_named(args)]
    args.has_worker = (
        args.command == "tune"
        and not under_mpiexec()
        and not {"petsc4py.PETSc", "mpi4py.MPI"} & sys.modules.keys()  # either starts MPI
        and all(path.is_file() for path in paths if path.exists())  # a pipe can be read only once
    )
    if args.has_worker:
        multiprocessing.forkserver.ensure_running()


class Worker:
    """Runs trials in a process that is started when it is first needed."""

    def __init__(self, args: Namespace) -> None:
        self._args, self._usable = args, args.has_worker
        self._process: Any = None
        self._pipe: Any = None

    def run(self, trial: Trial, limit: float) -> Trial | None:
        """The trial with its outcome, or None if there can be no worker."""
        if self._usable and self._process is None:
            self._usable = self._start()
        if not self._usable:
            return None
        try:
            self._pipe.send((trial, limit))
            return self._pipe.recv()
        except EOFError, ConnectionError:
            status = self.close()
        if status == -signal.SIGALRM:
            return trial.stopped(limit)
        return replace(trial, failure=f"its process died with status {status}")

    def close(self) -> int | None:
        """Let the process end, and return its exit status."""
        process, self._process = self._process, None
        if process is None:
            return None
        self._pipe.close()
        process.join()
        return process.exitcode

    def _start(self) -> bool:
        """Start the process, and say whether it could load the system."""
        context = multiprocessing.get_context("forkserver")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(self._args, theirs))
        self._process.start()
        theirs.close()
        try:
            return self._pipe.recv()
        except EOFError:
            self.close()
            return False


def _serve(args: Namespace, pipe: Connection) -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it without a traceback
    console = Console(json=False)
    try:
        runtime = start.start(args, console)
        system = inputs.load(args, runtime, console)
    except InputError, MemoryError:  # as when a second copy of the system does not fit
        return
    try:
        pipe.send(True)
        while True:
            trial, limit = pipe.recv()
            race.warm_up(trial, runtime)
            try:
                done = race.run(trial, system, runtime, limit, limit + race.SHORT)
            except MemoryError:
                done = replace(trial, failure="out of memory")
            pipe.send(done)
    except EOFError, ConnectionError:  # the command has finished
        return
