"""PETSc's monitors and stopping rules, round the engine's verified solve."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from petsc4py import PETSc

from saddlekit.linalg.comm import Array
from saddlekit.linalg.petsc import bridge
from saddlekit.linalg.petsc.inner import last_line
from saddlekit.petsc import capi, host
from saddlekit.petsc.outcome import Outcome, Why, record, write
from saddlekit.petsc.state import State
from saddlekit.result import Reason, Result

_TIGHTENING = 1e-3  # of the tolerance, each time that the KSP asks for more than it has got
_LOOSEST = 0.9  # relative tolerance; at 1 a zero vector would pass


class _Stop(Exception):
    """Leaves the engine's iteration with the `Outcome` in its argument."""


class Run:
    """One KSPSolve in KSP mode.

    Under PETSc's default convergence test the engine's verification decides, since that test
    sees only one norm. The default test is asked only for its settings. A test of the user's
    decides instead of the engine, and is shown the true residual at each step.
    """

    def __init__(self, state: State, ksp: Any, b: Any, x: Any, transpose: bool) -> None:
        assert state.engine is not None
        self._ksp, self._b, self._x, self._comm = ksp, b, x, state.engine.backend.comm
        self._solve = partial(state.solve, ksp.getPC(), b.array_r.copy(), transpose)
        self._true_norm = partial(host.residual_norm, ksp.getOperators()[0], b, x, transpose)
        self._size = self._reference = b.norm()
        default, skip = (capi.has_test(ksp, f"KSPConverged{kind}") for kind in ("Default", "Skip"))
        self._users_test = not (default or skip)
        self._no_test = skip or (default and ksp.getNormType() == PETSc.KSP.NormType.NONE)
        self._default_test = default and not self._no_test
        self._min_it = capi.minimum_steps(ksp) if self._default_test else 0
        self._step = -1  # the last that was reported
        self._earlier = 0  # the steps of the engine's earlier solves for this b
        self._iterate: Callable[[], Array] | None = None  # while x lags behind it

    def update_solution(self) -> None:
        """Make x the present iterate, which costs a pass over the Krylov basis. Collective."""
        if self._iterate is not None:
            iterate, self._iterate = self._iterate, None
            write(iterate(), self._x)

    def close(self) -> None:
        """Let go of the KSP and its vectors, whatever may still hold our monitor."""
        vars(self).clear()

    def __call__(self) -> tuple[Outcome, Result]:
        """Solve, and leave the answer in x and its step and norm in the KSP."""
        ksp, x = self._ksp, self._x
        guess = x.array_r.copy() if ksp.getInitialGuessNonzero() else None
        rtol = ksp.rtol
        if guess is not None and self._default_test and self._is_relative_to_guess():
            rtol = min(rtol * self._reference / self._size, _LOOSEST)
        try:
            result = self._solve_until_satisfied(guess, rtol)
            outcome = self._outcome(result)
            write(result.z, x)
            record(ksp, result.iterations, result.residual * self._size)
        except _Stop as stop:
            outcome = stop.args[0]
            result = self._solve(x.array_r.copy(), rtol=rtol, atol=ksp.atol, max_it=0)
            result = replace(result, iterations=self._step, message=outcome.message)
        return outcome, result

    def _is_relative_to_guess(self) -> bool:
        """Whether the default test measures against the initial residual, and not against b.

        PETSc has no getter for ``-ksp_converged_use_initial_residual_norm`` or its min variant,
        so the test is shown a norm between the two possible thresholds.
        """
        ksp, size, initial = self._ksp, self._size, self._true_norm()
        if not (0 < initial < math.inf and 0 < size < math.inf):
            return False
        ksp.callConvergenceTest(0, initial)
        between = ksp.rtol * math.sqrt(initial) * math.sqrt(size)
        verdict = ksp.callConvergenceTest(max(self._min_it, 1), between)
        if verdict == (Why.CONVERGED_RTOL if initial > size else Why.ITERATING):
            self._reference = initial
        return self._reference != size

    def _solve_until_satisfied(self, guess: Array | None, rtol: float) -> Result:
        """Solve, and go on to tighter tolerances while the KSP asks for more and that helps."""
        ksp, atol, steps = self._ksp, self._ksp.atol, 0
        while True:
            self._earlier = steps
            result = self._solve(
                guess, self._report, rtol=rtol, atol=atol, max_it=ksp.max_it - steps
            )
            moved, steps = result.iterations > 0, self._earlier + result.iterations
            exhausted = result.reason is Reason.ROUNDING or not result.residual
            if steps < self._min_it:
                satisfied = exhausted and not moved
            else:
                satisfied = exhausted or self._default_test
            if satisfied or not result.converged or not (moved or rtol):
                return replace(result, iterations=steps)
            rtol = _TIGHTENING * min(rtol, max(result.residual, result.scaled_residual))
            guess, atol = result.z, 0.0

    def _outcome(self, result: Result) -> Outcome:
        """PETSc's reason for `result`, at which no test has stopped the iteration."""
        ksp, outcome = self._ksp, Outcome.of(result)
        at_limit = result.reason is Reason.MAX_IT
        if self._no_test and (at_limit or result.converged):
            return outcome._replace(reason=Why.CONVERGED_ITS)
        if self._default_test and at_limit:  # the test knows of -ksp_converged_maxits
            if ksp.callConvergenceTest(ksp.max_it, self._size) == Why.CONVERGED_ITS:
                return outcome._replace(reason=Why.CONVERGED_ITS)
        elif self._min_it and result.reason is Reason.ROUNDING:  # which only min_it may have sought
            met = max(result.residual, result.scaled_residual) <= ksp.rtol
            return outcome._replace(reason=Why.CONVERGED_RTOL) if met else outcome
        return outcome

    def _report(self, step: int, residual: float, iterate: Callable[[], Array]) -> None:
        """Show a step to the monitors and the convergence test; raise `_Stop` to end there."""
        if step == 0 and self._step >= 0:  # the engine has started another solve
            self._earlier = max(self._earlier, self._step)
            return
        self._step, self._iterate, norm = self._earlier + step, iterate, residual * self._size
        try:
            if self._users_test:
                self.update_solution()
                norm = self._true_norm()
            if outcome := self._verdict(record(self._ksp, self._step, norm)):
                self.update_solution()
                raise _Stop(outcome)
        finally:
            self._iterate = None

    def _verdict(self, norm: float) -> Outcome | None:
        ksp, step = self._ksp, self._step
        ksp.logConvergenceHistory(norm)
        self._call_back("a monitor", ksp.monitor, norm)
        where = f"at step {step}, with a residual norm of {norm:.1e}"
        if self._users_test:
            reason = self._call_back("the convergence test", ksp.callConvergenceTest, norm)
            return Outcome(reason, f"stopped by the convergence test {where}") if reason else None
        # Unless a limit is asked for, a method that diverges gives way to the next one.
        limited = self._default_test and ksp.divtol != host.default_tolerances().divtol
        if limited and step >= self._min_it and norm >= ksp.divtol * self._reference > 0:
            return Outcome(Why.DIVERGED_DTOL, f"over the divergence tolerance {where}")
        return None

    def _call_back(self, name: str, function: Callable[[int, float], Any], norm: float) -> Any:
        """Call the user's code. If it raises on any rank, the solve fails on all.

        An exception that crossed KSPSolve would leave b locked, and the other ranks waiting.
        """
        answer, cause = None, ""
        try:
            with bridge.quiet_errors():
                answer = function(self._step, norm)
        except Exception as error:
            original = error.__cause__ or error
            if not isinstance(original, Exception):  # such as KeyboardInterrupt
                raise
            cause = last_line(original) if isinstance(original, PETSc.Error) else repr(original)
        if self._comm.any(bool(cause)):
            causes = self._ksp.getComm().tompi4py().allgather(cause)
            self.update_solution()
            message = f"{name} failed at step {self._step}: {next(filter(None, causes))}"
            raise _Stop(Outcome(Why.DIVERGED_BREAKDOWN, message))
        return answer
