"""What to coarsen, and the cycle over it."""

from dataclasses import replace
from functools import partial

import numpy as np

from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Backend, Inner, Inverse
from saddlekit.pc.multigrid.components import find_block_size, scalar_form
from saddlekit.pc.multigrid.cycle import Cycle
from saddlekit.pc.multigrid.hierarchy import GOOD, classical, elastic, through_vertices
from saddlekit.pc.multigrid.subdomain import SubdomainCorrection, stiff_rows
from saddlekit.pc.multigrid.trial import contraction

_AGGRESSIVE_PATHS = 2  # paths of length two that make a strong connection, in hypre's sense
_ROUNDING = 1e-14  # of a product with a matrix that is scaled to a unit diagonal


def multigrid(backend: Backend, role: str, matrix: Matrix, inner: Inner) -> Inverse:
    """A cycle for `matrix`.

    If `inner` asks for aggregation, the hierarchy is smoothed aggregation on the near-null space
    (Vaněk, Mandel and Brezina, Computing 56, 1996). Otherwise it is classical, on the components'
    own blocks, or on their mean alone if they are alike; that is several times cheaper.
    """
    scalar, width, stiff = matrix, 1, np.empty(0, dtype=int)
    if inner.aggregate:
        nodes = scalar_form(matrix, inner.block_size)[0]
        cycle = Cycle(matrix, elastic(backend, role, matrix, nodes, inner), inner.precision)
    else:
        size = inner.block_size if inner.block_size > 1 else find_block_size(matrix)
        scalar, width = scalar_form(matrix, size)
        stiff = stiff_rows(matrix) if size > 1 and inner.symmetric else stiff
        # Coarsen a smooth vector field aggressively: the couplings between its components, which
        # are left out, limit convergence anyway.
        if size > 1 and not matrix.comm.any(stiff.size):
            inner = replace(inner, aggressive_paths=_AGGRESSIVE_PATHS)
        cycle = _scalar_cycle(backend, role, scalar, width, inner)
    if width > 1:
        cycle.description += f", one hierarchy for {width} components"
    if scalar.nnz < matrix.nnz and is_same_operator(matrix, scalar, width):
        cycle.product = partial(scalar.apply, width=width)
    elif matrix.comm.any(stiff.size):
        exact = Inner("direct", symmetric=True, definite=True, ordering="amf", many_solves=True)
        exact = replace(exact, gather=inner.gather)
        factorise = partial(backend.inverse, f"{role}_stiff", inner=exact)
        # A cycle in single precision runs under FGMRES, which has no use for symmetry.
        return SubdomainCorrection(matrix, stiff, cycle, factorise, inner.precision == "double")
    return cycle


def _scalar_cycle(backend: Backend, role: str, A: Matrix, width: int, inner: Inner) -> Cycle:
    if levels := through_vertices(backend, role, A, inner):
        cycle = Cycle(A, levels, inner.precision, width, lumped=True)
        if contraction(A, width, cycle) < GOOD:
            cycle.description += ", coarsened to linear elements"
            return cycle
        del cycle
    return Cycle(A, classical(backend, role, A, inner), inner.precision, width, lumped=True)


def is_same_operator(matrix: Matrix, scalar: Matrix, width: int) -> bool:
    """Whether `scalar`, applied to each component, gives the product with `matrix`."""
    weights = 1 / np.sqrt(np.abs(matrix.diagonal))
    u = weights * matrix.rows.noise(10)
    difference = scalar.apply(u, scale=-1.0, base=matrix.apply(u), width=width)
    return matrix.comm.norm(weights * difference) <= _ROUNDING * matrix.rows.total**0.5
