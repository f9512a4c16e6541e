"""A solve by the host's own Krylov method, which the PC plugins check before and after."""

import math
from functools import cached_property
from typing import Any

from saddlekit.errors import InputError
from saddlekit.linalg.comm import Array
from saddlekit.petsc import capi, host
from saddlekit.petsc.outcome import Outcome, Why, record, write
from saddlekit.petsc.state import State
from saddlekit.solver.iteration import ERROR_MULTIPLE

_SLACK = 100  # by which the true residual may exceed a tolerance that was met in another norm
_ERROR_SLACK = 1000  # by which a field's estimated error may exceed rtol
_LONG_SOLVE = 50  # steps; a shorter solve may be an inner one, not worth a factorisation to explain
_DIFFERENCING_RTOL = 1e-7  # what a product by finite differences (MATMFFD) can confirm


class HostSolve:
    """One KSPSolve in PC mode, from PCPreSolve to PCPostSolve.

    Most Krylov methods test a preconditioned residual. That can be small while the true one is
    not, and even when the system has no solution.
    """

    def __init__(self, state: State, ksp: Any, b: Any) -> None:
        self.state, self.b = state, b
        differenced = ksp.getOperators()[0].getType() == "mffd"
        self.rtol, self.atol = max(ksp.rtol, _DIFFERENCING_RTOL * differenced), ksp.atol
        self.transpose: bool | None = None
        self.contradiction: str | None = None  # why b has no solution
        self.is_taken_over = False  # since the host is far slower than the plan's trial was
        self._applications = 0
        strict = host.is_inner(ksp) or ksp.getErrorIfNotConverged()
        state.is_supervised = capi.has_test(ksp, "KSPConvergedDefault") and not strict
        self._knoll = ksp.getInitialGuessKnoll()
        self._normal_equations = ksp.getType() == "cgne"

    @cached_property
    def _rhs(self) -> Array:
        """A copy of b, since a view would let the engine keep the host's Vec alive."""
        return self.b.array_r.copy()

    def note_application(self, transpose: bool) -> None:
        """Learn from the PC's first use whether K or Kᵀ is solved, and then look at b.

        PETSc does not say which it is. But a Krylov method starts with PCApply for K and with
        PCApplyTranspose for Kᵀ, even if it uses both later. CGNE starts the other way round, and
        Knoll's initial guess comes before all that.
        """
        assert self.state.engine is not None
        self._applications += 1
        self.is_taken_over |= self._applications > self.state.engine.patience
        if self._knoll:
            self._knoll = False
        elif self.transpose is None:
            self.transpose = transpose != self._normal_equations
            self._look_for_contradiction(search=False)

    def conclude(self, ksp: Any, x: Any) -> Outcome | None:
        """Finish the solve if the host's answer is wrong. None means that its verdict stands."""
        reason = ksp.getConvergedReason()
        try:
            failed = reason < 0 and not self.is_taken_over
            if failed and ksp.its >= _LONG_SOLVE and self.contradiction is None:
                self._look_for_contradiction(search=True)
            if self.contradiction is not None:  # x is to be the least-squares solution
                return self._finish(ksp, x, None, ksp.max_it, "")
            if reason < 0 and self.state.engine and math.isfinite(self.state.engine.patience):
                self.state.engine.distrust()
                if reason != Why.DIVERGED_MAX_IT:
                    left = max(ksp.max_it - ksp.its, 0)
                    return self._finish(ksp, x, None, left, "K had changed, so saddlekit went on: ")
            if _claims_a_solution(ksp):
                return self._verify(ksp, x)
        except InputError as error:
            return Outcome(Why.DIVERGED_PCSETUP_FAILED, str(error))
        return None

    def _look_for_contradiction(self, search: bool) -> None:
        with self.state.in_use(bool(self.transpose), rtol=self.rtol, atol=self.atol) as engine:
            found = engine.contradiction(self._rhs, search)
        self.contradiction = found.message if found else None

    def _verify(self, ksp: Any, x: Any) -> Outcome | None:
        K, b = ksp.getOperators()[0], self.b
        if self.transpose is None:  # the PC was not used, so the host measured the true residual
            size = host.residual_norm(K, b, x, transpose=False)
            self.transpose = not size <= _SLACK * max(self.rtol * b.norm(), self.atol)
        guess = x.array_r.copy() if math.isfinite(x.norm()) else None
        limit, rtol = _ERROR_SLACK * self.rtol, _SLACK * self.rtol
        if limit < 1:  # the error counts, and the engine estimates it only below this rtol
            rtol = min(rtol, 0.99 / ERROR_MULTIPLE)
        loose = {"rtol": rtol, "atol": _SLACK * self.atol, "max_it": 0}
        check = self.state.solve(ksp.getPC(), self._rhs, self.transpose, guess, **loose)
        if check.converged and not limit < check.error_estimate < math.inf:
            write(check.z, x)  # which differs if the engine has set rows that a penalty fixes
            return None
        preface = (
            f"{ksp.getType()} reported convergence at a true residual of {check.residual:.1e} "
            f"({check.scaled_residual:.1e} after equilibration), so saddlekit went on: "
        )
        return self._finish(ksp, x, guess, max(ksp.max_it - ksp.its, 0), preface)

    def _finish(self, ksp: Any, x: Any, guess: Any, max_it: int, preface: str) -> Outcome:
        limits = {"rtol": self.rtol, "atol": self.atol, "max_it": max_it}
        b, transpose = self.b, bool(self.transpose)
        result = self.state.solve(ksp.getPC(), self._rhs, transpose, guess, **limits)
        write(result.z, x)
        record(ksp, ksp.its + result.iterations, result.residual * b.norm())
        reason = Outcome.of(result).reason if result.converged else Why.DIVERGED_PCSETUP_FAILED
        return Outcome(reason, preface + result.message)


def _claims_a_solution(ksp: Any) -> bool:
    """Whether `ksp` says that it has solved the system to its tolerances.

    A trust-region step is not meant to, though MINRES also gives that reason when it finds x too
    large. A convergence test of the user's makes promises of its own, and an inner solve with a
    step limit is only a preconditioner.
    """
    reason = ksp.getConvergedReason()
    if reason <= 0 or reason in (Why.CONVERGED_ITS, Why.CONVERGED_NEG_CURVE):
        return False
    if reason == Why.CONVERGED_STEP_LENGTH and ksp.getType() != "minres":
        return False
    limited = host.is_inner(ksp) and ksp.max_it != host.default_tolerances().max_it
    return capi.has_test(ksp, "KSPConvergedDefault") and not limited
