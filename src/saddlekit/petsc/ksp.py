"""The KSP plugin."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from petsc4py import PETSc

from saddlekit.errors import InputError
from saddlekit.options import AUTO
from saddlekit.petsc import capi, host
from saddlekit.petsc.outcome import Outcome, Why, record
from saddlekit.petsc.pc import PC
from saddlekit.petsc.state import Stage, State
from saddlekit.petsc.stopping import Run
from saddlekit.result import Inertia, Result

_IS_SET_UP = "saddle_is_set_up"  # an attribute of the KSP, which outlives its contexts
_Norm, _Side = PETSc.KSP.NormType, PETSc.PC.Side
_PREFERRED = 4  # above the priority of every norm that petsc4py declares for a Python KSP


class KSP:
    """The whole solver: it recognises K, chooses a method, iterates and verifies.

    It makes the KSP's PC one of saddlekit's and puts that in KSP mode. The PC holds the set-up,
    so that PETSc's rules for reusing a preconditioner apply. The methods are PETSc's hooks.

    Attributes
    ----------
    result : Result or None
        The report on the last solve, with this rank's part of each vector as an array.
    error : str or None
        Why the last solve failed.
    """

    def __init__(self) -> None:
        self.result: Result | None = None
        self.error: str | None = None
        self._state: State | None = None
        self._options: dict[str, Any] | None = None  # those that the PC has yet to be told
        self._run: Run | None = None
        self._has_met_limit = False

    def inertia(self) -> Inertia:
        """The numbers of positive, negative and zero eigenvalues of K. Collective."""
        return (self._state or State(AUTO)).inertia()

    def create(self, ksp: Any) -> None:
        capi.support_norm(ksp, _Norm.UNPRECONDITIONED, _Side.LEFT, _PREFERRED)
        for side in (_Side.LEFT, _Side.RIGHT):
            capi.support_norm(ksp, _Norm.NONE, side, 1)
        pc = ksp.getPC()
        if not pc.getType():
            pc.setType("none")
        elif _ours(pc):  # each setFromOptions makes a new context, and no setUp follows
            self._take_over(pc)

    def setFromOptions(self, ksp: Any) -> None:
        host.print_help(ksp)
        self._options = host.own_options(ksp)
        if ksp.getAttr(_IS_SET_UP) and PETSc.Options(host.prefix(ksp)).hasName("pc_type"):
            operators = ksp.getOperators()  # that option replaces our PC, so setUp must run again
            ksp.reset()
            ksp.setOperators(*operators)

    def setUp(self, ksp: Any) -> None:
        ksp.setAttr(_IS_SET_UP, True)
        self._take_over(ksp.getPC())

    def reset(self, ksp: Any) -> None:
        ksp.setAttr(_IS_SET_UP, None)

    def solve(self, ksp: Any, b: Any, x: Any) -> None:
        self._solve(ksp, b, x, transpose=False)

    def solveTranspose(self, ksp: Any, b: Any, x: Any) -> None:
        self._solve(ksp, b, x, transpose=True)

    @property
    def buildSolution(self) -> None:
        """No hook, but petsc4py's look for one brings x up to date.

        A hook could not serve ``KSPBuildSolution(ksp, NULL, &v)``, having no way to return a Vec.
        Without one PETSc offers x, which would be costly to keep current at every step.
        """
        if self._run is not None:
            self._run.update_solution()

    def view(self, ksp: Any, viewer: Any) -> None:
        outcome = self.error or (self.result and self.result.message)
        if outcome and viewer.getType() == "ascii":
            viewer.printfASCII(f"  last solve: {outcome}\n")

    def destroy(self, ksp: Any) -> None:
        if self._state is not None:  # the PC may go on to serve another type of KSP
            self._state.ksp_mode = False

    def _take_over(self, pc: Any) -> PC:
        """The context of `pc`, which is made one of ours if it is not, in KSP mode."""
        if not (context := _ours(pc)):
            host.take_fields(pc)
            pc.setType("python")
            pc.setPythonContext(context := PC())
        if self._options is not None:
            context.take_options(pc, self._options)
        self._state, self._options = context.state, None
        context.state.ksp_mode = True
        return context

    def _solve(self, ksp: Any, b: Any, x: Any, transpose: bool) -> None:
        self.result = self.error = None
        context = self._take_over(ksp.getPC())
        try:
            state = context.ready(ksp.getPC(), b)
            with _true_norms(ksp), closing(Run(state, ksp, b, x, transpose)) as self._run:
                outcome, self.result = self._run()
        except InputError as error:
            finite = math.isfinite(b.norm())
            reason = Why.DIVERGED_PCSETUP_FAILED if finite else Why.DIVERGED_NANORINF
            outcome = Outcome(reason, str(error))
            record(ksp, 0, math.inf)
            if context.state.stage is Stage.FAILED:  # the cause may be mended by the next solve
                context.state.stage = Stage.DUE
        finally:
            self._run = None

        at_limit = outcome.reason == Why.DIVERGED_MAX_IT  # which an inner solver meets every time
        if outcome.error and not (at_limit and self._has_met_limit):
            host.complain(ksp, outcome.error)
        self._has_met_limit |= at_limit
        outcome = context.columns.settle(outcome)
        self.error = outcome.error
        ksp.setConvergedReason(outcome.reason)


@contextmanager
def _true_norms(ksp: Any) -> Iterator[None]:
    """Keep PETSc from applying the PC to x or b, as it would for another side or norm type."""
    norm, side = ksp.getNormType(), ksp.getPCSide()
    if norm == _Norm.PRECONDITIONED:
        ksp.setNormType(_Norm.UNPRECONDITIONED)
    if side != _Side.LEFT:
        ksp.setPCSide(_Side.LEFT)
    try:
        yield
    finally:
        if norm == _Norm.PRECONDITIONED:
            ksp.setNormType(norm)
        if side != _Side.LEFT:
            ksp.setPCSide(side)


def _ours(pc: Any) -> PC | None:
    context = pc.getPythonContext() if pc.getType() == "python" else None
    return context if isinstance(context, PC) else None
