"""The transposed application of every preconditioner is its exact transpose."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

import saddlekit
from saddlekit import gallery
from support import disguises as d
from support import elements, multifield
from support.routes import BACKENDS, mat, vec, whole

FORMS = ["diag", "lower", "upper", "full"]
PLANS = [
    *({"schur": "selfp", "fact_type": kind} for kind in FORMS),
    *(
        {"schur": name}
        for name in ("explicit", "exact", "diagonal", "scaled", "fitted", "lsc", "control")
    ),
    {"schur": "control", "fact_type": "upper"},
    *(
        {"method": "schur", "h_solver": name}
        for name in ("amg", "adaptive", "ilu", "sor", "jacobi", "cg")
    ),
    *({"gamma": 3.0, "fact_type": kind} for kind in FORMS),
    {"gamma": 3.0, "h_solver": "cg"},
    *({"basis": name} for name in ("projected", "reduction", "orthonormal")),
    {"basis": "projected", "projection": "normal"},
    {"method": "direct"},
]


def unsymmetric(seed=0, n=14, m=5):
    """H, B, A and C are all unrelated; some rows are negated, and two are fixed."""
    rng = np.random.default_rng(seed)
    A, noise = rng.standard_normal((m, n)), lambda *shape: 0.2 * rng.standard_normal(shape)
    case = d.posed(4 * np.eye(n) + noise(n, n), A, np.eye(m) + noise(m, m), A.T + noise(n, m))
    return d.by_block(d.fixed(case, [2, 7]), 1, -1)


def gap(route, K, **keywords):
    """|vᵀ M u − uᵀ Mᵀ v| over its size, for random u and v."""
    u, v = np.random.default_rng(1).standard_normal((2, K.shape[0]))
    if route == "scipy":
        M = saddlekit.Solver.assembled(K, **keywords).as_preconditioner()
        Mu, Mtv = M @ u, M.T @ v
    else:
        given = {k: mat(value) if sp.issparse(value) else value for k, value in keywords.items()}
        with saddlekit.Solver.assembled(mat(K), **given) as solver:
            M, first, second = solver.as_preconditioner(), vec(0 * u), vec(0 * u)
            M.apply(vec(u), first)
            M.applyTranspose(vec(v), second)
        Mu, Mtv = whole(first), whole(second)
    return abs(v @ Mu - u @ Mtv) / np.linalg.norm(Mu)


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", BACKENDS)
@pytest.mark.parametrize("plan", PLANS, ids=lambda plan: "-".join(map(str, plan.values())))
def test_each_method_on_an_unsymmetric_system(route, plan):
    case = unsymmetric()
    assert gap(route, case.K, multipliers=np.flatnonzero(case.multipliers), **plan) < 1e-9


@pytest.mark.parametrize("route", BACKENDS)
@pytest.mark.parametrize("hint", ["S", "W", "Z"])
def test_the_callers_own_matrices_are_transposed(route, hint):
    p = gallery.model(12, 5, 10, 10, 0)
    p = replace(p, H=sp.csr_array(p.H + np.triu(np.full((12, 12), 0.05), 1)))
    skew = np.eye(5) + np.triu(np.full((5, 5), 0.2), 1)
    M = scipy.linalg.null_space(p.A.toarray()) if hint == "Z" else skew
    plan = {"S": {"schur": "user"}, "W": {"gamma": 2.0}, "Z": {}}[hint]
    assert gap(route, p.K, **{hint: sp.csr_array(M)}, **plan) < 1e-9


def with_a_mean_value():
    H = sp.diags_array([-1.2, 2.5, -0.8], offsets=[-1, 0, 1], shape=(900, 900))
    return d.posed(H, np.vstack([np.ones(900), np.eye(1, 900)])).K


LARGE = {
    "oseen": (lambda: gallery.build("oseen2d", 8000).K, {}),
    "control": (lambda: gallery.build("control2d", 8000).K, {}),
    "enclosed": (lambda: d.posed(*d.cavity(50)).K, {}),
    "fields": (lambda: multifield.assembled(multifield.convection(50))[0], {}),
    "long row": (with_a_mean_value, {"gamma": 3.0}),
}


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", BACKENDS)
@pytest.mark.parametrize("name", LARGE)
def test_plans_with_multigrid_null_vectors_fields_and_long_rows(route, name):
    make, keywords = LARGE[name]
    assert gap(route, make(), **keywords) < 1e-9


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", BACKENDS)
def test_static_condensation(route):
    H, A = elements.mini(12, wind=20)
    assert gap(route, d.posed(H, A).K, schur="condensed") < 1e-8
