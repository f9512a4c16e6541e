"""Passing matrices, vectors, operators and options between PETSc and saddlekit."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from petsc4py import PETSc

from saddlekit.errors import RealBuildError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.parts import assign, is_complex
from saddlekit.linalg.seam import Operator

IS_COMPLEX = np.dtype(PETSc.ScalarType).kind == "c"
ZERO_PIVOT_ERRORS = (71, 81)  # PETSC_ERR_MAT_LU_ZRPVT and PETSC_ERR_MAT_CH_ZRPVT
_FACTORISATION_ERRORS = (*ZERO_PIVOT_ERRORS, 55, 76)  # with PETSC_ERR_MEM and PETSC_ERR_LIB


def check_scalars(values: Any, name: str) -> None:
    """Refuse complex values that this PETSc cannot hold."""
    if is_complex(values) and not IS_COMPLEX:
        raise RealBuildError(name)


def to_vec(values: Array, comm: Any) -> Any:
    """A Vec that holds a copy of this rank's `values`."""
    check_scalars(values, "a vector")
    vec = PETSc.Vec().create(comm)
    vec.setSizes((values.size, PETSc.DECIDE))
    vec.setType(PETSc.Vec.Type.STANDARD)
    vec.array_w[:] = values
    return vec


def to_dense(columns: Array, comm: Any) -> Any:
    """A dense Mat that holds a copy of this rank's rows of some vectors."""
    check_scalars(columns, "a vector")
    sizes = (len(columns), PETSc.DECIDE), (PETSc.DECIDE, columns.shape[1])
    mat = PETSc.Mat().createDense(sizes, comm=comm)
    mat.setUp()
    mat.getDenseArray()[:] = columns
    mat.assemble()
    return mat


def solve_columns(ksp: Any, b: Array) -> Array:
    """KSPMatSolve for this rank's rows of some right-hand sides."""
    B = to_dense(b, ksp.getComm())
    ksp.matSolve(B, X := B.duplicate())
    x = X.getDenseArray().copy(order="K")
    B.destroy()
    X.destroy()
    return x


def hollow_vecs(mat: Any) -> tuple[Any, Any]:
    """Vecs like those of ``mat.createVecs()``, but without entries: they must be `lent` some."""
    right, left = (_hollow_vec(sizes, mat.getComm()) for sizes in mat.getSizes()[::-1])
    return right, left


def _hollow_vec(sizes: tuple[int, int], comm: Any) -> Any:
    vec = PETSc.Vec().createWithArray(np.empty(sizes[0], PETSc.ScalarType), sizes, comm=comm)
    vec.setAttr("__array__", None)  # petsc4py's reference to the array
    return vec


@contextmanager
def lent(vecs: tuple[Any, ...], *arrays: Array) -> Iterator[tuple[Any, ...]]:
    """Let `vecs` work on contiguous `arrays`, of which the last takes the result.

    They are copied only if they are read-only, or real under a complex PETSc.
    """
    placed = [np.require(array, PETSc.ScalarType, "W") for array in arrays]
    for vec, array in zip(vecs, placed, strict=True):
        vec.placeArray(array)
    try:
        yield vecs
        if placed[-1] is not arrays[-1]:
            assign(arrays[-1], placed[-1])
    finally:
        for vec in vecs:
            vec.resetArray(force=True)


class Shell:
    """The context of a Python Mat or PC that applies a real operator to real vectors.

    An exception must not cross PETSc, where it would leave vectors locked. It is kept in `error`,
    and the output is made infinite so that the iteration ends.
    """

    def __init__(self, operator: Operator | None = None) -> None:
        self.operator = operator
        self.error: BaseException | None = None

    def apply(self, _: Any, x: Any, y: Any) -> None:
        """Write the operator's action on `x` into `y`."""
        self._apply(self.operator, x, y)

    mult = apply

    def applyTranspose(self, _: Any, x: Any, y: Any) -> None:
        """The same for the transpose, which the operator must offer as ``transpose=True``."""
        self._apply(transposed(self.operator), x, y)

    def _apply(self, operator: Any, x: Any, y: Any) -> None:
        try:
            apply_to_vecs(partial(_on_real_part, operator) if IS_COMPLEX else operator, x, y)
        except BaseException as error:  # noqa: BLE001
            self.error = error
            y.set(np.inf)

    def view(self, _: Any, viewer: Any) -> None:
        """Say what the operator is, if it knows."""
        if description := getattr(self.operator, "description", None):
            viewer.printfASCII(f"  {description}\n")

    def reraise(self) -> None:
        """Raise the exception that was held back, if any."""
        error, self.error = self.error, None
        if error is not None:
            raise error


def _on_real_part(operator: Operator, b: Array, out: Array) -> None:
    operator(b.real.copy(), image := np.empty(out.size))
    out[:] = image


def shell_mat(shell: Shell, size: int, comm: Any) -> Any:
    """A square Mat with `size` rows on this rank, applied by `shell`."""
    mat = PETSc.Mat().createPython(((size, PETSc.DECIDE),) * 2, shell, comm=comm)
    mat.setUp()
    return mat


@contextmanager
def quiet_errors() -> Iterator[None]:
    """Have PETSc's errors raised and not printed, whatever handler the host has installed."""
    PETSc.Sys.pushErrorHandler("python")
    try:
        yield
    finally:
        PETSc.Sys.popErrorHandler()


def set_up_mumps(pc: Any, megabytes: float | None = None) -> None:
    """Set up a PC that factorises by MUMPS, within `megabytes` on each rank."""
    pc.setFactorSetUpSolverType()
    factor = pc.getFactorMatrix()
    if megabytes is not None:
        factor.setMumpsIcntl(23, max(1, int(megabytes)))
    try:
        pc.setUp()
    except PETSc.Error as error:
        if error.ierr not in _FACTORISATION_ERRORS:
            # PETSc refused an option before it started MUMPS, and would crash on destroying the
            # factor. The factor is still empty, so it is kept for good.
            factor.incRef()
        raise


def transposed(operator: Any) -> Operator:
    """The transpose of an operator that takes ``transpose=True``."""
    return partial(operator, transpose=True)


def apply_to_vecs(operator: Operator, x: Any, y: Any) -> None:
    """Write the operator's action on the Vec `x` into the Vec `y`, which may be nests."""
    with x.getBuffer(readonly=True) as source, y.getBuffer() as target:
        operator(source, target)
