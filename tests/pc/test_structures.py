"""Methods for particular structures: the right answer, in few steps, with nothing abandoned."""

import numpy as np
import pytest
import scipy.sparse as sp

import saddlekit
from saddlekit import gallery
from support import disguises as d
from support import elements
from support.routes import BACKENDS, mat, plugin, run, share, through, vec, whole

on_ranks = pytest.mark.parallel([1, 2])
on_both = pytest.mark.parametrize("route", BACKENDS)


def solved(route, H, A, C=None, **keywords):
    """The result for a known z, which it must have found."""
    case = d.posed(H, A, C)
    operands = [H, A, case.b[: H.shape[0]], case.b[H.shape[0] :], C]
    if route != "scipy":
        moved = lambda v: mat(v) if sp.issparse(v) else vec(v) if isinstance(v, np.ndarray) else v
        if (modes := keywords.pop("near_nullspace", None)) is not None:
            keywords["near_nullspace"] = modes[share(len(modes))]
        operands = map(moved, operands)
        keywords = {name: mat(v) if sp.issparse(v) else v for name, v in keywords.items()}
    result = saddlekit.solve(*operands, **keywords)
    assert case.error(np.r_[whole(result.x), whole(result.y)]) < 1e-5 and not result.abandoned
    return result


@on_ranks
@on_both
@pytest.mark.parametrize("jump", [1, 1e-3])
def test_a_gauge_is_blind_to_jumps_and_uses_a_given_gradient(route, jump):
    H, A, G, mesh = elements.gauged(9, jump)
    plain = solved(route, H, A, schur="gauge")
    helped = solved(route, H, A, schur="gauge", G=G, near_nullspace=G @ mesh.p.T)
    assert helped.options["h_solver"] == "ams"
    assert helped.work < plain.work < 300


@on_ranks
@on_both
def test_pcd_needs_all_its_operators_and_beats_a_diagonal(route):
    H, A, operators = elements.channel(20, 100)
    plain = solved(route, H, A, schur="scaled", h_solver="direct")
    result = solved(route, H, A, method="schur", h_solver="direct", **operators)
    assert result.options["schur"] == "pcd" and result.iterations < 0.6 * plain.iterations
    with pytest.raises(saddlekit.InputError, match="all three"):
        solved(route, H, A, method="schur", Mp=operators["Mp"])


@on_ranks
@pytest.mark.petsc
def test_the_plugin_takes_composed_operators(PETSc, petsc_options):
    H, A, operators = elements.channel(10, 50)
    case, rows = d.posed(H, A), [share(size) for size in A.shape[::-1]]
    K = PETSc.Mat().createNest([[mat(H), mat(A.T)], [mat(A), None]])
    K.assemble()
    for name, M in operators.items():
        K.compose(f"saddle_{name}", mat(M))
    petsc_options("-saddle_method schur")
    b, ksp = K.createVecLeft(), plugin("ksp", K)
    b.array = np.r_[case.b[rows[0]], case.b[H.shape[0] :][rows[1]]]
    through(ksp, b)
    result = ksp.getPythonContext().result
    assert result.converged and result.options["schur"] == "pcd"


@on_ranks
@on_both
@pytest.mark.parametrize("points", [slice(0, 1500), slice(None, None, 11), slice(None, None, 150)])
def test_schur_converges_on_pointwise_constraints(route, points):
    side = d.laplacian(70)
    A = sp.eye_array(70**2, format="csr")[points]
    assert solved(route, sp.kronsum(side, side), A, method="schur").iterations < 110


@on_ranks
@on_both
@pytest.mark.parametrize("wind", [0, 20])
def test_bubbles_are_condensed(route, wind):
    H, A = elements.mini(30, wind)
    result = solved(route, H, A)
    assert result.options["schur"] == "condensed" and result.work < 300
    assert "condensed system" in result.summary()


@on_ranks
@on_both
def test_condensation_refuses_a_system_without_bubbles(route):
    with pytest.raises(saddlekit.SetupError, match="inside cells"):
        solved(route, *d.channel(8), schur="condensed")


@on_ranks
@on_both
def test_a_heavy_corner_stands_for_the_schur_complement(route):
    basis = elements.linear(3, 14)
    M, L = elements.mass(basis), elements.laplacian(basis)
    result = solved(route, L / 200 + M, -M, L / 40)
    assert result.options["schur"] == "corner" and result.iterations < 100


@on_ranks
@on_both
def test_a_product_is_refused_by_its_size_and_not_by_its_bound(route):
    """Each row of A Aᵀ is bounded by 3,600 entries; it has 119, or all if a column is dense."""
    A = sp.diags_array([0.1] * 59 + [10.0], offsets=range(60), shape=(6000, 6060), format="lil")
    H, pieces = sp.eye_array(6060), {"schur": "selfp", "s_solver": "ilu", "memory": 100}
    solved(route, H, A, **pieces)
    A[:, 0] = 1
    with pytest.raises(saddlekit.SetupError, match="nearly dense"):
        solved(route, H, A, **pieces)


@on_ranks
@on_both
def test_lsc_is_stabilised_by_c(route):
    p = gallery.build("stabilised2d", 5000)
    assert solved(route, p.H, p.A, p.C, schur="lsc").iterations < 120


@on_ranks
@on_both
@pytest.mark.parametrize("kind", ["partly observed", "in time"])
def test_control(route, kind):
    basis = elements.linear(2, 45 if kind == "partly observed" else 15)
    M, K = elements.mass(basis), elements.laplacian(basis)
    if kind == "in time":
        L = sp.kron(sp.eye_array(8), M + K / 8) - sp.kron(sp.eye_array(8, k=-1), M)
        M = seen = sp.kron(sp.eye_array(8), M) / 8
    else:
        window = sp.diags_array(1.0 * (basis.doflocs[0] < 0.5))
        L, seen = K + M, window @ M @ window
    H, A = sp.block_diag([seen, 1e-3 * M], "csr"), sp.hstack([L, -M], "csr")
    result = solved(route, H, A, factorise=False)
    assert result.options["schur"] == "control" and result.iterations < 90


@on_ranks
@on_both
def test_an_expander_is_iterated_on_before_it_is_factorised(route):
    rng, (m, n) = np.random.default_rng(0), (4000, 20_000)
    A = sp.csr_array((rng.normal(size=4 * n), (rng.integers(0, m, 4 * n), np.arange(4 * n) // 4)))
    result = solved(route, sp.eye_array(n, format="csr"), A)
    assert result.options["s_solver"] == "adaptive" and result.iterations < 50


@on_ranks
@on_both
def test_the_modified_augmented_lagrangian_takes_gamma_from_the_estimate(route):
    p = gallery.build("stokes3d", 12_000)
    skew = sp.triu(p.H, 1) - sp.tril(p.H, -1)
    case = d.posed(sp.csr_array(p.H + 0.05 * skew), p.A)
    H, A = case.K[: p.f.size, : p.f.size], p.A
    nodes = share(p.f.size // 3) if route != "scipy" else None
    if nodes:
        x = slice(3 * nodes.start, 3 * nodes.stop)
        operands = mat(H, x), mat(A, columns=x), vec(case.b[: p.f.size], x), vec(case.b[p.f.size :])
    else:
        operands = H, A, case.b[: p.f.size], case.b[p.f.size :]
    result = saddlekit.solve(*operands, method="augmented", block_size=3)
    assert case.error(np.r_[whole(result.x), whole(result.y)]) < 1e-5
    assert "inner solver h_2" in result.summary() and result.smin and result.iterations < 200


SOLVERS = ["amg", "adaptive", "ilu", "sor", "jacobi", "cg", "direct"]
PIECES = [
    *({"schur": s} for s in ("explicit", "exact", "selfp", "diagonal", "scaled", "fitted", "lsc")),
    {"schur": "corner"},
    *({"schur": "selfp", "s_solver": name} for name in SOLVERS),
    *({"schur": "selfp", "fact_type": form} for form in ("diag", "lower", "full")),
    *({"schur": "selfp", "outer": name} for name in ("bcgs", "minres")),
    *({"method": "augmented", "fact_type": form} for form in ("diag", "lower", "upper", "full")),
]


@on_ranks
@on_both
@pytest.mark.parametrize("pieces", PIECES, ids=lambda pieces: "-".join(pieces.values()))
def test_every_piece_takes_vectors_in_single_precision(route, pieces):
    solved(route, *d.channel(8), h_solver="amg", precision="single", rtol=1e-9, **pieces)


@on_ranks
@on_both
def test_a_rotating_flow_keeps_its_components_together(route):
    p = gallery.build("stokes2d", 6000)
    spin = sp.kron(sp.eye_array(p.f.size // 2), [[0, 1.0], [-1.0, 0]])
    result = solved(route, sp.csr_array(p.H + 0.3 * spin), p.A, factorise=False)
    assert "ILU(0) of all components" in result.summary() and result.iterations < 250


@pytest.mark.petsc
@pytest.mark.parallel([2, 3])
@pytest.mark.parametrize(("size", "gather"), [(1000, True), (1000, False), (9000, True)])
def test_only_a_small_matrix_is_factorised_on_one_rank(size, gather):
    p = gallery.build("stokes2d", size)
    case = d.posed(p.H, p.A)
    z, result, *_ = run("api", case.K, case.b, method="direct", gather=gather)
    assert case.error(z) < 1e-8
    assert ("on one rank" in result.summary()) == (gather and case.K.nnz <= 200_000)


def test_the_fill_of_many_tied_bodies_is_that_of_the_whole():
    """A cube is cut into 64, which multipliers join along all their faces."""
    side, I = 6, sp.eye_array
    line = d.laplacian(side)
    body = sp.kronsum(sp.kronsum(line, line), line)
    nodes = np.arange(64 * side**3).reshape(4, 4, 4, side, side, side).transpose(0, 3, 1, 4, 2, 5)
    nodes, every = nodes.reshape((4 * side,) * 3), I(nodes.size, format="csr")
    faces = [np.moveaxis(nodes, axis, 0) for axis in range(3)]
    jumps = [every[f[side - 1 : -1 : side].ravel()] - every[f[side::side].ravel()] for f in faces]
    H, A = sp.kron(I(64), body, "csr"), sp.vstack(jumps, "csr")
    cut = saddlekit.diagnose(H, A, C=1e-8 * I(A.shape[0]), factorise=False)
    whole = saddlekit.diagnose(sp.csr_array(H + A.T @ A), factorise=False)
    assert cut.factor_seconds > whole.factor_seconds / 2
