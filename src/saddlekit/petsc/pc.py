"""The PC plugins."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from petsc4py import PETSc

from saddlekit.api.petsc_operands import PetscReader
from saddlekit.backends.petsc import PetscBackend, bridge
from saddlekit.errors import InputError, SaddleError
from saddlekit.options import AUTO, Options
from saddlekit.petsc import host
from saddlekit.solver import consistency
from saddlekit.solver.engine import Engine
from saddlekit.solver.residual import Goal
from saddlekit.system.modes import without_declared_modes

_Failed = PETSc.PC.FailedReason


class PC:
    """A preconditioner that chooses its method; ``-saddle_method`` overrides the choice.

    After a failure `error` holds the cause. The context must not store its PC, which would then
    never be destroyed.
    """

    method = AUTO

    def __init__(self) -> None:
        self.engine: Engine | None = None
        self.error: str | None = None
        self.driven = False  # by saddlekit's KSP, which sets it up and reports failures itself
        self._seen: Any = None
        self._rebuild = True
        self._ready = False

    def setFromOptions(self, pc: Any) -> None:
        host.print_help(pc)
        self._seen, self._rebuild, self._ready = None, True, False

    def setUp(self, pc: Any) -> None:
        """PETSc calls this when Pmat has changed, unless the preconditioner is to be reused."""
        self._rebuild, self._ready = True, False
        pc.setFailedReason(_Failed.NOERROR)
        if not self.driven:
            self._prepare(pc)

    def preSolve(self, pc: Any, ksp: Any, b: Any, x: Any) -> None:
        """Fail now if b has no solution, which a preconditioned residual would not show."""
        if self.driven or not self._prepare(pc) or self.engine is None:
            return
        system = self.engine.system
        if system.left_modes or system.comm.any(system.empty.size):
            options = replace(self.engine.options, rtol=ksp.rtol, atol=ksp.atol)
            goal = Goal(system, system.ordered(without_declared_modes(system, b.array_r)), options)
            if contradiction := consistency.known_contradiction(goal):
                self._fail(pc, contradiction.message, lasting=False)

    def apply(self, pc: Any, x: Any, y: Any) -> None:
        self._apply(pc, x, y, transpose=False)

    def applyTranspose(self, pc: Any, x: Any, y: Any) -> None:
        """The same method for Kᵀ."""
        self._apply(pc, x, y, transpose=True)

    def view(self, pc: Any, viewer: Any) -> None:
        if viewer.getType() != "ascii":
            return
        engine = self.engine
        lines = [self.error or "not set up"]
        if engine is not None and engine.active is not None:
            lines = engine.describe(engine.active)
        for line in lines:
            viewer.printfASCII(f"  {line}\n")
        if engine is not None:
            viewer.pushASCIITab()
            self._backend.view(viewer)
            viewer.popASCIITab()

    def reset(self, pc: Any) -> None:
        self.engine, self._seen, self._rebuild, self._ready = None, None, True, False

    destroy = reset

    def current(self, pc: Any) -> Engine:
        """The engine, with the operators as they are now."""
        if self.engine is None:
            self._backend = PetscBackend(pc.getComm(), pc.getOptionsPrefix() or "")
            self.engine = Engine(self._backend, Options())
        engine, now = self.engine, host.fingerprint(pc)
        if engine.backend.comm.any(now != self._seen):
            self._seen = None
            given = self._backend.options()
            options = Options.from_keywords(
                given | ({} if self.method == AUTO else {"method": self.method})
            )
            source = host.read_source(PetscReader(self._backend), pc, options.triangular)
            engine.configure(options if self.driven else options.with_defaults(precision="double"))
            engine.load(source, keep=not self._rebuild)
            self._seen = host.fingerprint(pc)
        elif self._rebuild and engine.is_stale:
            engine.renew()
        self._rebuild = False
        return engine

    def _prepare(self, pc: Any) -> bool:
        """Set up if that is due, and say whether the preconditioner can be applied."""
        if not self._ready:
            self.error, self._ready = None, True
            pc.setFailedReason(_Failed.NOERROR)
            try:
                self.current(pc).as_preconditioner()
            except InputError as error:
                self._fail(pc, str(error), lasting=True)
        return self.error is None

    def _apply(self, pc: Any, x: Any, y: Any, transpose: bool) -> None:
        if self.error is None and self._prepare(pc) and self.engine is not None:
            try:
                engine = self.engine.transposed() if transpose else self.engine
                with np.errstate(all="ignore"):
                    bridge.apply_to_vecs(engine.precondition, x, y)
                return
            except SaddleError as error:
                self._fail(pc, str(error), lasting=False)
        y.set(np.inf)  # some Krylov methods notice nothing else

    def _fail(self, pc: Any, message: str, lasting: bool) -> None:
        """A failure that is not lasting is forgotten at the next solve."""
        self.error, self._ready = message, lasting
        pc.setFailedReason(_Failed.SUBPC_ERROR)
        host.complain(pc, message)


class SchurPC(PC):
    """A block factorisation with a Schur approximation, like PCFIELDSPLIT's."""

    method = "schur"


class NullSpacePC(PC):
    """The null-space method."""

    method = "nullspace"


class AugmentedPC(PC):
    """The augmented Lagrangian preconditioner, with γ from the ν-target rule."""

    method = "augmented"
