"""Rank counts, collective failure and shared fixtures.

``pytest`` runs the tests meant for one rank, and ``mpiexec -n N python -m pytest`` those whose
``@pytest.mark.parallel([1, 2, 3])`` names N. Put that mark on functions, not on modules.
A test that needs PETSc carries ``@pytest.mark.petsc`` or asks for a fixture that needs it.
"""

import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import hypothesis
import numpy as np
import pytest

from support.job import HAVE_PETSC, RANKS

if HAVE_PETSC:
    from mpi4py import MPI

    VERDICTS = MPI.COMM_WORLD.Dup()  # never matches a collective that a test has left open

PATIENCE = 15  # seconds for which a rank that has failed waits for the others

# Every rank must draw the same examples, and none may give up on the clock.
hypothesis.settings.register_profile(
    "saddlekit",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("saddlekit")


def rank_counts(item):
    """The numbers of ranks that a test is meant for."""
    if count := getattr(item, "callspec", None) and item.callspec.params.get("_nprocs"):
        return [count]  # mpi-pytest has made one test for each count
    mark = item.get_closest_marker("parallel")
    if mark is None:
        return [1]
    return np.atleast_1d(mark.args[0] if mark.args else mark.kwargs["nprocs"])


@pytest.hookimpl(trylast=True)
def pytest_configure(config):
    if RANKS > 1 and VERDICTS.rank > 0:  # rank 0 reports for all
        config.get_terminal_writer()._file = Path(os.devnull).open("w")  # noqa: SIM115


def pytest_collection_modifyitems(config, items):
    """Keep the tests meant for this job's size, so that mpi-pytest never launches a job."""
    config.hook.pytest_deselected(items=[i for i in items if RANKS not in rank_counts(i)])
    items[:] = [i for i in items if RANKS in rank_counts(i)]
    for item in items:  # so that `-k petsc` finds the tests whose fixtures may need it
        if {"PETSc", "launch"} & set(item.fixturenames):
            item.extra_keyword_matches.add("petsc")


def pytest_sessionfinish(session):
    """A selection may hold no test for this many ranks, which mpiexec would report as a crash."""
    if RANKS > 1 and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
        session.exitstatus = pytest.ExitCode.OK


def require_petsc():
    if not HAVE_PETSC:
        pytest.skip("needs petsc4py and mpi4py")


def pytest_runtest_setup(item):
    if item.get_closest_marker("petsc"):
        require_petsc()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Fail on all ranks if one fails; end the job if the others are stuck waiting for it."""
    report = yield
    if RANKS == 1:
        return report
    failure = f"[rank {VERDICTS.rank}] {report.longreprtext}" if report.failed else ""
    arrived, deadline = VERDICTS.Ibarrier(), time.monotonic() + PATIENCE
    while not arrived.Test():
        if failure and time.monotonic() > deadline:
            print(f"\nFAILED {item.nodeid}, leaving the other ranks waiting", file=sys.stderr)
            print(failure, file=sys.stderr, flush=True)
            time.sleep(1)  # MPICH's launcher drops output that it has not yet forwarded
            MPI.COMM_WORLD.Abort(1)
        time.sleep(1e-4)
    first = next(filter(None, VERDICTS.allgather(failure)), None)
    if first and not failure:
        report.outcome, report.longrepr = "failed", first
    return report


@pytest.fixture(scope="session")
def PETSc():
    """The module ``petsc4py.PETSc``."""
    require_petsc()
    from petsc4py import PETSc

    return PETSc


@pytest.fixture
def petsc_options(PETSc):
    """Set options until the test ends, from ``"-a 1 -b"`` or ``{"a": 1, "b": None}``."""
    database = PETSc.Options()
    before = database.getAll()

    def insert(options):
        if isinstance(options, str):
            database.insertString(options)
        else:
            for key, value in options.items():
                database.setValue(key, value)

    yield insert
    after = database.getAll()
    for key in after.keys() - before.keys():
        database.delValue(key)
    insert({key: value for key, value in before.items() if after.get(key) != value})


@pytest.fixture
def shared_path(tmp_path):
    """A temporary directory that is the same on every rank."""
    return VERDICTS.bcast(tmp_path) if RANKS > 1 else tmp_path


@pytest.fixture(scope="session")
def launch(pytestconfig):
    """Run a command: ``launch([sys.executable, "app.py"], ranks=2)`` gives a CompletedProcess.

    With ``ranks`` it runs under mpiexec, and the test is skipped if there is no PETSc. The test
    fails after ``timeout`` seconds, and on a nonzero status unless ``check=False``. ``env`` adds
    to the environment. Use it from serial tests only.
    """
    paths = [*map(str, pytestconfig.getini("pythonpath")), os.environ.get("PYTHONPATH")]
    pythonpath = os.pathsep.join(filter(None, paths))

    def run(command, ranks=None, *, timeout=120, check=True, cwd=None, env=None):
        if ranks:
            require_petsc()
            command = ["mpiexec", "-n", ranks, *command]
        command = [str(word) for word in command]
        # os.environ, unlike the inherited environment, lacks the variables that MPI_Init set,
        # which would make the child take itself for a part of this job.
        env = {**os.environ, "PYTHONPATH": pythonpath, **(env or {})}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=cwd, env=env, text=True, **pipes) as process:
            try:
                out, err = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                process.terminate()  # mpiexec ends its ranks on SIGTERM, but cannot on SIGKILL
                try:
                    out, err = process.communicate(timeout=10)
                finally:
                    process.kill()
                pytest.fail(f"{shlex.join(command)} took over {timeout} s\n{out}\n{err}")
        if check and process.returncode:
            pytest.fail(f"{shlex.join(command)} exited with {process.returncode}\n{out}\n{err}")
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    return run
