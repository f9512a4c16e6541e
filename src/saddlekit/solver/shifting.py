"""Inertia correction: shifts of H and of C under which an optimiser's step is a descent step.

The schedule is Algorithm IC of Wächter and Biegler, Math. Program. 106 (2006). Without the
inertia, the step's own curvature is tested (Chiang and Zavala, Comput. Optim. Appl. 64, 2016).
"""

from dataclasses import replace

import numpy as np

from saddlekit.errors import SetupError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.seam import Operator
from saddlekit.result import Inertia, Result, Shifts
from saddlekit.system.source import Source
from saddlekit.system.system import System

# For entries of size 1 or more; smaller ones scale these down.
_FIRST, _FIRST_OF_C, _LEAST_CURVATURE = 1e-4, 1e-8, 1e-11
_LEAST, _MOST = 1e-20, 1e40
_DOWN, _UP, _FIRST_UP = 1 / 3, 8, 100


class Schedule:
    """The shifts to try for one K after another. Each search starts below the last success."""

    def __init__(self) -> None:
        self.last = 0.0  # the last shift of H that was needed

    def raised(self, shift: float, unit: float = 1.0) -> float:
        """The shift of H to try after `shift` has proved too small."""
        if shift > _MOST:
            raise SetupError(f"no shift of H up to {_MOST:.0e} makes it definite on null(A)")
        if shift:
            return shift * (_UP if self.last else _FIRST_UP)
        return max(_DOWN * self.last, _LEAST) if self.last else _FIRST * unit

    def after_inertia(self, system: System, counts: Inertia) -> Shifts | None:
        """The next shifts to try, or None if `counts` is (n, m, 0)."""
        if _sign(system.source) < 0:
            counts = Inertia(counts.negative, counts.positive, counts.zero)
        n, m = (size // system.source.width for size in (system.blocks.n, system.blocks.m))
        if counts == (n, m, 0):
            return self._accept(system)
        # Only dependent constraints, or an indefinite C, leave fewer than m negative eigenvalues.
        if counts.negative < m:
            return self._more_c(system)
        return self._more_h(system)

    def after_solve(self, system: System, b: Array, result: Result) -> Shifts | None:
        """The same from a solve, whose step must have enough curvature."""
        source, comm, blocks = system.source, system.comm, system.source.blocks
        if not result.converged:
            return (
                self._more_c(system) if blocks.m and not source.shifts.c else self._more_h(system)
            )
        x, y, g, sign = result.x, result.y, blocks.parts(system.ordered(b))[1], _sign(source)
        curvature = sign * (comm.dot(x, blocks.H.apply(x)) + comm.dot(y, blocks.C.apply(y)))
        curvature += max(sign * comm.dot(y, g), 0)
        if curvature >= _LEAST_CURVATURE * _unit(system.h_diagonal, system) * comm.dot(x, x):
            return self._accept(system)
        return self._more_h(system)

    def _accept(self, system: System) -> Shifts | None:
        self.last = system.source.shifts.h or self.last
        return None

    def _more_h(self, system: System) -> Shifts:
        h, c = system.source.shifts
        return Shifts(self.raised(h, _unit(system.h_diagonal, system)), c)

    def _more_c(self, system: System) -> Shifts:
        h, c = system.source.shifts
        if c > _MOST:
            raise SetupError(f"no shift of C up to {_MOST:.0e} gives K the inertia (n, m, 0)")
        return Shifts(h, _FIRST_UP * c or _FIRST_OF_C * _unit(system.s_diagonal, system))


def shifted(source: Source, shifts: Shifts) -> Source:
    """The caller's system, with these shifts in place of any that `source` has."""
    if not any(shifts):
        return source.unshifted or source
    source, sign = source.unshifted or source, _sign(source)
    x, y = source.blocks.parts(values := np.empty(source.blocks.size))
    x[:], y[:] = sign * shifts.h, sign * shifts.c
    diagonal = np.empty_like(values)  # of K, in the caller's order
    diagonal[slice(None) if source.order is None else source.order] = np.r_[x, -y]

    def plus_shifts(product: Operator) -> Operator:
        return lambda z, out: (product(z, out), np.add(out, diagonal * z, out=out))

    hints, original = source.hints, source.original
    return replace(
        source,
        blocks=source.blocks.plus_diagonal(values),
        hints=replace(hints, H=hints.H and hints.H.plus_diagonal(x)),
        operator=source.operator and plus_shifts(source.operator),
        transpose=source.transpose and plus_shifts(source.transpose),
        original=original and (plus_shifts(original[0]), plus_shifts(original[1])),
        shifts=shifts,
        unshifted=source,
    )


def _sign(source: Source) -> int:
    """−1 for the form [−H Aᵀ; A C], which is told by the sign of a C that is not zero."""
    blocks = (source.unshifted or source).blocks
    negative, positive = (blocks.comm.any(s * blocks.C.diagonal > 0) for s in (-1, 1))
    return -1 if negative and not positive and source.assembled else 1


def _unit(diagonal: Array, system: System) -> float:
    return min(system.comm.max(diagonal), 1.0) or 1.0
