"""Reductions over the ranks, and how rows are shared out among them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from saddlekit.errors import InputError, SetupError
from saddlekit.linalg.rows import Array, Ghosts
from saddlekit.linalg.storage import ScipyStorage, Storage

__all__ = ["Array", "Comm", "Layout"]


class Comm:
    """Collective operations, here for one process with scipy's matrices.

    `saddlekit.linalg.petsc.comm.PetscComm` has them for PETSc's matrices on any number of ranks.
    """

    rank, size = 0, 1
    mpi: Any = None  # the mpi4py communicator, if there are several ranks
    storage: type[Storage] = ScipyStorage

    def sum(self, values: Any) -> Any:
        """The sum over ranks of a number, or of a small array."""
        return values

    def max(self, values: Any) -> float:
        """The largest entry on any rank, and at least 0."""
        return self._largest(float(np.max(values, initial=0)))

    def min(self, values: Any) -> float:
        """The smallest entry on any rank, or infinity if there is none."""
        return -self._largest(-float(np.min(values)) if np.size(values) else -math.inf)

    def concatenate(self, rows: Array) -> Array:
        """The ranks' small arrays, joined along their first axis, on every rank."""
        return rows

    def broadcast(self, values: Array, root: int = 0) -> Array:
        """The root's array. Every rank passes one of the same shape and type."""
        return values

    def ranges(self, size: int) -> Array:
        """The first row of each rank if this one owns `size` rows, and then the total."""
        return np.array([0, size])

    def ghosts(self, layout: Layout, ids: Array) -> Ghosts:
        """The exchange that reaches these rows of other ranks."""
        return Ghosts()

    def _largest(self, value: float) -> float:
        return value

    def count(self, mask: Any) -> int:
        """The number of true entries on all ranks."""
        return int(self.sum(np.count_nonzero(mask)))

    def any(self, mask: Any) -> bool:
        """Whether any entry on any rank is true."""
        return self.count(mask) > 0

    def dot(self, u: Array, v: Array) -> float:
        """The inner product of two distributed vectors."""
        return float(self.sum(u @ v))

    def norm(self, v: Array) -> float:
        """The 2-norm of a distributed vector, safe from overflow and underflow of the squares."""
        square = self.dot(v, v)
        if 1e-280 < square < math.inf:
            return math.sqrt(square)
        top = self.max(np.abs(v))
        return top * math.sqrt(self.dot(v / top, v / top)) if 0 < top < math.inf else top

    @contextmanager
    def together(self) -> Iterator[None]:
        """Run code that does not communicate; an error on any rank is raised on all."""
        fault = None  # not the exception itself, whose traceback would form a reference cycle
        try:
            yield
        except InputError as error:
            fault = type(error), str(error)
        except MemoryError:
            fault = SetupError, "out of memory"
        first = self.min(self.rank if fault else math.inf)
        if first < math.inf:
            kind, message = self.mpi.bcast(fault, int(first)) if self.mpi else fault  # type: ignore[misc]
            raise kind(message)


class Layout:
    """Consecutive ranges of rows, one for each rank."""

    def __init__(self, comm: Comm, size: int) -> None:
        self.comm = comm
        self.size = int(size)
        self.starts = comm.ranges(self.size)
        self.start = int(self.starts[comm.rank])
        self.total = int(self.starts[-1])

    def __eq__(self, other: object) -> bool:
        """Whether every rank has the same range in both; all ranks get the same answer."""
        return isinstance(other, Layout) and np.array_equal(self.starts, other.starts)

    __hash__ = None  # type: ignore[assignment]

    @cached_property
    def ids(self) -> Array:
        """The global numbers of this rank's rows."""
        return np.arange(self.start, self.start + self.size)

    def noise(self, seed: int) -> Array:
        """Numbers uniform in (−1, 1) that depend on the row and the seed, not on the ranks."""
        bits = self.ids.astype(np.uint64)
        bits += np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's multipliers
            bits *= np.uint64(factor)
            bits ^= bits >> np.uint64(29)
        return bits.view(np.int64) * 2.0**-63
