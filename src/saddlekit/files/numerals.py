"""What counts as a number in a text file.

scipy's parsers are fast, but they stop at the first character that does not belong to a number and
keep what they have: 1,5 becomes 1, and 1.5.3 becomes 1.5. So text is checked before they see it.
"""

import re

import numpy as np

DECIMAL = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
NOT_FINITE = r"(?i:nan|inf|infinity)"
NUMBER = re.compile(rf"[-+]?(?:{DECIMAL}|{NOT_FINITE})", re.ASCII)
IMAGINARY_UNIT = r"(?:(?<=[\d.])|(?<=(?i:nan|inf)))[ij]\b"  # as MATLAB and as Python write it
_PART = rf"(?:{DECIMAL}|{NOT_FINITE})"
CELL = re.compile(rf"[-+]?{_PART}|\(?[-+]?(?:{_PART}[-+])?{_PART}[ij]\)?", re.ASCII)  # 1.5, or 1+2j
FORTRAN_EXPONENT = r"(?<=[\d.])[Dd](?=[-+]?\d)"
_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_CHUNK = 1 << 18  # bytes that are examined at once, few enough to stay in the cache
_LONGEST_QUOTE = 60


def line_forms(text: bytes, start: int = 0) -> tuple[set[bytes], int]:
    """The forms of the lines that are not blank, and the number of those lines.

    In a line's form each run of digits is one 0. Millions of lines have only a handful of forms,
    such as ``0 0 -0.0e-0``, so matching the forms against a grammar checks every line cheaply.
    """
    forms: set[bytes] = set()
    count = 0
    while start < len(text):
        end = text.find(b"\n", start + _CHUNK) + 1 or len(text)
        chunk = np.frombuffer(text[start:end], np.uint8)
        other = chunk - ord("0") > 9
        kept = other.copy()
        kept[1:] |= other[:-1]
        kept[0] = True
        lines = chunk.compress(kept).tobytes().translate(_ZEROS).splitlines()
        distinct = set(lines)
        blank = {form for form in distinct if not form.strip(b" \t")}
        forms |= distinct - blank
        count += len(lines) - sum(map(lines.count, blank))
        start = end
    return forms, count


def quote(text: str | bytes) -> str:
    """A piece of a file, short enough for a message."""
    text = (text.decode(errors="replace") if isinstance(text, bytes) else text).strip()
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")
