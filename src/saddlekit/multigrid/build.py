"""What to coarsen, and the cycle over it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from saddlekit.backends.matrix import Matrix
from saddlekit.backends.seam import Backend, Inner
from saddlekit.multigrid.components import find_block_size, scalar_form
from saddlekit.multigrid.cycle import Cycle


def multigrid(backend: Backend, role: str, matrix: Matrix, inner: Inner) -> Cycle:
    """A cycle for `matrix`.

    With a near-null space the hierarchy is smoothed aggregation. Without one it is classical, on
    the components' own blocks, and on their mean alone if they are alike.
    """
    scalar, width = matrix, 1
    if inner.near_nullspace is None:
        size = inner.block_size if inner.block_size > 1 else find_block_size(matrix)
        (scalar, width), inner = scalar_form(matrix, size), replace(inner, block_size=1)
    with backend.event("Coarsen"):
        coarse = backend.coarsen(role, scalar, inner)
    cycle = Cycle(scalar, coarse, inner.precision, width)
    if width > 1:
        cycle.description += f", one hierarchy for {width} components"
    if scalar.nnz < matrix.nnz:  # it may be the same operator in fewer bytes
        weights = 1 / np.sqrt(np.abs(matrix.diagonal))
        u, norm = weights * matrix.rows.noise(10), matrix.comm.norm
        difference = scalar.apply(u, scale=-1.0, base=matrix.apply(u), width=width)
        if norm(weights * difference) <= 1e-14 * matrix.rows.total**0.5:
            cycle.product = partial(scalar.apply, width=width)
    return cycle
