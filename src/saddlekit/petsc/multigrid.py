"""The multigrid cycle by itself, as a PC for one elliptic block."""

from functools import partial
from typing import Any

import numpy as np
from petsc4py import PETSc

from saddlekit.api.petsc_operands import PetscReader
from saddlekit.errors import InputError, SaddleError
from saddlekit.linalg.comm import Array, Comm
from saddlekit.linalg.parts import apply_to_parts, is_complex
from saddlekit.linalg.petsc import PetscBackend, bridge, database
from saddlekit.linalg.seam import Inner, Inverse
from saddlekit.options import AUTO, DECLARATIONS
from saddlekit.pc.inner import Scaled
from saddlekit.pc.multigrid.build import multigrid
from saddlekit.petsc import host
from saddlekit.system.modes import real_basis
from saddlekit.system.phases import sector
from saddlekit.system.symmetry import is_symmetric

_Failed = PETSc.PC.FailedReason


class MultigridPC:
    """One algebraic multigrid V-cycle on Pmat, for any KSP or any block of a PCFIELDSPLIT.

    Select it with ``-pc_type python -pc_python_type saddlekit.petsc.MultigridPC``. It is a fixed
    linear operator, and symmetric if Pmat is, so it suits CG and MINRES. Pmat may be positive or
    negative definite, or unsymmetric with a strong diagonal. It is read only at set-up. For a
    complex H_r + i H_i with semidefinite parts, the cycle is that of the real H_r + H_i.

    Attributes
    ----------
    error : str or None
        Why the last set-up failed.

    Notes
    -----
    If Pmat has a near-null space, the hierarchy is smoothed aggregation on it. Otherwise it is
    classical, by the components that Pmat's block size gives. These options take the PC's prefix:

    ``-saddle_aggregate <bool>``
        Use aggregation, or not, whatever Pmat has.
    ``-saddle_precision <double, single>``
        Single precision is quicker, but linear only to rounding: use a flexible Krylov method.
    ``-saddle_mg_coarsen_*``
        Options of the PC that builds the hierarchy.
    """

    def __init__(self) -> None:
        self.error: str | None = None
        self._cycle: Inverse | None = None
        self._signs: Array | None = None  # by which the rows were multiplied, if any is negative
        self._turn: complex = 1  # by which a complex Pmat was multiplied, to take its real part
        self._comm = Comm()
        self._options: dict[str, Any] = {}  # as setFromOptions saw them; a host may delete them

    def create(self, pc: Any) -> None:
        pc.setFailedReason(_Failed.NOERROR)  # which a context before this one may have set

    def setFromOptions(self, pc: Any) -> None:
        options = host.own_options(pc)
        if options != self._options:
            self._options = options
            self.reset(pc)

    def setUp(self, pc: Any) -> None:
        self.reset(pc)
        try:
            with database.defaults("", self._options), np.errstate(all="ignore"):
                self._cycle = self._build(pc)
        except SaddleError as error:
            self.error = str(error)
            pc.setFailedReason(_Failed.SUBPC_ERROR)
            host.complain(pc, self.error)
        PETSc.garbage_cleanup(pc.getComm())  # the hierarchy, of which the cycle has its own copy

    def preSolve(self, pc: Any, ksp: Any, b: Any, x: Any) -> None:
        if self.error:  # an older PETSc would give up again without looking for a mended Pmat
            pc.setUp()
            if not self.error:
                ksp.setConvergedReason(ksp.ConvergedReason.ITERATING)

    def apply(self, pc: Any, x: Any, y: Any) -> None:
        self._apply(pc, x, y, transpose=False)

    def applyTranspose(self, pc: Any, x: Any, y: Any) -> None:
        self._apply(pc, x, y, transpose=True)

    def view(self, pc: Any, viewer: Any) -> None:
        if viewer.getType() == "ascii":
            line = self._cycle.description if self._cycle else self.error or "not set up"
            viewer.printfASCII(f"  {line}\n")

    def reset(self, pc: Any) -> None:
        self.destroy(pc)
        pc.setFailedReason(_Failed.NOERROR)

    def destroy(self, pc: Any) -> None:
        held, self._cycle, self.error = self._cycle is not None, None, None
        if held:
            PETSc.garbage_cleanup(pc.getComm())

    def _build(self, pc: Any) -> Inverse:
        backend, P = PetscBackend(pc.getComm(), host.prefix(pc)), pc.getOperators()[1]
        reader, comm = PetscReader(backend, copy=False), backend.comm
        matrix = reader.square(P, "Pmat")
        if zeros := comm.count((matrix.diagonal == 0) & (matrix.lengths > 0)):
            raise InputError(
                f"Pmat has {zeros} zeros on its diagonal, and MultigridPC is for one elliptic "
                "block; for a whole saddle-point system use saddlekit.petsc.PC"
            )
        self._turn, self._comm = 1, comm
        if is_complex(matrix):
            self._turn, weight = sector(comm, matrix.diagonal[matrix.lengths > 1])
            matrix = matrix.mapped(lambda values: ((weight or 1) * self._turn * values).real)
        signs = np.where(matrix.diagonal < 0, -1.0, 1.0)  # coarsening expects a positive diagonal
        self._signs = signs if comm.any(signs < 0) else None
        if self._signs is not None:
            matrix = matrix.scaled(signs).evaluated()
        space, modes = P.getNearNullSpace(), None
        if space:
            modes = real_basis(comm, reader.columns(space, matrix.rows, "the near-null space").T)
        weights = np.abs(np.where(matrix.diagonal != 0, matrix.diagonal, 1)) ** -0.5
        inner = Inner(
            "amg",
            symmetric=is_symmetric(matrix, weights),
            precision=_option(backend, "precision", "double"),
            aggregate=_option(backend, "aggregate", modes is not None),
            block_size=P.getBlockSize(),
            near_nullspace=modes,
        )
        return multigrid(backend, "mg", matrix, inner)

    def _apply(self, pc: Any, x: Any, y: Any, transpose: bool) -> None:
        if self._cycle is None and self.error is None:  # PETSc skips setUp for a new context
            self.setUp(pc)
        if self._cycle is None:
            y.set(np.inf)  # some Krylov methods notice nothing else
            return
        signs, cycle = self._signs, self._cycle
        inverse = cycle if signs is None else Scaled(cycle, signs, np.ones(signs.size))
        with np.errstate(all="ignore"):
            real = partial(inverse, transpose=transpose)
            bridge.apply_to_vecs(partial(apply_to_parts, self._comm, real), x, y)
        if self._turn != 1:
            y.scale(self._turn)


def _option(backend: PetscBackend, name: str, default: Any) -> Any:
    """One of saddlekit's options. The others stay unread, so that PETSc reports them."""
    given = PETSc.Options(backend.prefix)
    value = DECLARATIONS[name].parse(given.getString(name, "")) if given.hasName(name) else AUTO
    return default if value == AUTO else value
