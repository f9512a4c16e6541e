"""The rules of a race, and the handle on the worker process that runs it."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from recipes import USUAL

REPLY = "reply: "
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
    """A worker.py on some ranks, kept from job to job and started again when one ends it."""

    def __init__(self, backend: str, ranks: int = 1) -> None:
        launcher = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
        script = Path(__file__).with_name("worker.py")
        self.command = [*launcher, sys.executable, str(script), backend]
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
            env=_environment(),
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

    def best_of(self, repeats: int, entrant: str, paths: list[str], limit: float = LONGEST) -> Run:
        """Return the quickest of several runs; one without a correct answer is final."""
        runs = []
        for _ in range(repeats):
            runs.append(self.run(entrant, paths, limit))
            if runs[-1].status != "ok":
                return runs[-1]
        return min(runs, key=lambda run: run.score)

    def close(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.communicate()
        self.process = None


def _environment() -> dict[str, str]:
    """One thread a rank, OpenBLAS's own choice of kernels, and no options from outside."""
    dropped = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PETSC_OPTIONS"
    return {key: value for key, value in os.environ.items() if key not in dropped} | {
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "NUMBA_NUM_THREADS": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }


def race_peers(
    worker: Worker, paths: list[str], order: list[str], repeats: int, margin: float
) -> dict[str, Run]:
    """Run each peer once, then repeat those that came within ``margin`` of the quickest.

    LU runs first and to the end. Any other is stopped at ``margin`` times the best time so
    far, so the order affects what the race costs and not who wins it.
    """
    runs = {USUAL: worker.run(USUAL, paths)}

    def limit() -> float:
        return min(LONGEST, *(margin * run.score for run in runs.values()))

    for name in order:
        if name not in runs:
            runs[name] = worker.run(name, paths, limit())
    for _ in range(repeats - 1):
        for name in [name for name, run in runs.items() if run.score <= limit()]:
            runs[name] = min(runs[name], worker.run(name, paths, limit()), key=lambda r: r.score)
    return runs
