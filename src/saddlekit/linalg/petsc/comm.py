"""A PETSc communicator: reductions by MPI, ownership ranges by PETSc, ghost values by PetscSF."""

import math
from functools import cache, cached_property
from typing import Any

import numpy as np
from petsc4py import PETSc

from saddlekit.linalg.comm import Array, Comm, Layout
from saddlekit.linalg.petsc.storage import MatStorage
from saddlekit.linalg.rows import Ghosts


@cache
def _mpi() -> Any:
    """mpi4py's module, which one rank does without."""
    from mpi4py import MPI

    return MPI


@cache
def _unit(count: int, double: bool = False) -> Any:
    """The MPI type of so many bytes, or doubles."""
    item = _mpi().DOUBLE if double else _mpi().BYTE
    return item if count == 1 else item.Create_contiguous(count).Commit()


def _row_bytes(array: Array) -> int:
    return array.itemsize * math.prod(array.shape[1:])


class PetscComm(Comm):
    """See `Comm`. `petsc` is PETSc's own duplicate of the communicator given."""

    storage = MatStorage

    def __init__(self, comm: Any) -> None:
        self._anchor = PETSc.Vec().create(comm)  # keeps that duplicate alive
        self.petsc = self._anchor.getComm()
        self.rank, self.size = self.petsc.rank, self.petsc.size
        self.mpi = self.petsc.tompi4py() if self.size > 1 else None
        self._event = PETSc.Log.Event("SaddleReduce")  # PETSc does not count mpi4py's calls

    def sum(self, values: Any) -> Any:
        if not self.mpi:
            return values
        mine = np.array(values, complex if np.iscomplexobj(values) else float, order="C")
        total = np.empty_like(mine)
        with self._event:
            self.mpi.Allreduce(mine, total)
        return total[()]

    def concatenate(self, rows: Array) -> Array:
        if not self.mpi:
            return rows
        rows, counts = np.ascontiguousarray(rows), np.empty(self.size, int)
        self.mpi.Allgather(np.array([len(rows)], int), counts)
        whole, byte = np.empty((counts.sum(), *rows.shape[1:]), rows.dtype), _mpi().BYTE
        with self._event:
            self.mpi.Allgatherv([rows, byte], [whole, counts * _row_bytes(rows), byte])
        return whole

    def broadcast(self, values: Array, root: int = 0) -> Array:
        if not self.mpi:
            return values
        values = np.array(values, order="C")
        self.mpi.Bcast([values, _mpi().BYTE], root)
        return values

    def ranges(self, size: int) -> Array:
        if not self.mpi:
            return super().ranges(size)
        sizes = (size, PETSc.DECIDE)
        identity = PETSc.Mat().createConstantDiagonal((sizes, sizes), 1, self.petsc)  # no entries
        starts = identity.getOwnershipRanges().astype(int)
        identity.destroy()
        return starts

    def ghosts(self, layout: Layout, ids: Array) -> Ghosts:
        return StarForest(self, layout, ids) if self.mpi else Ghosts()

    def free_dropped(self) -> None:
        """Destroy the parallel objects that all ranks have dropped, which petsc4py puts off."""
        if self.mpi:
            PETSc.garbage_cleanup(self.petsc)

    def _largest(self, value: float) -> float:
        if not self.mpi:
            return value
        found = np.empty(2)  # MPI's maximum may lose a NaN, so that travels apart
        with self._event:
            self.mpi.Allreduce(np.array([value, math.isnan(value)]), found, _mpi().MAX)
        return math.nan if found[1] else float(found[0])


class StarForest(Ghosts):
    """A PetscSF whose roots are a layout's rows and whose leaves are the ghosts."""

    def __init__(self, comm: PetscComm, layout: Layout, ids: Array) -> None:
        self.comm, self.layout, self.ids = comm, layout, ids

    @cached_property
    def sf(self) -> Any:
        starts = self.layout.starts
        owners = np.searchsorted(starts, self.ids, side="right") - 1
        roots = np.column_stack([owners, self.ids - starts[owners]]).astype(PETSc.IntType)
        sf = PETSc.SF().create(self.comm.petsc)
        sf.setGraph(self.layout.size, None, roots.ravel())
        return sf

    def fetch(self, owned: Array, out: Array | None = None) -> Array:
        if out is None:
            owned = np.ascontiguousarray(owned)
            out = np.empty((self.ids.size, *owned.shape[1:]), owned.dtype)
        if size := _row_bytes(owned):
            arguments = _unit(size), owned, out, _mpi().REPLACE
            self.sf.bcastBegin(*arguments)
            self.sf.bcastEnd(*arguments)
        return out

    def combine(self, values: Array, owned: Array, how: np.ufunc = np.add) -> None:
        # PetscSF computes with doubles in every build; they also hold any index exactly.
        kind = complex if owned.dtype.kind == "c" else float
        leaves, roots = (np.ascontiguousarray(a, kind) for a in (values, owned))
        operation = {"add": _mpi().SUM, "maximum": _mpi().MAX, "minimum": _mpi().MIN}[how.__name__]
        if count := _row_bytes(roots) // np.dtype(float).itemsize:
            arguments = _unit(count, double=True), leaves, roots, operation
            self.sf.reduceBegin(*arguments)
            self.sf.reduceEnd(*arguments)
        if roots is not owned:
            owned[:] = roots
