"""The containers that operands come in, and the mistakes that are made with them."""

import re

import numpy as np
import pytest
import scipy.sparse as sp

import saddlekit
from saddlekit import gallery
from support import disguises as d
from support.routes import ON_PETSC, attempt, mat, run, share, vec, world

H, A = d.channel(4)
A = A * 4  # whole numbers, which every type holds exactly
M, N = A.shape
FLOW = d.posed(H, A)
F, G = np.arange(N), np.arange(M) - 3
EXACT = np.linalg.solve(FLOW.K.toarray(), np.r_[F, G])
LIBRARIES = ["scipy", pytest.param("petsc", marks=pytest.mark.petsc)]


def wide_indices(M):
    M = M.copy()
    M.indices, M.indptr = M.indices.astype(np.int64), M.indptr.astype(np.int64)
    return M


def frozen(array):
    array = array.copy()
    for part in (array.data, array.indices, array.indptr) if sp.issparse(array) else (array,):
        part.setflags(write=False)
    return array


FORMATS = ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")
MATRICES = [getattr(sp, f"{name}_{kind}") for name in FORMATS for kind in ("array", "matrix")]
MATRICES += [lambda M, t=t: M.astype(t) for t in (np.int8, int, np.float32, np.longdouble)]
MATRICES += [lambda M: M.toarray(), lambda M: M.toarray().tolist(), wide_indices, frozen]
MATRICES += [lambda M: np.asfortranarray(M.toarray()), lambda M: frozen(M.toarray())]
VECTORS = [list, tuple, frozen, lambda v: v[:, None], lambda v: v[None], np.float32]
VECTORS += [lambda v: sp.csc_array(v[:, None]), lambda v: np.repeat(1.0 * v, 2)[::2]]


@pytest.mark.parametrize("backend", LIBRARIES)
@pytest.mark.parametrize("convert", MATRICES)
def test_every_kind_of_matrix_is_taken(backend, convert):
    result = saddlekit.solve(convert(H), convert(A), F, G, backend=backend)
    np.testing.assert_allclose(np.r_[result.x, result.y], EXACT, atol=1e-9)


@pytest.mark.parametrize("backend", LIBRARIES)
@pytest.mark.parametrize("convert", VECTORS)
def test_every_kind_of_vector_is_taken(backend, convert):
    result = saddlekit.solve(H, A, convert(F), convert(G), backend=backend)
    np.testing.assert_allclose(result.z, EXACT, atol=1e-9)


def spoilt(M, value):
    M = sp.lil_array(M, dtype=type(value))
    M[2, 3] = value
    return M


def out_of_range():
    M = H.copy()
    M.indices[5] = N + 7
    return M


MISTAKES = [
    ({"H": spoilt(H, np.nan)}, "H[2, 3] is nan"),
    ({"A": spoilt(A, -np.inf)}, "A[2, 3] is -inf"),
    ({"C": spoilt(np.eye(M), np.nan).toarray()}, "C[2, 3] is nan"),
    ({"W": np.full(M, 1j)}, "W is complex, and must be real"),
    ({"f": np.where(F == 5, np.nan, F)}, "f[5] is nan"),
    ({"A": A.T}, "is it transposed?"),
    ({"H": H[:-1]}, "should be square"),
    ({"C": np.eye(M + 1)}, f"should be {M}×{M}"),
    ({"f": F[1:]}, f"f has {N - 1} entries; {N} are needed"),
    ({"f": np.ones((N, 2, 2))}, "should be one vector"),
    ({"H": sp.triu(H)}, "only one triangle of H"),
    ({"H": out_of_range()}, "H is not a valid sparse matrix"),
    ({"H": None}, "H is NoneType"),
    ({"A": "A.mtx"}, "A is str"),
    ({"H": [[1, 2], [3]]}, "H is not an array of numbers"),
    ({"near_nullspace": np.ones((N, 2, 2))}, "near_nullspace has shape"),
    ({"nullspace": 1.0}, "nullspace has shape"),
    ({"block_size": 5}, "block_size is 5"),
    ({"monitor": True}, "monitor"),
    ({"rtl": 1e-3}, "try 'rtol'"),
]


@pytest.mark.parametrize("backend", LIBRARIES)
@pytest.mark.parametrize(("change", "words"), MISTAKES, ids=[words for _, words in MISTAKES])
def test_mistakes_are_named(backend, change, words):
    with pytest.raises(saddlekit.InputError, match=re.escape(words)):
        saddlekit.solve(**{"H": H, "A": A, "f": F, "g": G} | change, backend=backend)


@pytest.mark.parametrize("backend", LIBRARIES)
@pytest.mark.parametrize(("of_k", "of_b"), [(1e-150, 1), (1e150, 1), (1, 1e-290), (1, 1e290)])
def test_extreme_magnitudes(backend, of_k, of_b):
    z = saddlekit.solve(of_k * H, of_k * A, of_b * F, of_b * G, backend=backend).z
    np.testing.assert_allclose(z * of_k / of_b, EXACT, atol=1e-9)


@pytest.mark.parametrize("backend", LIBRARIES)
def test_degenerate_sizes(backend):
    solve = lambda *operands, **more: saddlekit.solve(*operands, backend=backend, **more)
    np.testing.assert_allclose(solve(H, A[:0], F, []).x, np.linalg.solve(H.toarray(), F))
    np.testing.assert_allclose(solve(2, 4, 6, 4).z, [1, 1])
    assert solve(np.zeros((0, 0)), np.zeros((0, 0)), [], []).z.size == 0
    assert not solve(0 * H, 0 * A, 0 * F, 0 * G).z.any()
    np.testing.assert_allclose(solve(np.zeros((0, 0)), np.zeros((1, 0)), [], [2], [[4]]).y, -0.5)
    upper = np.triu(H.toarray())
    expected = np.linalg.solve(d.posed(upper, A).K.toarray(), np.r_[F, G])
    np.testing.assert_allclose(solve(upper, A, F, G, triangular=True).z, expected, atol=1e-9)


def nest(PETSc, case, cuts):
    """K as a nest with None for each empty block, and the order of its rows."""
    fields = [slice(*pair) for pair in zip([0, *cuts], [*cuts, case.b.size], strict=True)]
    grid = [[mat(B) if (B := case.K[i, j]).nnz else None for j in fields] for i in fields]
    size, every = world().size, np.arange(case.b.size)
    cut = lambda rows, rank: rows[rows.size * rank // size : rows.size * (rank + 1) // size]
    owned = [np.concatenate([cut(every[f], rank) for f in fields]) for rank in range(size)]
    K = PETSc.Mat().createNest(grid)
    K.assemble()
    return K, vec(case.b[owned[world().rank]], slice(None)), np.concatenate(owned)


@pytest.mark.parallel([1, 2, 3])
@pytest.mark.parametrize("route", ON_PETSC)
@pytest.mark.parametrize(
    ("case", "cuts"),
    [
        (FLOW, [N]),
        (FLOW, [N // 2, N]),
        (FLOW, [N, N + 5]),
        (d.fixed(d.posed(*d.cavity(4)), [N]), [N]),
    ],
)
def test_nests(PETSc, route, case, cuts):
    K, b, order = nest(PETSc, case, cuts)
    np.testing.assert_allclose(run(route, K, b).z, case.z[order], atol=1e-6)


@pytest.mark.parallel([1, 2, 3])
@pytest.mark.parametrize("route", ON_PETSC)
def test_a_declared_triangle(PETSc, route):
    K = mat(FLOW.K + 0 * sp.eye_array(N + M))
    K.setOption(PETSc.Mat.Option.SYMMETRIC, True)
    assert FLOW.error(run(route, K.convert("sbaij"), vec(FLOW.b)).z) <= 1e-7


@pytest.mark.parallel([1, 2, 3])
@pytest.mark.parametrize("route", ON_PETSC)
def test_declared_null_spaces(PETSc, route):
    box = d.posed(*d.cavity(4))
    K, mode = mat(box.K), box.multipliers / 4
    K.setNullSpace(space := PETSc.NullSpace().create(vectors=[vec(mode)]))
    expected = box.z - mode * (mode @ box.z)
    np.testing.assert_allclose(run(route, K, vec(box.b)).z, expected, atol=1e-6)
    K.setTransposeNullSpace(space)
    np.testing.assert_allclose(run(route, K, vec(box.b + 1e-3 * mode)).z, expected, atol=1e-6)


@pytest.mark.parallel([2, 3])
@pytest.mark.parametrize("route", ON_PETSC)
@pytest.mark.parametrize("case", [d.fixed(FLOW, [1]), d.by_block(d.posed(*d.channel(36)), 1, -1)])
@pytest.mark.parametrize("owner", [0, -1])
def test_ranks_that_own_nothing(route, case, owner):
    rows = slice(0, case.b.size * (world().rank == owner % world().size))
    assert case.error(run(route, case.K, case.b, 1e-10, rows).z) <= 1e-6


@pytest.mark.petsc
@pytest.mark.parallel([1, 2, 3])
def test_blocks_as_mats_and_a_mistake_on_one_rank():
    solve = lambda f: attempt(saddlekit.solve, mat(H), mat(A), f, vec(G))
    last = world().rank == world().size - 1
    assert "f has" in solve(F[share(N)][: -1 if last else None]).error
    assert "f is str" in solve("f" if last else F[share(N)]).error
    np.testing.assert_allclose(solve(vec(F)).result.x.array_r, EXACT[share(N)], atol=1e-8)


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", ON_PETSC[:2])
def test_block_size_and_near_null_space_survive_assembly(PETSc, petsc_options, route):
    """Rigid-body modes, set on H or on all of K, must reach the multigrid of H_γ."""
    pytest.importorskip("skfem")
    K, b = gallery.build("tied3d", 5000).to_petsc()
    modes = K.getNestSubMatrix(0, 0).getNearNullSpace().getVecs()
    whole, padded = K.convert("aij", PETSc.Mat()), [b.duplicate() for _ in modes]
    for mode, long in zip(modes, padded, strict=True):
        long.array[:] = np.r_[mode.array_r, np.zeros(b.local_size - mode.local_size)]
    whole.setNearNullSpace(PETSc.NullSpace().create(vectors=padded))
    assert "3 components" in run(route, K, b).result.summary()
    petsc_options("-saddle_aggregate")
    results = [run(route, M, b).result for M in (K, whole)]
    for result in results:
        assert (result.method, result.options["aggregate"]) == ("augmented", True)
        assert result.residual <= 1e-8
        assert result.iterations < 60
    assert results[1].iterations <= 1.5 * results[0].iterations
