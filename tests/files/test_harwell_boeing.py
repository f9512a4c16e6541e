"""Harwell–Boeing and Rutherford–Boeing files, laid out in Fortran's fixed columns."""

import bz2
import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from saddlekit import files
from saddlekit.errors import InputError
from support.sample_files import put

S = np.array([[4.0, -1, 0], [-1, -5, -2], [0, -2, 0]])
B = np.array([1.5, -2.25, 1e-120])
# Each format with the numbers that a line holds, and how one is printed. Some leave no blanks.
INDEX = "(4I1)", 4, "{:1d}".format
REAL = "(3E12.4)", 3, "{:12.4E}".format
TOUCHING = "(1P,2D11.4)", 2, lambda x: f"{x:.4E}".replace("E", "D" * int(abs(x) > 1e-99)).rjust(11)
FIXED = "(5F6.2)", 5, "{:6.2f}".format
WHOLE = "(8i3)", 8, lambda x: f"{int(x):3d}"


def section(numbers, form):
    _, repeat, show = form
    return ["".join(map(show, numbers[k : k + repeat])) for k in range(0, len(numbers), repeat)]


def boeing(kind, M, form=REAL, declared="", vectors=(), newline="\n"):
    """A Harwell–Boeing file if `kind` is in capitals, and otherwise a Rutherford–Boeing one."""
    M = sp.csc_array(M)
    parts = [section(M.indptr + 1, INDEX), section(M.indices + 1, INDEX)]
    parts.append([] if kind[0] in "Pp" else section(M.data, form))
    if kind.isupper():
        parts.append([line for lines in vectors for line in lines])
    counts = [sum(map(len, parts)), *map(len, parts)]
    lines = [
        "A test".ljust(72) + "key",
        "".join(f"{count:14}" for count in counts),
        kind.ljust(14) + "".join(f"{size:14}" for size in (*M.shape, M.nnz, 0)),
        f"{INDEX[0]:16}" * 2 + f"{form[0]:20}" * (bool(parts[2]) + bool(declared)),
        *[declared] * bool(declared),
    ]
    return newline.join(lines + [line for part in parts for line in part] + [""]).encode()


RSA = boeing("RSA", np.tril(S))


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (boeing("RUA", S), S),
        (RSA, S),
        (boeing("rsa", np.tril(S), TOUCHING, newline="\r\n"), S),
        (boeing("RSA", np.triu(S), FIXED, newline="\r"), S),
        (boeing("RZA", np.tril(S, -1)), np.tril(S, -1) - np.triu(S, 1)),
        (boeing("rra", S[:2]), S[:2]),
        (boeing("psa", np.tril(S)), S != 0),
        (boeing("iua", S, WHOLE), S),
        (boeing("RRA", B[:, None], TOUCHING), B[:, None]),
        (boeing("pra", np.zeros((2, 3))), np.zeros((2, 3))),
        (gzip.compress(RSA), S),
        (bz2.compress(RSA), S),
    ],
    ids=range(12),
)
def test_matrix(tmp_path, data, expected):
    np.testing.assert_array_equal(files.read_matrix(put(tmp_path, "M", data)).toarray(), expected)


def test_file_that_scipy_wrote(tmp_path):
    M = sp.random_array((30, 30), density=0.2, rng=0, format="csc") - 0.5 * sp.eye_array(30)
    scipy.io.hb_write(tmp_path / "M.hb", M)
    np.testing.assert_array_equal(files.read_matrix(tmp_path / "M.hb").toarray(), M.toarray())


@pytest.mark.parametrize(
    ("declared", "vectors", "name", "expected"),
    [
        ("F             1", [section(B, TOUCHING)], "K.rsa", B),
        ("FNN           2  0", [section([*B, *-B], TOUCHING)], "K.rsa:rhs2", -B),
        ("F X           1", [section(v, TOUCHING) for v in (B, 2 * B)], "K.rsa:rhs", B),
        ("FGX           1", [section(k * B, TOUCHING) for k in (1, 2, 4)], "K.rsa:solution", 4 * B),
        ("M             1  1", [["12"], ["3"], section([7], TOUCHING)], "K.rsa", [0, 0, 7]),
    ],
)
def test_right_hand_sides(tmp_path, declared, vectors, name, expected):
    file = put(tmp_path, name, boeing("RSA", np.tril(S), TOUCHING, declared, vectors))
    np.testing.assert_array_equal(files.read_vector(file), expected)
    np.testing.assert_array_equal(files.read_matrix(tmp_path / "K.rsa").toarray(), S)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (boeing("RSE", S), "elemental"),
        (boeing("CUA", S), "claims 12 values"),
        (boeing("qsa", S), "values in another file"),
        (boeing("RSA", S), "mirror image"),
        (boeing("RSA", S[:2]), "is 2 x 3"),
        (RSA[:-13], "truncated: the header claims 4 values"),
        (RSA[:100], "Harwell–Boeing header"),
        (RSA.replace(b"-5.0000E+00", b"-5,0000E+00"), "line 7: '-5,0000E\\+00' is not a number"),
        (RSA.replace(b"-5.0000E+00", b"         -5"), "line 7: '-5' .* format \\(3E12.4\\)"),
        (RSA.replace(b"(3E12.4)", b"(3Z12.4)"), "format \\(3Z12.4\\) is not supported"),
        (RSA.replace(b"\n1223\n", b"\n1229\n"), "malformed Harwell–Boeing"),
        (b"Loads\nrhsrd case1    r  3  1  3\n(3E12.4)\n1. 2. 3.\n", "supplementary"),
    ],
    ids=range(12),
)
def test_refused(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        files.read_matrix(put(tmp_path, "M.rb", data))
