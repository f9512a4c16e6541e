"""Harwell–Boeing and Rutherford–Boeing files.

`scipy.io.hb_read` takes only unsymmetric files without right-hand sides, whose numbers stand apart
in plain I and E formats. So each sparse matrix is restated in that form for it, and symmetry is
applied afterwards. The formats are those of Duff, Grimes and Lewis, "Users' guide for the
Harwell–Boeing sparse matrix collection" (1992) and "The Rutherford–Boeing sparse matrix
collection" (1997).
"""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp

from saddlekit.errors import InputError
from saddlekit.files import numerals, triangles
from saddlekit.files.faults import parsing
from saddlekit.files.numerals import quote

# A title, the numbers of lines, and a type such as RSA with the sizes.
HEADER = re.compile(
    rb"[^\r\n]*(?:\r\n?|\n)(?:[ \t]*\d+\b){4,5}[ \t]*(?:\r\n?|\n) *"
    rb"[RCIPQ][SUHZR][AE](?:[ \t]+\d+){3,4}\s",
    re.IGNORECASE,
)
SUPPLEMENT = rb"(?i)[^\n]*\n(?:rhs|sln|est)[lrs][sde] [^\n]*\n *\("
SUFFIX = re.compile(r"\.(?:hb|rb|[ripc][suhzr]a)", re.IGNORECASE)
_FORMAT = re.compile(
    r"\((?:(?P<scale>[-+]?\d+)P,?)?(?P<repeat>\d*)\(?(?:(?P<inner_scale>[-+]?\d+)P,?)?"
    r"(?P<letter>[IDFG]|E[SN]?)(?P<width>[1-9]\d*)(?:\.(?P<decimals>\d+)(?:E\d+)?)?\)?\)"
)
_SYMMETRIES = {
    "S": ("symmetric", np.positive),
    "H": ("hermitian", np.conjugate),
    "Z": ("skew-symmetric", np.negative),
}
_BARE_EXPONENT = rb"(?<=[\d.])(?=[-+]\d{3}(?!\S))"  # Fortran writes 1e-100 as 1.0-100


@dataclass(frozen=True)
class _Format:
    """A Fortran format such as (1P,4D20.12)."""

    text: str
    repeat: int
    width: int
    grammar: re.Pattern[bytes]  # the numbers that mean under this format what they mean in C

    @classmethod
    def parse(cls, text: str) -> _Format:
        found = _FORMAT.fullmatch(text.upper().replace(" ", ""))
        if not found:
            raise InputError(f"line 4: the Fortran format {text} is not supported")
        if found["letter"] == "I":
            number = r"\d+"
        else:
            # Fortran rescales a number that has no point, or under a scale factor no exponent.
            point = r"(?=\d*\.)" * bool(int(found["decimals"] or 0))
            scaled = int(found["scale"] or found["inner_scale"] or 0)
            exponent = r"(?=[\d.]*[eE])" * bool(scaled)
            number = f"{point}{exponent}{numerals.DECIMAL}|{numerals.NOT_FINITE}"
        grammar = re.compile(f"[-+]?(?:{number})".encode())
        return cls(text, int(found["repeat"] or 1), int(found["width"]), grammar)

    def fields(self, line: bytes) -> list[bytes]:
        """The numbers in a line's fixed columns. Fortran ignores blanks within them."""
        starts = range(0, self.repeat * self.width, self.width)
        cut = (line[start : start + self.width].replace(b" ", b"") for start in starts)
        return [field for field in cut if field]

    def lines_for(self, count: int) -> int:
        return -(-count // self.repeat)


class _Sections:
    """The file's lines, handed out one section of numbers after another."""

    def __init__(self, lines: list[bytes], position: int) -> None:
        self.lines, self.position = lines, position

    def take(self, what: str, count: int, lines: int, form: _Format) -> bytes:
        """The next `lines` lines as `count` checked numbers between blanks."""
        first, self.position = self.position, self.position + lines
        section = self.lines[first : self.position]
        # Fields may touch. Some writers, scipy among them, keep them apart but in other columns.
        split: Callable[[bytes], list[bytes]] = bytes.split
        words = b" ".join(section).split()
        if len(words) != count:
            split = form.fields
            words = [word for line in section for word in split(line)]
        if len(words) != count:
            cut = "truncated: " * (len(words) < count and self.position >= len(self.lines))
            raise InputError(
                f"{cut}the header claims {count} {what} in lines {first + 1} to {self.position}, "
                f"but there are {len(words)}"
            )
        text = _respelt(b"\n".join(words))
        if not all(map(form.grammar.fullmatch, numerals.line_forms(text)[0])):
            for number, line in enumerate(section, first + 1):
                for word in split(line):
                    _check(word, number, form)
        return text.replace(b"\n", b" ")


def read(data: bytes) -> dict[str, Any]:
    """A file's matrix, as ``A``, and its ``rhs``, ``guess`` and ``solution`` if it has them."""
    lines = data.splitlines()
    _, pointer_lines, index_lines, value_lines, *rest = map(int, lines[1].split())
    kind, *sizes = lines[2].decode(errors="replace").upper().split()
    rows, columns, entries = map(int, sizes[:3])
    vector_lines = sum(rest)
    _check_kind(kind, rows, columns)
    described = 4 + bool(vector_lines)
    if len(lines) < described:
        raise InputError("truncated Harwell–Boeing file: it ends within the header")
    texts = re.findall(r"\((?:[^()]|\([^()]*\))*\)", lines[3].decode(errors="replace"))
    if len(texts) < (needed := 2 + (kind[0] != "P") + bool(vector_lines)):
        raise InputError(f"line 4: expected {needed} Fortran formats, but found {quote(lines[3])}")
    forms = [_Format.parse(text) for text in texts[: needed - bool(vector_lines)]]

    sections, width = _Sections(lines, described), 1 + (kind[0] == "C")  # numbers for each value
    pointers = sections.take("column pointers", columns + 1, pointer_lines, forms[0])
    indices = sections.take("row indices", entries, index_lines, forms[1])
    if kind[0] == "P":
        values = b"1 " * entries
    else:
        values = sections.take("values", width * entries, value_lines, forms[2])
    matrix = _sparse((rows, columns), entries, pointers, indices, values)
    if kind[1] in _SYMMETRIES:
        symmetry, image = _SYMMETRIES[kind[1]]
        triangles.check_one_triangle(matrix.tocoo(), symmetry)
        matrix = triangles.mirrored(matrix, image)
    if not vector_lines:
        return {"A": matrix}
    forms = [*forms[:2], _Format.parse(texts[-1])]
    return {"A": matrix} | _vectors(sections, rows, vector_lines, forms, width)


def _check_kind(kind: str, rows: int, columns: int) -> None:
    if kind[0] == "Q":
        raise InputError(f"its Rutherford–Boeing type, {kind}, keeps the values in another file")
    if kind[2] == "E":
        raise InputError(
            f"elemental Harwell–Boeing files (type {kind}) are not supported; assemble the matrix"
        )
    if kind[1] in _SYMMETRIES and rows != columns:
        raise InputError(f"it is declared {_SYMMETRIES[kind[1]][0]}, but is {rows} x {columns}")


def _vectors(
    sections: _Sections, rows: int, lines: int, forms: list[_Format], width: int
) -> dict[str, Any]:
    """The vectors that line 5 declares: full (F) or sparse (M), with guesses and solutions."""
    line = sections.lines[4].decode(errors="replace").upper()
    declared = re.match(r"([FM])(.?)(.?)\s+(\d+)\s*(\d*)", line)
    if not declared:
        raise InputError(f"line 5: expected the right-hand sides' type, but found {quote(line)}")
    count, entries, end = int(declared[4]), int(declared[5] or 0), sections.position + lines
    names = ["guess"] * (declared[2] == "G") + ["solution"] * (declared[3] == "X")
    groups = {}
    if declared[1] == "M":
        sizes = {"column pointers": count + 1, "row indices": entries, "values": width * entries}
        parts = [
            sections.take(what, size, form.lines_for(size), form)
            for (what, size), form in zip(sizes.items(), forms, strict=True)
        ]
        groups["rhs"] = _sparse((rows, count), entries, *parts).toarray().T
    else:
        names.insert(0, "rhs")
    shape = len(names), count, rows
    text = sections.take(
        "vector entries", width * int(np.prod(shape)), end - sections.position, forms[2]
    )
    values = np.array(text.split(), float).view(complex if width > 1 else float)
    groups |= zip(names, values.reshape(shape), strict=True)
    return {
        f"{name}{number if count > 1 else ''}": vector
        for name, group in groups.items()
        for number, vector in enumerate(group, 1)
    }


def _sparse(shape: tuple[int, int], entries: int, *sections: bytes) -> sp.csc_array:
    """The matrix that scipy reads from the pointers, indices and values, on a line each."""
    if not entries:
        return sp.csc_array(shape)
    if len(words := sections[2].split()) > entries:  # real and imaginary parts in turn
        real, imaginary = (
            _sparse(shape, entries, *sections[:2], b" ".join(words[k::2])) for k in (0, 1)
        )
        return sp.csc_array((real.data + 1j * imaginary.data, real.indices, real.indptr), shape)
    header = [
        " " * 80,
        "".join(f"{lines:14}" for lines in (3, 1, 1, 1)),
        "RUA".ljust(14) + "".join(f"{size:14}" for size in (*shape, entries, 0)),
        "(1I20) (1I20) (1E25.17)",
    ]
    with parsing("Harwell–Boeing file"):
        text = "\n".join(header + [section.decode() for section in sections])
        matrix = scipy.io.hb_read(io.StringIO(text), spmatrix=False)
        matrix.check_format(full_check=True)
    if matrix.nnz != entries:
        raise InputError(f"the column pointers cover {matrix.nnz} of its {entries} entries")
    return matrix


def _respelt(text: bytes) -> bytes:
    return re.sub(_BARE_EXPONENT, b"e", text.translate(bytes.maketrans(b"Dd", b"ee")))


def _check(word: bytes, line: int, form: _Format) -> None:
    number = _respelt(word)
    if not (form.grammar.fullmatch(number) or re.fullmatch(rb"[-+]?0+\.?0*", number)):
        raise InputError(f"line {line}: {quote(word)} is not a number in the format {form.text}")
