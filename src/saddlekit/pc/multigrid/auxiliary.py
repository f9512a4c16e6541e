"""The auxiliary-space solver for curl-curl on edge elements, given the discrete gradient.

What a smoother leaves is a gradient or a smooth vector field. The second is corrected on the
vertices, by a cycle for each component (Hiptmair and Xu, SIAM J. Numer. Anal. 45, 2007; hypre's AMS
is the same method). The first is left alone, since the gauge takes care of it.
"""

from dataclasses import replace

import numpy as np

from saddlekit.errors import InputError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Backend, Inner, Operator
from saddlekit.pc.multigrid.cycle import Cycle
from saddlekit.pc.multigrid.hierarchy import classical
from saddlekit.system.modes import orthonormal
from saddlekit.system.source import Hints

_FIELDS, _ITERATIONS, _CYCLES = 4, 4, 3  # three fields took a few more steps, and six no fewer


def smooth_gradients(G: Matrix, L: Matrix, solve: Operator) -> Array:
    """Vector fields to stand in for the constant ones, where no coordinates are known.

    Any smooth fields will do that span all directions nearly everywhere. These are the gradients of
    a few low modes of the Laplacian L, from subspace iteration with the rough inverse `solve`.
    """
    modes, step = [L.rows.noise(30 + k) for k in range(_FIELDS)], np.empty(L.rows.size)
    for _ in range(_ITERATIONS):
        for mode in modes:
            load, mode[:] = L.diagonal * mode, 0
            for _ in range(_CYCLES):
                solve(L.apply(mode, None, -1.0, load), step)
                mode += step
        modes = orthonormal(L.comm, modes)
    return np.column_stack([G.apply(mode) for mode in modes])


class AuxiliarySpace:
    """A symmetric preconditioner for H.

    G has a row for each edge and a column for each vertex. The near-null space holds the
    constant vector fields as edge values: G times each coordinate of the vertices.
    """

    description = "auxiliary space, with a cycle for each component"

    def __init__(self, backend: Backend, role: str, H: Matrix, inner: Inner, hints: Hints) -> None:
        if (G := hints.G) is None or hints.near_nullspace is None:
            raise InputError("ams needs G, and the constant vector fields as H's near-null space")
        self._H, self._smoother, self._spaces = H, Cycle(H, [], inner.precision), []
        sums = abs(G).apply(np.ones(G.cols.size))
        ends = abs(G).scaled((H.lengths > 1) / np.where(sums > 0, sums, 1))  # their mean
        for field in hints.near_nullspace.T:
            P = ends.scaled(field).copy()
            R = P.transposed()
            A = R @ (H @ P)
            A = A.plus_diagonal(1.0 * (A.diagonal == 0))
            levels = classical(backend, role, A, replace(inner, aggressive_paths=1))
            self._spaces.append((P, R, Cycle(A, levels, inner.precision)))

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        self._smoother(b, out)
        r = self._H.apply(out, None, -1.0, b)
        for P, R, cycle in self._spaces:
            cycle(e := R.apply(r), e)
            P.apply(e, out, base=out)
        self._smoother(self._H.apply(out, r, -1.0, b), r)
        out += r
