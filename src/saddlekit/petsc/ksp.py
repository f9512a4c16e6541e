"""The KSP plugin."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from petsc4py import PETSc

from saddlekit.backends.comm import Array
from saddlekit.errors import ConvergenceError, InputError
from saddlekit.petsc import host
from saddlekit.petsc.pc import PC
from saddlekit.result import Reason, Result

_Why = PETSc.KSP.ConvergedReason
_REASONS = {
    Reason.RTOL: _Why.CONVERGED_RTOL,
    Reason.ATOL: _Why.CONVERGED_ATOL,
    Reason.ROUNDING: _Why.CONVERGED_HAPPY_BREAKDOWN,
    Reason.MAX_IT: _Why.DIVERGED_MAX_IT,
    Reason.STALLED: _Why.DIVERGED_BREAKDOWN,
    Reason.INCONSISTENT: _Why.DIVERGED_NULL,
    Reason.NEGATIVE_CURVATURE: _Why.DIVERGED_INDEFINITE_MAT,
}


class KSP:
    """The whole solver: it recognises K, chooses a method, iterates and verifies.

    It makes the KSP's PC one of saddlekit's, which holds the set-up, so that PETSc's rules for
    reusing a preconditioner apply. After a solve `result` holds the report, with this rank's part
    of each vector as an array; after a failure `error` holds the cause.
    """

    def __init__(self) -> None:
        self.result: Result | None = None
        self.error: str | None = None
        self._iterate: Callable[[], Array] | None = None

    def create(self, ksp: Any) -> None:
        ksp.setNormType(PETSc.KSP.NormType.UNPRECONDITIONED)
        if not ksp.getPC().getType():
            ksp.getPC().setType("none")

    def setFromOptions(self, ksp: Any) -> None:
        host.print_help(ksp)

    def setUp(self, ksp: Any) -> None:
        self._context(ksp)

    def solve(self, ksp: Any, b: Any, x: Any) -> None:
        self._solve(ksp, b, x, transpose=False)

    def solveTranspose(self, ksp: Any, b: Any, x: Any) -> None:
        self._solve(ksp, b, x, transpose=True)

    def buildSolution(self, ksp: Any, x: Any) -> None:
        if self._iterate is None:
            ksp.getSolution().copy(x)
        else:
            _write(self._iterate(), x)

    def view(self, ksp: Any, viewer: Any) -> None:
        if viewer.getType() == "ascii" and (
            text := self.error or (self.result and self.result.message)
        ):
            viewer.printfASCII(f"  last solve: {text}\n")

    def _context(self, ksp: Any) -> PC:
        pc = ksp.getPC()
        context = pc.getPythonContext() if pc.getType() == "python" else None
        if not isinstance(context, PC):
            host.take_fields(pc)
            pc.setType("python")
            pc.setPythonContext(context := PC())
        context.driven = True
        return context

    def _solve(self, ksp: Any, b: Any, x: Any, transpose: bool) -> None:
        self.result = self.error = None
        size = b.norm()

        def monitor(step: int, residual: float, iterate: Callable[[], Array]) -> None:
            norm = residual * size if math.isfinite(residual * size) else math.inf
            self._iterate = iterate
            ksp.setIterationNumber(step)
            ksp.setResidualNorm(norm)
            ksp.logConvergenceHistory(norm)
            ksp.monitor(step, norm)

        try:
            engine = self._context(ksp).current(ksp.getPC())
            engine.options = replace(
                engine.options, rtol=ksp.rtol, atol=ksp.atol, max_it=ksp.max_it
            )
            guess = x.array_r.copy() if ksp.getInitialGuessNonzero() else None
            result = (engine.transposed() if transpose else engine).solve(
                b.array_r.copy(), guess, monitor
            )
        except ConvergenceError as error:
            result, self.error = error.result, str(error)
        except InputError as error:
            self.error = str(error)
            host.complain(ksp, self.error)
            ksp.setIterationNumber(0)
            finite = math.isfinite(size)
            ksp.setConvergedReason(
                _Why.DIVERGED_PCSETUP_FAILED if finite else _Why.DIVERGED_NANORINF
            )
            return
        finally:
            self._iterate = None
        if self.error:
            host.complain(ksp, self.error)
        self.result = result
        _write(result.z, x)
        ksp.setIterationNumber(result.iterations)
        ksp.setResidualNorm(result.residual * size)
        ksp.setConvergedReason(_REASONS[result.reason])


def _write(values: Array, vec: Any) -> None:
    with vec.getBuffer() as target:
        target[:] = values
