"""What to coarsen: the matrix itself, or one scalar matrix for all components of a vector field."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from saddlekit.backends.comm import Layout
from saddlekit.backends.kernels import MAX_WIDTH
from saddlekit.backends.matrix import Matrix
from saddlekit.backends.seam import Backend, Inner
from saddlekit.multigrid.cycle import Cycle


def multigrid(backend: Backend, role: str, matrix: Matrix, inner: Inner) -> Cycle:
    """A cycle for `matrix`.

    With a near-null space the hierarchy is smoothed aggregation. Without one it is classical, on
    the components' own blocks, and on their mean alone if they are alike.
    """
    width = 1
    if inner.near_nullspace is None:
        if inner.block_size > 1:
            matrix, width = _components(matrix, inner.block_size)
        matrix, inner = _without_noise(matrix), replace(inner, block_size=1)
    with backend.event("Coarsen"):
        coarse = backend.coarsen(role, matrix, inner)
    cycle = Cycle(matrix, coarse, inner.precision, width)
    if width > 1:
        cycle.description += f", one hierarchy for {width} components"
    return cycle


def _components(matrix: Matrix, size: int) -> tuple[Matrix, int]:
    """The matrix without couplings between components, and how many components share it."""
    nodes = Layout(matrix.comm, matrix.rows.size // size)
    diagonals = matrix.diagonal.reshape(-1, size)
    alone = (matrix.lengths == 1).reshape(-1, size)
    unlike = (diagonals.max(axis=1) > 4 * diagonals.min(axis=1)) | (alone != alone[:, :1]).any(
        axis=1
    )
    if size > MAX_WIDTH or matrix.comm.any(unlike):
        component = (matrix.rows.ids % size).astype(np.int8)
        return matrix.where(matrix.by_row(component) == matrix.by_column(component)), 1
    picks = (np.arange(c, matrix.rows.size, size) for c in range(size))
    first, *others = (matrix.select(pick, nodes, [(pick, nodes)])[0] for pick in picks)
    return sum(others, first) * (1 / size), size


def _without_noise(matrix: Matrix) -> Matrix:
    """The matrix without entries at rounding level, which exact integration would not have left."""
    root = np.sqrt(np.abs(matrix.diagonal))
    keep = np.abs(matrix.local.data) > matrix.by_row(1e-12 * root) * matrix.by_column(root)
    return matrix.where(keep) if matrix.comm.any(~keep) else matrix
