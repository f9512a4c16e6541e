"""The inertia against dense eigenvalues, and its correction."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import spsolve

import saddlekit
from saddlekit import gallery
from support import disguises as d
from support.programs import dense_inertia, in_any_units, nonconvex
from support.routes import BACKENDS, mat, plugin, through, vec, whole

on_ranks = pytest.mark.parallel([1, 2])
on_both = pytest.mark.parametrize("route", BACKENDS)


def solver_for(route, case, **keywords):
    K = case.K if route == "scipy" else mat(case.K)
    return saddlekit.Solver.assembled(K, np.flatnonzero(case.multipliers), **keywords)


def solved(route, solver, b):
    return solver.solve(b if route == "scipy" else vec(b))


@on_ranks
@on_both
@pytest.mark.parametrize(
    "seeds", [range(25), pytest.param(range(25, 560), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_the_counts_are_those_of_dense_eigenvalues(route, seeds):
    wrong, clear = {}, [seed for seed in seeds if dense_inertia(nonconvex(seed).K)]
    assert len(clear) > 0.9 * len(seeds)
    for seed in clear:
        case = nonconvex(seed)
        with solver_for(route, in_any_units(case, seed), gather=seed % 2) as solver:
            if (counts := solver.inertia()) != dense_inertia(case.K):
                wrong[seed] = counts, dense_inertia(case.K)
    assert not wrong


def shifted_flow(cells, shift, dependent=0):
    """Flow in a channel with H − shift, whose inertia is too large for the dense last resort."""
    H, A = d.channel(cells)
    A = sp.vstack([A, A[:dependent] + A[1 : dependent + 1]])
    return d.posed(H - shift * sp.eye_array(H.shape[0]), A)


@on_ranks
@on_both
def test_a_large_indefinite_and_singular_k_is_counted_as_its_blocks_are(route):
    small = shifted_flow(8, 1.3, dependent=2)
    copies = 3200 // small.b.size + 1
    K = sp.block_diag([small.K] * copies, format="csr")
    with saddlekit.Solver.assembled(K if route == "scipy" else mat(K)) as solver:
        assert solver.inertia() == tuple(copies * np.array(dense_inertia(small.K)))


@on_ranks
@on_both
@pytest.mark.parametrize("family", ["stokes2d", "darcy3d", "tied3d", "magnetostatics3d", "closed"])
def test_the_structure_needs_no_factorisation(route, family):
    p = None if family == "closed" else gallery.build(family, 3500)
    case = d.posed(p.H, p.A) if p else d.posed(*d.cavity(34))
    n, m, zero = np.sum(~case.multipliers), np.sum(case.multipliers), p is None
    assert solver_for(route, case, factorise=False).inertia() == (n, m - zero, zero)


@on_ranks
@on_both
@pytest.mark.parametrize(("shift", "dependent"), [(0.1, 0), (0.0, 1)])
def test_what_the_structure_does_not_prove_is_not_guessed(route, shift, dependent):
    case = shifted_flow(34, shift, dependent)
    with pytest.raises(saddlekit.SetupError, match="needs a factorisation of K"):
        solver_for(route, case, factorise=False).inertia()


@on_both
@pytest.mark.parametrize("method", ["direct", "schur"])
def test_the_signs_are_the_callers(route, method):
    case = shifted_flow(6, 0.0)
    K = sp.block_diag([-case.K, sp.diags_array([2.0, -1.0, 5.0, 0.0])], format="csr")
    solver = saddlekit.Solver.assembled(K if route == "scipy" else mat(K), method=method)
    assert solver.inertia() == dense_inertia(K) == saddlekit.diagnose(K).inertia


def test_an_unsymmetric_k_has_none():
    case = d.by_block(shifted_flow(6, 0.0), 1, -1)
    with pytest.raises(saddlekit.InputError, match="not symmetric"):
        solver_for("scipy", case).inertia()
    assert saddlekit.diagnose(case.K).inertia is None


def with_shifts(case, shifts):
    return case.K + sp.diags_array(np.where(case.multipliers, -shifts.c, shifts.h))


@on_ranks
@on_both
@pytest.mark.parametrize("seed", range(8))
def test_correction_finds_small_shifts_and_solves_with_them(route, seed):
    case = nonconvex(seed)
    n, m = np.sum(~case.multipliers), np.sum(case.multipliers)
    result = solved(route, solver_for(route, case, correction="inertia"), case.b)
    K, (h, c) = with_shifts(case, result.shifts).toarray(), result.shifts
    assert result.inertia == (n, m, 0) and np.sum(np.linalg.eigvalsh(K) > 0) == n
    assert np.linalg.norm(K @ whole(result.z) - case.b) < 1e-6 * np.linalg.norm(case.b)
    smaller = with_shifts(case, saddlekit.Shifts(h / 101, c)).toarray()
    assert c <= 1e-6 and (h <= 1e-4 or np.sum(np.linalg.eigvalsh(smaller) > 1e-12) < n)


@on_ranks
@on_both
def test_correction_follows_the_schedule_on_one_symbolic_phase(route):
    H, A = d.channel(8)
    Z = scipy.linalg.null_space(A.toarray())
    least = np.linalg.eigvalsh(Z.T @ H @ Z)[0]
    cases = [d.posed(H - (least + lack) * sp.eye_array(H.shape[0]), A) for lack in (0.5, 0.2, -0.1)]
    cases.append(d.posed(H - (least + 0.2) * sp.eye_array(H.shape[0]), A))
    solver, shifts = solver_for(route, cases[0], correction="inertia"), []
    for case in cases:
        solver.update(K=case.K if route == "scipy" else mat(case.K))
        result = solved(route, solver, case.b)
        shifts.append(result.shifts.h)
        assert route == "scipy" or "symbolic phase reused" in result.summary()
    # The first K has been seen twice: 1e-4, 1e-2 and 1; then a third of that, times 8.
    assert shifts == pytest.approx([8 / 3, 8 / 9, 0, 8 / 27])


@on_ranks
@on_both
def test_the_curvature_test_gives_a_descent_step_without_factors(route):
    convex, b = shifted_flow(34, 0.0), 1.0
    for _ in range(3):  # towards the lowest mode on null(A), which the shift then makes negative
        b = ~convex.multipliers * spsolve(convex.K.tocsc(), ~convex.multipliers * b)
    case = shifted_flow(34, 1.2 * b @ convex.K @ b / (b @ b))
    plain = spsolve(case.K.tocsc(), b)
    assert plain @ b < 0  # Newton's step goes uphill
    result = solved(route, solver_for(route, case, correction="curvature", factorise=False), b)
    z = whole(result.z)
    assert z @ b > 0 and 0 < result.shifts.h <= 1 and result.method != "direct"
    assert np.linalg.norm(with_shifts(case, result.shifts) @ z - b) < 1e-7 * np.linalg.norm(b)


@on_ranks
@pytest.mark.petsc
@pytest.mark.parametrize("route", ["ksp", "pc"])
def test_the_plugins_report_it_to_python_and_to_c(route, petsc_options):
    case = shifted_flow(8, 1.3)
    petsc_options("-saddle_inertia")
    ksp = plugin(route, K := mat(case.K))
    ksp.setUp()
    context = (ksp if route == "ksp" else ksp.getPC()).getPythonContext()
    composed = tuple(K.query("saddle_inertia").getIndices())
    assert context.inertia() == composed == dense_inertia(case.K)


@on_ranks
@pytest.mark.petsc
def test_the_ksp_plugin_corrects_it_and_the_pc_refuses_to(petsc_options):
    case = shifted_flow(8, 1.3)
    petsc_options("-saddle_correction inertia")
    z, result, *_ = through(plugin("ksp", K := mat(case.K)), vec(case.b))
    assert result.shifts == tuple(K.query("saddle_shifts").array_r) == (1, 0)
    assert np.linalg.norm(with_shifts(case, result.shifts) @ z - case.b) < 1e-7 * np.linalg.norm(z)
    assert "only the KSP plugin" in through(plugin("pc", K), vec(case.b)).error
