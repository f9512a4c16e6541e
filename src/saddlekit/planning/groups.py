"""The fields of x that need solvers of their own, whether or not the caller has named any.

Rows are told apart by what the matrix shows: whether H acts on them like a Laplacian or like a
mass matrix, and whether the constraints act on them. Named fields that are alike in both ways are
joined, so that a system gets the same groups as a nest, a blocked matrix or one mixed space.
"""

from collections.abc import Sequence

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.pc.multigrid.components import find_block_size
from saddlekit.system.fields import Field, joined
from saddlekit.system.system import System

BALANCED = 0.05  # |row sum| over the diagonal entry, below which a row annihilates a constant
_LEAST_SHARE = 0.04  # of the rows of x, that a field must have to be looked for
_OVERLYING = 0.9  # the share of a field's rows that are coupled to a field in the same place
_SPREADS = 8  # steps through the graph of H within which a field must be closed


def find_groups(system: System, H: Matrix, balanced: Array) -> tuple[Field, ...]:
    """The groups, constrained elliptic ones first. `balanced` marks rows of H that sum to zero."""
    named, whole = system.source.primal, system.hints.structure
    if len(named) > 1:
        groups = _joined_by_kind(system, H, named)
    else:
        groups = [Field(name, rows) for name, rows in _found(system, H, balanced)]
    if len(groups) < 2:
        return (Field(named[0].name if len(named) == 1 else "x", np.arange(H.rows.size), whole),)
    return tuple(
        group
        if group.structure.near_nullspace is not None
        else Field(group.name, group.rows, whole.restricted(group.rows, group.structure.block_size))
        for group in groups
    )


def balanced_rows(H: Matrix, within: Array) -> Array:
    """The rows in the mask `within` whose entries in those columns nearly sum to zero."""
    return within & (np.abs(H.apply(1.0 * within)) < BALANCED * H.diagonal) & (H.lengths > 1)


def is_elliptic(H: Matrix, within: Array, balanced: Array) -> bool:
    """Whether most rows in the mask `within` are coupled to others, and most of those balanced."""
    coupled = within & (H.lengths > 1)
    size, count, zero_sums = H.comm.sum(
        [np.sum(within), np.sum(coupled), np.sum(balanced & within)]
    )
    return bool(2 * zero_sums > count > size / 2)


def mask(field: Field, size: int) -> Array:
    """Which of the `size` rows of x are in this field."""
    inside = np.zeros(size, dtype=bool)
    inside[field.rows] = True
    return inside


def _joined_by_kind(system: System, H: Matrix, named: Sequence[Field]) -> list[Field]:
    kinds: dict[tuple[bool, bool, int], list[Field]] = {}
    for field in named:
        within = mask(field, H.rows.size)
        if H.comm.any(within):
            elliptic = is_elliptic(H, within, balanced_rows(H, within))
            free = elliptic and not H.comm.any(system.blocks.B.lengths[field.rows])
            size = field.structure.block_size if elliptic else 1
            kinds.setdefault((not elliptic, free, size), []).append(field)
    return [
        Field(
            "_".join(field.name for field in fields),
            np.concatenate([field.rows for field in fields]),
            joined([field.structure for field in fields]),
        )
        for _, fields in sorted(kinds.items())
    ]


def _found(system: System, H: Matrix, balanced: Array) -> list[tuple[str, Array]]:
    comm, B = H.comm, system.blocks.B
    least = _LEAST_SHARE * H.rows.total
    if comm.count(balanced) < least:
        return []
    live = (H.lengths > 1) | (B.lengths > 0)  # the others are fixed
    mass = _mass_like(H, balanced, live, least)
    free = live & ~mass & (B.lengths == 0)
    if not (comm.count(free) >= least and system.blocks.m and _is_field(H, free, live & ~mass)):
        free = np.zeros_like(free)
    if not comm.any(mass | free):
        return []
    labels = _with_fixed_rows(H, free + 2 * mass, live)
    groups = [(name, np.flatnonzero(labels == i)) for i, name in enumerate(("u", "free", "mass"))]
    return [(name, rows) for name, rows in groups if comm.any(rows.size)]


def _with_fixed_rows(H: Matrix, labels: Array, live: Array) -> Array:
    """The labels, with one for each row that is not `live`, keeping the nodes of field 0 whole.

    Such a row shows no field. It goes with the row before it; failing that, to field 0 only from
    between two of its rows, or not at all.
    """
    places, other = np.arange(live.size), int(H.comm.max(labels))
    first, last = places[live][[0, -1]] if live.any() else (0, 0)
    before = labels[np.maximum.accumulate(np.where(live, places, first))]
    after = labels[np.minimum.accumulate(np.where(live, places, last)[::-1])[::-1]]
    choices = before, np.maximum(before, after), np.where(live, labels, other)
    return next((c for c in choices if find_block_size(H, c == 0) > 1), before)


def _mass_like(H: Matrix, balanced: Array, live: Array, least: float) -> Array:
    """The rows that no path in H joins to the bulk of the balanced ones, such as a Darcy flux."""
    comm, generic, nothing = H.comm, H.rows.noise(13) + 2, np.zeros_like(live)
    if comm.count(live & (H.apply(balanced * generic) == 0)) < least:
        return nothing
    # A mass matrix with entries of both signs has some balanced rows, but never a patch of them.
    pattern = H.pattern()
    elliptic = balanced & (pattern.apply(1.0 * balanced) > 0.9 * H.lengths)
    for _ in range(_SPREADS):
        elliptic, before = pattern.apply(1.0 * elliptic) > 0, elliptic
        if not comm.any(elliptic != before):
            counts = comm.sum([np.sum(elliptic), np.sum(live & ~elliptic)])
            return live & ~elliptic if min(counts) >= least else nothing
    return nothing


def _is_field(H: Matrix, free: Array, elliptic: Array) -> bool:
    """Whether the unconstrained rows are a field, such as a temperature, and not just a region.

    A field overlies the others, so that nearly all of its rows are coupled to them, and its
    own block is elliptic. The interior of a body with constraints on its surface is neither.
    """
    comm, generic = H.comm, H.rows.noise(13) + 2
    others = (elliptic & ~free) * generic
    touching = free & (H.apply(others) != 0)
    if not comm.any(touching):  # it may still act on them, as a passive temperature does
        touching = free & (H.apply_transpose(others) != 0)
    overlies = comm.count(touching) > _OVERLYING * comm.count(free)
    return overlies and is_elliptic(H, free, balanced_rows(H, free))
