"""Finding the unknowns inside cells, such as bubbles, which H couples only in small clusters."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from saddlekit.linalg.comm import Array
from saddlekit.system.blocks import Blocks
from saddlekit.system.fields import Field

_SHORT = 0.7  # an interior row's length, over the length of the row that a typical entry is in
_LONGEST = 100  # entries; eliminating a row fills in as many as their square
_LARGEST = 16  # unknowns in a cluster
_SAMPLE, _HOPS = 24, 3  # clusters are first tested by so many steps from so many rows


def find_clusters(blocks: Blocks, fields: Sequence[Field], least: float) -> Array | None:
    """The number of its cluster for each owned row of x, or −1 if it is in none.

    No entry of H joins two clusters. A cluster lies on one rank, and a node of one of the `fields`
    is in clusters with all its components or with none. Returns None unless the clusters hold the
    share `least` of x.
    """
    comm, H = blocks.comm, blocks.H
    lengths = 1.0 * blocks.parts(blocks.lengths)[0]
    squares, entries = comm.sum([lengths @ lengths, lengths.sum()])
    inside = (lengths <= min(_SHORT * squares / max(entries, 1), _LONGEST)) & (H.diagonal > 0)

    def too_few() -> bool:
        return comm.count(inside & (lengths > 1)) < max(least * blocks.n, 1)

    if too_few():
        return None
    own, *away = (block.csr for block in H.local_rows().blocks)
    small = _sampled_sizes(own, inside, inside & (lengths > 1)) <= _LARGEST
    if 2 * comm.count(small) <= comm.sum(small.size):
        return None
    ghosts = H.extend(1.0 * inside)[inside.size :]
    for block in away:
        inside &= abs(block) @ ghosts == 0
    rows, labels = np.flatnonzero(inside), np.full(inside.size, -1)
    graph = own[rows][:, rows]
    graph.eliminate_zeros()
    labels[rows] = connected_components(graph, directed=False)[1]
    inside[rows] = np.bincount(labels[rows])[labels[rows]] <= _LARGEST
    for field in fields:
        nodes = field.rows.reshape(-1, field.structure.block_size)
        inside[nodes] = inside[nodes].all(axis=1, keepdims=True)
    return None if too_few() else np.where(inside, labels, -1)


def _sampled_sizes(own: sp.csr_array, inside: Array, starts: Array) -> Array:
    """How many rows `inside` a few steps reach, from each of a sample of the rows `starts`."""
    rows, sizes = np.flatnonzero(starts), []
    for row in rows[:: 1 + rows.size // _SAMPLE]:
        reached = np.array([row])
        for _ in range(_HOPS):
            if reached.size <= _LARGEST:
                found = np.concatenate(
                    [own.indices[slice(*own.indptr[i : i + 2])] for i in reached]
                )
                reached = np.unique(found[inside[found]])
        sizes.append(reached.size)
    return np.array(sizes)
