"""Small files of every format, good and bad, with what each holds."""

import bz2
import gzip
import io
import lzma
import pickle
import zipfile

import numpy as np
import scipy.io
import scipy.sparse as sp

from support.petsc_files import petsc, petsc_mat, petsc_vec

K = np.array([[4, 1 / 3, 0, 1], [1 / 3, 5, 0, -2], [0, 0, 6e-30, 0], [1, -2, 0, 0]])
A = K[:2]
b = np.array([1 / 3, -2e300, 0, 5e-324])
GENERAL = b"%%MatrixMarket matrix coordinate real general\n"
SYMMETRIC = GENERAL.replace(b"general", b"symmetric")
SUFFIXES = [
    "mtx",
    "mtx.gz",
    "npy",
    "npz",
    "npz.gz",
    "txt.bz2",
    "mat.xz",
    "mat",
    "txt",
    "CSV",
    "petsc",
    "bin",
    "dat",
]


def saved(writer, *args, **kwargs):
    stream = io.BytesIO()
    writer(stream, *args, **kwargs)
    return stream.getvalue()


def market(M, **kwargs):
    return saved(scipy.io.mmwrite, M, precision=17, **kwargs)


def matlab(**variables):
    return saved(scipy.io.savemat, variables)


def zipped(name):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(name, "text")
    return stream.getvalue()


MTX = market(sp.coo_array(K), symmetry="symmetric")
QP = matlab(H=sp.csc_array(K), A=A, f=b, n=4, title="a QP")
MATRICES = {
    "symmetric.mtx": (MTX, K),
    "general.mtx": (market(sp.coo_array(A)), A),
    "dense.mtx": (market(A), A),
    "dense-symmetric.mtx": (market(K, symmetry="symmetric"), K),
    "zipped.mtx.gz": (gzip.compress(MTX), K),
    "zipped.mtx.bz2": (bz2.compress(MTX), K),
    "zipped.mtx.xz": (lzma.compress(MTX), K),
    "windows.mtx": (b"\xef\xbb\xbf" + MTX.replace(b"\n", b"\r\n"), K),
    "typed.mtx": (GENERAL.upper() + b"\n% caf\xe9\n 1 2 2\n\n1\t1 +1.\n1 2 -.5 ", [[1, -0.5]]),
    "fortran.mtx": (GENERAL + b"1 1 1\n1 1 0.15D+03\n", [[150]]),
    "repeated.mtx": (GENERAL + b"1 2 3\n1 2 1\n1 1 5\n1 2 2\n", [[5, 3]]),
    "upper.mtx": (SYMMETRIC + b"2 2 1\n1 2 7\n", [[0, 7], [7, 0]]),
    "integer.mtx": (GENERAL.replace(b"real", b"integer") + b"1 1 1\n1 1 1.5\n", [[1.5]]),
    "no-rows.mtx": (GENERAL + b"0 3 0\n", np.zeros((0, 3))),
    "sparse.npz": (saved(sp.save_npz, sp.csc_array(A)), A),
    "named.npz:A": (saved(np.savez, H=K, A=A), A),
    "dense.npy": (saved(np.save, A.astype(">f8")), A),
    "qp.mat:H": (QP, K),
    "v4.mat": (saved(scipy.io.savemat, {"A": sp.csc_array(A)}, format="4"), A),
    "collection.mat": (matlab(Problem={"A": sp.csc_array(K), "b": b, "id": 7}), K),
    "table.csv": (b"1, 2\n3, 4\n", [[1, 2], [3, 4]]),
    "excel.csv": (b"1;2;\r\n;;\r\n3;4;\r\n", [[1, 2], [3, 4]]),
    "skew.mtx": (market(np.array([[0.0, 2], [-2, 0]])), [[0, 2], [-2, 0]]),
    "petsc.mat": (petsc_mat(A), A),
    "petsc64": (petsc_mat(A, 8), A),
    "petsc.gz": (gzip.compress(petsc_mat(A)), A),
    "dense.dat": (petsc([1211216, 2, 4, -1], A), A),
    "unsorted.dat": (petsc([1211216, 1, 2, 3, 3, 1, 0, 1], [1, 5, 2]), [[5, 3]]),
    "blocks.dat:mat2": (petsc_mat(K) + petsc_vec(b) + petsc_mat(A), A),
    "12:30.mtx": (MTX, K),
}
VECTORS = {
    "column.mtx": (market(b[:, None]), b),
    "sparse.mtx": (GENERAL + b"3 1 1\n2 1 7\n", [0, 7, 0]),
    "row.npy": (saved(np.save, b[None]), b),
    "bytes.mat": (matlab(q=np.uint8([1, 255])), [1, 255]),
    "qp.mat": (QP, b),
    "collection.mat:Problem.b": (MATRICES["collection.mat"][0], b),
    "column.rhs": (saved(np.savetxt, b, header="f"), b),
    "excel.csv": (b'\xef\xbb\xbf1,"2", 3\r\n \r\n', [1, 2, 3]),
    "fortran.txt": (b"% b\n  1.5D+02 -2.d0", [150, -2]),
    "commas.csv": (b"1,\n2, # the last\n", [1, 2]),
    "one.txt": (b"7\n", [7]),
    "view.txt": (b"Vec Object: 2 MPI processes\n  type: mpi\nProcess [0]\n1.\n2.\n", [1, 2]),
    "system.dat": (petsc_mat(K) + petsc_vec(b), b),
    "second.dat:vec2": (petsc_vec([1]) + petsc([1211218, 2, 0, 1]) + petsc_vec(b), b),
    "indices.dat": (petsc([1211218, 2, 3, 1]), [3, 1]),
    "petsc64": (petsc_vec(b, 8), b),
}
HUGE_NPY = {"descr": "<f8", "fortran_order": False, "shape": (10**8, 10**8)}
BAD = {
    "missing.mtx": (None, "No such file"),
    "empty.txt": (b"", "no numbers"),
    "cut.mtx": (MTX[:-40], "truncated"),
    "header.mtx": (GENERAL + b"% nothing more\n", "truncated"),
    "claims.mtx": (GENERAL + b"9 9 99999999999\n1 1 1\n", "claims 99999999999 entries"),
    "claims-dense.mtx": (market(A).replace(b"2 4", b"%d %d" % (2**32, 2**32)), "claims"),
    "vast.mtx": (GENERAL + b"%d %d 1\n1 1 1\n" % (10**14, 10**14), "more than memory"),
    "surplus.mtx": (GENERAL + b"2 2 1\n1 1 1\n2 2 1\n", "too many"),
    "columns.mtx": (GENERAL + b"1 1 1\n1 1 1 234.5\n", "line 3.*'1 1 1 234.5'"),
    "zeros.mtx": (GENERAL + b"1 1 1\n1 1 2\0\0\0\n", "line 3"),
    "cut-exponent.mtx": (GENERAL + b"1 1 1\n1 1 2e-", "'2e-'"),
    "zero-based.mtx": (GENERAL + b"2 2 1\n0 0 1\n", "Line 3.*out of bounds"),
    "comma.mtx": (GENERAL + b"1 1 1\n1 1 1,5\n", "line 3: '1,5'"),
    "exponent.mtx": (GENERAL + b"1 1 1\n1 1 0.15-100\n", "line 3: '0.15-100'"),
    "both.mtx": (SYMMETRIC + b"2 2 2\n1 2 7\n2 1 7\n", r"\(1, 2\) and its mirror"),
    "bare.mtx": (b"2 2 1\n1 1 1\n", "%%MatrixMarket"),
    "one.mtx:H": (MTX, "leave out ':H'"),
    "cut.mtx.gz": (gzip.compress(MTX)[:-20], "truncated"),
    "cut.npz": (MATRICES["sparse.npz"][0][:-30], "truncated"),
    "columns.npz": (
        saved(np.savez, format="csr", shape=(1, 1), data=[1], indices=[9], indptr=[0, 1]),
        "malformed sparse",
    ),
    "claims.npy": (saved(np.lib.format.write_array_header_1_0, HUGE_NPY), "memory|truncated"),
    "objects.npy": (saved(np.save, np.array([{}])), "Object arrays"),
    "pickle.npy": (pickle.dumps(K), "not Matrix Market"),
    "cube.npy": (saved(np.save, np.ones((2, 2, 2))), "2 x 2 x 2"),
    "cut.mat": (QP[:300], "truncated"),
    "which.mat": (QP, r"which matrix.*H \(4 x 4\), A \(2 x 4\)"),
    "typo.mat:K": (QP, r"no 'K'.*H \(4 x 4\)"),
    "hdf5.mat": (b"MATLAB 7.3 MAT-file", "-v7"),
    "cell.csv": (b"1\n#DIV/0!\n2\n", "'#DIV/0!'"),
    "overflow.txt": (b"1.#INF\n", "'1.#INF'"),
    "cut.mtx.bz2": (bz2.compress(MTX)[:-20], "truncated"),
    "book.xlsx": (zipped("[Content_Types].xml"), "workbook"),
    "K.zip": (zipped("K.mtx"), "zip archive"),
    "K.rua.Z": (b"\x1f\x9d\x90", r"compress \(.Z\)"),
    "wide.txt": ("1\n2\n".encode("utf-16"), "UTF-16"),
    "titled.txt": (b"My matrix\n" + MTX, "does not start with"),
    "view.txt": (b"Mat Object: 1 MPI process\n  type: seqaij\nrow 0: (0, 1.)\n", "binary viewer"),
    "octave.txt": (b"# Created by Octave\n# name: K\n# type: sparse matrix\n1 1 1\n", "-v7"),
    "cut.dat": (petsc_mat(K)[:-1], "truncated"),
    "claims.dat": (petsc([1211216, 2**31 - 1, 2**31 - 1, 2**31 - 1]), "truncated"),
    "lengths.dat": (petsc([1211216, 1, 1, 1, 2, 0], [1]), "do not hold 1 entries"),
    "column.dat": (petsc([1211216, 2, 2, 2, 1, 1, 0, 2], [1, 1]), "column is outside"),
    "which.dat": (petsc_mat(K) + petsc_mat(A), "which matrix.*mat1.*mat2"),
}


def put(directory, name, data, comm=None):
    """Store the data on rank 0, and return the name to read it by."""
    if data is not None and (comm is None or comm.rank == 0):
        (directory / (name if name[0].isdigit() else name.partition(":")[0])).write_bytes(data)
    return directory / name
