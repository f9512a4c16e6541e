"""Naming fields, and systems in files that store half of a matrix or nothing at all."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from support.command import BLOCKS, ORDER, SYSTEM, M, N, P, Z, assert_solution
from support.job import RANKS
from support.petsc_files import petsc_mat, view_as_sbaij

LABELS = np.where(ORDER >= N, "pressure", "velocity")
STRIDES = f"ux=0:{N}:3,uy=1:{N}:3,uz=2:{N}:3,pressure={N}:"
C = sp.diags_array([-0.01, 0.03, -0.01], offsets=[-1, 0, 1], shape=(M, M))


def write(name, content):
    """Write a file from rank 0. The command begins with a barrier."""
    if RANKS > 1:
        from mpi4py import MPI

        if MPI.COMM_WORLD.rank:
            return
    content(name) if callable(content) else Path(name).write_text(content)


@pytest.mark.parallel([1, 2, 3])
@pytest.mark.parametrize(
    ("system", "name", "exact"),
    [
        (f"{SYSTEM} --fields velocity=0:{N},pressure={N}:", "pressure", Z),
        (f"{SYSTEM} --fields {STRIDES}", "uy", Z),
        (f"{SYSTEM} --fields {STRIDES} --multipliers pressure", "uz", Z),
        (f"{SYSTEM} --fields u=:9,pressure={N}:,u=9:{N}", "pressure", Z),
        ("mixed.mtx --rhs mixed_b.mtx --fields labels.csv", "velocity", Z[ORDER]),
        ("mixed.mtx --rhs mixed_b.mtx --fields numbers.txt --multipliers 1", "y holds 1", Z[ORDER]),
        ("mixed.mtx --rhs mixed_b.mtx --fields mask.mtx", "y holds 1", Z[ORDER]),
    ],
    ids=range(7),
)
def test_fields(run, system, name, exact):
    write("labels.csv", "\n".join(["field", *LABELS]))
    write("numbers.txt", lambda file: np.savetxt(file, ORDER >= N))
    status, report, _ = run(f"solve {system} --method schur --rtol 1e-11 -o z.npy --json")
    assert (status, name in str(report["choices"])) == (0, True)
    assert_solution("z.npy", exact)
    status, report, _ = run(f"inspect {system} --json")
    assert (status, report["m"], name in str(report["recognised"])) == (0, M, True)


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (f"{SYSTEM} --fields u=0:10,p=9:", "row 9 is in both u and p"),
        (f"{SYSTEM} --fields u=0:10,p=11:", "row 10 is in no field"),
        (f"{SYSTEM} --fields u=0:10,p=10:9999", "some of the rows 0 to"),
        (f"{SYSTEM} --fields u=0::0", "some of the rows 0 to"),
        (f"{SYSTEM} --fields u=0-10,p=10:", "'u=0-10' is not NAME=START:STOP"),
        (f"{SYSTEM} --fields 0:10,10:", "'0:10' is not NAME="),
        (f"{SYSTEM} --fields missing.txt", "No such file"),
        (f"{SYSTEM} --fields rows.mtx", f"it has {M} labels"),
        (f"{SYSTEM} --fields b.mtx", "a word or a whole number"),
        (f"{SYSTEM} --fields {STRIDES} --multipliers p", "the fields are ux, uy, uz, pressure"),
        (f"{SYSTEM} --fields mask.mtx -o mask.mtx", "is an input"),
        (f"{BLOCKS} --fields u=0:", "goes with K"),
    ],
)
def test_bad_fields(run, words, cause):
    status, _, err = run(f"solve {words}")
    assert (status, cause in err) == (2, True), err


@pytest.mark.petsc
@pytest.mark.parallel([1, 2, 3])
@pytest.mark.parametrize("block_size", [1, 2, 4])
def test_half_of_k_without_constraint_rows_is_completed(run, block_size):
    view_as_sbaij(P.K, block_size, "K.dat")
    assert run("solve K.dat --rhs b.mtx --rtol 1e-11 -o z.npy")[0] == 0
    assert_solution("z.npy", Z)


@pytest.mark.petsc
@pytest.mark.parallel([1, 2, 3])
@pytest.mark.parametrize(
    "system",
    [
        "K.dat --rhs b.mtx",
        "--H H.dat --C chain.mtx --A A.mtx --f f.mtx --g g.mtx",
        "--H H.mtx --C C.dat --A A.mtx --f f.mtx --g g.mtx",
    ],
)
def test_ambiguous_half_is_solved_once_declared(run, system):
    K = sp.block_array([[P.H, P.A.T], [P.A, -C]])
    write("chain.mtx", lambda file: scipy.io.mmwrite(file, C))
    view_as_sbaij(K, 2, "K.dat")
    view_as_sbaij(P.H, 3, "H.dat")
    view_as_sbaij(C, 1, "C.dat")
    status, _, err = run(f"solve {system}")
    assert (status, "--sbaij" in err) == (2, True)
    assert run(f"solve {system} --sbaij --rtol 1e-11 -o z.npy")[0] == 0
    assert_solution("z.npy", np.linalg.solve(K.toarray(), P.b))


def test_triangular_block_is_taken_as_it_is_once_declared(run):
    H = sp.triu(P.H)
    Path("H.dat").write_bytes(petsc_mat(H))
    line = "solve --H H.dat --A A.mtx --f f.mtx --g g.mtx --triangular --rtol 1e-11 -o z.npy"
    assert run(line)[0] == 0
    K = sp.block_array([[H, P.A.T], [P.A, None]])
    assert_solution("z.npy", np.linalg.solve(K.toarray(), P.b))


@pytest.mark.parallel([1, 2])
def test_no_constraints(run):
    write("none.mtx", f"%%MatrixMarket matrix coordinate real general\n0 {N} 0\n")
    write("empty.mtx", "%%MatrixMarket matrix array real general\n0 1\n")
    assert run("solve --H H.mtx --A none.mtx --f f.mtx --g empty.mtx --rtol 1e-11 -o z.npy")[0] == 0
    assert_solution("z.npy", np.linalg.solve(P.H.toarray(), P.f))


@pytest.mark.parallel([1, 2])
def test_a_grid_of_blocks(run):
    rows = "--row H.mtx,A.mtx^T,0 --row A.mtx,0,-I --row 0,-I,C.mtx"
    I = sp.eye_array(M)
    K = sp.block_array([[P.H, P.A.T, None], [P.A, None, -I], [None, -I, 0.1 * I]])
    exact = np.r_[Z, np.ones(M)]
    write("long.txt", lambda file: np.savetxt(file, K @ exact))
    assert run(f"solve {rows} --rhs long.txt --rtol 1e-12 -o z.npy")[0] == 0
    assert_solution("z.npy", exact)
    status, report, _ = run(f"inspect {rows} --json")
    assert (status, report["inertia"]) == (0, {"positive": N + M, "negative": M, "zero": 0})


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("--row H.mtx,A.mtx --row A.mtx,0", "is it transposed?"),
        ("--row H.mtx,A.mtx^T --row A.mtx", "needs as many blocks"),
        ("--row H.mtx,0 --row 0,I", "no file gives the size of row 1"),
        ("K.mtx --row H.mtx", "either"),
    ],
)
def test_a_bad_grid(run, rows, cause):
    status, _, error = run(f"inspect {rows}")
    assert status == 2 and cause in error
