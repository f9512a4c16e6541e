"""The estimate of s_min against dense eigenvalues."""

import math
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp

from saddlekit import SetupError, gallery
from support.dense import Serial, everywhere, s_values, small, with_spectrum

both_forms = pytest.mark.parametrize("form", ["shifted", "plain"])


def assert_close_from_above(found, truth, factor=1.25):
    assert found.converged
    assert truth * (1 - 1e-4) <= found.value <= factor * truth
    assert 0.95 * found.value <= found.lower <= found.value


def with_dependent_rows(p, count):
    mix = np.vstack([np.eye(p.g.size), np.random.default_rng(0).standard_normal((count, p.g.size))])
    return replace(p, A=sp.csr_array(mix @ p.A), g=mix @ p.g)


@both_forms
@pytest.mark.parametrize("kappa_H", [10, 1e4])
@pytest.mark.parametrize("kappa_A", [1, 10, 1e2, 1e4])
@pytest.mark.parametrize(
    ("n", "m", "seed"),
    [
        *((12, 5, seed) for seed in range(12)),
        (300, 120, 0),
        *(pytest.param(12, 5, seed, marks=pytest.mark.slow) for seed in range(12, 200)),
        *(pytest.param(300, 120, seed, marks=pytest.mark.slow) for seed in range(1, 10)),
    ],
)
def test_the_model_family_is_estimated_from_above(n, m, seed, kappa_H, kappa_A, form):
    p = gallery.model(n, m, kappa_H, kappa_A, seed)
    found = Serial().smin(p, form=form)
    assert_close_from_above(found, s_values(p)[0], factor=1 / 0.95)
    assert found.form == form
    assert form == "plain" or found.steps <= 30


@everywhere
@both_forms
def test_value_and_steps_do_not_depend_on_the_ranks(on, form):
    p = small(n=60, m=25, kappa_A=100)
    here, serial = on.smin(p, form=form), Serial().smin(p, form=form)
    assert_close_from_above(here, s_values(p)[0])
    assert here.steps == serial.steps
    assert here.value == pytest.approx(serial.value, rel=1e-6)


@everywhere
@both_forms
@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize("shape", [{"kappa_A": 1e3}, {"n": 60, "m": 25}], ids=["12x5", "60x25"])
def test_dependent_constraints_give_the_smallest_nonzero_eigenvalue(on, form, count, shape):
    p = with_dependent_rows(small(**shape), count)
    assert_close_from_above(on.smin(p, form=form), s_values(p)[0])


@everywhere
def test_the_shifted_form_takes_a_singular_H(on):
    p = with_spectrum(small(kappa_A=1e3), [1, 0.01], [0, 1, 0.1])
    assert_close_from_above(on.smin(p), s_values(p)[0])


@everywhere
def test_the_plain_form_names_the_remedy_for_a_singular_H(on):
    p = replace(small(), H=sp.diags_array([0.0, 0.0, *[1.0] * 10]).tocsr())
    with pytest.raises(SetupError, match="use shifted"):
        on.smin(p, form="plain")


@everywhere
def test_no_s_is_finite_if_H_vanishes_on_a_complement_of_the_null_space(on):
    assert on.smin(with_spectrum(small(), [1, 0.1], [0])).value == math.inf


@everywhere
@both_forms
def test_an_indefinite_H_gives_magnitudes_and_a_gamma_that_makes_it_definite(on, form):
    p = with_spectrum(small(), [1, 0.1], [1, -1, 0.5, -0.01, 1])
    s = s_values(p)
    found = on.smin(p, form=form)
    assert_close_from_above(found, abs(s[0]))
    assert found.negative == pytest.approx(-s[s < 0][0], rel=0.25)
    gamma = on.solve(p, nu=0.03, weight="identity", smin_form=form).gamma
    assert np.linalg.eigvalsh((p.H + gamma * p.A.T @ p.A).toarray()).min() > 0


@everywhere
@both_forms
@pytest.mark.parametrize(("h", "a"), [(1e12, 1e-9), (1e-10, 1e8)])
def test_the_units_of_the_blocks_and_of_x_do_not_matter(on, form, h, a):
    p, D = small(kappa_A=1e3), sp.diags_array(np.geomspace(1e-4, 1e4, 12))
    scaled = replace(p, H=h * D @ p.H @ D, A=a * p.A @ D)
    assert_close_from_above(on.smin(scaled, form=form), s_values(p)[0] * a**2 / h)


@everywhere
def test_a_row_in_tiny_units_is_not_taken_for_a_dependent_one(on):
    p, units = small(), np.array([1, 1e-8, 1, 1, 1])
    scaled = replace(p, A=sp.csr_array(units[:, None] * p.A.toarray()))
    assert_close_from_above(on.smin(scaled), s_values(scaled)[0])


@everywhere
def test_dense_rows_are_estimated_too(on):
    p = with_spectrum(small(n=300, kappa_A=1e3), [1, 0.01], [0, 1, 0.1])
    assert_close_from_above(on.smin(p), s_values(p)[0])


@everywhere
def test_an_iterative_inner_solver_gives_the_same_estimate(on):
    p = gallery.build("stokes_mac", 400)
    assert_close_from_above(on.smin(p, h_solver="amg"), s_values(p)[0])


@both_forms
def test_an_estimate_that_is_cut_short_says_so_and_is_still_from_above(form):
    p = small(n=100, m=40, kappa_A=1e3)
    runs = [Serial().smin(p, form=form, max_steps=steps) for steps in (1, 2)]
    assert [(run.steps, run.converged) for run in runs] == [(1, False), (2, False)]
    assert runs[0].value > runs[1].value > s_values(p)[0]


def test_the_plain_form_owns_up_when_rounding_hides_s_min():
    p = small(kappa_H=1e9, kappa_A=1e5)
    found = Serial().smin(p, form="plain")
    is_right = found.lower <= s_values(p)[0] <= 1.001 * found.value
    assert is_right if found.converged else found.lower == 0
    assert Serial().smin(p).value == pytest.approx(s_values(p)[0], rel=0.05)


@everywhere
def test_a_sequence_is_warm_started(on):
    p = small(n=100, m=40, kappa_A=3)
    q = replace(p, H=p.H + 1e-3 * sp.eye_array(100))
    cold = on.solve(q, nu=0.03, weight="identity").smin
    with on.solver(p, nu=0.03, weight="identity", lag=False) as solver:
        solver.update(H=on.operand(q.H))
        warm = solver.solve(on.operand(p.f), on.operand(p.g)).smin
    assert_close_from_above(warm, s_values(q)[0])
    assert warm.steps < cold.steps


def test_a_warm_start_does_not_hide_a_new_smallest_eigenvalue():
    A = sp.eye_array(20, 30, format="csr")
    before, after = np.ones((2, 30))
    before[3], after[3], after[11] = 10, 10, 40
    p = replace(small(n=30, m=20), H=sp.diags_array(before).tocsr(), A=A)
    with Serial().solver(p, nu=0.03, weight="identity", lag=False) as solver:
        solver.update(H=sp.diags_array(after))
        assert_close_from_above(solver.solve(p.f, p.g).smin, 1 / 40)
