"""An inner solver that is chosen by measuring: ILU(0), with a coarse correction if it needs one.

A few steps of the stationary iteration show how fast a solver reduces a smooth error. Each rung
below is tried only if the one before is too slow, and builds on it.

1. ILU(0), which is enough for a mass matrix, a short time step or a thin domain.
2. If that is unstable, ILU(0) of the matrix with artificial diffusion.
3. A multigrid correction before the ILU step, on coarse levels that are stabilised likewise.

A rotating flow gets ILU(0) of all its components together. A slender solid starts at the last rung,
with the coarse levels of its rigid-body modes.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Backend, Inner, Inverse, Operator
from saddlekit.pc.context import transposable, transposed_if
from saddlekit.pc.multigrid.build import is_same_operator
from saddlekit.pc.multigrid.components import find_block_size, scalar_form
from saddlekit.pc.multigrid.cycle import Cycle
from saddlekit.pc.multigrid.hierarchy import (
    GOOD,
    Levels,
    classical,
    elastic,
    is_wide,
    through_vertices,
)
from saddlekit.pc.multigrid.incomplete import Incomplete
from saddlekit.pc.multigrid.trial import contraction

# The contraction above which ILU(0) alone costs more outer steps than a hierarchy is worth. A
# Krylov method takes about 4 / (1 − contraction) of them, and the library's coarsening of wide rows
# costs as much as 60.
_ENOUGH, _ENOUGH_IF_WIDE = 0.93, 0.95
_ROTATED = 0.05  # the skew coupling of constant components, over the diagonal entry
_UNSTABLE = 1.05  # the growth from which ILU(0) has been upset by convection


class Measured:
    """A solver, with the factor by which its last trial step reduced the error."""

    def __init__(self, matrix: Matrix, width: int, inverse: Callable[..., None], name: str) -> None:
        self.inverse, self.contraction = inverse, contraction(matrix, width, inverse)
        self.description = f"{name}; a step leaves {self.contraction:.2g} of a smooth error"
        self.product: Callable[..., Array] | None = None

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        self.inverse(b, out, transpose=transpose)


def adaptive(backend: Backend, role: str, matrix: Matrix, inner: Inner) -> Inverse:
    """The first rung that is quick enough for `matrix`, or else the quickest."""
    size = inner.block_size if inner.block_size > 1 else find_block_size(matrix)
    scalar, width = scalar_form(matrix, size)
    same = cache(lambda: scalar.nnz < matrix.nnz and is_same_operator(matrix, scalar, width))
    if size > 1 and not (inner.symmetric or same()) and _is_rotated(matrix, size):
        return Measured(matrix, 1, Incomplete(matrix, inner.precision), "ILU(0) of all components")
    shared = f", shared by {width} components" * (width > 1)
    smoother = Incomplete(scalar, inner.precision, width)
    best = Measured(scalar, width, smoother, f"ILU(0){shared}")
    if best.contraction > _UNSTABLE and not inner.symmetric:
        smoother = Incomplete(stabilised(scalar), inner.precision, width)
        best = Measured(scalar, width, smoother, f"ILU(0) with artificial diffusion{shared}")
    if inner.aggregate and (levels := elastic(backend, role, matrix, scalar, inner)):
        cycle = _corrected(matrix, smoother, levels, inner, 1)
        name = f"aggregation, {1 + len(levels)} levels, with an ILU(0) smoother{shared}"
        return Measured(matrix, 1, cycle, name)
    if best.contraction > _ENOUGH:
        coarsening = replace(inner, aggressive_paths=2 * (size > 1))
        worth_it = best.contraction > _ENOUGH_IF_WIDE or not is_wide(scalar)
        for coarsen in (through_vertices, classical)[: 1 + worth_it]:
            if not (levels := coarsen(backend, role, scalar, coarsening)):
                continue
            if not inner.symmetric:
                levels = [(P, stabilised(A)) for P, A in levels]
            cycle = _corrected(scalar, smoother, levels, inner, width)
            name = f"multigrid, {1 + len(levels)} levels, with an ILU(0) smoother{shared}"
            rung = Measured(scalar, width, cycle, name)
            best = rung if rung.contraction < best.contraction else best
            if best.contraction < GOOD**0.5:  # it smooths once, where `Cycle` does so twice
                break
    if same():
        best.product = partial(scalar.apply, width=width)
    return best


def _is_rotated(matrix: Matrix, size: int) -> bool:
    """Whether a skew term couples the components too strongly for them to be solved apart."""
    comm, components = matrix.comm, np.arange(matrix.rows.size) % size
    rates = [matrix.apply(1.0 * (components == c)) / matrix.diagonal for c in range(size)]
    skew = sum(np.abs(rates[i][j::size] - rates[j][i::size]) for i in range(size) for j in range(i))
    return comm.count(skew > _ROTATED) > matrix.rows.total / size / 2


def stabilised(A: Matrix) -> Matrix:
    """A plus the diffusion between each pair of unknowns by which convection exceeds their own.

    This is discrete upwinding (Kuzmin and Turek, J. Comput. Phys. 175, 2002). It keeps the row
    sums, and makes Gauss–Seidel and ILU stable at any cell Péclet number.
    """
    transpose = A.transposed()
    excess = (abs(A + transpose * -1) + abs(A + transpose) * -1) * 0.5
    diffusion = excess.where(excess.values > 0)
    return (A + diffusion * -1).plus_diagonal(diffusion.apply(np.ones(A.rows.size)))


def _corrected(
    A: Matrix, smoother: Incomplete, levels: Levels, inner: Inner, width: int
) -> Callable[..., None]:
    """A V(0,1) cycle: the correction from the coarse levels, and then one step of `smoother`."""
    (P, coarse_matrix), *below = levels
    R = P.transposed()
    coarse = Cycle(coarse_matrix, below, inner.precision, width, lumped=not inner.aggregate)

    def make(transpose: bool) -> Operator:
        M, smooth, solve = (transposed_if(transpose, part) for part in (A, smoother, coarse))

        def correct(r: Array, out: Array) -> None:
            e = R.apply(r, width=width)
            solve(e, e)
            P.apply(e, out, width=width)

        first, second = (smooth, correct) if transpose else (correct, smooth)

        def apply(b: Array, x: Array) -> None:
            first(b, x)
            step = M.apply(x, None, -1.0, b, width)
            second(step, step)
            x += step

        return apply

    return transposable(make)
