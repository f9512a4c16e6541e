"""Turn the rows that a rank owns into PETSc objects."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from petsc4py import PETSc

from saddlekit.linalg.petsc.bridge import check_scalars


def rank_and_size(comm: Any) -> tuple[int, int]:
    """Return this process's place in a PETSc or mpi4py communicator; None is the world."""
    comm = PETSc.COMM_WORLD if comm is None else comm
    return comm.rank, comm.size


def aij(rows: sp.csr_array, owned_columns: int, comm: Any, block_size: int = 1) -> Any:
    """Return the AIJ matrix of which this rank owns ``rows``, given with global columns."""
    check_scalars(rows, "the problem")
    sizes: Any = (rows.shape[0], None), (owned_columns, rows.shape[1])
    csr: Any = rows.indptr.astype(PETSc.IntType), rows.indices.astype(PETSc.IntType), rows.data
    return PETSc.Mat().createAIJ(sizes, bsize=block_size, csr=csr, comm=comm)


def nest(
    H: sp.csr_array,
    A: sp.csr_array,
    C: sp.csr_array | None,
    f: np.ndarray,
    g: np.ndarray,
    block_size: int,
    modes: np.ndarray | None,
    comm: Any,
) -> tuple[Any, Any]:
    """Return the MatNest [H Aᵀ; A −C] and the plain Vec [f; g], from this rank's rows of each."""
    leading, constraints = aij(H, f.size, comm, block_size), aij(A, f.size, comm)
    if modes is not None:
        leading.setNearNullSpace(_span(modes, leading))
    corner = None if C is None else aij(-C, g.size, comm)
    blocks = [[leading, constraints.transpose(PETSc.Mat())], [constraints, corner]]
    K = PETSc.Mat().createNest(blocks, comm=comm)
    K.assemble()
    b = K.createVecLeft()
    b.setArray(np.concatenate([f, g]))
    return K, b


def _span(modes: np.ndarray, H: Any) -> Any:
    """Return the NullSpace that the columns of ``modes`` span, by Gram–Schmidt."""
    basis: list[Any] = []
    for mode in modes.T:
        v = H.createVecRight()
        v.setArray(mode)
        for q in basis:
            v.axpy(-v.dot(q), q)
        v.normalize()
        basis.append(v)
    return PETSc.NullSpace().create(vectors=basis, comm=H.comm)
