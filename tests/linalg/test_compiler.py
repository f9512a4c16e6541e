"""When kernels are compiled, and what they survive. Each case needs a process of its own."""

import sys

import pytest

# One small kernel stands for all: the package's own would take many seconds to compile.
PROGRAM = """
import os
import numpy as np
from saddlekit.linalg import compiler
from saddlekit.linalg.compiler import Csr
compiler._KERNELS.clear()

@compiler.Kernel
def last(rows: Csr):
    return rows[2][-1]

rows = np.zeros(1, np.uint32), np.zeros(1, np.uint32), np.array([7.0])
assert last(rows) == 7
stats = getattr(last.compiled_for(rows), "stats", None)
os.write(1, b"loaded " if stats and stats.cache_hits else b"compiled ")
"""


@pytest.fixture
def run(launch, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(ranks=None):
        env = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return sorted(
            launch([sys.executable, tmp_path / "program.py"], ranks, env=env).stdout.split()
        )

    return run


def test_importing_loads_neither_numba_nor_pyamg(launch):
    code = "import sys, saddlekit; print(*{'numba', 'pyamg', 'petsc4py'} & sys.modules.keys())"
    assert launch([sys.executable, "-c", code]).stdout.strip() == ""


def test_one_rank_compiles_for_all(run):
    assert run(ranks=3) == ["compiled", "loaded", "loaded"]


@pytest.mark.parametrize("suffix", ["nbi", pytest.param("nbc", marks=pytest.mark.slow)])
def test_a_truncated_cache_is_mended(run, tmp_path, suffix):
    run()
    (file,) = tmp_path.rglob(f"*last*.{suffix}")
    file.write_bytes(file.read_bytes()[:40])
    assert run() + run() == ["compiled", "loaded"]


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_is_done_without(run, tmp_path):
    run()
    (file,) = tmp_path.rglob("*last*.nbi")
    file.unlink()
    file.mkdir()  # which, unlike a permission, stops root too
    assert run() == ["compiled"]


def test_a_solve_works_without_compilation(launch):
    code = (
        "import saddlekit, saddlekit.gallery as g; p = g.build('stokes2d', 700); "
        "r = saddlekit.solve(p.H, p.A, p.f, p.g, method='schur', h_solver='amg'); "
        "print(abs(p.K @ r.z - p.b).max() / abs(p.b).max())"
    )
    done = launch([sys.executable, "-c", code], env={"NUMBA_DISABLE_JIT": "1"})
    assert float(done.stdout) < 1e-6 and not done.stderr
