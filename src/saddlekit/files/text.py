"""Matrix Market files and plain tables of numbers."""

import io
import re
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from saddlekit.errors import InputError
from saddlekit.files.faults import parsing, require_memory

BANNER = re.compile(rb"(?:\xef\xbb\xbf)?\s*%%?MatrixMarket\b([^\n]*)", re.IGNORECASE)
_SIZE_LINE = re.compile(rb"^[ \t]*[^%\s].*", re.MULTILINE)
_FORTRAN_EXPONENT = bytes.maketrans(b"Dd", b"ee")
_SKELETON = bytes.maketrans(b"123456789.-Ee\t\r\n", b"0000000000+ee   ")
_REMARKS = re.compile(
    r"(?<!\S)(?!#N/A|#[A-Z/0]+[!?])[#%].*"  # comments, but not 1.#INF or a spreadsheet's #DIV/0!
    r"|^[ \t]*(?:Vec Object:|type:|Process \[).*",  # the headings that VecView prints
    re.MULTILINE,
)


def read_matrix_market(data: bytes) -> Any:
    """The sparse or dense array in a Matrix Market file, with symmetric storage expanded."""
    banner = BANNER.match(data)
    size_line = banner and _SIZE_LINE.search(data, banner.end())
    if not (banner and size_line):
        raise InputError("truncated Matrix Market file: it ends before the line of sizes")
    first_line = data.count(b"\n", 0, size_line.start()) + 1
    # Comments become bare, so that the parser's line numbers stay right.
    header = b"%%MatrixMarket" + banner[1].lower() + b"\n" + b"%\n" * (first_line - 2)
    header = header.replace(b"integer", b"real")  # scipy would cut an "integer" 1.5 to 1
    body = data[size_line.start() :].translate(_FORTRAN_EXPONENT)
    _check_numbers(body, first_line)
    body = body.translate(None, b"+")  # scipy refuses +1.5
    with parsing("Matrix Market file"):
        rows, columns, entries, layout, _, symmetry = scipy.io.mminfo(
            io.BytesIO(header + size_line[0] + b"\n")
        )
        if layout == "array":
            entries = rows * columns if symmetry == "general" else rows * (rows - 1) // 2
        if symmetry != "general" and rows != columns:
            raise InputError(f"it is declared {symmetry}, but is {rows} x {columns}")
        if entries > (lines := body.count(b"\n")):
            raise InputError(f"truncated: the header claims {entries} entries, in {lines} lines")
        require_memory(2 * entries, f"a matrix of {entries} entries")
        array = scipy.io.mmread(io.BytesIO(b"".join([header, body, b"\n"])), spmatrix=False)
    if symmetry != "general" and layout == "coordinate":
        _check_one_triangle(array, entries, symmetry)
    return array


def _check_numbers(body: bytes, first_line: int) -> None:
    """Refuse 1,5 and 1.5-100, which scipy would read as 1 and 1.5 without a word."""
    skeleton = body.translate(_SKELETON)
    if not skeleton.translate(None, b"0+e ") and b"0+" not in skeleton:
        return
    for number, line in enumerate(io.BytesIO(body), first_line):
        for word in line.split():
            try:
                float(word)
            except ValueError:
                shown = word[:40].decode(errors="replace")
                raise InputError(f"line {number}: {shown!r} is not a number") from None


def _check_one_triangle(matrix: Any, stored: int, symmetry: str) -> None:
    """Refuse symmetric storage that lists a_ij and a_ji, since mirroring would double both."""
    i, j = matrix.row[:stored], matrix.col[:stored]  # the mirror images come after these
    if (i < j).any() and (i > j).any():
        pattern = sp.csr_array((i != j, (i, j)), shape=matrix.shape)
        rows, columns = pattern.multiply(pattern.T).nonzero()
        if rows.size:
            raise InputError(
                f"it is declared {symmetry}, but lists both entry ({rows[0] + 1}, {columns[0] + 1})"
                ' and its mirror image; store one triangle, or declare it "general"'
            )


def read_table(data: bytes) -> np.ndarray:
    """The rows of numbers, separated by white space or by commas, in UTF-8 text."""
    if b"\0" in data:
        raise InputError(
            "it is not Matrix Market, PETSc binary, .npz, .npy, MATLAB .mat or UTF-8 text"
        )
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace").read()
    text = re.sub(r"(?<=[\d.])[Dd](?=[-+\d])", "e", _REMARKS.sub("", text))
    lines = [line.rstrip().removesuffix(",") for line in text.split("\n") if line.strip()]
    if not lines:
        raise InputError("it holds no numbers")
    delimiter = "," if "," in text else None
    with parsing("table of numbers (a heading must start with #)"):
        return np.loadtxt(lines, comments=None, delimiter=delimiter, quotechar='"', ndmin=2)
