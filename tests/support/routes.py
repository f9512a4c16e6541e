"""One system, given as whole scipy arrays on every rank, solved by each way into saddlekit."""

from typing import Any, NamedTuple

import numpy as np
import pytest
import scipy.sparse as sp

import saddlekit
from support.job import COMPLEX_PETSC, RANKS

ON_PETSC = [pytest.param(name, marks=pytest.mark.petsc) for name in ("api", "ksp", "pc")]
SCIPY = pytest.param("scipy", marks=pytest.mark.skipif(RANKS > 1, reason="scipy is serial"))
BACKENDS = [SCIPY, ON_PETSC[0]]
ROUTES = [SCIPY, *ON_PETSC]
_COMPLEX_BUILD = pytest.mark.skipif(not COMPLEX_PETSC, reason="needs a complex PETSc")
COMPLEX_ROUTES = [
    SCIPY,
    *(pytest.param(name, marks=_COMPLEX_BUILD) for name in ("api", "ksp", "pc")),
]
COMPLEX_BACKENDS = COMPLEX_ROUTES[:2]


class Outcome(NamedTuple):
    z: Any  # whole; None after a failure
    result: Any  # None for the PC
    error: str | None
    steps: int = 0


def world():
    from petsc4py import PETSc

    return PETSc.COMM_WORLD


def share(size, comm=None):
    """The rows of this rank, in an even split."""
    comm = comm or world()
    return slice(size * comm.rank // comm.size, size * (comm.rank + 1) // comm.size)


def mat(M, rows=None, columns=None, comm=None):
    """An AIJ matrix, of which this rank owns these rows and columns."""
    from saddlekit.gallery.distribute import aij

    rows = rows or share(M.shape[0], comm)
    columns = columns or (rows if M.shape[0] == M.shape[1] else share(M.shape[1], comm))
    part = sp.csr_array(M)[rows]
    part.sum_duplicates()
    return aij(part, columns.stop - columns.start, comm)


def vec(values, rows=None, comm=None):
    from petsc4py import PETSc

    part = np.array(values[rows or share(len(values), comm)], dtype=PETSc.ScalarType)
    return PETSc.Vec().createWithArray(part, (part.size, None), comm=comm)


def whole(v):
    """All of a Vec or an array."""
    if isinstance(v, np.ndarray):
        return v
    return np.concatenate(v.getComm().tompi4py().allgather(v.array_r))


def plugin(route, K, rtol=1e-8):
    """A KSP that is saddlekit's, or FGMRES with saddlekit's PC."""
    from petsc4py import PETSc

    ksp = PETSc.KSP().create(K.getComm())
    ksp.setOperators(K)
    ksp.setTolerances(rtol=rtol, atol=0, max_it=500)
    if route == "ksp":
        ksp.setType("python")
        ksp.setPythonType("saddlekit.petsc.KSP")
    else:
        ksp.setType("fgmres")
        ksp.setGMRESRestart(100)
        ksp.getPC().setType("python")
        ksp.getPC().setPythonType("saddlekit.petsc.PC")
    ksp.setFromOptions()
    return ksp


def through(ksp, b):
    """The outcome of a solve by a KSP from `plugin`."""
    z = b.duplicate()
    ksp.solve(b, z)
    context = (ksp if ksp.getType() == "python" else ksp.getPC()).getPythonContext()
    result, reason = getattr(context, "result", None), ksp.getConvergedReason()
    if reason < 0:
        return Outcome(None, result, context.error or f"reason {reason}")
    return Outcome(whole(z), result, None, ksp.getIterationNumber())


def attempt(solve, *operands, **keywords):
    """The outcome of a call of the API."""
    try:
        result = solve(*operands, **keywords)
    except saddlekit.SaddleError as error:
        return Outcome(None, getattr(error, "result", None), str(error))
    return Outcome(whole(result.z), result, None, result.iterations)


def run(route, K, b, rtol=1e-8, rows=None, **keywords):
    """Solve K z = b, and check that the operands are as they were. Only the API takes keywords."""
    if route == "scipy":
        before = K.copy(), b.copy()
        outcome = attempt(saddlekit.solve_assembled, K, b, rtol=rtol, **keywords)
        assert K.data.tobytes() == before[0].data.tobytes()
        assert b.tobytes() == before[1].tobytes()
        return outcome
    if sp.issparse(K):
        K, b = mat(K, rows), vec(b, rows)

    def contents():
        entries = K.getValuesCSR() if K.getType() in ("seqaij", "mpiaij") else ()
        return [array.tobytes() for array in (*entries, b.array_r)]

    before = contents()
    if route == "api":
        outcome = attempt(saddlekit.solve_assembled, K, b, rtol=rtol, **keywords)
    else:
        assert not keywords
        ksp = plugin(route, K, rtol)
        outcome = through(ksp, b)
        ksp.destroy()
    assert contents() == before
    return outcome


def odd_nest(K, multipliers, rng):
    """K as a 2×2 MatNest whose index sets are in no order, and so are mostly off-rank.

    Half of the time the sets of the columns are in another order than those of the rows.
    """
    from petsc4py import PETSc

    rows = [rng.permutation(np.flatnonzero(field)) for field in (~multipliers, multipliers)]
    columns = [rng.permutation(field) for field in rows] if rng.integers(2) else rows
    blocks = [[mat(K[i][:, j], share(i.size), share(j.size)) for j in columns] for i in rows]
    isrows, iscols = (
        [PETSc.IS().createGeneral(field[share(field.size)].astype(PETSc.IntType)) for field in sets]
        for sets in (rows, columns)
    )
    nest = PETSc.Mat().createNest(blocks, isrows=isrows, iscols=iscols)
    nest.assemble()
    return nest
