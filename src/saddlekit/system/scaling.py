"""Equilibration: row and column weights under which K does not depend on the caller's units.

K itself is not rescaled. The weights set the norm in which we iterate and verify, and scale the
matrices that are factorised. A row's *scale* is the inverse square of its weight.
"""

from typing import NamedTuple

import numpy as np

from saddlekit.linalg.comm import Array, Comm
from saddlekit.linalg.matrix import Matrix
from saddlekit.system.blocks import Blocks
from saddlekit.system.negligible import NOISE

_WIDE = 1e8  # a range of diag(H) beyond which its ends may be noise, barriers or penalties
_TOWERING = 1e10  # the ratio of a penalty to the column of A, if H gives nothing to compare with
_PENALTY = 1e28  # a ratio to the small entries of diag(H) that no barrier reaches
_JUMP = 1e5  # a range of diag(H) that is not worth a closer look
_LARGE = 100  # an entry of the scaled K that calls for Ruiz's iteration


class Scaling(NamedTuple):
    """diag(left) K diag(right) has entries of size 1 at most, and some such in every row."""

    left: Array
    right: Array
    stiff: Array  # the rows that their diagonal entry settles alone, such as penalised ones
    heavy: Array  # those under a penalty that couples them, such as a boundary mass matrix
    natural: bool  # whether the diagonals alone gave the weights; if not, they are a guess
    description: str

    @property
    def penalised(self) -> Array:
        """The rows that are stiff or heavy."""
        return self.stiff | self.heavy


def symmetric_scaling(blocks: Blocks, fixed: Array) -> Scaling:
    """Weights from the diagonals of H and of A diag(H)⁻¹ Aᵀ + C, corrected where those mislead."""
    comm, stiff, heavy = blocks.comm, fixed.copy(), np.zeros_like(fixed)
    x, free = np.abs(blocks.H.diagonal), ~blocks.parts(fixed)[0]
    natural = comm.max(x[free]) < _WIDE * comm.min(x[free])
    if not natural:
        alone, coupled = _penalised(blocks, free)
        x = _balanced(blocks, free & ~alone & ~coupled)
        blocks.parts(stiff)[0][alone] = blocks.parts(heavy)[0][coupled] = True
    weights = _weights(blocks, x)
    how = "by the diagonals of H and A diag(H)⁻¹ Aᵀ + C" if natural else "by balancing H against A"
    return Scaling(weights, weights, stiff, heavy, natural, how)


def other_scalings(blocks: Blocks, guess: Scaling, symmetric: bool) -> list[Scaling]:
    """Scalings to try if `guess` has failed.

    One that is not natural has guessed between two extremes: either the whole range of diag(H) is
    a barrier's, outright penalties apart, or none of it is. The last ignores the split.
    """
    left, right = _ruiz(blocks, np.ones(blocks.size), symmetric)
    how = "scaled by Ruiz's iteration"
    by_ruiz = guess._replace(left=left, right=right, natural=False, description=how)
    if guess.natural:
        return [by_ruiz]
    comm, own = blocks.comm, np.abs(blocks.H.diagonal)
    stiff, heavy = (blocks.parts(rows)[0] for rows in (guess.stiff, guess.heavy))
    typical = _quantile(comm, own[~stiff & ~heavy], 0.5)
    scales = {
        "scaled for a barrier": _balanced(blocks, own < _PENALTY * _quantile(comm, own, 0.1)),
        "scaled by diag(H)": np.where(own > NOISE * typical, own, typical),
    }
    weights = ((how, _weights(blocks, x)) for how, x in scales.items())
    unchecked = (guess._replace(left=w, right=w, description=how) for how, w in weights)
    return [
        corrected(blocks, scaling, symmetric)._replace(stiff=guess.stiff) for scaling in unchecked
    ]


def contrast(blocks: Blocks, scaling: Scaling) -> float:
    """How far the coefficient in H jumps within a constraint, or 1 if that is below `_JUMP`.

    Multipliers that are cut off from the others by such a jump form a mode whose eigenvalue is
    the inverse of it. Penalised boundaries do not count.
    """
    comm, H, own = blocks.comm, blocks.H, np.abs(blocks.H.diagonal)
    counted = (own > 0) & ~(blocks.parts(scaling.penalised)[0] & (H.lengths > 1))
    lowest = comm.min(own[counted])
    counted &= own < _PENALTY * lowest
    if not (spread := comm.max(own[counted]) / lowest) > _JUMP:
        return 1.0
    x = np.where(own > 0, own, np.inf)
    squares = blocks.A.squared()
    y = squares.apply(1 / x) + np.abs(blocks.C.diagonal)
    coupling = squares.apply_transpose(1 / np.where(y > 0, y, np.inf)) / x
    return min(spread, max(1 / comm.min(coupling[counted & (coupling > 0)]), 1.0))


def corrected(blocks: Blocks, scaling: Scaling, symmetric: bool) -> Scaling:
    """`scaling`, after Ruiz's iteration if K has large entries under it or may have small rows."""
    weights = scaling.right
    u = weights * blocks.noise(1)
    coupling = np.abs(weights * (blocks.apply(u) - blocks.diagonal * u))
    stiff = scaling.stiff | ((coupling < 1e-9) & (np.abs(blocks.diagonal) * weights**2 > 0.5))
    if (symmetric or scaling.natural) and not blocks.comm.any(coupling > _LARGE):
        return scaling._replace(stiff=stiff)
    left, right = _ruiz(blocks, weights, symmetric)
    return Scaling(
        left, right, stiff, scaling.heavy, False, f"{scaling.description}, then Ruiz's iteration"
    )


def _weights(blocks: Blocks, x: Array) -> Array:
    """The weights of all rows, from the scales of x."""
    y = blocks.A.squared().apply(1 / x) + np.abs(blocks.C.diagonal)
    if blocks.comm.any(y == 0):  # an empty row has no units of its own
        y[y == 0] = _quantile(blocks.comm, y)
    return 1 / np.sqrt(np.concatenate([x, y]))


def _penalised(blocks: Blocks, free: Array) -> tuple[Array, Array]:
    """The rows of H with a penalty on the diagonal alone, and those with one that couples them."""
    comm, H, own = blocks.comm, blocks.H, np.abs(blocks.H.diagonal)
    typical, column = (
        _quantile(comm, own[free]),
        abs(blocks.A).apply_transpose(np.ones(blocks.A.rows.size)),
    )
    root = np.where(own > 0, own, typical) ** -0.5
    squares = H.scaled(root, root).squared().apply(np.ones(own.size))
    real = free & (own > NOISE * np.minimum(column, typical))
    alone, towering = real & (np.abs(squares - 1) < 1e-6), own > _TOWERING * column
    coupled = real & ~alone & (squares < _LARGE)
    above_coupled = own > _WIDE * _quantile(comm, own[coupled], 0.1)
    above_all = towering & (own > _WIDE * _quantile(comm, own[real], 0.1))
    above_all |= own > _WIDE * _quantile(comm, own[real])
    # A penalty is on a boundary. Large entries on a good part of a diagonal H are a barrier's.
    if comm.count(towering & alone & (H.lengths == 1)) > blocks.n / 4:
        towering &= own > _PENALTY * _quantile(comm, own[real], 0.1)
    return alone & (own > NOISE * typical) & ((H.lengths > 1) | towering), coupled & (
        above_coupled | above_all
    )


def _balanced(blocks: Blocks, loose: Array) -> Array:
    """Scales for x when diag(H) cannot be taken at its word. Only `loose` ones may exceed it.

    A tiny H_ii may be the unit of x_i, or may mean nothing because a constraint holds x_i. So
    scales start high, and Sinkhorn's iteration lowers them as far as the rest of their rows allows.
    They stop halfway down a barrier: pivots of size μ next to ones of size 1/μ would square the
    condition number at a degenerate vertex, as the normal equations do.
    """
    comm, H, A, own = blocks.comm, blocks.H, blocks.A, np.abs(blocks.H.diagonal)
    start = _levelled(A, own, loose)

    root = start**-0.5
    H2, A2 = H.scaled(root, root).squared(), A.scaled(None, root).squared()
    x, least, c = np.ones(own.size), own / start, np.abs(blocks.C.diagonal)
    least = np.maximum(least, np.minimum(np.sqrt(least), 1 / _WIDE))
    for _ in range(60):
        y = A2.apply(1 / x) + c
        row = H2.apply(1 / x) + A2.apply_transpose(1 / np.where(y > 0, y, np.inf))
        x, before = np.where(row > 0, np.clip(np.sqrt(x * row), least, 1), x), x
        if not comm.any(x < 0.9 * before):
            break
    return x * start


def _levelled(A: Matrix, own: Array, loose: Array) -> Array:
    """Scales >= `own` under which no loose column of A stands out from its rows.

    This is Curtis and Reid's least-squares fit of the logarithms, with a lower bound.
    """
    # Noise would pull the fit down by many orders, unless it is all that holds an unknown.
    A, typical = abs(A), _quantile(A.comm, own[loose])
    rows, columns = A.apply(np.ones(own.size)), A.apply_transpose(np.ones(A.rows.size))
    limits = np.minimum(A.by_row(rows), A.by_column(np.where(own > 0, np.inf, columns)))
    A = A.where(A.by_column(loose) & (A.values > NOISE * limits))
    pattern = A.pattern()
    logs, ones = A.with_values(2 * np.log(np.abs(A.values))), np.ones(A.rows.size)
    by_row, by_column = logs.apply(np.ones(own.size)), logs.apply_transpose(ones)
    counts, least = pattern.apply_transpose(ones), np.log(own)
    x = np.log(np.where(loose & ((own == 0) | (counts == 0)), np.maximum(own, typical), own))
    for _ in range(50):
        y = (by_row - pattern.apply(x)) / np.maximum(A.lengths, 1)
        fit = np.maximum((by_column - pattern.apply_transpose(y)) / counts, least)
        x, before = np.where(counts > 0, fit, x), x
        if not A.comm.any(np.abs(x - before) > 0.3):
            break
    return np.maximum(np.exp(x), own)


def _quantile(comm: Comm, values: Array, share: float = 0.75) -> float:
    """A quantile of the positive values within a factor of two, or 1 if there are none."""
    counts = comm.sum(np.bincount(np.frexp(values[values > 0])[1] + 1074, minlength=2100))
    below = np.cumsum(counts)
    return 2.0 ** (int(np.searchsorted(below, share * below[-1])) - 1075) if below[-1] else 1.0


def _ruiz(blocks: Blocks, weights: Array, symmetric: bool) -> tuple[Array, Array]:
    """Divide rows and columns by the roots of their 2-norms until they are near 1 (Ruiz)."""
    squares = blocks.K.scaled(weights, weights).squared()
    left, right = np.ones((2, weights.size))
    for _ in range(50):
        sums = np.stack([left * squares.apply(right), right * squares.apply_transpose(left)])
        sums[sums == 0] = 1
        if not blocks.comm.any((sums > 2) | (sums < 0.5)):
            break
        left, right = (left, right) / np.sqrt(sums)
    if symmetric:
        left = right = np.sqrt(left * right)
    return weights * np.sqrt(left), weights * np.sqrt(right)
