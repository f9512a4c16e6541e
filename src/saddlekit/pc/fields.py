"""Block Gauss–Seidel or block Jacobi over the fields of x."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.storage import as_slice


class FieldSweep:
    """One sweep, from each field's `rows`, the `grid` of blocks and an inverse for each field."""

    def __init__(
        self,
        rows: Sequence[Array],
        grid: Sequence[Sequence[Matrix]],
        inverses: Sequence[Any],
        multiplicative: bool,
    ) -> None:
        self._rows, self._inverses = [as_slice(part) for part in rows], inverses
        self._multiplicative, every = multiplicative, range(len(rows))
        self._couplings = {
            (i, j): grid[i][j] for i in every for j in every if i != j and grid[i][j].nnz
        }
        self._products = [getattr(inverses[i], "product", None) or grid[i][i].apply for i in every]

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        solved: dict[int, Array] = {}
        for i in range(len(self._rows))[:: -1 if transpose else 1]:
            rest = b[self._rows[i]]
            for j, x in solved.items() if self._multiplicative else ():
                if coupling := self._couplings.get((j, i) if transpose else (i, j)):
                    rest = rest - (coupling.apply_transpose(x) if transpose else coupling.apply(x))
            solved[i] = np.empty_like(rest)
            self._inverses[i](rest, solved[i], transpose=transpose)
            out[self._rows[i]] = solved[i]

    def product(self, x: Array, out: Array, base: Array) -> Array:
        """``base + M x``, with each field's block in the compact form that its solver has found."""
        parts = [x[rows] for rows in self._rows]
        for i, rows in enumerate(self._rows):
            total = self._products[i](parts[i], base=base[rows])
            for (target, source), coupling in self._couplings.items():
                if target == i:
                    coupling.apply(parts[source], total, base=total)
            out[rows] = total
        return out
