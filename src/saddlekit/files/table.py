"""Plain tables of numbers, as programs print them and spreadsheets save them."""

import csv
import io
import re
from typing import NoReturn

import numpy as np

from saddlekit.errors import InputError
from saddlekit.files import numerals
from saddlekit.files.numerals import CELL, quote

_REMARKS = re.compile(
    r"(?<!\S)(?!#N/A|#[A-Z/0]+[!?]|#{3,}$)#.*"  # comments, but not 1.#INF, #DIV/0! or ####
    r"|^[ \t]*%.*|(?<=\s)%.*\w.*"  # but not the % of "5 %"
    r"|^[ \t]*(?:Vec Object:|type:|Process \[|```).*",  # VecView's headings, and Markdown fences
    re.MULTILINE,
)
WORD = re.compile(r'[^\s,;"]+')
# A missing value, a spreadsheet's error, or a number with a slip in it: none of them is a heading.
_BAD_CELL = re.compile(r"(?i:n/?a|null|none|missing|true|false)|#.*|\W*\d.*|\W+")
_GROUPED = re.compile(r"(?<![\d,])[1-9]\d{0,2},\d{3}(?![\deE])")  # 1,234 has two readings

Row = tuple[int, str]  # a line's number, and its text


def lines(data: bytes) -> list[Row]:
    """The lines of UTF-8 text that hold more than comments and empty cells."""
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace").read()
    if any(mark in text for mark in "#%:[`"):
        text = _REMARKS.sub("", text)
    numbered = enumerate(text.split("\n"), 1)
    return [(number, line) for number, line in numbered if WORD.search(line)]


def read(data: bytes) -> np.ndarray:
    """The rows of numbers under any title and header lines, as a two-dimensional array.

    Cells are separated by white space, commas or semicolons.
    """
    rows = lines(data)
    if not rows:
        raise InputError("it holds no numbers")
    width = len(WORD.findall(rows[-1][1]))
    first = next((k for k, (_, line) in enumerate(rows) if not _is_heading(line, width)), None)
    if first is None:
        raise InputError(f"no line is a row of numbers; line {rows[-1][0]} is {quote(rows[-1][1])}")
    # pandas and R number the rows in a first column, whose name they leave empty.
    unnamed = re.compile(r'(?:"")?[,;\t](?!\s*[,;])')
    if unnamed.match(rows[first][1]) and not all(unnamed.match(line) for _, line in rows[first:]):
        first += WORD.findall(rows[first][1]) == [str(k) for k in range(width - 1)]
    table = _numbers(rows[first:])
    if first and unnamed.match(rows[first - 1][1]) and _counts_rows(table):
        named = len(WORD.findall(rows[first - 1][1]))
        return table[:, 1:] if named == table.shape[1] - 1 else table
    return table


def _is_heading(line: str, width: int) -> bool:
    """Whether a line above the numbers is text, and not a row of `width` cells with a bad one."""
    first, *rest = WORD.findall(_respelt(line))
    if CELL.fullmatch(first):
        return False
    if len(rest) >= width and all(map(CELL.fullmatch, rest[-width:])):
        # "about 1.5" is a row with a word in it, and "Load case 2" or "dt = 0.1" is a title.
        return width == 1 and (len(rest) > 1 or rest[0].isdigit())
    if len(rest) + 1 != width:
        return any(character.isalpha() for character in line) or not re.search(r"\d", line)
    if rest and all(map(CELL.fullmatch, rest)):
        return False
    is_rule = re.fullmatch(r"([-=_*])\1{2,}", first)
    return bool(is_rule) or not all(map(_BAD_CELL.fullmatch, [first, *rest]))


def _counts_rows(table: np.ndarray) -> bool:
    return table[0, 0] in (0, 1) and bool((np.diff(table[:, 0]) == 1).all())


def _respelt(text: str) -> str:
    text = text.replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")
    return re.sub(numerals.FORTRAN_EXPONENT, "e", text) if "d" in text or "D" in text else text


def _numbers(rows: list[Row]) -> np.ndarray:
    text = _respelt("\n".join(line for _, line in rows))
    imaginary = 0
    if "i" in text or "j" in text:
        text, imaginary = re.subn(numerals.IMAGINARY_UNIT, "j", text)
    delimiter, dtype = _delimiter(text), complex if imaginary else float
    if delimiter != "," and "," in text and "." not in text and _has_decimal_commas(text):
        text = text.replace(",", ".")
    cells = [line.rstrip(f" \t{delimiter or ''}") for line in text.split("\n")]
    while delimiter and all(line.startswith(delimiter) for line in cells):  # an empty column
        cells = [line[1:] for line in cells]
    try:
        return np.loadtxt(cells, dtype, comments=None, delimiter=delimiter, quotechar='"', ndmin=2)
    except ValueError as error:
        _blame_cell(rows, cells, delimiter, error)


def _delimiter(text: str) -> str | None:
    """What separates the cells of the first row; None is any white space."""
    if "\t" in text:
        cells = [line.split("\t") for line in text.split("\n")]
        filled = {tuple(bool(cell.strip()) for cell in line) for line in cells}
        if len(filled) > 1 and len(set(map(len, filled))) == 1 and " " not in text:
            return "\t"  # some cell is empty, and taking tabs for white space would shift the rest
    row = re.sub(r'"[^"]*"', "0", text.partition("\n")[0])
    if ";" in row:
        return ";"
    if re.search(r"[^\s,] *\t\s*[^\s,]", row):  # then a comma lies within a number
        return None
    return "," if "," in row else None


def _has_decimal_commas(text: str) -> bool:
    """Whether some comma between digits cannot be one that groups thousands."""
    return bool(re.search(r"\d,\d", _GROUPED.sub("", text))) and not re.search(r",\d+,", text)


def _blame_cell(
    rows: list[Row], lines: list[str], delimiter: str | None, error: ValueError
) -> NoReturn:
    """Raise for the first row that numpy could not read, by its line in the file."""
    width = None
    for (number, original), line in zip(rows, lines, strict=True):
        spaced = line if delimiter else " ".join(line.split())
        cells = next(csv.reader([spaced], delimiter=delimiter or " "))
        for column, cell in enumerate(map(str.strip, cells), 1):
            if not cell:
                raise InputError(f"line {number}: cell {column} of {quote(original)} is empty")
            if not CELL.fullmatch(cell):
                advice = "; write a decimal point, and no comma between thousands" * ("," in cell)
                raise InputError(f"line {number}: {quote(cell)} is not a number{advice}")
        width = width or len(cells)
        if len(cells) != width:
            raise InputError(
                f"line {number}: {quote(original)} has {len(cells)} cells, but line {rows[0][0]} "
                f"has {width}" + " (a comma separates cells)" * (delimiter == ",")
            )
    raise InputError(f"malformed table of numbers: {error}") from error
