"""A System as the PETSc objects that each entrant takes."""

from dataclasses import replace
from typing import Any

import numpy as np
import recipes
import scipy.sparse as sp
from scipy.sparse.linalg import norm
from wide.system import System, aij


def operands(p: System, entrant: str, options: str) -> tuple[Any, Any, Any]:
    """Return K, b and, for a recipe that takes it, the mass matrix with the sign of −S."""
    if recipes.is_ours(entrant):
        return *p.to_petsc(), None
    if "fieldsplit" not in options:
        p = replace(p, K=_with_diagonal(p.K)) if "ilu" in options.split() else p
        K, b = p.to_petsc(groups=[p.primal + p.dual])
        return K.getNestSubMatrix(0, 0), b, None
    K, b = p.to_petsc(groups=[p.primal, p.dual])
    if not recipes.needs_mass(entrant):
        return K, b, None
    mine = p.rows(p.dual, K.comm.rank, K.comm.size) - p.fields[p.dual[0]].start
    return K, b, aij(-p.mass[mine], mine.size, K.comm)


def _with_diagonal(K: sp.csr_array) -> sp.csr_array:
    """Store the zeros of the diagonal, without which PETSc's ILU does not start."""
    entries, all_rows = K.tocoo(), np.arange(K.shape[0], dtype=K.indices.dtype)
    places = np.r_[entries.row, all_rows], np.r_[entries.col, all_rows]
    return sp.csr_array((np.r_[entries.data, np.zeros(all_rows.size)], places), K.shape)


def penalty(p: System) -> float:
    """Return the augmentation of the Golub–Kahan recipe."""
    x, y = p.rows(p.primal), p.rows(p.dual)
    return 1e4 * norm(p.K[x][:, x], np.inf) / norm(p.K[y][:, x], np.inf) ** 2


def split_again(pc: Any, p: System) -> None:
    """Give the fieldsplit inside field 0 its parts, with their block sizes and modes."""
    from petsc4py import PETSc

    pc.setUp()
    inner, comm = pc.getFieldSplitSubKSP()[0].getPC(), pc.comm
    start = inner.getOperators()[1].getOwnershipRange()[0]
    for index, name in enumerate(p.primal):
        count = p.rows([name], comm.rank, comm.size).size
        part = PETSc.IS().createStride(count, start, 1, comm)
        part.setBlockSize(p.structure[name].block_size)
        if modes := p.near_nullspace(name, comm):
            part.compose("nearnullspace", modes)
        inner.setFieldSplitIS((str(index), part))
        start += count


def overwrite(old: Any, new: Any) -> None:
    """Give a matrix new values on its pattern, as a Newton step does; in a nest, H alone."""
    if old is None:
        return
    if old.getType() == "nest":
        overwrite(old.getNestSubMatrix(0, 0), new.getNestSubMatrix(0, 0))
    else:
        new.copy(old, old.Structure.SAME_NONZERO_PATTERN)
    old.assemble()
