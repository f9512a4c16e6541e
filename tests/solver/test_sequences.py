"""What is kept from one K to the next, and that the answers do not suffer."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

import saddlekit
from saddlekit import gallery
from saddlekit.solver.trial import tried
from support import disguises as d
from support import elements
from support.routes import BACKENDS, mat, plugin, through, vec, whole

on_ranks = pytest.mark.parallel([1, 2])
on_both = pytest.mark.parametrize("route", BACKENDS)


def results(route, cases, **keywords):
    """Each case's result from one solver, which must have found the known z."""
    matrix, vector = (lambda v: v,) * 2 if route == "scipy" else (mat, vec)
    found = []
    with saddlekit.Solver.assembled(matrix(cases[0].K), **keywords) as solver:
        for k, case in enumerate(cases):
            if k:
                solver.update(K=matrix(case.K))
            found.append(solver.solve(vector(case.b)))
            assert np.linalg.norm(case.K @ whole(found[-1].z) - case.b) < 2e-8 * np.linalg.norm(
                case.b
            )
            assert case.error(whole(found[-1].z)) < 1e-5
    return found


def drifting(count):
    """Stokes flow whose matrix and solution both move smoothly."""
    p, cases = gallery.build("stokes2d", 5000), []
    first, second, third = np.random.default_rng(0).standard_normal((3, p.b.size))
    for t in 0.05 * np.arange(count):
        case = d.posed(sp.csr_array(p.H * (1 + t)), p.A)
        z = np.cos(t) * first + np.sin(t) * second + t**3 * third
        cases.append(replace(case, z=z, b=case.K @ z))
    return cases


@on_ranks
@on_both
def test_earlier_solutions_save_steps(route):
    cases = drifting(6)
    with_them, without = (results(route, cases, recycle=flag) for flag in (True, False))
    assert with_them[0].iterations == without[0].iterations
    assert with_them[-1].iterations < 0.6 * without[-1].iterations


@on_ranks
@on_both
def test_unrelated_solutions_cost_no_steps(route):
    p = gallery.build("stokes2d", 5000)
    cases = [d.posed(p.H, p.A, seed=seed) for seed in range(3)]
    steps = [[r.iterations for r in results(route, cases, recycle=flag)] for flag in (True, False)]
    assert steps[0] == steps[1]


@on_ranks
@on_both
@pytest.mark.parametrize("zeros_first", [False, True])
def test_an_entry_that_becomes_zero_keeps_the_symbolic_phase(route, zeros_first):
    p = gallery.build("stokes2d", 1500)

    def without(start):
        H = sp.triu(p.H, 1, "csr")
        H.data[start::200] = 0
        return d.posed(sp.csr_array(H + H.T + sp.diags_array(1.1 * p.H.diagonal())), p.A)

    cases = [without(0)] * zeros_first + [d.posed(p.H, p.A), without(1), without(2)]
    found = results(route, cases, method="direct", lag=False)
    assert all("reused" in result.summary() for result in found[-2:])


@on_ranks
@on_both
def test_another_pattern_is_analysed_afresh(route):
    p = gallery.build("stokes2d", 1500)
    order = np.random.default_rng(0).permutation(p.f.size)
    cases = [d.posed(p.H, p.A), d.posed(p.H[order][:, order], p.A[:, order])]
    assert "reused" not in results(route, cases, method="direct", lag=False)[1].summary()


@on_ranks
@pytest.mark.petsc
def test_a_sequence_stops_factorising_when_the_contrast_goes():
    hard, easy = (gallery.build("sinkers2d", 20_000, contrast=c) for c in (1e6, 1.0))
    found = results("api", [d.posed(p.H, p.A) for p in (hard, easy)], rtol=1e-11)
    assert [result.method for result in found] == ["direct", "schur"]


def through_the_pc(cases, trials):
    """Solve each case with one host KSP; return the count of trials after each, and the KSP."""
    ksp, counts = plugin("pc", mat(cases[0].K), 1e-9), []
    for case in cases:
        ksp.setOperators(mat(case.K))
        assert case.error(through(ksp, vec(case.b)).z) < 1e-5
        counts.append(len(trials))
    return counts, ksp


@pytest.fixture
def trials():
    """A list that grows with each trial solve."""
    seen = []
    sys.setprofile(
        lambda frame, event, _: (
            event == "call" and frame.f_code is tried.__code__ and seen.append(1)
        )
    )
    yield seen
    sys.setprofile(None)


@on_ranks
@pytest.mark.petsc
def test_a_pc_makes_one_trial_while_k_changes_little(trials):
    cases = drifting(3)
    p = gallery.build("stokes2d", 5000)
    shifted = d.posed(sp.csr_array(p.H + 3 * sp.diags_array(p.H.diagonal())), p.A)
    assert through_the_pc([*cases, shifted], trials)[0] == [1, 1, 1, 2]


@on_ranks
@pytest.mark.petsc
def test_a_pc_takes_over_when_its_plan_no_longer_suits(trials, shared_path):
    """A small shift makes H indefinite, which hardly changes K and ruins multigrid."""
    from support.plugins import viewed

    H, A, _ = elements.channel(24, 1e-9)
    H = sp.csr_array((H + H.T) / 2e9)
    cases = [d.posed(sp.csr_array(H - s * sp.diags_array(H.diagonal())), A) for s in (0, 0.1)]
    counts, ksp = through_the_pc(cases, trials)
    assert counts == [1, 1] and "K had changed" in viewed(ksp, shared_path)
