"""The gallery's systems are what they claim to be, on scipy and on PETSc."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.linalg import eigvalsh, null_space

from saddlekit import gallery
from saddlekit.errors import InputError


def build(name, size, seed=0, **coefficients):
    if name not in ("cvxqp", "cont", "stokes_mac"):
        pytest.importorskip("skfem")
    return gallery.build(name, size, seed, **coefficients)


def test_import_needs_no_optional_package():
    code = "import sys, saddlekit.gallery; assert not {'skfem', 'petsc4py'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=60, check=False).returncode == 0


@pytest.mark.parametrize("name", gallery.FAMILIES)
def test_is_a_well_posed_saddle_point(name):
    p = build(name, 600)
    H, A = p.H.toarray(), p.A.toarray()
    assert p.name == name
    assert (abs(H - H.T).max() < 1e-13 * abs(H).max()) == (name != "oseen2d")
    assert (p.C is not None) == (name == "stabilised2d")
    Z = null_space(A)
    curvature = eigvalsh(Z.T @ (H.real + H.real.T + H.imag) @ Z)
    assert curvature[0] > 1e-11 * curvature[-1]
    assert np.linalg.matrix_rank(A if p.C is None else np.hstack([A, p.C.toarray()])) == len(A)
    z = np.linalg.solve(p.K.toarray(), p.b)
    assert np.linalg.norm(p.K @ z - p.b) < 1e-8 * np.linalg.norm(p.b)


@pytest.mark.parametrize("name", gallery.FAMILIES)
def test_size_and_seed(name):
    first, again, other = (build(name, 8000, seed) for seed in (0, 0, 1))
    assert first.b.size == pytest.approx(8000, rel=0.25)
    assert (first.K != again.K).nnz == 0 and np.array_equal(first.b, again.b)
    assert not np.array_equal(first.b, other.b)


def test_tied_bodies_float_and_only_the_ground_resists_a_rigid_motion():
    p = build("tied3d", 700, bodies=3)
    assert abs(p.H @ p.near_nullspace).max() < 1e-12
    assert null_space(p.H.toarray(), rcond=1e-10).shape[1] == 18
    strained = abs(p.A @ p.near_nullspace).max(axis=1) > 1e-12
    assert np.array_equal(strained, np.diff(p.A.indptr) == 1)


def test_curl_curl_has_one_null_vector_for_each_gauge_condition():
    p = build("magnetostatics3d", 500)
    assert null_space(p.H.toarray(), rcond=1e-10).shape[1] == p.g.size


@pytest.mark.parametrize("name", ["stokes2d", "stokes3d", "sinkers2d", "stokes_mac"])
def test_schur_complement_is_equivalent_to_the_mass_matrix(name):
    p = build(name, 900, **({"contrast": 2.0} if name == "sinkers2d" else {}))
    S = p.A @ np.linalg.solve(p.H.toarray(), p.A.T.toarray())
    spectrum = eigvalsh(S, p.mass.toarray())
    assert spectrum[0] > 0.01 and spectrum[-1] <= p.block_size  # |div u|² ≤ d |∇u|²


@pytest.mark.parametrize("name", ["stokes2d", "darcy2d", "control2d", "tied3d", "stokes_mac"])
def test_both_fields_are_cut_at_the_same_place(name):
    p = build(name, 20000)
    parts = [p.subdomain(rank, 2) for rank in range(2)]
    assert sum(p.g[y].size for _, y in parts) == p.g.size
    assert sum(p.A[y][:, x].nnz for x, y in parts) > 0.85 * p.A.nnz


def test_model_has_the_prescribed_singular_values():
    p = gallery.model(12, 5, 1e2, 1e4, seed=3)
    assert eigvalsh(p.H.toarray()) == pytest.approx(np.geomspace(1e-2, 1, 12))
    assert np.linalg.svd(p.A.toarray())[1] == pytest.approx(np.geomspace(1, 1e-4, 5))


@pytest.mark.parametrize(
    ("builder", "arguments", "cause"),
    [
        (gallery.build, ("stoke", 100), "unknown family 'stoke'"),
        (gallery.build, ("cont", 0), "must be positive"),
        (gallery.model, (3, 4), "m <= n"),
    ],
)
def test_bad_requests_are_named(builder, arguments, cause):
    with pytest.raises(InputError, match=cause):
        builder(*arguments)


def assert_distributes(p, K, b):
    x, y = p.subdomain(K.comm.rank, K.comm.size)
    rows = np.r_[x, p.f.size + np.r_[y]]
    z = np.random.default_rng(0).standard_normal(p.b.size)
    v, product = K.createVecs()
    v.setArray(z[rows])
    K.mult(v, product)
    assert K.getType() == "nest" and b.getType() != "nest"
    assert np.array_equal(b.array_r, p.b[rows])
    assert product.array_r == pytest.approx((p.K @ z)[rows])
    assert K.getNestSubMatrix(0, 0).getBlockSize() == p.block_size


@pytest.mark.parallel([1, 2, 3])
@pytest.mark.parametrize("name", ["tied3d", "stabilised2d", "cvxqp"])
def test_to_petsc(name):
    pytest.importorskip("petsc4py")
    p = build(name, 600)
    K, b = p.to_petsc()
    assert_distributes(p, K, b)
    if p.near_nullspace is not None:
        H = K.getNestSubMatrix(0, 0)
        modes = H.getNearNullSpace().getVecs()
        assert np.array([[u.dot(v) for u in modes] for v in modes]) == pytest.approx(np.eye(6))
        assert max((H @ mode).norm() for mode in modes) < 1e-12


@pytest.mark.parallel([1, 2, 3])
def test_parallel_assembly_gives_the_serial_system():
    pytest.importorskip("petsc4py")
    assert_distributes(build("stokes_mac", 500, seed=2), *gallery.stokes_mac_petsc(500, seed=2))
