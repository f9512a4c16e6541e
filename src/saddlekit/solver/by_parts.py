"""A real K with a complex b: two solves with one set-up, which are reported as one.

The parts count as solved side by side, so a step is one step of each.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.result import Reason, Result
from saddlekit.solver.iteration import Monitor
from saddlekit.system.system import System

_SUMMED = "work", "setup_time", "solve_time"

RealSolve = Callable[[Array, Array | None, Monitor | None], Result]
"""Told b, a guess and a monitor; returns the result, converged or not."""


def solve_by_parts(
    solve: RealSolve,
    system: System,
    rtol: float,
    b: Array,
    guess: Array | None,
    monitor: Monitor | None,
) -> Result:
    """The result for b, from those for its imaginary and its real part."""
    comm, loads = system.comm, (b.real.copy(), b.imag.copy())
    guesses = (None, None) if guess is None else (guess.real.copy(), guess.imag.copy())
    sizes = [comm.norm(load) for load in loads]
    if not sizes[1]:
        result = solve(loads[0], guesses[0], monitor)
        return replace(result, **{name: getattr(result, name) + 0j for name in "xyz"})
    imaginary, size = solve(loads[1], guesses[1], None), math.hypot(*sizes)
    whole = lambda first, second: math.hypot(sizes[0] * first, sizes[1] * second) / size
    history: list[tuple[int, float]] = []

    def report(step: int, residual: float, iterate: Callable[[], Array]) -> None:
        other = next(value for k, value in reversed(imaginary.history) if k <= step)
        history.append((step, whole(residual, other)))
        if monitor:
            monitor(*history[-1], lambda: iterate() + 1j * imaginary.z)

    real = solve(loads[0], guesses[0], report)
    for step, _ in imaginary.history:
        if step > real.iterations:
            report(step, real.residual, lambda: real.z)
    if real.shifts != imaginary.shifts:  # the curvature test has changed K on the way
        return solve_by_parts(solve, system, rtol, b, guess, monitor)

    both, removed = (real, imaginary), None
    if any(part.removed is not None for part in both):
        first, second = (0 * p.z if p.removed is None else p.removed for p in both)
        removed = first + 1j * second

    weights = system.restored(np.where(system.scaling.penalised, 0, system.weights))
    scaled = np.array([comm.norm(weights * load) for load in loads])
    scaled = scaled / np.hypot(*scaled) if scaled.any() else np.ones(2)
    scaled *= [part.scaled_residual for part in both]
    # A part may have no solution only for what is below the tolerance of the whole.
    counted = [
        part
        for part, own, share in zip(both, sizes, scaled, strict=True)
        if own
        and not (
            part.reason is Reason.INCONSISTENT and max(part.residual * own / size, share) <= rtol
        )
    ]
    rank = lambda p: (not p.converged, p.reason is not Reason.RTOL, p.iterations)
    worst = max(counted or both, key=rank)
    fields: dict[str, Any] = {v: getattr(real, v) + 1j * getattr(imaginary, v) for v in "xyz"}
    fields |= {name: getattr(real, name) + getattr(imaginary, name) for name in _SUMMED}
    return replace(
        worst,
        **fields,
        iterations=max(part.iterations for part in both),
        residual=whole(real.residual, imaginary.residual),
        scaled_residual=float(np.hypot(*scaled)),
        error_estimate=max(part.error_estimate for part in counted or both),
        removed=removed,
        history=history,
        notes=[*worst.notes, "K is real, so the two parts of b were solved for with one set-up"],
    )
