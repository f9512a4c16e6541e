"""From the caller's K to a `System`: the split, fixed rows, signs, scaling and null modes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from saddlekit.backends.comm import Array
from saddlekit.backends.matrix import Matrix
from saddlekit.result import Choice
from saddlekit.system.blocks import Blocks
from saddlekit.system.modes import find_modes
from saddlekit.system.scaling import Scaling, corrected, symmetric_scaling
from saddlekit.system.source import Hints, Source, is_triangular, one_triangle
from saddlekit.system.split import find_multipliers
from saddlekit.system.symmetry import row_factors
from saddlekit.system.system import System


def recognise(source: Source, triangular: bool = False) -> System:
    """Bring K to standard form, in a few passes over its entries."""
    source = _with_pmat_read(with_found_split(source, triangular))
    raw, comm = source.blocks, source.blocks.comm
    fixed = (raw.lengths == 1) & (raw.diagonal != 0)
    blocks, lift = _without_columns(raw, fixed)
    empty = blocks.lengths == 0

    scaling = symmetric_scaling(blocks, fixed)
    factors, h_symmetric, coupled = row_factors(blocks, scaling.right, fixed)
    if not triangular:
        _refuse_triangles(raw, blocks, h_symmetric and coupled)
    changed = comm.any(factors != 1)
    if changed:
        blocks, lift = blocks.scaled_rows(factors), lift and lift.scaled_rows(factors)
        if comm.any(np.abs(factors) != 1):
            scaling = symmetric_scaling(blocks, fixed)
    symmetric = h_symmetric and coupled
    scaling = corrected(blocks, scaling, symmetric)
    if comm.any(empty):
        blocks = blocks.plus_diagonal(empty / (scaling.left * scaling.right))

    system = System(
        source,
        blocks,
        scaling,
        _standard_hints(source.hints, blocks, scaling, fixed),
        h_symmetric,
        symmetric,
        np.flatnonzero(fixed),
        np.flatnonzero(empty),
        factors if changed else None,
        lift,
    )
    system.choices = [
        Choice("split", f"n = {raw.n}, m = {raw.m}", str(source.split)),
        Choice("form", "symmetric" if symmetric else "unsymmetric", _describe(factors, raw)),
        Choice("equilibration", scaling.description, ""),
    ]
    for count, what in ((comm.count(fixed), "fixed"), (comm.count(empty), "empty")):
        if count:
            system.choices.append(Choice(f"{what} rows", count, "solved on their own"))
    find_modes(system)
    return system


def with_found_split(source: Source, triangular: bool) -> Source:
    """The source, split by its entries if it is not split yet."""
    if source.split is not None:
        return source
    if not triangular and is_triangular(source.blocks.H):
        raise one_triangle("K")
    multipliers, how = find_multipliers(source.blocks.H)
    return with_split(source, np.flatnonzero(~multipliers), np.flatnonzero(multipliers), how)


def with_split(source: Source, x: Array, y: Array, how: str) -> Source:
    """An unsplit source, split into these local rows."""
    if not source.blocks.comm.any(y.size):
        return replace(source, split=how)
    modes = source.hints.near_nullspace
    order = np.concatenate([x, y])
    return replace(
        source,
        blocks=Blocks.split(source.blocks.H, x, y),
        pmat=source.pmat and Blocks.split(source.pmat.H, x, y),
        split=how,
        order=None if (np.diff(order) > 0).all() else order,
        hints=replace(source.hints, near_nullspace=None if modes is None else modes[x]),
    )


def _with_pmat_read(source: Source) -> Source:
    """Take H's stand-in from Pmat, and its (2,2) block as S if that is not the operator's."""
    blocks, pmat, hints = source.blocks, source.pmat, source.hints
    given = pmat or blocks
    if pmat is not None:
        hints = replace(hints, H=pmat.H)
    if hints.S is None and given.C.nnz and (pmat or source.operator):
        u, product = given.noise(2), np.empty(given.size)
        given.parts(u)[0][:] = 0
        if source.operator is None:
            blocks.apply(u, product)
        else:
            order = slice(None) if source.order is None else source.order
            theirs = np.empty(given.size)
            theirs[order] = u
            source.operator(theirs, product)
            product = product[order]
        expected = given.C.apply(given.parts(u)[1])
        if given.comm.norm(expected + given.parts(product)[1]) > 1e-8 * given.comm.norm(expected):
            hints = replace(hints, S=given.C)
            if source.operator is not None:  # what remains must be a preconditioner by itself
                blocks = replace(blocks, C=_with_positive_diagonal(given.C))
    return replace(source, blocks=blocks, hints=hints, pmat=None)


def _with_positive_diagonal(M: Matrix) -> Matrix:
    negative = M.diagonal < 0
    return M.scaled(np.where(negative, -1.0, 1.0)) if M.comm.any(negative) else M


def _standard_hints(hints: Hints, blocks: Blocks, scaling: Scaling, fixed: Array) -> Hints:
    H, S = hints.H, hints.S
    if H is not None:
        H = _with_positive_diagonal(_drop(H, fixed[: H.rows.size], on_diagonal=True)[0])
    elif blocks.comm.any(border := (blocks.H.lengths == 0) & blocks.B.long_rows()):
        # The multiplier of a mean value of y. Giving it a diagonal is a change of rank one.
        sizes = blocks.B.squared().apply(blocks.parts(scaling.left * scaling.right)[1])
        H = blocks.H.plus_diagonal(border * sizes)
    if S is not None:
        S = _with_positive_diagonal(S)
        missing = S.diagonal == 0
        if S.comm.any(missing):
            S = S.plus_diagonal(missing * max(S.comm.max(S.diagonal), 1e-300))
    return replace(hints, H=H, S=S)


def _drop(M: Matrix, columns: Array, on_diagonal: bool) -> tuple[Matrix, Matrix]:
    """M as the sum of what stays and of its entries in these columns, off K's diagonal."""
    if M.comm.any(columns):
        hits = M.by_column(columns)
        if on_diagonal:  # a fixed row has one entry
            hits[M.local.indptr[:-1][columns & (M.lengths == 1)]] = False
        if M.comm.any(hits):
            return M.where(~hits), M.where(hits)
    return M, Matrix.zeros(M.rows, M.cols)


def _without_columns(raw: Blocks, fixed: Array) -> tuple[Blocks, Blocks | None]:
    """K without the columns of its fixed rows, which is symmetric again, and those columns."""
    if not raw.comm.any(fixed):
        return raw, None
    x, y = raw.parts(fixed)
    parts = _drop(raw.H, x, True), _drop(raw.B, y, False), _drop(raw.A, x, False)
    kept, lift = (Blocks(*four) for four in zip(*parts, _drop(raw.C, y, True), strict=True))
    return (kept, lift) if lift.nnz else (raw, None)


def _refuse_triangles(raw: Blocks, blocks: Blocks, symmetric: bool) -> None:
    if bool(raw.A.nnz) != bool(raw.B.nnz) and (not symmetric or raw.H.nnz <= raw.n):
        raise one_triangle("K")
    for name, block in (("H", blocks.H), ("C", blocks.C)):
        if not symmetric and is_triangular(block):
            raise one_triangle(name)


def _describe(factors: Array, raw: Blocks) -> str:
    flipped = [raw.comm.count(part < 0) for part in raw.parts(factors)]
    words = [
        f"{count} rows of {name} negated"
        for count, name in zip(flipped, "xy", strict=True)
        if count
    ]
    if raw.comm.any(np.abs(factors) != 1):
        words.append("the rows of A rescaled to match the block above")
    return ", ".join(words) or "as given"
