"""The command on complex files: on a complex PETSc, on a real one, and without any."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from saddlekit import files
from support.command import SYSTEM, N, P, Z, assert_solution
from support.job import COMPLEX_PETSC, RANKS
from support.routes import world

H, A, B = P.H + 3j * sp.diags_array(P.H.diagonal()), (1 + 2j) * P.A, P.b + 1j * P.b[::-1]


@pytest.fixture
def solve(run):
    if RANKS == 1 or world().rank == 0:
        samples = {"Hc": H, "Ac": A, "bc": B[:, None], "fc": B[:N, None], "gc": B[N:, None]}
        for name, array in samples.items():
            scipy.io.mmwrite(f"{name}.mtx", array)
    return lambda line: run(f"solve {line}")


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize(
    ("line", "above"),
    [
        ("--H Hc.mtx --A Ac.mtx --f fc.mtx --g gc.mtx", A.T),
        ("--H Hc.mtx --A Ac.mtx --f fc.mtx --g gc.mtx --conjugate", A.T.conj()),
        ("--row Hc.mtx,Ac.mtx^H --row Ac.mtx,0 --rhs bc.mtx", A.T.conj()),
    ],
    ids=["blocks", "conjugate", "grid"],
)
def test_complex_files(solve, line, above):
    status, out, error = solve(f"{line} -o z.mtx")
    if RANKS > 1 and not COMPLEX_PETSC:
        assert status == 2 and "Hc.mtx is complex" in error and "complex build" in error
        return
    assert status == 0 and ("on PETSc" if COMPLEX_PETSC else "on scipy") in out
    K = sp.block_array([[H, above], [A, None]]).toarray()
    assert_solution("z.mtx", np.linalg.solve(K, B))


@pytest.mark.petsc
@pytest.mark.skipif(COMPLEX_PETSC, reason="needs a real PETSc")
@pytest.mark.parametrize("flag", ["--backend petsc", "-ksp_rtol 1e-6"])
def test_a_real_petsc_that_is_asked_for_is_not_left(solve, flag):
    status, _, error = solve(f"K.mtx --rhs bc.mtx {flag}")
    assert status == 2 and "bc.mtx is complex" in error


@pytest.mark.parallel([1, 2])
def test_a_real_system_has_a_real_answer_on_any_build(solve):
    assert solve(f"{SYSTEM} -o z.npy")[0] == 0
    assert files.read_vector("z.npy").dtype == float
    assert_solution("z.npy", Z)
