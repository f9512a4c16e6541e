"""How far rounding lets the first-order conditions be met, component by component."""

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.optimize.differences import typical_size
from saddlekit.optimize.noise import EPS
from saddlekit.optimize.problem import Point

_PROBES = 4
_SUM = 10 * EPS  # the rounding of a sum, relative to its terms
# Relative moves of x: in its last bits; far enough to change all rounding errors; and far enough
# to show the slope of the gradient.
_LAST_BITS, _NEAR, _FAR = 16 * EPS, 1e-9, 1e-6
_BACKWARD_ERROR = 1e-8  # the most that x may have to move, relatively, to account for a residual
_CANCELLATION = 1e-6  # the most rounding that large multipliers may bring, relative to g


def constraint_rounding(point: Point) -> Array:
    """The change in each constraint that the last bits of x can make."""
    return _SUM * abs(point.A).apply(np.abs(point.x))


def gradient_rounding(point: Point, y: Array) -> Array:
    """The rounding level of each component of g + Aᵀy, measured at points round x.

    A jump in the gradient looks like noise at x. So a level counts only as far as a tiny change
    of x would explain it, by the gradient's slope a little way off.
    """
    problem, x, r = point.problem, point.x, point.residual(y)

    def at(move: Array) -> Array:
        near = Point(problem, x + move)
        return near.residual(y) if near.is_smooth() else np.full(x.size, np.nan)

    noise, slope = np.zeros((2, x.size))
    for seed in range(_PROBES):
        u = problem.space.layout.noise(seed)
        u = (u + np.sign(u)) / 2  # no entry is near zero
        far = _FAR * typical_size(x) * u
        noise = np.fmax(noise, np.abs(at(_LAST_BITS * x * u) - r))
        noise = np.fmax(noise, np.abs(at(_NEAR * x * u) + at(-_NEAR * x * u) - 2 * r))
        slope = np.fmax(slope, np.abs(at(2 * far) - at(far)) / _FAR)
    terms = _SUM * (np.abs(point.g) + abs(point.A).apply_transpose(np.abs(y)))
    terms = np.minimum(terms, _CANCELLATION * problem.comm.max(np.abs(point.g)))
    return terms + np.minimum(2 * noise, _BACKWARD_ERROR * slope)
