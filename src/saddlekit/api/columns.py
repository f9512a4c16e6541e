"""The solves for the columns of a right-hand side, and one report on them."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from saddlekit.errors import ConvergenceError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.kernels import BATCH
from saddlekit.linalg.parts import is_complex
from saddlekit.result import Reason, Result
from saddlekit.solver import batch, driver
from saddlekit.solver.engine import Engine
from saddlekit.solver.iteration import HeadStart, Monitor


def solve_each(
    engine: Engine, columns: Array, guesses: Array | None, monitor: Monitor | None
) -> list[Result]:
    """The result for each right-hand side, converged or not. Most are solved in batches."""
    results: list[Result] = []
    starts: list[HeadStart] = []
    may_batch = guesses is None and engine.options.correction == "none"  # which changes K
    may_batch &= not (is_complex(columns) or engine.system.source.embedding)
    for j, b in enumerate(columns):
        started, enough = time.perf_counter(), len(columns) - j >= batch.FEWEST
        if may_batch and enough and not starts and batch.suits_batches(engine.sequence):
            starts = driver.head_starts(engine.sequence, engine.options, columns[j : j + BATCH])
        shared, guess = time.perf_counter() - started, None if guesses is None else guesses[j]
        pc, start = engine.set_up().pc, starts.pop(0) if starts else None
        try:
            results.append(engine.solve(b, guess, monitor, start=start))
        except ConvergenceError as error:
            results.append(error.result)
        results[-1].solve_time += shared
        if engine.active is None or engine.active.pc is not pc:  # they spoke of another plan
            starts = []
    return results


def merged(columns: list[Result]) -> Result:
    """The worst column's verdict, with the vectors of all and the largest of their figures."""
    failed = [j for j, column in enumerate(columns) if not column.converged]
    rank = lambda j: (columns[j].reason is not Reason.RTOL, columns[j].residual)
    worst = failed[0] if failed else max(range(len(columns)), key=rank)
    count = f"{len(failed)} of {len(columns)} columns failed; " if failed else "the worst is "
    values = lambda name: [getattr(column, name) for column in columns]
    largest = ("iterations", "residual", "scaled_residual", "error_estimate")
    removed = None
    if any(part is not None for part in values("removed")):
        removed = np.column_stack([0 * c.z if c.removed is None else c.removed for c in columns])
    fields: dict[str, Any] = {name: np.array(values(name)).T for name in "xyz"}
    fields |= {name: max(values(name)) for name in largest}
    fields |= {name: sum(values(name)) for name in ("work", "setup_time", "solve_time")}
    message = f"{count}column {worst}: {columns[worst].message}"
    return replace(columns[worst], message=message, removed=removed, columns=columns, **fields)
