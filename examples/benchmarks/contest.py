"""The rules of a race, and the handle on the worker process that runs it."""

import json
import os
import signal
import subprocess
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from recipes import USUAL

CHECKOUT = Path(__file__).resolve().parents[2]
REPLY = "reply: "
CANDIDATES = "candidates"  # in place of an entrant, asks for a list of saddlekit's plans
LONGEST = 3600.0  # seconds after which even a run that is never stopped counts as hung


@dataclass
class Run:
    """One entrant's outcome.

    ``status`` is ok (the true residual is within tolerance), failed (it is not), error,
    skipped, or stopped (``seconds`` is a lower bound). ``memory`` is the peak that each rank
    added, in MiB.
    """

    status: str
    seconds: float | None = None
    steps: int | None = None
    residual: float | None = None
    memory: list[float] = field(default_factory=list)
    note: str = ""

    @property
    def score(self) -> float:
        """The time to a correct answer."""
        return self.seconds if self.status == "ok" and self.seconds else float("inf")


class Worker:
    """A worker.py on some ranks, kept from job to job and started again when one ends it.

    ``warm_up`` is the file of a small system. ``checkout`` is the one whose saddlekit runs.
    """

    def __init__(self, backend: str, ranks: int, warm_up: str, checkout: Path = CHECKOUT) -> None:
        launcher = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
        script = Path(__file__).with_name("worker.py")
        self.command = [*launcher, sys.executable, str(script), backend, warm_up]
        self.checkout = checkout
        self.process: subprocess.Popen[str] | None = None

    def run(self, entrant: str, paths: list[str], limit: float = LONGEST) -> Run:
        """Time one entrant, for little more than ``limit`` seconds."""
        self.process = self.process or subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env=_environment(self.checkout),
        )
        assert self.process.stdin and self.process.stdout
        job = {"entrant": entrant, "paths": paths, "limit": limit}
        print(json.dumps(job), file=self.process.stdin, flush=True)
        output: deque[str] = deque(maxlen=20)
        for line in self.process.stdout:
            if line.startswith(REPLY):
                run = Run(**json.loads(line.removeprefix(REPLY)))
                if run.status == "error":
                    self.close()
                return run
            output.append(line)
        code = self.process.wait()
        self.close()
        if code in (-signal.SIGALRM, signal.SIGALRM, 128 + signal.SIGALRM):
            return Run("stopped", limit)
        return Run("error", note=f"exit code {code}: {''.join(output)}")

    def close(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.communicate()
        self.process = None


def _environment(checkout: Path) -> dict[str, str]:
    """One thread a rank, OpenBLAS's own choice of kernels, and no options from outside."""
    dropped = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PETSC_OPTIONS"
    paths = str(checkout.resolve() / "src"), os.environ.get("PYTHONPATH")
    return {key: value for key, value in os.environ.items() if key not in dropped} | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "NUMBA_NUM_THREADS": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }


def best_of(repeats: int, *attempts: Callable[[], Run]) -> list[Run]:
    """Make some attempts in turn, several times, and return the quickest run of each.

    Taking turns spreads a busy spell of the machine over all. A wrong answer is final.
    """
    best = [attempt() for attempt in attempts]
    for _ in range(repeats - 1):
        for k, attempt in enumerate(attempts):
            if best[k].status == "ok":
                run = attempt()
                best[k] = run if run.status != "ok" or run.score < best[k].score else best[k]
    return best


def race_peers(
    worker: Worker, paths: list[str], order: list[str], args: Namespace, ours: Callable[[], Run]
) -> dict[str, Run]:
    """Run each peer once. Those within ``args.margin`` of the quickest then take turns with ours.

    A peer is stopped at the margin times the best peer's time so far, so the order affects what
    the race costs and not who wins it. saddlekit's time plays no part. The first runs only pick
    the contenders, since the machine's speed may have changed by the time that saddlekit runs.
    """
    runs: dict[str, Run] = {}

    def limit() -> float:
        return min([args.timeout, *(args.margin * run.score for run in runs.values())])

    if args.finish_lu:
        runs[USUAL] = worker.run(USUAL, paths)
    for name in order:
        if name not in runs:
            runs[name] = worker.run(name, paths, limit())
    contenders = [name for name, run in runs.items() if run.score <= limit()]
    attempts = [partial(worker.run, name, paths, args.timeout) for name in contenders]
    final = dict(
        zip([*contenders, "saddlekit"], best_of(args.repeats, *attempts, ours), strict=True)
    )
    # An outsider's one run must not win for having met a quicker spell.
    best = min((final[name].score for name in contenders), default=0.0)
    outsiders = {n: run for n, run in runs.items() if n not in final and run.score < best}
    for name in outsiders:
        final[name] = worker.run(name, paths, args.timeout)
    return runs | final
