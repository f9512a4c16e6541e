"""PETSc's binary format, with numpy alone.

A file is a sequence of big-endian objects, whose integers have the writer's width:

    Vec   class, n, values[n]
    IS    class, n, indices[n]
    Mat   class, m, n, nnz, row lengths[m], columns[nnz], values[nnz]
    Mat   class, m, n, -1, values[m n]                                  (dense, by rows)
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import scipy.sparse as sp

from saddlekit.errors import InputError

_VEC = 1211214
_KINDS = {_VEC: "vec", 1211216: "mat", 1211218: "is"}
_REAL = np.dtype(">f8")
_OTHER_BUILD = "or written by a PETSc whose scalars are not real and double precision"


@dataclass(frozen=True)
class Record:
    """One object of a file. Its arrays are views of the file's bytes."""

    kind: str
    shape: tuple[int, ...]
    values: np.ndarray
    pattern: tuple[np.ndarray, np.ndarray] | None = None  # columns and row starts, if sparse

    def array(self) -> Any:
        """The object as a numpy or scipy array."""
        if self.pattern is None:
            return self.values.reshape(self.shape)
        columns, starts = self.pattern
        return sp.csr_array((self.values.astype(float), columns.astype(int), starts), self.shape)

    def is_sorted(self, chunk: int = 1 << 22) -> bool:
        """Whether it is stored as PETSc's loader assumes: sparse rows of rising columns."""
        if self.pattern is None:
            return self.kind != "mat"
        columns, starts = self.pattern
        for k in range(0, columns.size, chunk):
            falls = k + 1 + np.flatnonzero(np.diff(columns[k : k + chunk + 1]) <= 0)
            if (starts[np.searchsorted(starts, falls)] != falls).any():
                return False
        return True


def index_type(data: Any) -> np.dtype | None:
    """The integer type of a PETSc binary file, or None if the bytes are something else."""
    for width in (4, 8):
        if int.from_bytes(bytes(data[:width]), "big") in _KINDS:
            return np.dtype(f">i{width}")
    return None


def scan(data: Any) -> dict[str, Record]:
    """Check a file's structure, and list its objects as mat1, vec1, vec2, ..."""
    integer, offset = index_type(data), 0

    def take(dtype: Any, count: int) -> np.ndarray:
        nonlocal offset
        if count < 0:
            raise InputError(f"malformed PETSc binary file: a header gives the size {count}")
        start, offset = offset, offset + count * dtype.itemsize
        if offset > len(data):
            raise InputError(
                f"the headers claim at least {offset} bytes, but there are {len(data)}: "
                f"the PETSc binary file is truncated, {_OTHER_BUILD}"
            )
        return np.frombuffer(data, dtype, count, start)

    def matrix() -> Record:
        m, n, nnz = take(integer, 3).tolist()
        if min(m, n) < 0:
            raise InputError(f"malformed PETSc binary file: a matrix is {m} x {n}")
        if nnz == -1:
            return Record("mat", (m, n), take(_REAL, m * n))
        lengths, columns, values = take(integer, m), take(integer, nnz), take(_REAL, nnz)
        starts = np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])
        if starts[-1] != nnz or (lengths < 0).any():
            raise InputError(f"malformed PETSc binary file: the rows do not hold {nnz} entries")
        if nnz and not 0 <= columns.min() <= columns.max() < n:
            raise InputError(f"malformed PETSc binary file: a column is outside 0 to {n - 1}")
        return Record("mat", (m, n), values, (columns, starts))

    records: dict[str, Record] = {}
    seen: Counter[str] = Counter()
    while offset < len(data):
        kind = _KINDS.get(take(integer, 1).item())
        if kind is None:
            raise InputError(
                f"what follows {next(reversed(records))} is no Mat, Vec or IS: "
                f"the PETSc binary file is malformed, {_OTHER_BUILD}"
            )
        if kind == "mat":
            record = matrix()
        else:
            n = take(integer, 1).item()
            record = Record(kind, (n,), take(_REAL if kind == "vec" else integer, n))
        seen[kind] += 1
        records[f"{kind}{seen[kind]}"] = record
    return records


def write(stream: IO[bytes], n: int, pieces: Iterable[np.ndarray], integer: Any) -> None:
    """Write a Vec of length n, holding one of its consecutive pieces at a time."""
    stream.write(np.array([_VEC, n], np.dtype(integer).newbyteorder(">")).tobytes())
    for piece in pieces:
        stream.write(piece.astype(_REAL).tobytes())
