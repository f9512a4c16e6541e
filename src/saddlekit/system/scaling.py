"""Equilibration: row and column weights under which K does not depend on the caller's units.

K itself is not rescaled. The weights set the norm in which we iterate and verify, and scale the
matrices that are factorised.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from saddlekit.backends.comm import Array
from saddlekit.system.blocks import Blocks

_LARGE = 100  # an entry of the scaled K that calls for more than the natural weights


class Scaling(NamedTuple):
    """diag(left) K diag(right) has entries of size 1 at most, and some such in every row."""

    left: Array
    right: Array
    stiff: Array  # the rows that their diagonal entry settles alone, such as penalised ones
    description: str


def equilibrate(blocks: Blocks) -> Scaling:
    """Weights from the diagonals of H and of A diag(H)⁻¹ Aᵀ + C, corrected where those mislead."""
    scales = np.abs(blocks.diagonal)
    x, y = blocks.parts(scales)
    y += blocks.A.squared().apply(_reciprocal(x))
    complete = not blocks.comm.any((scales == 0) & (blocks.lengths > 0))
    if not complete:
        _spread(blocks, scales)
    for part in (x, y):  # an empty row has no units of its own
        total, count = blocks.comm.sum([np.log(part[part > 0]).sum(), np.count_nonzero(part)])
        part[part == 0] = np.exp(total / max(count, 1))
    weights = 1 / np.sqrt(scales)

    u = weights * blocks.noise(1)
    coupling = np.abs(weights * (blocks.apply(u) - blocks.diagonal * u))
    stiff = (coupling < 1e-9) & (np.abs(blocks.diagonal) > 0.5 * scales)
    if complete and not blocks.comm.any(coupling > _LARGE):
        return Scaling(weights, weights, stiff, "by the diagonals of H and A diag(H)⁻¹ Aᵀ + C")
    return Scaling(*_ruiz(blocks, weights), stiff, "by the diagonals, then Ruiz's iteration")


def _reciprocal(values: Array) -> Array:
    return np.divide(1, values, out=np.zeros(values.size), where=values > 0)


def _spread(blocks: Blocks, scales: Array) -> None:
    """Give the rows that lack a scale the one that their neighbours imply."""
    if not blocks.comm.any(scales):
        blocks.parts(scales)[0][:] = 1
    squares = blocks.K.squared()
    for _ in range(10):
        unknown = scales == 0
        scales[unknown] = squares.apply(_reciprocal(scales))[unknown]
        if not blocks.comm.any(scales[unknown]):
            break


def _ruiz(blocks: Blocks, weights: Array) -> tuple[Array, Array]:
    """Divide rows and columns by the roots of their largest entries until those are near 1."""
    K = abs(blocks.K)
    Kt = K.transposed()
    left, right = weights.copy(), weights.copy()
    for _ in range(30):
        rows = left * K.row_max(K.local.data * K.by_column(right))
        columns = right * Kt.row_max(Kt.local.data * Kt.by_column(left))
        tops = np.concatenate([rows, columns])
        if not blocks.comm.any((tops > 4) | ((tops < 0.25) & (tops > 0))):
            break
        left /= np.sqrt(np.where(rows > 0, rows, 1))
        right /= np.sqrt(np.where(columns > 0, columns, 1))
    return left, right
