"""One report on the solves for the columns of a right-hand side."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from saddlekit.result import Reason, Result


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
