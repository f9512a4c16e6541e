"""Dropping the entries of K that are mere rounding noise, before anything is decided by them.

Assembly leaves entries near 1e-18 where terms cancel, and the tails of a kernel underflow. They
would spoil the equilibration, and hide that a block is diagonal or that a row is a Dirichlet row.
Only what preconditions is cleaned: residuals are always those of the caller's K.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from saddlekit.linalg.comm import Array, Comm
from saddlekit.linalg.matrix import Matrix
from saddlekit.system.blocks import Blocks

_Spread = Callable[[Array], Array]  # from values by row or by column to values by entry
NOISE = 2e-15  # the share of its row's 1-norm below which an entry is lost in rounding
_BARRIER = 1e-25  # and below which, if the rest of H is as much larger, no barrier explains it
_UNDERFLOW = 1e-100  # and below which not even the caller's units do


@np.errstate(all="ignore")
def without_negligible(K: Blocks) -> Blocks:
    """K without the entries that are negligible whatever units its unknowns are in.

    Being small in its row is not enough, since the row may be penalised or the column in small
    units. So an entry must also be small in its column, or once x is scaled by diag(H).
    """
    if not (_may_have_noise(K) and _noise_matters(K)):
        return K
    H, B, A, C = map(abs, (K.H, K.B, K.A, K.C))
    x, y = np.ones(H.rows.size), np.ones(C.rows.size)
    by_rows = _Norms(H.apply(x), B.apply(y), A.apply(x), C.apply(y))
    by_columns = _Norms(
        H.apply_transpose(x), A.apply_transpose(y), B.apply_transpose(x), C.apply_transpose(y)
    )
    largest = K.comm.max(by_rows.h)
    floor = by_rows.floor(largest)
    root = np.sqrt(np.where(H.diagonal > floor, H.diagonal, 0))
    units = np.divide(1, root, out=0 * x, where=root > 0)

    def in_h() -> Array:
        # A tiny diagonal entry may be a barrier's. It is noise only if elimination would swamp it.
        pivots = np.minimum(by_rows.h, _eliminated(H, units))
        sound = H.diagonal > np.maximum(NOISE * pivots, floor)
        is_pivot = H.by_row(np.where(sound, H.rows.ids, -1))
        limits = (
            np.maximum(NOISE * _capped(K.comm, norms.h), norms.floor(largest))
            for norms in (by_rows, by_columns)
        )
        return _is_below(H, *limits) & (is_pivot != H.by_column(H.cols.ids))

    # At a degenerate vertex the Schur complement is as small as the largest H_jj makes it.
    schur = by_rows.a * by_columns.a / largest + C.diagonal
    in_c = _is_below(C, *(NOISE * np.minimum(n.a + n.c, schur) for n in (by_rows, by_columns)))

    def in_coupling(M: Matrix, of_x: _Spread, of_y: _Spread, own: _Norms, scaled: Array) -> Array:
        """The noise in A, or in B by the norms of Kᵀ; `scaled` holds 1-norms with x scaled."""
        other = by_columns if own is by_rows else by_rows
        in_column = M.values < of_x(NOISE * other.b + _UNDERFLOW * other.h)
        in_units = M.values < of_y(NOISE * scaled) * of_x(root)
        return (M.values < of_y(NOISE * own.a + _UNDERFLOW * own.c)) & (in_column | in_units)

    in_a = in_coupling(A, A.by_column, A.by_row, by_rows, A.apply(units))
    in_b = in_coupling(B, B.by_row, B.by_column, by_columns, B.apply_transpose(units))
    has_small = K.comm.any(H.extremes[0] < max(NOISE * largest, K.comm.max(floor)))
    clean = _dropped(K.H, in_h()) if has_small else K.H
    return Blocks(clean, *map(_dropped, (K.B, K.A, K.C), (in_b, in_a, in_c), strict=True))


class _Norms(NamedTuple):
    """The 1-norms of the rows of each block, of K or of Kᵀ."""

    h: Array
    b: Array
    a: Array
    c: Array

    def floor(self, largest: float) -> Array:
        """The size under which an entry of H means nothing, given H's largest row."""
        return np.maximum(_UNDERFLOW * (self.h + self.b), _BARRIER * np.minimum(self.b, largest))


def _capped(comm: Comm, norms: Array) -> Array:
    """`norms`, cut off not far above their geometric mean, so that a penalty hides no entry."""
    logs = np.log(norms[norms > _BARRIER**2 * comm.max(norms)])
    total, count = comm.sum([logs.sum(), logs.size])
    return np.minimum(norms, 100 * np.exp(total / max(count, 1)))


def _eliminated(H: Matrix, units: Array) -> Array:
    """About Σ_j H_ij H_ji / H_jj, which is what elimination would add to each diagonal entry."""
    rows = H.scaled(None, units).squared().apply(np.ones(units.size))
    columns = H.scaled(units, None).squared().apply_transpose(np.ones(units.size))
    return np.sqrt(rows) * np.sqrt(columns)


def _may_have_noise(K: Blocks) -> bool:
    """Whether the entries of some block span enough orders."""
    (h, b, a, c), tops = np.transpose([M.extremes for M in (K.H, K.B, K.A, K.C)])
    in_h, in_b, in_y = (NOISE * K.comm.max(top) for top in (tops[0], tops[1], tops[2:]))
    barrier = _BARRIER / NOISE * in_b
    return K.comm.any([h < max(in_h, barrier), b < in_b, min(a, c) < in_y])


def _noise_matters(K: Blocks) -> bool:
    """Whether noise may hide some structure, which a few products tell.

    Most finite-element matrices hold noise among much larger entries. That changes no sum of
    squares and no choice, and is not worth a copy of K.
    """
    comm, H, A, B = K.comm, abs(K.H), abs(K.A), abs(K.B)
    own, x, y = H.diagonal, np.ones(H.rows.size), np.ones(A.rows.size)
    in_h, in_b, in_a, in_c = H.apply(x), B.apply(y), A.apply(x), abs(K.C).apply(y)
    alone = (in_h - own <= NOISE * own) & (own <= _capped(comm, own))
    free = H.lengths + B.lengths > 1
    signs = [
        alone & (H.lengths > 1),  # a diagonal H, or a Dirichlet row
        alone & (in_b > 0) & (in_b < NOISE * comm.max(in_b)),
        (own > 0) & (own < NOISE * (in_h + in_b)),  # a zero on the diagonal, or a whole zero row
        (in_h > 0) & (in_h < NOISE * in_b),
        (in_c > 0) & (in_c < NOISE * in_a),  # a zero block
        (own == 0) & (H.apply(1.0 * (own == 0)) > 0) if not K.m else False,
        # A constraint on Dirichlet unknowns alone.
        (A.apply(1.0 * free) < NOISE * in_a) if comm.any(~free) else False,
    ]
    if comm.any([np.any(sign) for sign in signs]):
        return True
    # An incidence matrix, with at most two real entries in each row of B.
    return comm.any(B.lengths > 2) and not comm.any(in_b**2 > 2.01 * K.B.squared().apply(y))


def _is_below(M: Matrix, rows: Array, columns: Array) -> Array:
    """Which entries are below the limits of both their row and their column."""
    return M.values < np.minimum(M.by_row(rows), M.by_column(columns))


def _dropped(M: Matrix, drop: Array) -> Matrix:
    return M.where(~drop) if M.comm.any(drop & (M.values != 0)) else M
