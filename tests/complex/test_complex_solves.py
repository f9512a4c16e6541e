"""Complex systems through the API and the plugins, against dense algebra."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import eigvalsh
from scipy.sparse.linalg import aslinearoperator, gmres, splu

import saddlekit
from saddlekit import gallery
from support import disguises
from support.job import COMPLEX_PETSC, RANKS
from support.routes import COMPLEX_BACKENDS, COMPLEX_ROUTES, mat, run, vec, whole

FORMS = "Hermitian", "complex symmetric", "complex, general"
METHODS = "schur", "nullspace", "augmented", "direct"


def noise(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def blocks(form, seed=0, n=24, m=9, corner=False):
    """H, B, A and C, of which H has a definite Hermitian part."""
    rng = np.random.default_rng(seed)
    G, F, A = noise(rng, n, n), noise(rng, m, m), noise(rng, m, n)
    if form == "Hermitian":
        return G @ G.conj().T + n * np.eye(n), A.conj().T, A, corner * F @ F.conj().T
    H = G.real @ G.real.T + 1j * G.imag @ G.imag.T + n * np.eye(n)
    C = corner * (F.real @ F.real.T - 1j * np.eye(m))
    if form == "complex symmetric":
        return H, A.T, A, C
    return H + G - G.conj().T, A.conj().T + noise(rng, n, m) / 10, A, C


def system(form, seed=0, **sizes):
    H, B, A, C = blocks(form, seed, **sizes)
    K = np.block([[H, B], [A, -C]])
    return sp.csr_array(K), noise(np.random.default_rng(seed + 1), len(K))


def harmonic(cells, omega):
    """Time-harmonic flow in a closed box, on a staggered grid."""
    H, A = disguises.cavity(cells)
    return sp.csr_array(H + 1j * omega / cells**2 * sp.eye_array(H.shape[0])), sp.csr_array(A)


def assert_close(found, exact, tolerance=1e-6):
    assert np.linalg.norm(found - exact) <= tolerance * np.linalg.norm(exact)


def chosen(result, name):
    return next(choice.value for choice in result.choices if choice.name == name)


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", COMPLEX_ROUTES)
@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_recognised_in_any_order_and_under_any_phase(route, form):
    for seed in range(6):
        K, b = system(form, seed, corner=seed % 2)
        order = np.random.default_rng(seed).permutation(b.size)
        K, turn = K[order][:, order], np.exp(1j * seed * (seed > 1))
        outcome = run(route, turn * K, b)
        assert_close(outcome.z, np.linalg.solve(turn * K.toarray(), b))
        if outcome.result:
            assert chosen(outcome.result, "split") == "n = 24, m = 9"
            lost = form == "Hermitian" and turn != 1
            assert chosen(outcome.result, "form") == (FORMS[2] if lost else form)


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", COMPLEX_BACKENDS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("method", METHODS)
def test_methods_and_transposes(route, form, method):
    K, b = system(form)
    dense = K.toarray()
    for how, M in ({}, dense), ({"transpose": True}, dense.T), ({"adjoint": True}, dense.conj().T):
        outcome = run(route, K, b, method=method, **how)
        assert outcome.result.method == method
        assert_close(outcome.z, np.linalg.solve(M, b))
        assert_close(whole(outcome.result.y).sum(), outcome.z[24:].sum())


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", COMPLEX_ROUTES)
def test_real_k_with_complex_b_is_set_up_as_real(route):
    p = gallery.build("stokes_mac", 400)
    for b in noise(np.random.default_rng(0), p.b.size), 1j * p.b, p.b + 0j:
        outcome = run(route, p.K, b)
        assert_close(outcome.z, np.linalg.solve(p.K.toarray(), b))
        assert not outcome.result or chosen(outcome.result, "form") == "symmetric"


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", COMPLEX_ROUTES)
@pytest.mark.parametrize("omega", [1, 1e3])
def test_time_harmonic_flow_takes_real_multigrid(route, omega, request):
    H, A = harmonic(36, omega)
    K = sp.block_array([[H, A[1:].T], [A[1:], None]], format="csr")
    b = noise(np.random.default_rng(0), K.shape[0])
    options = {"factorise": False} if route in ("scipy", "api") else {}
    if not options:
        request.getfixturevalue("petsc_options")("-saddle_factorise false")
    outcome = run(route, K, b, **options)
    assert_close(outcome.z, splu(K.tocsc()).solve(b), 1e-5)
    assert outcome.steps < 250
    assert not outcome.result or "real, for both parts" in chosen(outcome.result, "inner solver h")


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", COMPLEX_ROUTES)
def test_eddy_currents_take_the_gauge(route, request):
    pytest.importorskip("skfem")
    p = gallery.build("eddy3d", 3000)
    options = {"schur": "gauge"} if route in ("scipy", "api") else {}
    if not options:
        request.getfixturevalue("petsc_options")("-saddle_schur gauge")
    outcome = run(route, p.K, p.b, **options)
    assert_close(outcome.z, splu(p.K.tocsc()).solve(p.b), 1e-5)
    assert outcome.steps < 90


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", COMPLEX_ROUTES[:3])
def test_singular_and_inconsistent_systems(route):
    H, A = harmonic(5, 10)
    K, n = sp.block_array([[H, A.T], [A, None]], format="csr"), H.shape[0]
    b = K @ noise(np.random.default_rng(0), K.shape[0])
    outcome = run(route, K, b)
    assert_close(outcome.z, np.linalg.pinv(K.toarray(), 1e-10) @ b)
    assert len(outcome.result.null_modes) == 1

    K = sp.block_array([[H, A[[3, 4, 3]].T], [A[[3, 4, 3]], None]], format="csr")
    outcome = run(route, K, np.r_[b[:n], 1, 2, 1 + 1j])
    assert "no solution" in outcome.error and outcome.result.rows == [n, n + 2]


@pytest.mark.parametrize("unit", [1, 1e-12])
def test_a_contradiction_in_one_part_of_b_fails_unless_it_is_noise(unit):
    H, A = disguises.cavity(5)
    A, f = unit * sp.csr_array(A)[[3, 4, 3]], np.ones(H.shape[0]) + 0j
    noisy = saddlekit.solve(H, A, f, unit * np.array([1, 2, 1 + 1e-17j]))
    assert_close(noisy.x, saddlekit.solve(H, A[:2], f.real, unit * np.array([1, 2])).x)
    with pytest.raises(saddlekit.ConvergenceError, match="no solution"):
        saddlekit.solve(H, A, f, unit * np.array([1, 2, 1 + 1j]))


def test_a_complex_block_a_takes_the_symmetry_of_h():
    for form in FORMS[:2]:
        H, _, A, _ = blocks(form)
        K, b = system(form)
        assert_close(saddlekit.solve(H, A, b[:24], b[24:]).z, np.linalg.solve(K.toarray(), b))
    with pytest.raises(saddlekit.InputError, match="option conjugate"):
        saddlekit.solve(H.real, A, b[:24])
    for conjugate, B in (True, A.conj().T), (False, A.T):
        K = np.block([[H.real, B], [A, np.zeros((9, 9))]])
        for how, M in ({}, K), ({"transpose": True}, K.T):
            result = saddlekit.solve(H.real, A, b[:24], b[24:], conjugate=conjugate, **how)
            assert_close(result.z, np.linalg.solve(M, b))
            assert not result.notes


def test_a_sweep_over_frequencies_from_zero_with_several_columns():
    H, A = harmonic(5, 1)
    f = noise(np.random.default_rng(0), H.shape[0], 5)
    with saddlekit.Solver(H.real, A[1:]) as solver:
        for omega in 0, 10, 30, 0:
            solver.update(H=(H := harmonic(5, omega)[0]))
            K = sp.block_array([[H, A[1:].T], [A[1:], None]]).toarray()
            exact = np.linalg.solve(K, np.vstack([f, np.zeros((A.shape[0] - 1, 5))]))
            assert_close(solver.solve(f).z, exact)
            assert solver.solve(f[:, 0], guess=exact[:, 0]).iterations == 0


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", [{}, {"method": "schur", "h_solver": "sor"}], ids=str)
def test_the_preconditioner_is_complex_linear_and_has_its_adjoint(form, options):
    K, b = system(form)
    M = saddlekit.Solver.assembled(K, **options).as_preconditioner()
    assert_close(M @ (1j * b), 1j * (M @ b), 1e-10)
    assert np.vdot(b[::-1], M @ b) == pytest.approx(np.vdot(M.H @ b[::-1], b))
    assert_close(gmres(K, b, M=M, rtol=1e-10, restart=40)[0], np.linalg.solve(K.toarray(), b))


def test_a_matrix_free_complex_k_with_a_real_approximation():
    H, A = harmonic(5, 10)
    K = sp.block_array([[H, A[1:].T], [A[1:], None]], format="csr")
    b = noise(np.random.default_rng(0), K.shape[0])
    result = saddlekit.solve_assembled(aslinearoperator(K), b, P=K.real + K.imag)
    assert_close(result.z, np.linalg.solve(K.toarray(), b))


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", COMPLEX_BACKENDS)
def test_hermitian_systems_have_s_min_the_rule_and_an_inertia(route):
    H, B, A, _ = blocks("Hermitian")
    given = (lambda M: M) if route == "scipy" else mat
    least = eigvalsh(A @ np.linalg.solve(H, B))[0]
    assert saddlekit.estimate_smin(given(H), given(A)).value == pytest.approx(least, rel=0.06)
    with saddlekit.Solver(
        given(H), given(A), method="augmented", nu=0.5, weight="identity"
    ) as solver:
        f = np.ones(24) if route == "scipy" else vec(np.ones(24))
        assert solver.solve(f).gamma == pytest.approx(1 / least, rel=0.1)
    H = H - 80 * np.eye(24)
    values = eigvalsh(np.block([[H, B], [A, np.zeros((9, 9))]]))
    counts = np.sum(values > 0), np.sum(values < 0), 0
    assert counts[1] > 9 and saddlekit.Solver(given(H), given(A)).inertia() == counts


def test_what_is_refused():
    K, b = system("complex symmetric")
    H, _, A, _ = blocks("complex symmetric")
    for call, words in [
        (lambda: saddlekit.Solver.assembled(K).inertia(), "only if it is Hermitian"),
        (lambda: saddlekit.estimate_smin(H, A), "Hermitian"),
        (lambda: saddlekit.solve_assembled(K, b, correction="inertia"), "real or Hermitian"),
        (lambda: saddlekit.solve_assembled(K, b, transpose=True, adjoint=True), "not for both"),
        (lambda: saddlekit.solve_assembled(sp.triu(K), b), "only one triangle of K"),
        (lambda: saddlekit.solve(np.triu(H), A.real, b[:24]), "only one triangle of H"),
        (lambda: saddlekit.solve_assembled(K, b + complex(0, np.inf)), r"b\[0\] is"),
        (lambda: saddlekit.minimize(np.sum, b), "minimize is for real problems"),
    ]:
        with pytest.raises(saddlekit.InputError, match=words):
            call()


def test_diagnose_counts_complex_rows():
    K, b = system("complex symmetric")
    found = saddlekit.diagnose(K, b=b)
    assert (found.n, found.m, found.nnz, found.symmetric) == (24, 9, K.nnz, True)
    assert found.multipliers.tolist() == list(range(24, 33)) and not found.problems


@pytest.mark.parallel([1, 2])
@pytest.mark.skipif(COMPLEX_PETSC, reason="needs a real PETSc")
def test_a_real_petsc_names_the_remedy(PETSc):
    K, b = system("Hermitian")
    with pytest.raises(saddlekit.InputError, match=r"K is complex.*complex build.*scipy"):
        saddlekit.solve_assembled(K, b, backend="petsc")
    with pytest.raises(saddlekit.InputError, match="complex build"):
        saddlekit.solve_assembled(
            mat(K.real), np.array_split(b, RANKS)[::-1][PETSc.COMM_WORLD.rank]
        )


@pytest.mark.parallel([1, 2])
@pytest.mark.skipif(not COMPLEX_PETSC, reason="needs a complex PETSc")
@pytest.mark.parametrize("omega", [0, 300])
def test_the_cycle_alone_on_a_complex_petsc(PETSc, omega):
    H = harmonic(40, omega)[0]
    b = noise(np.random.default_rng(0), H.shape[0])
    ksp, z = PETSc.KSP().create(), vec(0 * b)
    ksp.setOperators(mat(H))
    ksp.setTolerances(rtol=1e-10, max_it=60)
    ksp.getPC().setType("python")
    ksp.getPC().setPythonType("saddlekit.petsc.MultigridPC")
    ksp.solve(vec(b), z)
    assert_close(whole(z), splu(H.tocsc()).solve(b))
