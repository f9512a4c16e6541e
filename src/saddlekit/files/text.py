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
_TIDY_HEADER = re.compile(rb"%%MatrixMarket matrix [a-z]+ real [a-z]+\n(?:%.*\n)*\d")
_FORTRAN_EXPONENT = bytes.maketrans(b"Dd", b"ee")
_CHUNK = 1 << 17  # bytes that are examined at once, few enough to stay in the cache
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
    body, count = _plain_numbers(memoryview(data)[size_line.start() :], first_line)
    with parsing("Matrix Market file"):
        rows, columns, entries, layout, field, symmetry = scipy.io.mminfo(
            io.BytesIO(header + size_line[0] + b"\n")
        )
        if symmetry != "general" and rows != columns:
            raise InputError(f"it is declared {symmetry}, but is {rows} x {columns}")
        if layout == "array":
            triangle = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
            entries = rows * columns if symmetry == "general" else triangle
        width = 2 * (layout == "coordinate") + {"pattern": 0, "complex": 2}.get(field, 1)
        count -= len(size_line[0].split())
        if count != width * entries:
            raise InputError(
                f"{'truncated' if count < width * entries else 'too many numbers'}: the header "
                f"claims {entries} entries, or {width * entries} numbers, but {count} follow"
            )
        require_memory(2 * entries, f"a matrix of {entries} entries")
        if not (body.obj is data and _TIDY_HEADER.match(data) and data.endswith(b"\n")):
            data = b"".join([header, body, b"\n"])
        array = scipy.io.mmread(io.BytesIO(data), spmatrix=False)
    if symmetry != "general" and layout == "coordinate":
        _check_one_triangle(array, entries, symmetry)
    return array


def _plain_numbers(body: memoryview, first_line: int) -> tuple[memoryview, int]:
    """The numbers as scipy reads them rightly, and their count. It refuses +1, and misreads 1D3."""
    count, plain = _survey(body)
    if not plain:
        text = bytes(body).translate(_FORTRAN_EXPONENT)
        body = memoryview(re.sub(rb"\+(?<![\d.]\+)", b"", text))
        if not _survey(body)[1]:
            _check_numbers(text, first_line)
    return body, count


def _survey(body: memoryview) -> tuple[int, bool]:
    """Count the words, and say if they are all digits, points, exponents and well-placed signs."""
    text = np.frombuffer(body, np.uint8)
    count = int(text[0] > ord(" "))
    plain = not bytes(body[-40:]).rstrip().endswith((b"e", b"E", b"+", b"-"))  # cut in an exponent
    for start in range(0, text.size, _CHUNK):
        c = text[start : start + _CHUNK + 1]
        blank, e = (c == ord(" ")) | (c - ord("\t") < 5), c | 32 == ord("e")
        minus, plus = c[1:] == ord("-"), c[1:] == ord("+")
        fine = ((c - ord("0") < 10) | (c == ord(".")) | blank | e)[1:]
        plain &= bool((fine | (e[:-1] & (minus | plus)) | (blank[:-1] & minus)).all())
        count += int(np.count_nonzero(blank[:-1] > blank[1:]))
    return count, plain


def _check_numbers(body: bytes, first_line: int) -> None:
    """Refuse 1,5 and 1.5-100, which scipy would read as 1 and 1.5 without a word."""
    for number, line in enumerate(io.BytesIO(body), first_line):
        for word in line.split():
            try:
                float(word)
            except ValueError:
                shown = word[:40].decode(errors="replace")
                cut = "" if line.endswith(b"\n") else "truncated or malformed: "
                raise InputError(f"{cut}line {number}: {shown!r} is not a number") from None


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
    """The rows of numbers, separated by white space, commas or semicolons, in UTF-8 text."""
    if b"\0" in data:
        raise InputError(
            "it is not Matrix Market, PETSc binary, .npz, .npy, MATLAB .mat or UTF-8 text"
        )
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace").read()
    text = re.sub(r"(?<=[\d.])[Dd](?=[-+\d])", "e", _REMARKS.sub("", text))
    lines = [kept for line in text.split("\n") if (kept := line.rstrip(" \t,;"))]
    if not lines:
        raise InputError("it holds no numbers")
    delimiter = next((mark for mark in ";," if mark in lines[0]), None)
    with parsing("table of numbers (a heading must start with #)"):
        return np.loadtxt(lines, comments=None, delimiter=delimiter, quotechar='"', ndmin=2)
