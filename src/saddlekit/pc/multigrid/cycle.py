"""The V-cycle: Gauss–Seidel within a rank, ℓ1-Jacobi between ranks, on several vectors at once.

Every row is divided by its pivot, so that single precision is safe in any units, and a level's
matrix becomes L + I + U. The sweep down starts from zero and so reads only L, and the residual
after it is −U x. The smoother is the hybrid one of Baker, Falgout, Kolev and Yang, "Multigrid
smoothers for ultraparallel computing", SIAM J. Sci. Comput. 33 (2011).
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy.linalg

from saddlekit.errors import SetupError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.compact import Conforming
from saddlekit.linalg.matrix import Matrix
from saddlekit.pc.multigrid.agglomeration import ROWS_PER_RANK, agglomerated
from saddlekit.pc.multigrid.splitting import padded, split_rows
from saddlekit.pc.multigrid.steps import Action, Step, Steps, Vector, Workspace

_DROP = 0.015  # an entry below this share of both its diagonal entries is lumped
# The share of a level's couplings between ranks above which it is swept twice. That costs few
# messages if the subdomains are slabs, which have few neighbours.
_OFF_RANK, _OFF_RANK_IN_SLABS = 0.4, 0.15
_SLAB_NEIGHBOURS = 4  # on average
_SINGULAR = 1e-9  # a singular value of the coarsest matrix, scaled to a unit diagonal


def _has_thin_subdomains(A: Matrix) -> bool:
    """Whether the rows' entries on other ranks are large against their diagonal entries.

    Across ranks a sweep is only a damped Jacobi step, so thin subdomains weaken it.
    """
    local, sizes = A.local_rows(), np.abs(A.diagonal)
    away = local.blocks[1]
    sums = away._replace(data=np.abs(away.data)).csr @ np.ones(away.columns)
    shares = np.minimum(sums[sizes > 0] / sizes[sizes > 0], 1)
    owners = np.unique(np.searchsorted(A.rows.starts, local.ghosts.ids, "right"))
    share, neighbours = A.comm.sum([shares.sum(), owners.size * sizes.size]) / A.rows.total
    return bool(share > (_OFF_RANK_IN_SLABS if neighbours <= _SLAB_NEIGHBOURS else _OFF_RANK))


class _Level:
    """One level's smoother and vectors. `P` interpolates from it to the level above."""

    def __init__(self, make: Steps, A: Matrix, P: Matrix | None, drop: float) -> None:
        self.make, self.A = make, A
        self.pivots, self.L, self.U = split_rows(A, drop, make.dtype)
        self.ghosted, self.x = make.vector(A.rows.size, A, P or A)
        self.b = make.vector(A.rows.size)[1]
        self.exchange = make.exchange(A, self.ghosted)
        self.twice = bool(self.exchange) and _has_thin_subdomains(A)

    def symmetric_sweep(self) -> list[Step]:
        """Forwards and then straight back."""
        if self.twice:
            r = self.make.vector(self.A.rows.size)[1]
            return self._forward(r)[0] + self._backward()
        # After one forward sweep b − L x is x itself.
        back = self.make.sweep(self.U, self.ghosted, -1, self.x, self.x, backward=True)
        return self._first_sweep() + back

    def down(self, P: Matrix, below: _Level) -> list[Step]:
        """Smooth, and restrict the residual."""
        make, R = self.make, P.transposed()
        ghosted, r = make.vector(self.A.rows.size, R)
        restriction = padded(R, 1 / below.pivots, self.pivots, make.dtype)
        smoothing, residual = self._forward(r)
        restricting = make.exchange(R, ghosted) + make.sweep(restriction, ghosted, 1, None, below.b)
        return smoothing + residual + restricting

    def up(self, P: Matrix, below: _Level) -> list[Step]:
        """Add the coarse correction, and smooth backwards."""
        make = self.make
        interpolation = padded(P, np.ones(P.rows.size), np.ones(P.cols.size), make.dtype)
        correcting = make.sweep(interpolation, below.ghosted, 1, self.x, self.x)
        return make.exchange(P, below.ghosted) + correcting + self._backward()

    def _first_sweep(self) -> list[Step]:
        return self.make.sweep(self.L, self.ghosted, -1, self.b, self.x) + self.exchange

    def _forward(self, r: Vector) -> tuple[list[Step], list[Step]]:
        """The forward sweeps from zero, and the steps that then leave the residual in `r`."""
        make, steps = self.make, self._first_sweep()
        residual = make.sweep(self.U, self.ghosted, -1, None, r, backward=True)
        if not self.twice:
            return steps, residual
        ghosted, change = make.vector(self.A.rows.size, self.A)
        steps += residual + make.sweep(self.L, ghosted, -1, r, change) + make.add(change, self.x)
        residual = make.sweep(self.U, ghosted, -1, None, r, backward=True)
        return steps, make.exchange(self.A, ghosted) + residual

    def _backward(self) -> list[Step]:
        """The backward sweeps. The last one overwrites b."""
        make, steps = self.make, []
        for rest in [make.vector(self.A.rows.size)[1], self.b] if self.twice else [self.b]:
            steps += self.exchange + make.sweep(self.L, self.ghosted, -1, self.b, rest)
            steps += make.sweep(self.U, self.ghosted, -1, rest, self.x, backward=True)
        return steps

    def pseudo_inverse(self) -> tuple[list[Step], bool]:
        """The exact solve on a level that one rank owns, and whether its matrix is singular."""
        steps, singular, root = [], False, np.sqrt(np.abs(self.pivots))
        scaled = self.A.dense_rows() / root / root[:, None] if root.size else np.empty((0, 0))
        if self.A.comm.any(~np.isfinite(scaled)):
            raise SetupError("multigrid could not coarsen: the coarsest matrix is not finite")
        if root.size:
            inverse, rank = scipy.linalg.pinv(scaled, atol=_SINGULAR, rtol=0, return_rank=True)
            singular = rank < np.count_nonzero(scaled.any(axis=1))
            steps = self.make.dense(inverse * (self.pivots / root) / root[:, None], self.b, self.x)
        return steps, self.A.comm.any(singular)


class Cycle:
    """One symmetric V(1,1) cycle. It keeps its own compact copy of every matrix.

    A level whose subdomains are very thin is swept twice each way.

    Parameters
    ----------
    matrix
        The finest level.
    coarse
        The interpolation and the coarse matrix of each further level. Without any, the cycle is one
        step of symmetric Gauss–Seidel.
    precision
        "single" or "double".
    width
        The number of interleaved vectors that it is applied to.
    lumped
        Whether the smoothers move small entries to the diagonal, which suits matrices that
        annihilate constants. The coarse matrices still come from the whole matrix.
    """

    def __init__(
        self,
        matrix: Matrix,
        coarse: Sequence[tuple[Matrix, Matrix]],
        precision: str,
        width: int = 1,
        lumped: bool = False,
    ) -> None:
        make = Steps(matrix, np.float32 if precision == "single" else np.float64)
        drop = _DROP if lumped else 0.0
        level = _Level(make, matrix, None, drop)
        twice = level.twice
        self._b, self._x = level.b, level.x
        self._scale = Conforming(np.repeat(1 / level.pivots, width))
        down: list[Step] = []
        up: list[Step] = []
        for P, A in agglomerated(coarse):
            above, level = level, _Level(make, A, P, drop)
            twice |= level.twice
            down, up = down + above.down(P, level), above.up(P, level) + up
        if coarse and level.A.rows.total <= ROWS_PER_RANK:
            bottom, self.singular = level.pseudo_inverse()
        else:
            bottom, self.singular = level.symmetric_sweep(), False
        self._steps, self._make, self._width = down + bottom + up, make, width
        self._programs: dict[int, tuple[Workspace, list[Action]]] = {}
        self._comm = matrix.comm
        self.product: Callable[..., Array] | None = None
        complexity = 1 + sum(A.nnz for _, A in coarse) / max(matrix.nnz, 1)
        name = f"multigrid, {1 + len(coarse)} levels, complexity {complexity:.2f}"
        self.description = f"{name if coarse else 'symmetric Gauss–Seidel'}, {precision} precision"
        self.description += ", two sweeps where subdomains are thin" * twice

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        work, actions = self._program(self._width * math.prod(b.shape[1:]))
        source, target = (work[vector].reshape(b.shape) for vector in (self._b, self._x))
        if not transpose:
            np.multiply(b, self._scale.like(b), out=source, casting="same_kind")
            for action in actions:
                action.run()
            out[:] = target
            return
        # Unlike a scaled residual, b may lie outside the range of single precision.
        unit = self._comm.max(np.abs(b)) or 1.0
        for vector in work.vectors:
            vector[:] = 0
        np.divide(b, unit, out=target, casting="same_kind")
        for action in reversed(actions):
            action.adjoint()
        np.multiply(source, self._scale.like(b) * unit, out=out)

    def _program(self, width: int) -> tuple[Workspace, list[Action]]:
        if width not in self._programs:
            work = Workspace(self._make, width)
            self._programs[width] = work, [step(work) for step in self._steps]
        return self._programs[width]
