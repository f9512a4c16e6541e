"""PETSc's binary format, with numpy alone.

A file is a sequence of big-endian objects, whose integers have the writer's width:

    Vec   class, n, values[n]
    IS    class, n, indices[n]
    Mat   class, m, n, nnz, row lengths[m], columns[nnz], values[nnz]
    Mat   class, m, n, -1, values[m n]                                  (dense, by rows)

It records neither the type of the scalars nor that a matrix was SBAIJ, of which MatView writes only
the upper block triangle. Both have to be inferred, or declared by the caller.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

from saddlekit.errors import InputError
from saddlekit.files import scalars, triangles

_VEC = 1211214
_KINDS = {_VEC: "vec", 1211216: "mat", 1211218: "is"}
_REAL, _COMPLEX = np.dtype(">f8"), np.dtype(">c16")
_OTHER_SCALARS = {
    2: "half-precision",
    4: "single-precision",
    32: "quadruple-precision complex",
}
_CHUNK = 1 << 22  # columns that are examined at once


@dataclass(frozen=True)
class Declared:
    """What the caller knows of a PETSc binary file, and the file does not record.

    Attributes
    ----------
    sbaij : bool, optional
        Whether a matrix with only an upper block triangle is half of a symmetric one. By default
        such a matrix is refused as ambiguous.
    system : bool
        Whether the matrix is a whole K. A triangle that lacks the constraints' rows is then no
        longer ambiguous, and is completed.
    float64 : bool
        Whether the scalars are real or complex doubles, even if they look like single-precision
        complex ones or like those of quadruple precision.
    """

    sbaij: bool | None = None
    system: bool = False
    float64: bool = False


UNDECLARED = Declared()


@dataclass(frozen=True)
class Record:
    """One object of a file. Its arrays are views of the file's bytes."""

    kind: str
    shape: tuple[int, ...]
    values: np.ndarray
    pattern: tuple[np.ndarray, np.ndarray] | None = None  # columns and row starts, if sparse

    def array(self, declared: Declared) -> Any:
        """The object as a numpy or scipy array, with both triangles of an SBAIJ matrix."""
        if self.pattern is None:
            return self.values.reshape(self.shape)
        if not self.is_half(declared):
            return self._stored()
        half = sp.triu(self._stored())
        if half.data.imag.any() and not half.diagonal().imag.any():
            raise InputError(
                "it is half of a complex matrix with a real diagonal, and does not say whether "
                "that is symmetric or Hermitian; convert it to AIJ before writing it"
            )
        return triangles.mirrored(half)

    def is_half(self, declared: Declared) -> bool:
        """Whether it is the upper half of a symmetric matrix. Raises if that is ambiguous."""
        if self.pattern is None or self.shape[0] != self.shape[1] or declared.sbaij is False:
            return False
        size = triangles.sbaij_block_size(*self.pattern)
        if size is None or not triangles.is_upper_half(stored := self._stored(), size):
            return False
        if declared.sbaij or (declared.system and triangles.lacks_equations(stored)):
            return True
        blocks = f" of {size} x {size} blocks" * (size > 1)
        raise InputError(
            f"only one triangle{blocks} is stored, which is how PETSc writes a symmetric (SBAIJ) "
            "matrix, and the file does not say whether it was one. If so, pass --sbaij; if the "
            "matrix really is triangular, pass --triangular"
        )

    def _stored(self) -> sp.csr_array:
        assert self.pattern is not None
        columns, starts = self.pattern
        csr = (
            self.values.astype(self.values.dtype.newbyteorder("=")),
            columns.astype(int),
            starts.copy(),
        )
        stored = sp.csr_array(csr, self.shape)
        stored.sum_duplicates()
        return stored

    def is_sorted(self) -> bool:
        """Whether it is stored as PETSc's loader assumes: sparse rows of rising columns."""
        if self.pattern is None:
            return self.kind != "mat"
        columns, starts = self.pattern
        for k in range(0, columns.size, _CHUNK):
            falls = k + 1 + np.flatnonzero(np.diff(columns[k : k + _CHUNK + 1]) <= 0)
            if (starts[np.searchsorted(starts, falls)] != falls).any():
                return False
        return True


def index_type(data: Any) -> np.dtype | None:
    """The integer type of a PETSc binary file, or None if the bytes are something else."""
    for width in (4, 8):
        if int.from_bytes(bytes(data[:width]), "big") in _KINDS:
            return np.dtype(f">i{width}")
    return None


def scan(data: Any, declared: Declared) -> dict[str, Record]:
    """Check a file's structure and scalars, and list its objects as mat1, vec1, vec2, ..."""
    fitting = {}
    for width in _OTHER_SCALARS:
        with suppress(InputError):
            fitting[width] = _records(data, np.dtype(f"V{width}"))
    pairs: dict[str, Record] = {}
    with suppress(InputError):
        pairs = _records(data, _COMPLEX)
    try:
        records = _records(data, _REAL)
    except InputError:
        if not (fitting or pairs):
            raise
        records = {}
    is_complex = len(pairs) > len(records)
    records = pairs if is_complex else records
    for width, others in fitting.items():
        if len(others) > len(records):  # else doubles explain as many headers
            raise InputError(
                f"its scalars take {width} bytes, so they are not doubles: it was written by "
                f"a {_OTHER_SCALARS[width]} PETSc"
                + ", or is truncated" * (width < _REAL.itemsize)
                + ". Write it from a double-precision build, or as Matrix Market"
            )
    for record in records.values():
        columns = record.pattern[0] if record.pattern else np.empty(0)
        if columns.size and not 0 <= columns.min() <= columns.max() < record.shape[1]:
            raise InputError(
                f"malformed PETSc binary file: a column is outside 0 to {record.shape[1] - 1}"
            )
    values = (record.values for record in records.values() if record.kind != "is")
    if not declared.float64 and (scalars.look_quadruple if is_complex else scalars.look_complex)(
        values
    ):
        kind = "quadruple-precision" if is_complex else "single-precision complex"
        raise InputError(
            f"its values look like those of a {kind} PETSc, which take as many bytes as "
            f"{'complex' if is_complex else 'real'} doubles. Write it from a double-precision "
            "build, or as Matrix Market; if it does hold doubles, pass --float64"
        )
    return records


def _records(data: Any, scalar: np.dtype) -> dict[str, Record]:
    """The objects of a file whose scalars have this type."""
    integer, offset = index_type(data), 0

    def take(dtype: Any, count: int) -> np.ndarray:
        nonlocal offset
        if count < 0:
            raise InputError(f"malformed PETSc binary file: a header gives the size {count}")
        start, offset = offset, offset + count * dtype.itemsize
        if offset > len(data):
            raise InputError(
                f"the headers claim at least {offset} bytes, but there are {len(data)}: "
                "the PETSc binary file is truncated"
            )
        return np.frombuffer(data, dtype, count, start)

    def matrix() -> Record:
        m, n, nnz = take(integer, 3).tolist()
        if min(m, n) < 0:
            raise InputError(f"malformed PETSc binary file: a matrix is {m} x {n}")
        if nnz == -1:
            return Record("mat", (m, n), take(scalar, m * n))
        lengths, columns, values = take(integer, m), take(integer, nnz), take(scalar, nnz)
        starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        if starts[-1] != nnz or (lengths < 0).any():
            raise InputError(f"malformed PETSc binary file: the rows do not hold {nnz} entries")
        return Record("mat", (m, n), values, (columns, starts))

    records: dict[str, Record] = {}
    seen: Counter[str] = Counter()
    while offset < len(data):
        kind = _KINDS.get(take(integer, 1).item())
        if kind is None:
            raise InputError(
                f"what follows {next(reversed(records))} is no Mat, Vec or IS: "
                "the PETSc binary file is malformed"
            )
        if kind == "mat":
            record = matrix()
        else:
            n = take(integer, 1).item()
            record = Record(kind, (n,), take(scalar if kind == "vec" else integer, n))
        seen[kind] += 1
        records[f"{kind}{seen[kind]}"] = record
    return records


def write(stream: IO[bytes], n: int, pieces: Iterable[np.ndarray], integer: Any) -> None:
    """Write a Vec of length n, holding one of its consecutive pieces at a time."""
    stream.write(np.array([_VEC, n], np.dtype(integer).newbyteorder(">")).tobytes())
    for piece in pieces:
        stream.write(piece.astype(_COMPLEX if piece.dtype.kind == "c" else _REAL).tobytes())
