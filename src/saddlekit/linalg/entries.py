"""Questions about the entries of one matrix."""

import numpy as np

from saddlekit.errors import InputError
from saddlekit.linalg.matrix import Matrix

_SAMPLE = 200  # entries that settle whether almost any matrix is triangular


def checked(matrix: Matrix, name: str) -> Matrix:
    """`matrix`, if every entry is finite. Stored zeros are left out, unless it is borrowed."""
    local = matrix.local_rows()
    with matrix.comm.together():
        if not local.survey.finite:
            part = matrix.local.tocoo()
            entry = np.argmin(np.isfinite(part.data))
            row, column = matrix.rows.start + part.row[entry], matrix.labels[part.col[entry]]
            raise InputError(f"{name}[{row}, {column}] is {part.data[entry]}")
    if matrix.storage.borrowed or not matrix.comm.any(local.survey.zeros):
        return matrix
    return matrix.copy()


def is_triangular(matrix: Matrix) -> bool:
    """Whether there are entries on one side of the diagonal and none on the other."""
    local, comm = matrix.local_rows(), matrix.comm

    def sides(sampled: bool) -> int:
        below = above = False
        for block, ids in zip(local.blocks, (matrix.cols.ids, local.ghosts.ids), strict=False):
            step = 1 + sampled * block.data.size // _SAMPLE
            entries = step * np.flatnonzero(block.data[::step])
            rows = matrix.rows.start + np.searchsorted(block.indptr, entries, "right") - 1
            columns = ids[block.indices[entries]]
            below |= bool((columns < rows).any())
            above |= bool((columns > rows).any())
        return comm.any(below) + comm.any(above)

    return sides(sampled=True) < 2 and sides(sampled=False) == 1
