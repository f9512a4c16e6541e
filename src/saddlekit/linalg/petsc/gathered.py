"""Factorisations of a whole copy of a distributed matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
from petsc4py import PETSc

from saddlekit.linalg.comm import Array, Comm, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.petsc.comm import PetscComm
from saddlekit.linalg.petsc.matrix import from_mat, to_mat
from saddlekit.linalg.seam import Inner, Inverse, negative_pivots
from saddlekit.linalg.superlu import SuperLU


class OnFirstRank:
    """A serial factorisation of a small matrix, as under PCTELESCOPE. The other ranks wait."""

    def __init__(self, matrix: Matrix, factorise: Callable[[Matrix], Inverse]) -> None:
        comm, spread = matrix.comm, matrix.rows
        self._comm = comm
        first = Layout(comm, 0 if comm.rank else spread.total)
        self._collect, self._return = comm.ghosts(spread, first.ids), comm.ghosts(first, spread.ids)
        wanted = PETSc.IS().createStride(first.size, comm=PETSc.COMM_SELF)
        (whole,) = to_mat(matrix, private=False).createSubMatrices([wanted])
        self._inverse: Inverse | None = None
        with comm.together():
            if first.size:
                alone = Layout(PetscComm(PETSc.COMM_SELF), first.size)
                self._inverse = factorise(from_mat(whole, alone, alone, matrix.dtype))
        description = comm.mpi.bcast(self._inverse and self._inverse.description)
        self.description = f"{description}, on one rank"

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        whole = self._collect.fetch(b)
        solution = np.empty_like(whole)
        if self._inverse:
            self._inverse(whole, solution, transpose)
        out[:] = self._return.fetch(solution)

    def negative_pivots(self) -> int | None:
        """See `Inverse`."""
        return self._comm.mpi.bcast(negative_pivots(self._inverse))


class GatheredLU:
    """scipy's SuperLU on a whole copy of `mat` on every rank.

    It is the last resort of a PETSc that has no pivoting factorisation for this many ranks.
    This is PCREDUNDANT with a factorisation that pivots, which PETSc's own LU does not.
    """

    def __init__(self, mat: Any, matrix: Matrix, inner: Inner) -> None:
        comm = matrix.comm
        whole = mat.getRedundantMatrix(comm.size, PETSc.COMM_SELF) if comm.size > 1 else mat
        layout = Layout(Comm(), mat.getSize()[0])
        with comm.together():
            self._lu = SuperLU(from_mat(whole, layout, layout, matrix.dtype), inner)
        self._comm, self._rows = comm, slice(*mat.getOwnershipRange())
        self.description = self._lu.description + ", on every rank" * (comm.size > 1)

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        whole = self._comm.concatenate(b)
        self._lu(whole, solution := np.empty_like(whole), transpose)
        out[:] = solution[self._rows]
