"""Complex values in each file format, and through the command."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from saddlekit import files
from saddlekit.errors import InputError
from support.petsc_files import petsc
from support.sample_files import put

Z = np.array([1 / 3 + 2j, -1e-200j, 4, -2.5e7 - 1j / 7])
HERMITIAN = np.array([[4, 1 - 2j, 0], [1 + 2j, 3, -1j], [0, 1j, 0]])


@pytest.mark.parametrize("suffix", ["mtx", "npy", "npz", "mat", "txt", "csv.gz", "petsc"])
def test_a_vector_comes_back_exactly(tmp_path, suffix):
    files.write_vector(file := tmp_path / f"z.{suffix}", Z)
    np.testing.assert_array_equal(files.read_vector(file), Z)


@pytest.mark.parametrize(
    "text", ["z\n1+2i\n-3.5e1i\n4\n", " (1.0e+00+2.0e+00j)\n (0-35j)\n (4+0j)\n", "1+2j,-35j,4\r\n"]
)
def test_tables_as_matlab_and_numpy_write_them(tmp_path, text):
    assert files.read_vector(put(tmp_path, "z.txt", text.encode())).tolist() == [1 + 2j, -35j, 4]


@pytest.mark.parametrize("layout", [np.array, sp.coo_array])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "hermitian"])
def test_matrix_market(tmp_path, layout, symmetry):
    M = HERMITIAN + HERMITIAN.T * 1j if symmetry == "general" else HERMITIAN
    M = np.tril(M) + np.tril(M, -1).T if symmetry == "symmetric" else M
    scipy.io.mmwrite(file := tmp_path / "M.mtx", layout(M), symmetry=symmetry)
    np.testing.assert_array_equal(files.read_matrix(file).toarray(), M)


@pytest.mark.parametrize(
    ("entry", "cause"), [("1 1 2", "an imaginary part"), ("1 1 2 1", r"\(1, 1\) is not real")]
)
def test_bad_matrix_market_entries(tmp_path, entry, cause):
    text = f"%%MatrixMarket matrix coordinate complex hermitian\n1 1 1\n{entry}\n"
    with pytest.raises(InputError, match=cause):
        files.read_matrix(put(tmp_path, "M.mtx", text.encode()))


@pytest.mark.parametrize(("kind", "above"), [("CHA", 1 - 2j), ("CSA", 1 + 2j)])
def test_harwell_boeing(tmp_path, kind, above):
    lines = ["title", "4 1 1 1 1", f"{kind} 2 2 2 0", "(3I2) (2I2) (4F5.1) (4F5.1)", "F 1"]
    lines += [" 1 3 3", " 1 2", "  4.0  0.0  1.0  2.0", "  1.0 -1.0  0.0  3.0"]
    file = put(tmp_path, "M.cha", "\n".join(lines).encode())
    assert files.read_matrix(file).toarray().tolist() == [[4, above], [1 + 2j, 0]]
    assert files.read_vector(file).tolist() == [1 - 1j, 3j]


def test_petsc_binary(tmp_path):
    M = sp.csr_array(HERMITIAN)
    header = petsc([1211216, 3, 3, M.nnz, *np.diff(M.indptr), *M.indices])
    file = put(tmp_path, "M.dat", header + M.data.astype(">c16").tobytes())
    np.testing.assert_array_equal(files.read_matrix(file).toarray(), HERMITIAN)


@pytest.mark.parametrize("mantissas", [[0, 2**111, 0], [k * 3**68 for k in range(1, 9)]])
def test_quadruple_precision_is_not_taken_for_complex(tmp_path, mantissas):
    numbers = [((16383 + k % 3) << 112 | int(m)).to_bytes(16) for k, m in enumerate(mantissas)]
    with pytest.raises(InputError, match="quadruple-precision"):
        files.read_vector(put(tmp_path, "v", petsc([1211214, len(numbers)]) + b"".join(numbers)))
