"""Equilibration: row and column weights under which K does not depend on the caller's units.

K itself is not rescaled. The weights set the norm in which we iterate and verify, and scale the
matrices that are factorised. A row's *scale* is the inverse square of its weight.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from saddlekit.backends.comm import Array, Comm
from saddlekit.system.blocks import Blocks

_WIDE = 1e8  # a range of diag(H) beyond which its ends may be noise, barriers or penalties
_LARGE = 100  # an entry of the scaled K that calls for Ruiz's iteration
NATURAL = "by the diagonals of H and A diag(H)⁻¹ Aᵀ + C"


class Scaling(NamedTuple):
    """diag(left) K diag(right) has entries of size 1 at most, and some such in every row."""

    left: Array
    right: Array
    stiff: Array  # the rows that their diagonal entry settles alone, such as penalised ones
    description: str


def symmetric_scaling(blocks: Blocks, fixed: Array) -> Scaling:
    """Weights from the diagonals of H and of A diag(H)⁻¹ Aᵀ + C, corrected where those mislead."""
    comm, scales, stiff = blocks.comm, np.abs(blocks.diagonal), fixed.copy()
    (x, y), free = blocks.parts(scales), ~blocks.parts(fixed)[0]
    ends = comm.allgather((x.min(initial=np.inf, where=free), x.max(initial=0, where=free)))
    lowest, highest = min(low for low, _ in ends), max(high for _, high in ends)
    natural = highest < _WIDE * lowest
    if not natural:
        x[:], penalised = _balanced(blocks, free)
        blocks.parts(stiff)[0][penalised] = True
    y += blocks.A.squared().apply(1 / x)
    if comm.any(y == 0):  # an empty row has no units of its own
        y[y == 0] = _quartile(comm, y)
    weights = 1 / np.sqrt(scales)
    return Scaling(weights, weights, stiff, NATURAL if natural else "by balancing H against A")


def corrected(blocks: Blocks, scaling: Scaling, symmetric: bool) -> Scaling:
    """`scaling`, after Ruiz's iteration if it leaves a large entry in K."""
    weights = scaling.right
    if not blocks.comm.any(np.abs(weights * blocks.apply(weights * blocks.noise(1))) > _LARGE):
        return scaling
    left, right = _ruiz(blocks, weights)
    if symmetric:
        left = right = np.sqrt(left * right)
    return Scaling(left, right, scaling.stiff, f"{scaling.description}, then Ruiz's iteration")


def _balanced(blocks: Blocks, free: Array) -> tuple[Array, Array]:
    """Scales for x when diag(H) cannot be taken at its word, and the rows with a penalty.

    A tiny H_ii may be the unit of x_i, or may mean nothing because a constraint holds x_i. So
    small entries start from a typical one, and Sinkhorn's iteration lowers them as far as the
    rest of their rows allows.
    """
    comm, H, own = blocks.comm, blocks.H, np.abs(blocks.H.diagonal)
    typical = _quartile(comm, own[free])
    root = np.where(own > 0, own, typical) ** -0.5
    coupling = H.scaled(root, root).squared().apply(np.ones(own.size)) - 1
    alone = (np.abs(coupling) < 1e-6) & (own > 0)
    penalised = alone & (H.lengths > 1)
    typical = _quartile(comm, own[free & ~penalised]) if comm.any(free & ~penalised) else typical
    penalised = alone & (own > typical)

    start = np.where(free, np.maximum(own, typical), own)
    root = start**-0.5
    H2, A2 = H.scaled(root, root).squared(), blocks.A.scaled(None, root).squared()
    x, least, c = np.ones(own.size), own / start, np.abs(blocks.C.diagonal)
    for _ in range(60):
        y = A2.apply(1 / x) + c
        row = H2.apply(1 / x) + A2.apply_transpose(1 / np.where(y > 0, y, np.inf))
        x, before = np.where(row > 0, np.clip(np.sqrt(x * row), least, 1), x), x
        if not comm.any(x < 0.9 * before):
            break
    return x * start, penalised


def _quartile(comm: Comm, values: Array) -> float:
    """The upper quartile of the positive values within a factor of two, or 1 if there are none."""
    counts = comm.sum(np.bincount(np.frexp(values[values > 0])[1] + 1074, minlength=2100))
    below = np.cumsum(counts)
    return 2.0 ** (int(np.searchsorted(below, 0.75 * below[-1])) - 1075) if below[-1] else 1.0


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
