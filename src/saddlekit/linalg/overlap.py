"""A rank's part of a square matrix with one layer of overlap, as in additive Schwarz."""

import numpy as np

from saddlekit.linalg.comm import Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.rows import Block, joined


def overlapping(square: Matrix, reader: Matrix) -> Block:
    """The entries of `square` between the unknowns that the rows of `reader` reach.

    They are numbered like the columns of ``reader.local``: the owned ones, and then the ghosts.
    """
    local, layout = square.local_rows(), square.rows
    if square.comm.size == 1:
        return local.entries().blocks[0]
    ghosts = reader.storage.local().ghosts.ids
    size = layout.size + ghosts.size
    picks = Matrix.selection(ghosts, Layout(square.comm, ghosts.size), layout)
    lines = []
    for rows in (local.entries(), (picks @ square).local_rows().entries()):
        own, away = rows.blocks
        wanted = np.isin(rows.ghosts.ids, ghosts)
        away = away._replace(data=away.data * wanted[away.indices]).without_zeros()
        places = np.searchsorted(ghosts, rows.ghosts.ids)
        lines.append([(own, 0), (away.renumbered(places, ghosts.size), layout.size)])
    return joined(lines, size)
