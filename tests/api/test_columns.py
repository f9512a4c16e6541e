"""Many right-hand sides in one call, against known solutions."""

import numpy as np
import pytest
import scipy.sparse as sp

import saddlekit
from saddlekit import gallery
from support.routes import BACKENDS, mat, share, whole

on_ranks = pytest.mark.parallel([1, 2])
on_both = pytest.mark.parametrize("route", BACKENDS)


def operands(route, K, B):
    if route == "scipy":
        return K, B
    from petsc4py import PETSc

    from saddlekit.linalg.petsc.bridge import to_dense

    return mat(K), to_dense(B[share(len(B))], PETSc.COMM_WORLD)


def gathered(Z):
    if isinstance(Z, np.ndarray):
        return Z
    return np.vstack(Z.getComm().tompi4py().allgather(Z.getDenseArray()))


def solutions(size, count):
    """Columns of very different sizes, one of which is zero."""
    rng = np.random.default_rng(0)
    return rng.standard_normal((size, count)) * np.r_[1, 0, 10 ** rng.uniform(-9, 9, count - 2)]


def assert_columns_match(found, Z):
    errors = np.linalg.norm(gathered(found) - Z, axis=0)
    assert (errors <= 1e-5 * np.linalg.norm(Z, axis=0)).all()


@on_ranks
@on_both
@pytest.mark.parametrize(
    ("family", "keywords"),
    [
        ("stokes2d", {"schur": "scaled", "h_solver": "amg"}),
        ("stokes2d", {"schur": "fitted", "h_solver": "adaptive"}),
        ("stokes2d", {"method": "direct"}),
        ("darcy2d", {}),
        ("control2d", {"schur": "control", "s_solver": "amg"}),
        ("tied3d", {"method": "augmented", "h_solver": "amg"}),
    ],
)
def test_a_batch_does_most_of_the_work_for_every_column(route, family, keywords):
    K = gallery.build(family, 4000).K
    Z = solutions(K.shape[0], 6)
    result = saddlekit.solve_assembled(*operands(route, K, K @ Z), **keywords)
    assert_columns_match(result.z, Z)
    assert np.array_equal(whole(result.columns[3].z), gathered(result.z)[:, 3])
    assert result.residual == max(column.residual for column in result.columns) <= 1e-8
    # The second entry of a history is where the batch has left that column.
    assert all(column.history[1][1] < 1e-6 for column in result.columns[2:])
    assert len({column.history[1][0] for column in result.columns[2:]}) == 1


@on_ranks
@on_both
@pytest.mark.parametrize("transpose", [False, True])
def test_signs_dirichlet_rows_and_a_plan_that_takes_no_batch(route, transpose):
    p = gallery.build("stokes2d", 1000)
    K = sp.lil_array(sp.diags_array(np.r_[np.ones(p.f.size), -np.ones(p.g.size)]) @ p.K)
    K[[3, 40]] = 0
    K[[3, 40], [3, 40]] = 1
    K, Z = sp.csr_array(K), solutions(p.b.size, 11)
    for method in ("auto", "nullspace"):
        given = operands(route, K, (K.T if transpose else K) @ Z)
        result = saddlekit.solve_assembled(*given, method=method, transpose=transpose)
        assert_columns_match(result.z, Z)


@on_ranks
@on_both
def test_one_inconsistent_column_fails_the_call_and_spares_the_others(route):
    p = gallery.build("stokes2d", 1000)
    A = sp.vstack([p.A, p.A[[0]]])
    K = sp.block_array([[p.H, A.T], [A, None]], format="csr")
    B = K @ np.random.default_rng(0).standard_normal((K.shape[0], 7))
    B[-1, 4] += 1
    with pytest.raises(saddlekit.ConvergenceError, match="1 of 7 columns failed; column 4") as e:
        saddlekit.solve_assembled(*operands(route, K, B))
    assert [c.converged for c in e.value.result.columns] == [j != 4 for j in range(7)]
    residuals = np.linalg.norm(B - K @ gathered(e.value.result.z), axis=0)
    assert (np.delete(residuals, 4) < 1e-8 * np.linalg.norm(B[:, 0])).all()


def test_one_g_serves_all_columns_of_f_and_other_counts_are_refused():
    p = gallery.build("stokes2d", 500)
    F = np.random.default_rng(0).standard_normal((p.f.size, 3))
    result = saddlekit.solve(p.H, p.A, F, g := np.ones(p.g.size))
    expected = np.linalg.solve(p.K.toarray(), np.vstack([F, np.tile(g, (3, 1)).T]))
    assert_columns_match(result.z, expected)
    assert saddlekit.solve(p.H, p.A, F, g, guess=expected).iterations <= 1
    with pytest.raises(saddlekit.InputError, match="g has 2 columns, and should have 3"):
        saddlekit.solve(p.H, p.A, F, np.ones((p.g.size, 2)))
