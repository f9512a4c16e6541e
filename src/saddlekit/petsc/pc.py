"""The PC plugins."""

from functools import partial
from typing import Any

import numpy as np
from petsc4py import PETSc

from saddlekit.errors import InputError, SaddleError
from saddlekit.linalg.petsc import PetscBackend, bridge
from saddlekit.options import AUTO
from saddlekit.petsc import host
from saddlekit.petsc.host_solve import HostSolve
from saddlekit.petsc.outcome import Columns, Outcome
from saddlekit.petsc.state import Stage, State
from saddlekit.result import Inertia
from saddlekit.solver.engine import Engine

_Failed = PETSc.PC.FailedReason


class PC:
    """A preconditioner that chooses its method; ``-saddle_method`` overrides the choice.

    In PC mode it serves the host's Krylov method, and checks that method's answer. In KSP mode it
    only holds the set-up for saddlekit's KSP, which iterates and reports failures itself.

    Attributes
    ----------
    error : str or None
        Why the last set-up or solve failed.
    """

    method = AUTO

    def __init__(self) -> None:
        self.error: str | None = None
        self.state, self.columns = State(self.method), Columns()
        self._solve: HostSolve | None = None  # between preSolve and postSolve, in PC mode
        self._last: Outcome | None = None  # of the last solve, if the host's verdict did not stand

    @property
    def engine(self) -> Engine | None:
        """What holds the set-up."""
        return self.state.engine

    def inertia(self) -> Inertia:
        """The numbers of positive, negative and zero eigenvalues of K. Collective."""
        return self.state.inertia()

    # The hooks that PETSc calls.

    def create(self, pc: Any) -> None:
        pc.setFailedReason(_Failed.NOERROR)  # which a context before this one may have set

    def setFromOptions(self, pc: Any) -> None:
        host.print_help(pc)
        self.take_options(pc, host.own_options(pc))

    def setUp(self, pc: Any) -> None:
        """Called when Pmat has changed, unless the preconditioner is to be reused."""
        self.state.stage = Stage.DUE
        self._update(pc)

    def preSolve(self, pc: Any, ksp: Any, b: Any, x: Any) -> None:
        self.columns.begin(b, x)
        self._solve = self._last = None
        if not self.state.ksp_mode and self._update(pc, b):
            self._solve = HostSolve(self.state, ksp, b)

    def postSolve(self, pc: Any, ksp: Any, b: Any, x: Any) -> None:
        """Check the host's answer. PETSc has printed the reason, but not yet acted on it."""
        solve, self._solve = self._solve, None
        if solve is None:
            return
        pc.setFailedReason(_Failed.NOERROR)  # a failure of this solve must not fail the next
        self._last = solve.conclude(ksp, x)
        outcome = self._last or Outcome(ksp.getConvergedReason(), self.error or "not converged")
        if self._last and outcome.error and not (solve.contradiction and self.error):
            host.complain(pc, outcome.message)
        settled = self.columns.settle(outcome)
        if self._last or settled is not outcome:
            self.error = settled.error
            ksp.setConvergedReason(settled.reason)

    def apply(self, pc: Any, x: Any, y: Any) -> None:
        self._apply(pc, x, y, transpose=False)

    def applyTranspose(self, pc: Any, x: Any, y: Any) -> None:
        self._apply(pc, x, y, transpose=True)

    def view(self, pc: Any, viewer: Any) -> None:
        if viewer.getType() != "ascii":
            return
        engine = self.engine
        if engine is None or engine.active is None:
            viewer.printfASCII(f"  {self.error or 'not set up'}\n")
            return
        assert isinstance(engine.backend, PetscBackend)
        lines = [*engine.describe(engine.active), *host.device_notes(host.mat_types(pc))]
        if self._last:
            lines.append(f"last solve: {self._last.message}")
        viewer.pushASCIITab()
        for line in lines:
            viewer.printfASCII(f"{line}\n")
        engine.backend.view(viewer)
        viewer.popASCIITab()

    def reset(self, pc: Any) -> None:
        self._solve = None
        self.state.free(pc)

    destroy = reset

    # What the KSP plugin calls.

    def take_options(self, pc: Any, options: dict[str, Any]) -> None:
        """Note the options that setFromOptions saw, which may mend a failed set-up."""
        self.state.take_options(pc, options)
        pc.setFailedReason(_Failed.NOERROR)

    def ready(self, pc: Any, like: Any) -> State:
        """The state, set up for the operators as they are now; an `InputError` if it cannot be."""
        pc.setUp()
        if not self._update(pc, like):
            raise InputError(self.error)
        return self.state

    def _update(self, pc: Any, like: Any = None) -> bool:
        """Do whatever set-up is due, and tell PETSc how it went; true if the PC can be used."""
        state = self.state
        known = state.error if state.stage is Stage.FAILED else None
        state.update(pc, like)
        if state.stage is not Stage.FAILED:
            self.error = None
            pc.setFailedReason(_Failed.NOERROR)
        elif state.error and state.error != known:
            self._fail(pc, state.error)
        return state.stage is Stage.READY

    def _apply(self, pc: Any, x: Any, y: Any, transpose: bool) -> None:
        if self._solve is None:  # outside a KSPSolve, or after a failed set-up
            self._update(pc, x)
        if self.state.stage is Stage.READY and not pc.getFailedReason():
            try:
                if self._solve is None or self._is_solvable(pc, self._solve, transpose):
                    with self.state.in_use() as engine:
                        apply = partial(engine.precondition, transpose=transpose)
                        bridge.apply_to_vecs(apply, x, y)
                    return
            except SaddleError as error:
                self._fail(pc, str(error))
        y.set(np.inf)  # some Krylov methods notice nothing else

    def _is_solvable(self, pc: Any, solve: HostSolve, transpose: bool) -> bool:
        """End the host's iteration at once if b has no solution, or the plan no longer suits K."""
        solve.note_application(transpose)
        if solve.contradiction is None and not solve.is_taken_over:
            return True
        assert self.engine is not None
        if solve.contradiction and self.engine.options.inconsistent == "fail":
            self._fail(pc, solve.contradiction)
        else:  # postSolve will find the solution, or the least-squares one
            pc.setFailedReason(_Failed.SUBPC_ERROR)
        return False

    def _fail(self, pc: Any, message: str) -> None:
        self.error = message
        if not self.state.ksp_mode:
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
