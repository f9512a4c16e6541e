"""Arranging the caller's K, and its Pmat, as blocks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.system.blocks import Blocks
from saddlekit.system.fields import Field, find_multiplier_fields, joined
from saddlekit.system.negligible import without_negligible
from saddlekit.system.phases import real_stand_in
from saddlekit.system.source import Source
from saddlekit.system.split import find_multipliers
from saddlekit.system.triangles import refuse_half_of_k

_STRAYS = 0.1  # the share of a component's rows that may look like another's, as fixed ones do
_NO_ROWS = np.empty(0, dtype=int)


def with_found_split(source: Source, triangular: bool) -> Source:
    """The source, split by its entries if it is not split yet.

    If K has a block size and the same components of nearly every node are multipliers, those
    components are taken whole, and the others keep their interleaving.
    """
    if source.split is not None:
        return source
    K = replace(source.blocks, H=real_stand_in(source.blocks.H))
    if not triangular:
        refuse_half_of_k(K)
    multipliers, how = find_multipliers(without_negligible(K).H)
    comm, size = source.blocks.comm, source.hints.block_size
    if size > 1 and comm.any(multipliers):
        shares = comm.sum(multipliers.reshape(-1, size).sum(axis=0)) * size / source.blocks.n
        components = shares > 0.5
        periodic = components.any() and (np.abs(shares - components) < _STRAYS).all()
        if periodic:
            multipliers, how = np.resize(components, multipliers.size), f"the block size and {how}"
        size = size - int(components.sum()) if periodic else 1
    return with_split(source, np.flatnonzero(~multipliers), np.flatnonzero(multipliers), how, size)


def with_split(source: Source, x: Array, y: Array, how: str, block_size: int = 1) -> Source:
    """An unsplit source, split into these local rows; `block_size` is that of x."""
    if not source.blocks.comm.any(y.size):
        return replace(source, split=how)
    size, modes = source.hints.structure.restricted(x, block_size)
    return replace(
        source,
        blocks=Blocks.split(source.blocks.H, x, y),
        pmat=source.pmat and Blocks.split(source.pmat.H, x, y),
        split=how,
        order=permutation(np.concatenate([x, y])),
        hints=replace(source.hints, block_size=size, near_nullspace=modes),
    )


def with_fields(
    source: Source, fields: Sequence[Field], how: str, is_multiplier: Sequence[bool] | None = None
) -> Source:
    """An unsplit source, split into these fields, which partition each rank's rows."""
    if is_multiplier is None:
        K = real_stand_in(source.blocks.H)

        def coupled(i: int, j: int) -> bool:
            u = np.zeros(K.rows.size)
            u[fields[j].rows] = 1
            return K.comm.any(abs(K).apply(u)[fields[i].rows])

        diagonals = [K.diagonal[field.rows] for field in fields]
        is_multiplier = find_multiplier_fields(K.comm, diagonals, coupled)
    primal = [field for field, dual in zip(fields, is_multiplier, strict=True) if not dual]
    dual = [field for field, dual in zip(fields, is_multiplier, strict=True) if dual]
    x, y = (np.concatenate([_NO_ROWS, *(f.rows for f in group)]) for group in (primal, dual))
    return with_names(with_split(source, x, y, how), primal, dual)


def with_names(source: Source, primal: Sequence[Field], dual: Sequence[Field]) -> Source:
    """A split source whose x and y consist of these fields, one after another."""
    fields = [*primal, *dual]
    ends = np.cumsum([field.rows.size for field in fields])
    placed = tuple(
        replace(field, rows=np.arange(end - field.rows.size, end))
        for field, end in zip(fields, ends, strict=True)
    )
    return replace(
        source,
        primal=placed[: len(primal)],
        dual=placed[len(primal) :],
        hints=source.hints.with_structure(joined([field.structure for field in primal])),
    )


def permutation(order: Array) -> Array | None:
    """`order`, or None if it moves nothing."""
    return None if (np.diff(order) > 0).all() else order


def with_pmat_read(source: Source) -> Source:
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
                blocks = replace(blocks, C=with_positive_diagonal(given.C))
    return replace(source, blocks=blocks, hints=hints, pmat=None)


def with_positive_diagonal(M: Matrix) -> Matrix:
    negative = M.diagonal < 0
    return M.scaled(np.where(negative, -1.0, 1.0)) if M.comm.any(negative) else M
