"""How a solve ended, in PETSc's terms."""

import math
from typing import Any, NamedTuple

from petsc4py import PETSc

from saddlekit.linalg.comm import Array
from saddlekit.linalg.petsc.comm import PetscComm
from saddlekit.petsc import capi
from saddlekit.result import Reason, Result

Why = PETSc.KSP.ConvergedReason
_REASONS = {
    Reason.RTOL: Why.CONVERGED_RTOL,
    Reason.ATOL: Why.CONVERGED_ATOL,
    Reason.ROUNDING: Why.CONVERGED_HAPPY_BREAKDOWN,
    Reason.MAX_IT: Why.DIVERGED_MAX_IT,
    Reason.STALLED: Why.DIVERGED_BREAKDOWN,
    Reason.INCONSISTENT: Why.DIVERGED_NULL,
    Reason.NEGATIVE_CURVATURE: Why.DIVERGED_INDEFINITE_MAT,
}
_COLUMN_OWNERS = 3  # references to a column in KSPMatSolve: its Mat's, the KSP's and our hook's


class Outcome(NamedTuple):
    """A KSPConvergedReason, and the same in words."""

    reason: int
    message: str

    @classmethod
    def of(cls, result: Result) -> Outcome:
        """The outcome that `result` reports."""
        return cls(_REASONS[result.reason], result.message)

    @property
    def error(self) -> str | None:
        """The message, if the solve failed."""
        return self.message if self.reason < 0 else None


class Columns:
    """Keeps the failure of one column of a KSPMatSolve from being forgotten at the next.

    PETSc solves the columns one by one and reports the last reason alone. Nor does it tell a
    plugin that a solve is such a column. It shows all the same: b is locked and no caller holds
    it, and x is the last solve's Vec, moved further along the matrix's storage.
    """

    def __init__(self) -> None:
        self._position: tuple[int, int] | None = None  # the id and address of x, if it is a column
        self._failure: Outcome | None = None

    def begin(self, b: Any, x: Any) -> None:
        """Note the vectors of a solve, as PCPreSolve sees them. Collective after a failure."""
        before, self._position = self._position, None
        if b.getRefCount() == _COLUMN_OWNERS and capi.is_locked(b) and x.getType() != "nest":
            self._position = x.id, x.array_r.ctypes.data
        if self._failure is not None:
            now = self._position
            moved = before and now and now[0] == before[0] and now[1] > before[1]
            if not PetscComm(x.getComm()).any(bool(moved)):
                self._failure = None

    def settle(self, outcome: Outcome) -> Outcome:
        """The outcome to report for this solve: its own, unless an earlier column failed."""
        if self._failure is None and outcome.error is not None:
            self._failure = outcome
        elif self._failure is not None and outcome.error is None:
            reason, message = self._failure
            return Outcome(reason, f"an earlier column failed: {message}")
        return outcome


def record(ksp: Any, step: int, norm: float) -> float:
    """Store the step and the residual norm, for which PETSc accepts inf but not NaN."""
    norm = norm if math.isfinite(norm) else math.inf
    ksp.setIterationNumber(step)
    ksp.setResidualNorm(norm)
    return norm


def write(values: Array, vec: Any) -> None:
    """Copy this rank's `values` into `vec`, which may be a nest."""
    with vec.getBuffer() as target:
        target[:] = values
