"""Finding the multipliers of an assembled K from its entries alone."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.system.symmetry import is_symmetric

_CLASH = 1e3  # |K_ij| against √|K_ii K_jj|, beyond which no semidefinite block holds both rows
_LAYERS = 20  # of rows that are told apart, going outwards from those that touch the rest of K
_EQUAL = 1e-6  # the relative difference up to which K_ij and ±K_ji count as equal


def find_multipliers(K: Matrix) -> tuple[Array, str]:
    """Which owned rows are multipliers, and how that is known. There may be none."""
    comm, diagonal = K.comm, K.diagonal
    zero = diagonal == 0
    free = (K.lengths > 1) | zero  # a fixed row says nothing, and goes with x
    if comm.any(zero & (K.lengths > 0)):
        multipliers, how = _by_diagonal(K, diagonal, free)
        if comm.any(multipliers):
            return multipliers, how
    if is_symmetric(K, free / np.sqrt(np.where(zero, np.inf, np.abs(diagonal)))):
        return _by_diagonal(K, diagonal, free)
    for M in (K, K.with_values(np.sign(K.values))):  # the second allows for scaled rows
        multipliers, how = _by_diagonal(K, diagonal * _symmetrising_signs(M), free)
        if comm.any(multipliers):
            return multipliers, f"{how}, once K is made symmetric"
    return _by_diagonal(K, diagonal, free)


def _by_diagonal(K: Matrix, diagonal: Array, free: Array) -> tuple[Array, str]:
    """The fewest rows with a diagonal of one sign or zero that can form a block −C."""
    comm, zero = K.comm, diagonal == 0
    signed = [free & (diagonal < 0), free & (diagonal > 0)]
    if all(comm.any(rows) for rows in signed):
        if not comm.any(zero):  # the commoner sign would be chosen only if the rarer one failed
            signed = [min(signed, key=comm.count)]
        groups = [group for rows in signed if comm.any(group := _semidefinite(K, zero | rows))]
        if groups:
            return min(groups, key=comm.count), "the signs on the diagonal"
    group = _semidefinite(K, zero)
    return group, "the zeros on the diagonal" if comm.any(group) else "no split was found"


def _semidefinite(K: Matrix, group: Array) -> Array:
    """`group` without the rows that keep its block from being semidefinite; none if in doubt.

    Two rows with |K_ij K_ji| ≫ |K_ii K_jj| cannot both be multipliers. The one that is nearer to
    the rest of K is, and the other is an unknown that only constraints hold.
    """
    comm, generic, size = K.comm, K.rows.noise(0) + 2, np.abs(K.diagonal)
    nothing, root = np.zeros_like(group), np.sqrt(size) + 1e-100
    if not comm.any(group & (K.lengths > 0)):
        return nothing
    if not comm.any(group & (np.abs(K.apply(group * generic / root)) > _CLASH * root)):
        return group
    block = K.where(K.by_row(group) & K.by_column(group))
    pairs = abs(block.entrywise(block.transposed()))
    clashes = pairs.where(pairs.values > _CLASH**2 * pairs.by_row(size) * pairs.by_column(size))
    y = group & (K.apply(~group * generic) != 0)
    x = nothing
    for _ in range(_LAYERS):
        found = ~x & ~y & (clashes.apply(1.0 * y) > 0)
        if not comm.any(found):
            break
        x = x | found
        y = y | (~x & (clashes.apply(1.0 * x) > 0))
    group = group & ~x
    return nothing if comm.any(group & (clashes.apply(1.0 * group) > 0)) else group


def _symmetrising_signs(K: Matrix) -> Array:
    """Row signs that turn each pair K_ij = −K_ji into an equal pair, and keep equal pairs so.

    Each row has two copies in a graph, one for each sign. Equal pairs join like copies, opposite
    pairs join unlike ones, and a connected component is then a consistent choice.
    """
    comm, own = K.comm, K.rows.size
    transpose = K.transposed()
    plus, minus = abs(K + transpose), abs(K + transpose * -1)
    like, unlike = (
        excess.where(excess.values > 0).pattern()
        for excess in (plus * _EQUAL + minus * -1, minus * _EQUAL + plus * -1)
    )
    graph = like + unlike * -1
    signed = graph.local.copy()
    signed.resize(signed.shape[1], signed.shape[1])
    edges = [signed > 0, signed < 0]
    count, component = connected_components(sp.block_array([edges, edges[::-1]]), directed=False)
    component = component.reshape(2, -1).T.copy()

    # Name each component by its lowest copy on any rank.
    names = 2 * graph.labels[:, None] + np.arange(2)
    while True:
        lowest = np.full(count, 2 * K.rows.total)
        np.minimum.at(lowest, component, names)
        merged = graph.extend(graph.collect(lowest[component], np.minimum))
        if not comm.any(merged != names):
            break
        names = merged

    # Of a component and its mirror image, take the one that makes most of the diagonal positive.
    signs = np.where(names[:own, 0] <= names[:own, 1], 1.0, -1.0)
    first_rows, steps = names[:own].min(axis=1) // 2, np.arange(own + 1)
    members = Matrix.from_rows(np.ones(own), first_rows, steps, K.rows, K.rows)
    votes = members.apply(members.apply_transpose(signs * np.sign(K.diagonal)))
    return np.where(votes < 0, -signs, signs)
