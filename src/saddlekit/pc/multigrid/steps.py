"""The linear steps that a cycle is made of. Each works in place on the cycle's vectors.

A step also knows its adjoint. The adjoints in reverse order apply the exact transpose of the cycle,
from the same arrays (Griewank and Walther, "Evaluating Derivatives", 2008, chapter 3).
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from saddlekit.linalg import kernels
from saddlekit.linalg.comm import Array
from saddlekit.linalg.compiler import Compact, Csr, Kernel, Scalar, Work, WorkOut
from saddlekit.linalg.lanes import aligned
from saddlekit.linalg.matrix import Matrix
from saddlekit.pc.multigrid.splitting import Padded


class Vector(NamedTuple):
    """The first rows of one of the work vectors."""

    number: int
    rows: int


class Action(NamedTuple):
    """A linear map of the work vectors, and its transpose."""

    run: Callable[[], Any]
    adjoint: Callable[[], Any]


Step = Callable[["Workspace"], Action]
"""Binds its action to a set of work vectors."""


def _adjoint_sweep(
    indptr: Compact,
    indices: Compact,
    data: Work,
    x: WorkOut,
    scale: Scalar,
    base: WorkOut,
    out: WorkOut,
    backward: bool,
    width: int,
) -> None:
    """The transpose of `kernels.sweep`, for vectors that overlap in the same way."""
    n = indptr.size - 1
    for step in range(n):
        i = step if backward else n - 1 - step
        for c in range(width):
            value, out[i * width + c] = out[i * width + c], 0
            if base.size:
                base[i * width + c] += value
            for p in range(indptr[i], indptr[i + 1]):
                x[np.int64(indices[p]) * width + c] += data[p] * (scale * value)


_ADJOINT = {dtype: Kernel(_adjoint_sweep, dtype, real=True) for dtype in (np.float32, np.float64)}


class Steps:
    """Declares the work vectors and the steps of a cycle for `matrix`, in one precision."""

    def __init__(self, matrix: Matrix, dtype: Any) -> None:
        self.dtype = dtype
        self.types = tuple(a[:0].copy() for a in matrix.storage.local().blocks[0].arrays)
        self.lengths: list[int] = []

    def vector(self, size: int, *readers: Matrix) -> tuple[Vector, Vector]:
        """A work vector with room for the ghosts of any of these matrices, and its owned part."""
        ghosts = max((M.storage.local().ghosts.ids.size for M in readers), default=0)
        number = len(self.lengths)
        self.lengths.append(size + ghosts)
        return Vector(number, size + ghosts), Vector(number, size)

    def sweep(
        self,
        M: Padded,
        x: Vector,
        scale: int,
        base: Vector | None,
        out: Vector,
        backward: bool = False,
    ) -> list[Step]:
        """``out = base + scale · M x``, row by row; no step if this rank has no rows."""

        def step(work: Workspace) -> Action:
            source, start, target = (work[v].ravel() for v in (x, base or Vector(0, 0), out))
            arguments = *M, source, target.dtype.type(scale), start, target, backward
            return Action(
                partial(work.sweep, *arguments), partial(work.adjoint, *arguments, work.width)
            )

        return [step] if out.rows else []

    def exchange(self, reader: Matrix, vector: Vector) -> list[Step]:
        """Fill the ghost entries that `reader` uses; no step if no rank has any."""
        ghosts, size = reader.storage.local().ghosts, reader.cols.size

        def step(work: Workspace) -> Action:
            owned, away = work[vector][:size], work[vector][size : size + ghosts.ids.size]

            def adjoint() -> None:
                ghosts.combine(away, owned)
                away[:] = 0

            return Action(partial(ghosts.fetch, owned, away), adjoint)

        return [step] if reader.comm.any(ghosts.ids.size) else []

    def add(self, change: Vector, x: Vector) -> list[Step]:
        """``x += change``."""

        def step(work: Workspace) -> Action:
            u, v = work[x], work[change]
            return Action(partial(np.add, u, v, out=u), partial(np.add, v, u, out=v))

        return [step]

    def dense(self, M: Array, b: Vector, x: Vector) -> list[Step]:
        """``x = M b``, on the rank that owns both."""

        def step(work: Workspace) -> Action:
            source, target = work[b], work[x]

            def run() -> None:
                target[:] = M @ source

            def adjoint() -> None:
                source[:] += M.T @ target
                target[:] = 0

            return Action(run, adjoint)

        return [step] if x.rows else []


class Workspace:
    """The work vectors and the kernels for `width` interleaved vectors."""

    def __init__(self, make: Steps, width: int) -> None:
        self.width, types = width, cast(Csr, make.types)
        self.sweep = kernels.sweep(width, make.dtype).compiled_for(types)
        self.adjoint = _ADJOINT[make.dtype].compiled_for(types)
        self.vectors = [aligned((length, width), make.dtype) for length in make.lengths]

    def __getitem__(self, vector: Vector) -> Array:
        return self.vectors[vector.number][: vector.rows]
