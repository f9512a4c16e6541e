"""Matrix Market files: checked line by line, and then read by `scipy.io.mmread`.

The format is that of Boisvert, Pozo and Remington, "The Matrix Market exchange formats: initial
design" (NISTIR 5935, 1996), with the ``vector`` object and the fields that other writers add.
"""

import io
import re
from dataclasses import dataclass
from itertools import batched
from typing import Any, NoReturn

import scipy.io
import scipy.sparse as sp

from saddlekit.errors import InputError
from saddlekit.files import numerals, triangles
from saddlekit.files.faults import parsing, require_memory
from saddlekit.files.numerals import quote

BANNER = re.compile(rb"(?:\xef\xbb\xbf)?\s*%%?MatrixMarket\b([^\n]*)", re.IGNORECASE)
_SIZE_LINE = re.compile(rb"^[ \t]*[^%\s].*", re.MULTILINE)
_BANNER_WORDS = {
    "object": ("matrix", "vector"),
    "format": ("coordinate", "array"),
    "field": ("real", "double", "integer", "unsigned-integer", "pattern", "complex"),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}
_VALUE = rf"-?(?:{numerals.DECIMAL}|{numerals.NOT_FINITE})"
# Spellings that mean one thing only, and that scipy refuses or misreads. Lines keep their numbers.
_RESPELLINGS = [
    (rb"(?<!\S)%.*", b""),
    (numerals.FORTRAN_EXPONENT.encode(), b"e"),
    (rb"(?<!\S)\+(?=[\d.iI])", b""),
]


@dataclass(frozen=True)
class _Header:
    """What the banner and the line of sizes declare."""

    layout: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    indices: int  # on each line of entries
    values: int  # likewise
    line: int  # the number of the line of sizes
    end: int  # the offset of the line after it

    @property
    def grammar(self) -> re.Pattern[bytes]:
        """A line with one entry."""
        words = r"[ \t]+".join([r"\d+"] * self.indices + [_VALUE] * self.values)
        return re.compile(rf"[ \t]*{words}[ \t]*".encode())

    def for_scipy(self) -> bytes:
        """The same header in scipy's spelling, on as many lines. It would cut an "integer" 1.5."""
        field = ("pattern", "real", "complex")[self.values]
        sizes = [*self.shape, self.entries][: 3 if self.indices else 2]
        banner = f"%%MatrixMarket matrix {self.layout} {field} {self.symmetry}\n"
        return (banner + "%\n" * (self.line - 2) + " ".join(map(str, sizes)) + "\n").encode()


def read(data: bytes) -> Any:
    """The sparse or dense array in a file, with symmetric storage expanded."""
    if b"\r" in data:
        data = b"\n".join(data.splitlines()) + b"\n" * data.endswith((b"\r", b"\n"))
    header = _header(data)
    body = _checked_entries(data, header)
    if not header.entries:  # scipy divides by zero on an array without rows
        return sp.coo_array(header.shape)
    require_memory((1 + header.values) * header.entries, f"a matrix of {header.entries} entries")
    with parsing("Matrix Market file"):
        text = io.BytesIO(b"".join([header.for_scipy(), body, b"\n"]))
        array = scipy.io.mmread(text, spmatrix=False)
    if header.symmetry != "general" and header.indices:
        own = slice(header.entries)  # the mirror images come after these
        stored = sp.coo_array((array.data[own], (array.row[own], array.col[own])), array.shape)
        triangles.check_one_triangle(stored, header.symmetry)
    return array


def _header(data: bytes) -> _Header:
    banner = BANNER.match(data)
    size_line = banner and _SIZE_LINE.search(data, banner.end())
    if not (banner and size_line):
        raise InputError("truncated Matrix Market file: it ends before the line of sizes")
    kind, layout, field, symmetry = _banner_words(banner[1])
    line = data.count(b"\n", 0, size_line.start()) + 1
    words = size_line[0].partition(b"%")[0].split()
    names = ["rows", "columns"] + ["entries"] * (layout == "coordinate")
    if kind == "vector" and len(words) < len(names):
        names.remove("columns")
    if len(words) != len(names) or not all(word.isdigit() for word in words):
        raise InputError(
            f"line {line}: expected the numbers of {', '.join(names)}, "
            f"but found {quote(size_line[0])}"
        )
    sizes = dict(zip(names, map(int, words), strict=True))
    rows, columns = sizes["rows"], sizes.get("columns", 1)
    if symmetry != "general" and rows != columns:
        raise InputError(f"it is declared {symmetry}, but is {rows} x {columns}")
    triangle = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    entries = sizes.get("entries", rows * columns if symmetry == "general" else triangle)
    indices = len(names) - 1 if layout == "coordinate" else 0
    values, end = {"pattern": 0, "complex": 2}.get(field, 1), size_line.end() + 1
    return _Header(layout, symmetry, (rows, columns), entries, indices, values, line, end)


def _banner_words(text: bytes) -> list[str]:
    words = text.decode(errors="replace").lower().split()
    if words[:1] == ["vector"] and len(words) == len(_BANNER_WORDS) - 1:
        words.append("general")
    words, remark = words[: len(_BANNER_WORDS)], words[len(_BANNER_WORDS) :]
    if len(words) < len(_BANNER_WORDS) or set(remark) & set(_BANNER_WORDS["symmetry"]):
        raise InputError(
            f"%%MatrixMarket should be followed by the {', '.join(_BANNER_WORDS)}, as in "
            f"'matrix coordinate real general', but is followed by {quote(text)}"
        )
    for word, (name, known) in zip(words, _BANNER_WORDS.items(), strict=True):
        if word not in known:
            raise InputError(f"the Matrix Market {name} {word!r} is none of {', '.join(known)}")
    if "array" in words and "pattern" in words:
        raise InputError("a Matrix Market array lists values, so it cannot be a pattern")
    return words


def _checked_entries(data: bytes, header: _Header) -> bytes | memoryview:
    """The lines after the header, each with one entry in a spelling that scipy reads rightly."""
    body: bytes | memoryview = memoryview(data)[header.end :]
    count = _count_entries(data, header.end, header)
    if count is None:
        body = _respelt(bytes(body), header)
        if not header.indices and 1 in header.shape:  # in a vector, line breaks change no order
            _check_words(body, header)
            body = b"\n".join(map(b" ".join, batched(body.split(), header.values, strict=False)))
        count = _count_entries(body, 0, header)
        if count is None:
            _blame_line(body, data[header.end :], header)
    if count != header.entries:
        raise InputError(
            f"{'truncated' if count < header.entries else 'too many lines'}: "
            f"the header claims {header.entries} entries, but {count} follow"
        )
    if header.indices == 1:  # a vector's entries lie in column 1
        return re.sub(rb"(?m)^[ \t]*\d+", rb"\g<0> 1", bytes(body))
    return body


def _count_entries(text: bytes, start: int, header: _Header) -> int | None:
    """The number of entries, or None if a line is neither blank nor one entry."""
    forms, count = numerals.line_forms(text, start)
    return count if all(map(header.grammar.fullmatch, forms)) else None


def _respelt(body: bytes, header: _Header) -> bytes:
    for pattern, replacement in _RESPELLINGS:
        body = re.sub(pattern, replacement, body)
    if not header.indices:
        return body

    def whole(word: re.Match[bytes]) -> bytes:
        value = float(word[0])
        return b"%d" % value if value.is_integer() else word[0]

    # numpy.savetxt and MATLAB's save -ascii write indices as 1.000e+00.
    leading = re.compile(rb"^(?:[ \t]*\S+(?!\S)){%d}" % header.indices, re.MULTILINE)
    real = re.compile(rf"(?<!\S)(?=\d*[.eE]){numerals.DECIMAL}(?!\S)".encode())
    return leading.sub(lambda indices: real.sub(whole, indices[0]), body)


def _check_words(body: bytes, header: _Header) -> None:
    for number, line in enumerate(body.split(b"\n"), header.line + 1):
        _check_numbers(line, f"line {number}")


def _check_numbers(line: bytes, place: str) -> None:
    for word in line.split():
        if not re.fullmatch(_VALUE.encode(), word):
            raise InputError(f"{place}: {quote(word)} is not a number")


def _blame_line(body: bytes, original: bytes, header: _Header) -> NoReturn:
    """Raise for the first line of `body` that is not an entry, quoting it as the file has it."""
    lines, grammar = body.split(b"\n"), header.grammar
    at = next(
        k for k, line in enumerate(lines) if line.strip(b" \t") and not grammar.fullmatch(line)
    )
    place = "truncated or malformed: " * (at == len(lines) - 1) + f"line {header.line + 1 + at}"
    _check_numbers(lines[at], place)
    indices = {0: [], 1: ["a row number"], 2: ["a row number, a column number"]}[header.indices]
    parts = indices + [[], ["one value"], ["a real part", "an imaginary part"]][header.values]
    order = "" if header.indices else " (an array lists its entries one to a line, by columns)"
    found = quote(original.split(b"\n")[at])
    raise InputError(f"{place}: expected {' and '.join(parts)}, but found {found}{order}")
