"""The process in which solves are timed: it reads jobs and answers them, one JSON line each.

A job names an entrant, the pickled systems that it solves in turn, and a limit in seconds.
An iteration that passes the limit is stopped by its convergence test. A set-up cannot be
interrupted, so there an alarm ends the whole process. Memory is read from Linux's /proc.

Before its first job each entrant solves one small system, untimed. saddlekit solves it by
multigrid as well, which loads its compiled kernels. Only saddlekit's public interface is used,
and not its gallery, so any checkout of it can be timed.
"""

import ctypes
import gc
import json
import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import recipes
from contest import CANDIDATES, REPLY, Run
from operands import operands, overwrite, penalty, split_again
from scipy.sparse.linalg import spsolve
from wide import System

GRACE = 0.5  # seconds past the limit, in which the convergence test may save a restart
PATIENCE = 600  # seconds for any untimed stage, so that no rank waits for ever


@lru_cache(maxsize=2)
def load(path: str) -> System:
    return pickle.loads(Path(path).read_bytes())


def megabytes(field: str) -> float:
    """Return this process's resident memory: VmRSS is the present and VmHWM the peak."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


class Meter:
    """The time that a job has used, and the most memory that it has added."""

    def __init__(self, limit: float) -> None:
        self.limit, self.seconds, self.memory, self.baseline = limit, 0.0, 0.0, 0.0

    @contextmanager
    def running(self, barrier: Any = lambda: None) -> Iterator[None]:
        gc.collect()
        if not self.baseline:
            ctypes.CDLL(None).malloc_trim(0)  # or pages freed earlier would be reused unseen
            self.baseline = megabytes("VmRSS")
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        barrier()
        left = max(self.limit - self.seconds, 0)
        signal.setitimer(signal.ITIMER_REAL, left + GRACE)
        start = time.perf_counter()
        self.deadline = start + left
        yield
        barrier()
        self.seconds += time.perf_counter() - start
        signal.alarm(PATIENCE)
        self.memory = max(self.memory, megabytes("VmHWM") - self.baseline)


def verdict(residual: float) -> str:
    return "ok" if residual <= recipes.RTOL else "failed"


def on_scipy(entrant: str, paths: list[str], limit: float, multigrid: bool = False) -> Run:
    """Solve one system of two fields with saddlekit's scipy back end or with spsolve."""
    p, meter = load(paths[0]), Meter(limit)
    K, b = p.K.tocsc(), p.b
    if entrant == "saddlekit":
        from saddlekit import solve

        x, y = p.fields.values()
        H, A, C = p.K[x, x], p.K[y, x], -p.K[y, y]
        options = p.structure[p.primal[0]]._asdict() | (recipes.MULTIGRID if multigrid else {})
        with meter.running():
            result = solve(H, A, b[x], b[y], C=C if C.nnz else None, rtol=recipes.RTOL, **options)
        z, steps, note = result.z, result.iterations, str(result.method)
    else:
        with meter.running():
            z, steps, note = spsolve(K, b), 1, ""
    residual = float(np.linalg.norm(b - K @ z) / np.linalg.norm(b))
    return Run(verdict(residual), meter.seconds, steps, residual, [meter.memory], note)


def on_petsc(entrant: str, paths: list[str], limit: float, multigrid: bool = False) -> Run:
    """Solve problems that differ in H's values and in the loads, with one KSP."""
    from mpi4py import MPI
    from petsc4py import PETSc

    world, meter, p = MPI.COMM_WORLD, Meter(limit), load(paths[0])
    ours = recipes.is_ours(entrant)
    if not recipes.applies(entrant, p):
        return Run("skipped")
    options = recipes.options(entrant, world.size, lambda: penalty(p))
    if multigrid:
        options += recipes.flags(recipes.MULTIGRID)

    def overdue(*_: Any) -> int:
        late = world.allreduce(time.perf_counter() > meter.deadline, MPI.LOR)
        return PETSc.KSP.ConvergedReason.DIVERGED_MAX_IT if late else 0

    steps, worst, kept = 0, 0.0, None
    with options_database(options):
        for path in paths:
            K, b, mass = operands(load(path), entrant, options)
            if kept is None:
                kept = K, mass
                ksp = PETSc.KSP().create()
                ksp.setOperators(K)
                ksp.setFromOptions()
                if not ours:
                    ksp.addConvergenceTest(overdue)
                if mass:
                    ksp.getPC().setFieldSplitSchurPreType(
                        PETSc.PC.FieldSplitSchurPreType.USER, mass
                    )
            else:
                for new, old in zip((K, mass), kept, strict=True):
                    overwrite(old, new)
            z, r = b.duplicate(), b.duplicate()
            # A peer whose own residual has drifted from the true one may go on from there.
            for attempt in range(1 if ours else 3):
                ksp.setInitialGuessNonzero(attempt > 0)
                with meter.running(world.Barrier):
                    if recipes.splits_again(entrant) and not steps:
                        split_again(ksp.getPC(), p)
                    ksp.solve(b, z)
                steps += ksp.getIterationNumber()
                K.mult(z, r)
                r.axpy(-1, b)
                residual = float(np.nan_to_num(r.norm() / b.norm(), nan=np.inf))
                if residual <= recipes.RTOL or ksp.getConvergedReason() < 0:
                    break
            worst = max(worst, residual)
            if worst > recipes.RTOL:
                break
    seconds = world.allreduce(meter.seconds, MPI.MAX)
    status = "stopped" if worst > recipes.RTOL and seconds > limit else verdict(worst)
    note = f"KSP reason {ksp.getConvergedReason()}"
    if ours and status == "ok":
        note = str(ksp.getPythonContext().result.method)
    ksp.destroy()
    return Run(status, seconds, steps, worst, world.allgather(meter.memory), note)


def candidates(path: str) -> Run:
    """List the options and the predicted seconds of each of saddlekit's plans, in the note."""
    from saddlekit import diagnose

    plans = diagnose(load(path).to_petsc()[0], factorise=False).candidates
    return Run("ok", note=json.dumps({recipes.flags(plan.options): plan.cost for plan in plans}))


@contextmanager
def options_database(options: str) -> Iterator[None]:
    from petsc4py import PETSc

    database = PETSc.Options()
    database.insertString(options)
    yield
    for key in database.getAll():
        database.delValue(key)
    PETSc.garbage_cleanup()


def reply(run: Run) -> None:
    """Answer in one write, so that no other output can break into the line."""
    os.write(1, f"\n{REPLY}{json.dumps(asdict(run))}\n".encode())


@contextmanager
def loading() -> Iterator[list[bool]]:
    """Record in a list whether a block imported a module, or made numba load or compile code."""
    from numba.core.event import install_recorder

    modules, loaded = len(sys.modules), []
    with install_recorder("numba:compiler_lock") as recorder:
        yield loaded
    loaded.append(bool(recorder.buffer) or len(sys.modules) > modules)


def serve(backend: str, small: str) -> None:
    """Answer jobs until the input ends. An exception is answered too, and ends the process."""
    solve, rank, share, anywhere = on_scipy, 0, lambda line: line, any
    if backend == "petsc":
        from mpi4py.MPI import COMM_WORLD as world

        solve, rank, share = on_petsc, world.rank, world.bcast
        anywhere = lambda flags: any(world.allreduce(flags))

    @cache
    def warm_up(entrant: str) -> None:
        solve(entrant, [small], PATIENCE)
        if entrant == "saddlekit":
            solve(entrant, [small], PATIENCE, multigrid=True)

    def timed(entrant: str, paths: list[str], limit: float) -> Run:
        if entrant == CANDIDATES:
            return candidates(paths[0])
        warm_up(entrant.split()[0])
        if not recipes.is_ours(entrant):
            return solve(entrant, paths, limit)
        with loading() as loaded:
            run = solve(entrant, paths, limit)
        return solve(entrant, paths, limit) if anywhere(loaded) else run

    while line := share(sys.stdin.readline() if rank == 0 else None):
        signal.alarm(PATIENCE)
        try:
            run = timed(**json.loads(line))
        except Exception as error:
            cause = traceback.format_exception_only(error.__cause__ or error)
            reply(Run("error", note=" ".join("".join(cause).split())[:1000]))
            raise
        signal.alarm(0)
        if rank == 0:
            reply(run)


if __name__ == "__main__":
    serve(*sys.argv[1:])
