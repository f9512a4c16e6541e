"""Static condensation: eliminate some unknowns exactly, and solve for the rest.

They are those inside cells, or an optimiser's slacks and multipliers of bounds.

What is left is a smaller saddle-point system, which gets a plan of its own. For the MINI element
it is the stabilised P1–P1 system (Pierre, Comput. Methods Appl. Mech. Engrg. 68, 1988).
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from saddlekit.errors import SetupError
from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Operator
from saddlekit.pc.context import Context, Preconditioner, Transposable, transposable, transposed_if
from saddlekit.pc.inner import Scaled
from saddlekit.system.arrange import with_split
from saddlekit.system.blocks import Blocks
from saddlekit.system.fields import Field
from saddlekit.system.pendants import find_pendants
from saddlekit.system.source import Hints, Source
from saddlekit.system.system import System

_ROUNDS = 3  # for a bound's multiplier, its slack, and the multiplier that defines the slack


def condensed(context: Context) -> Preconditioner:
    """The full block factorisation of K, with the unknowns that can go as its first block."""
    system = context.system
    if not system.has_pendants and system.clusters is not None:
        return Preconditioner(_without_clusters(context, system.clusters), exact=True)
    # The caller's signs, since those of the standard form are arbitrary on an unsymmetric K.
    factors = np.ones(system.blocks.size) if system.factors is None else system.factors
    K = system.blocks.scaled_rows(1 / factors).K
    if not K.comm.any(find_pendants(K)):
        raise SetupError("too few unknowns lie inside cells, and none hangs on one other unknown")
    is_y = np.arange(K.rows.size) >= system.blocks.H.rows.size
    inverse = _without_pendants(context, K, is_y, _ROUNDS)
    return Preconditioner(Scaled(inverse, 1 / factors, np.ones(factors.size)), exact=True)


def _without_clusters(context: Context, labels: Array) -> Transposable:
    system, blocks, comm = context.system, context.system.blocks, context.system.comm
    inner, outer = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
    parts = i, e = [(rows, Layout(comm, rows.size)) for rows in (inner, outer)]
    y = np.arange(blocks.C.rows.size), blocks.C.rows
    (H_ii, H_ie), (H_ei, H_ee) = (blocks.H.select(*part, parts) for part in parts)
    (B_i,), (B_e,) = (blocks.B.select(*part, [y]) for part in (i, e))
    A_i, A_e = blocks.A.select(*y, parts)
    D = _inverse(H_ii, labels[inner])
    X, Y = D @ H_ie, D @ B_i
    H, B, A = H_ee + (H_ei @ X) * -1, B_e + (H_ei @ Y) * -1, A_e + (A_i @ X) * -1

    assert context.nested is not None
    kept = np.concatenate([outer, labels.size + y[0]])
    solve = context.nested(context, _source(system, Blocks(H, B, A, blocks.C + A_i @ Y), kept))
    return _elimination(inner, kept, D, [H_ei, A_i], [H_ie, B_i], solve)


def _without_pendants(context: Context, K: Matrix, is_y: Array, rounds: int) -> Transposable:
    """A slack hangs on its constraint once its bound's multiplier is gone, hence the `rounds`."""
    if not rounds or not K.comm.any(pendant := find_pendants(K)):
        assert context.nested is not None
        source = Source(Blocks.unsplit(K), None)
        if context.system.source.split == "given":  # one that was found is easier to find now
            source = with_split(source, np.flatnonzero(~is_y), np.flatnonzero(is_y), "condensation")
        return context.nested(context, source)
    inner, kept = np.flatnonzero(pendant), np.flatnonzero(~pendant)
    i, e = parts = [(rows, Layout(K.comm, rows.size)) for rows in (inner, kept)]
    (beside,), (below, rest) = K.select(*i, [e]), K.select(*e, parts)
    D = Matrix.from_diagonal(1 / K.diagonal[inner], i[1])
    change = below.apply(D.diagonal * beside.apply(np.ones(kept.size)))
    solve = _without_pendants(context, rest.plus_diagonal(-change), is_y[kept], rounds - 1)
    return _elimination(inner, kept, D, [below], [beside], solve)


def _elimination(
    inner: Array,
    kept: Array,
    D: Matrix,
    below: list[Matrix],
    beside: list[Matrix],
    solve: Transposable,
) -> Transposable:
    """The inverse of [D⁻¹ beside; below rest], given `solve` for its Schur complement."""
    ends = np.cumsum([M.rows.size for M in below])[:-1]

    def make(transpose: bool) -> Operator:
        pivots = transposed_if(transpose, D)
        sides = [[transposed_if(transpose, M) for M in side] for side in (below, beside)]
        lower, upper = sides[:: -1 if transpose else 1]

        def apply(r: Array, out: Array) -> None:
            f, z = r[inner], np.empty(kept.size)
            x = pivots.apply(f)
            solve(r[kept] - np.concatenate([M.apply(x) for M in lower]), z, transpose=transpose)
            for M, part in zip(upper, np.split(z, ends), strict=True):
                M.apply(part, f, -1.0, f)
            out[inner], out[kept] = pivots.apply(f), z

        return apply

    return transposable(make)


def _inverse(M: Matrix, labels: Array) -> Matrix:
    """The inverse of a matrix whose entries join only rows of one label."""
    local, sizes = M.local, np.bincount(labels)[labels]
    inverse, singular = sp.csr_array((labels.size, labels.size)), False
    for size in np.unique(sizes):
        members = np.flatnonzero(sizes == size)
        rows = members[np.argsort(labels[members], kind="stable")].reshape(-1, size)
        i, j = (at.ravel() for at in np.broadcast_arrays(rows[:, :, None], rows[:, None]))
        dense = local[i, j].reshape(-1, size, size)
        try:
            values = np.linalg.inv(dense) if size > 1 else 1 / dense
        except np.linalg.LinAlgError:
            values, singular = dense, True
        inverse += sp.csr_array((values.ravel(), (i, j)), inverse.shape)
    if M.comm.any(singular):
        raise SetupError("H is singular on the unknowns inside a cell")
    return Matrix.from_rows(
        inverse.data, M.rows.start + inverse.indices, inverse.indptr, M.rows, M.rows
    )


def _source(system: System, blocks: Blocks, kept: Array) -> Source:
    """The condensed system, with what is known of the fields and null vectors that it keeps."""
    source, comm, outer = system.source, system.comm, blocks.parts(kept)[0]
    places = np.full(system.blocks.size, -1)
    places[kept] = np.arange(kept.size)

    def restricted(fields: tuple[Field, ...]) -> tuple[Field, ...]:
        stay = [(field, places[field.rows] >= 0) for field in fields]
        return tuple(
            replace(
                field,
                rows=places[field.rows[mask]],
                structure=field.structure.restricted(mask, field.structure.block_size),
            )
            for field, mask in stay
            if comm.any(mask)
        )

    primal = restricted(source.primal)
    hints = Hints(*system.hints.structure.restricted(outer, system.hints.block_size))
    return Source(
        blocks,
        "condensation",
        hints=hints.with_structure(primal[0].structure) if len(primal) == 1 else hints,
        nullspace=tuple(mode[kept] for mode in system.modes),
        primal=primal,
        dual=restricted(source.dual),
    )
