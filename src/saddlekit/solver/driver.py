"""One right-hand side, from the caller's b to a `Result`. Vectors are in the caller's order."""

import math
from contextlib import suppress

import numpy as np

from saddlekit.errors import SetupError
from saddlekit.linalg.comm import Array
from saddlekit.options import Options
from saddlekit.result import Reason, Result
from saddlekit.solver import batch
from saddlekit.solver.attempts import Outcome, try_plans
from saddlekit.solver.consistency import Contradiction, Search, known_contradiction, projected
from saddlekit.solver.convergence import ConvergenceTest
from saddlekit.solver.fallback import FallbackSequence
from saddlekit.solver.iteration import HeadStart, Iteration, Monitor
from saddlekit.solver.report import plan_fields
from saddlekit.system.modes import without
from saddlekit.system.system import System

_OUTCOMES = {
    Reason.RTOL: "converged",
    Reason.ATOL: "converged to atol",
    Reason.ROUNDING: "converged as far as rounding allows",
    Reason.MAX_IT: "not converged at the step limit",
    Reason.STALLED: "not converged, and no longer improving",
    Reason.NEGATIVE_CURVATURE: "projected CG cannot go on, though augmented or direct may, since ",
}


def solve(
    sequence: FallbackSequence,
    options: Options,
    b: Array,
    guess: Array | None = None,
    monitor: Monitor | None = None,
    start: HeadStart | None = None,
) -> Result:
    """The best answer that the plans give, converged or not.

    Parameters
    ----------
    sequence
        The plans for K.
    options
        The tolerances, the step limit, and what to make of an inconsistent b.
    b, guess
        This rank's part of the right-hand side, and of a first z.
    monitor
        Called at each step.
    start
        What a batch has achieved for this b.

    Returns
    -------
    Result
        If the system has no solution, its z is the least-squares solution.
    """
    system = sequence.system
    told = monitor and (lambda k, norm, z: monitor(k, norm, lambda: system.restored(z())))
    guess = None if guess is None else system.ordered(guess)
    sequence.set_up().progress.steps = 0
    with np.errstate(all="ignore"):
        test = _convergence_test(system, options, b)
        iteration = Iteration(test, guess, told)
        if start:
            iteration.resume(start)
        outcome = _solve_or_project(sequence, iteration, guess)
        if outcome.contradiction and options.inconsistent == "fail":
            best = test.measure(outcome.best.z)
            outcome = outcome._replace(reason=Reason.INCONSISTENT, best=best)
        else:
            test = iteration.test
        result = _result(sequence, iteration, outcome)
        if system.declared_left_modes or outcome.contradiction:
            _note_projection(result, system, b, system.restored(test.b))
    return result


def head_starts(sequence: FallbackSequence, options: Options, columns: Array) -> list[HeadStart]:
    """What one batch achieves for these right-hand sides."""
    with sequence.backend.event("Iterate"), np.errstate(all="ignore"):
        tests = [_convergence_test(sequence.system, options, b) for b in columns]
        return batch.head_starts(sequence, tests)


def contradiction(
    sequence: FallbackSequence, options: Options, b: Array, search: bool = False
) -> Contradiction | None:
    """Why `b` has no solution, if known null vectors or, with `search`, new factors tell."""
    system = sequence.system
    if not (search or system.left_modes or system.comm.any(system.empty.size)):
        return None
    with suppress(SetupError), np.errstate(all="ignore"):
        test = _convergence_test(system, options, b)
        if (found := known_contradiction(test)) or not search:
            return found
        return Search(sequence).contradiction(test)
    return None


def dependent_rows(sequence: FallbackSequence) -> tuple[list[int], str] | None:
    """Rows of K that are dependent, and a phrase for them. Raises `SetupError` without factors."""
    system = sequence.system
    v = Search(sequence).left_null_vector(system.blocks.noise(9))
    return None if v is None else system.name_rows(np.abs(v))


def _convergence_test(system: System, options: Options, b: Array) -> ConvergenceTest:
    """The test for b without its part in the declared left null space, as PETSc takes it."""
    b = without(system.comm, system.declared_left_modes, system.ordered(b))
    return ConvergenceTest(system, b, options)


def _solve_or_project(
    sequence: FallbackSequence, iteration: Iteration, guess: Array | None
) -> Outcome:
    """The outcome for b, or for its projection on the range of K if b proves inconsistent."""
    system, options = sequence.system, iteration.test.options
    if first := known_contradiction(iteration.test):
        iteration.restart(ConvergenceTest(system, projected(first), options), guess)
    active = sequence.set_up()
    if sequence.earlier and not (active.pc.exact or active.outer == "preonly"):
        iteration.recycle(sequence.earlier)
    outcome = try_plans(sequence, iteration)
    if found := outcome.contradiction:
        iteration.restart(ConvergenceTest(system, projected(found), options), guess)
        first = first or found._replace(search=None)
        del outcome, found  # which frees their factors
        outcome = try_plans(sequence, iteration)
    return outcome._replace(contradiction=first or outcome.contradiction)


def _note_projection(result: Result, system: System, b: Array, kept: Array) -> None:
    """Say what was taken out of b."""
    if size := system.comm.norm(removed := b - kept):
        result.removed = removed
        result.notes.append(
            f"z is the least-squares solution: {size / system.comm.norm(b):.2e} of b is outside "
            "the range of K, and the residuals leave that part out"
        )


def _result(sequence: FallbackSequence, iteration: Iteration, outcome: Outcome) -> Result:
    """The report on one solve, with this rank's part of each vector."""
    system, best, found = iteration.system, outcome.best, outcome.contradiction
    if found and outcome.reason is Reason.INCONSISTENT:
        message = found.message
    else:
        steps = f"{iteration.steps} step{'s' * (iteration.steps != 1)}"
        message = (
            f"{_OUTCOMES[outcome.reason]}{outcome.detail}: {outcome.active.name}, {steps}, "
            f"residual {best.plain:.1e} ({best.scaled:.1e} after equilibration)"
        )
        if outcome.reason not in (Reason.RTOL, Reason.ATOL) and math.isfinite(outcome.error):
            message += f", estimated error {outcome.error:.1e}"
    x, y = system.blocks.parts(best.z)
    return Result(
        x=x,
        y=y,
        z=system.restored(best.z),
        reason=outcome.reason,
        message=message,
        iterations=iteration.steps,
        residual=best.plain,
        scaled_residual=best.scaled,
        error_estimate=outcome.error,
        work=iteration.steps + iteration.inner_steps,
        abandoned=list(outcome.abandoned),
        null_modes=[system.restored(mode).copy() for mode in system.modes],
        rows=found.rows if found else [],
        history=iteration.history,
        **plan_fields(sequence, outcome.active),
    )
