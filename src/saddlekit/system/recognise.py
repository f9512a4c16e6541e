"""From the caller's K to a `System`: the split, fixed rows, signs, scaling and null modes."""

from dataclasses import replace

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.result import Choice
from saddlekit.system.arrange import with_found_split, with_pmat_read, with_positive_diagonal
from saddlekit.system.blocks import Blocks
from saddlekit.system.modes import find_modes
from saddlekit.system.negligible import without_negligible
from saddlekit.system.scaling import Scaling, corrected, symmetric_scaling
from saddlekit.system.source import Hints, Source
from saddlekit.system.symmetry import row_factors
from saddlekit.system.system import System
from saddlekit.system.triangles import refuse_halves


def recognise(source: Source, triangular: bool = False) -> System:
    """Bring K to standard form, in a few passes over its entries."""
    source = with_pmat_read(with_found_split(source, triangular))
    embedding, width = source.embedding, source.width
    raw, comm = without_negligible(source.blocks), source.blocks.comm
    fixed = (raw.lengths == 1) & (raw.diagonal != 0)
    blocks, lift = _without_columns(raw, fixed)
    empty = blocks.lengths == 0

    scaling = symmetric_scaling(blocks, fixed)
    factors, h_symmetric, coupled = row_factors(blocks, scaling.right, fixed)
    symmetric = h_symmetric and coupled
    # The last rows of a triangle look like Dirichlet rows, but for the latter B has lost entries.
    zeroed = lift is not None and bool(lift.A.nnz or lift.B.nnz) and bool(raw.A.nnz and raw.B.nnz)
    if not (triangular or embedding) and (not symmetric or (lift and not (zeroed and coupled))):
        free = blocks if zeroed else None
        refuse_halves(blocks if zeroed and coupled else raw, source.blocks, free)
    changed = comm.any(factors != 1)
    if changed:
        blocks, lift = blocks.scaled_rows(factors), lift and lift.scaled_rows(factors)
        if comm.any(np.abs(factors) != 1):
            scaling = symmetric_scaling(blocks, fixed)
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
    form = Choice("form", "symmetric" if symmetric else "unsymmetric", _describe(factors, raw))
    system.choices = [
        Choice("split", f"n = {raw.n // width}, m = {raw.m // width}", str(source.split)),
        Choice("form", embedding.form, "iterated in its real form") if embedding else form,
        Choice("equilibration", scaling.description, ""),
    ]
    for count, what in ((comm.count(fixed), "fixed"), (comm.count(empty), "empty")):
        if count:
            system.choices.append(Choice(f"{what} rows", count // width, "solved on their own"))
    find_modes(system)
    return system


def _standard_hints(hints: Hints, blocks: Blocks, scaling: Scaling, fixed: Array) -> Hints:
    H, S = hints.H, hints.S
    if H is not None:
        H = with_positive_diagonal(_drop(H, fixed[: H.rows.size], on_diagonal=True)[0])
    elif blocks.comm.any(border := (blocks.H.lengths == 0) & blocks.B.long_rows()):
        # The multiplier of a mean value of y. Giving it a diagonal is a change of rank one.
        sizes = blocks.B.squared().apply(blocks.parts(scaling.left * scaling.right)[1])
        H = blocks.H.plus_diagonal(border * sizes)
    if S is not None:
        S = with_positive_diagonal(S)
        missing = S.diagonal == 0
        if S.comm.any(missing):
            S = S.plus_diagonal(missing * max(S.comm.max(S.diagonal), 1e-300))
    return replace(hints, H=H, S=S)


def _drop(M: Matrix, columns: Array, on_diagonal: bool) -> tuple[Matrix, Matrix]:
    """M as the sum of what stays and of its entries in these columns, off K's diagonal."""
    if M.comm.any(columns):
        hits = M.by_column(columns)
        if on_diagonal:  # a fixed row has one entry
            hits &= ~M.by_row(columns & (M.lengths == 1))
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
