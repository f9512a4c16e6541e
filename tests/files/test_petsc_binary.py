"""What a PETSc binary file does not record: its scalars' type, and SBAIJ storage."""

import numpy as np
import pytest
import scipy.sparse as sp

from saddlekit import files, gallery
from saddlekit.errors import InputError
from support.petsc_files import petsc, petsc_mat, petsc_vec, view_as_sbaij
from support.sample_files import put

RANDOM = np.random.default_rng(0).standard_normal(200)
VALUES = {
    "random": RANDOM,
    "large": 1e10 * RANDOM,
    "scattered": 10 ** (4 * RANDOM),
    "decimals": RANDOM.round(2),
    "stencil": np.array([4.0, -1, 1]),
    "counts": np.arange(100.0),
    "ones": np.ones(5),
    "dyadic mesh": gallery.build("stokes_mac", 4 * 8**3).K.data,
    "program": gallery.build("cvxqp", 200).K.data,
}
BLOCK = np.array([[4.0, 1], [1, 3]])
CHAIN = np.kron([[2, -1, 0], [-1, 2, -1], [0, -1, 2]], BLOCK)


def vec(values, scalar):
    return petsc([1211214, len(values)]) + np.asarray(values, scalar).tobytes()


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_doubles_are_read(tmp_path, name, precision):
    values = VALUES[name].astype(precision)
    np.testing.assert_array_equal(files.read_vector(put(tmp_path, "v", petsc_vec(values))), values)


@pytest.mark.parametrize("name", VALUES)
@pytest.mark.parametrize("factor", [1, 1j, 1 + 0.5j])
def test_complex64_is_refused(tmp_path, name, factor):
    with pytest.raises(InputError, match=r"single-precision complex.*--float64"):
        files.read_vector(put(tmp_path, "v", vec(factor * VALUES[name], ">c8")))


def test_doubles_that_look_complex_can_be_declared(tmp_path):
    file = put(tmp_path, "v", petsc_vec([2**-7]))  # the same bytes as the complex64 number 1
    assert files.read_vector(file, files.Declared(float64=True)) == 2**-7


@pytest.mark.parametrize(
    ("data", "build"),
    [
        (vec(RANDOM, ">f2"), "half-precision"),
        (vec(RANDOM, ">f4"), "single-precision"),
        (petsc([1211214, 2]) + bytes(64), "quadruple-precision complex"),
        (petsc([1211216, 1, 2, 2, 2, 0, 1]) + np.ones(2, ">f4").tobytes(), "single-precision"),
        (
            vec(RANDOM[:6], ">f4") + vec(RANDOM[:4], ">f4"),
            "single-precision",
        ),  # as long as 6 doubles
    ],
    ids=range(5),
)
def test_other_widths_are_named(tmp_path, data, build):
    with pytest.raises(InputError, match=build):
        files.read_matrix(put(tmp_path, "M", data))


@pytest.mark.parallel([1, 2, 3])
@pytest.mark.parametrize("block_size", [1, 2, 3])
def test_sbaij_is_refused_until_it_is_declared(PETSc, shared_path, block_size):
    file = view_as_sbaij(CHAIN, block_size, shared_path / "H.dat")
    with pytest.raises(InputError, match=r"only one triangle.*--sbaij.*--triangular"):
        files.load_mat(file)
    mat = files.load_mat(file, declared=files.Declared(sbaij=True))
    owned = sp.csr_array(mat.getValuesCSR()[::-1], (mat.local_size[0], len(CHAIN)))
    np.testing.assert_array_equal(owned.toarray(), CHAIN[slice(*mat.owner_range)])
    stored = files.read_matrix(file, files.Declared(sbaij=False)).toarray()
    blocks = np.arange(len(CHAIN)) // block_size
    np.testing.assert_array_equal(stored, CHAIN * (blocks[:, None] <= blocks))


@pytest.mark.parametrize(
    "M",
    [
        np.tril(CHAIN),
        np.kron(np.eye(3), BLOCK),
        np.kron([[2, -1], [0, 2]], [[4, 1], [2, 3]]),
        np.triu(CHAIN, -1),
        np.triu(CHAIN)[:4],
    ],
    ids=["lower", "block diagonal", "unsymmetric blocks", "Hessenberg", "rectangular"],
)
@pytest.mark.parametrize("sbaij", [None, True])
def test_what_sbaij_cannot_have_written_is_taken_as_it_is(tmp_path, M, sbaij):
    read = files.read_matrix(put(tmp_path, "M", petsc_mat(M)), files.Declared(sbaij))
    np.testing.assert_array_equal(read.toarray(), M)
