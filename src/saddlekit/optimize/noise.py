"""The rounding error in the values of a function, measured from the values themselves.

References
----------
J. J. Moré and S. M. Wild, Estimating computational noise, SIAM J. Sci. Comput. 33 (2011).
"""

import math
from collections.abc import Callable

import numpy as np

EPS = float(np.finfo(float).eps)

_SPACING = 1e-11  # of the samples: so close that the function's smooth part is a polynomial
_SAMPLES, _ORDER = 10, 4
_DEVIATIONS = 2.0  # standard deviations that count as the size of the noise
_FARTHEST = 1e3  # up to where the end of a plateau is sought
_BISECTIONS = 50
_ROUNDING = 16 * EPS
_REACH, _CLOSEST = 1e-3, 1e-14  # the widest and the narrowest interval that is searched for a stair


def noise_along(line: Callable[[float], float], known: float = 0.0) -> float:
    """The size of the errors in a function of one variable, near 0.

    Parameters
    ----------
    line : callable
        The function, whose argument is in units of its typical size.
    known : float
        A level of noise that is known already.

    Returns
    -------
    float
        At least `known`, and at least the rounding of the values to doubles.
    """
    # The samples lie on one side of 0, where there may be a kink.
    values = np.array([line(k * _SPACING) for k in range(1, _SAMPLES + 1)])
    if not np.isfinite(values).all():
        return known
    variance = np.mean(np.diff(values, _ORDER) ** 2) / math.comb(2 * _ORDER, _ORDER)
    noise = max(known, EPS * np.abs(values).max(), _DEVIATIONS * variance**0.5)
    if not np.diff(values).all():
        noise = max(noise, _jump(line, values[0], noise))
    # A term of low precision beside a precise one makes stairs without plateaus. A jump on one
    # side only is not rounding, but the edge of a domain.
    if stair := _stair(line, _REACH, noise):
        noise = max(noise, min(stair, _stair(line, -_REACH, noise)))
    return float(noise)


def _stair(line: Callable[[float], float], reach: float, negligible: float) -> float:
    """The height of a jump between 0 and `reach`, or zero.

    The samples close in on their largest difference of high order. Unless there is a jump, that
    difference vanishes as they do.
    """
    low, high, height = _SPACING, reach, 0.0
    while abs(high - low) > _CLOSEST:
        points = np.linspace(low, high, _SAMPLES)
        values = np.array([line(t) for t in points])
        differences = np.abs(np.diff(values, _ORDER))
        rounding = _ROUNDING * np.abs(values).max()  # out there the function may be far larger
        k = int(np.argmax(differences))
        if not 2**_ORDER * max(negligible, rounding) < differences[k] < math.inf:
            return 0.0
        low, high = points[k], points[k + _ORDER]
        height = differences[k] / math.comb(_ORDER - 1, _ORDER // 2)
    return height


def _jump(line: Callable[[float], float], level: float, negligible: float) -> float:
    """The jump at which the function leaves its plateau at `level`.

    For a function that was rounded to a few digits this is the unit in its last place. For one
    that is really constant near 0, and continuous, it is zero.
    """
    inside = outside = _SPACING
    value = level
    while value == level and abs(outside) < _FARTHEST:
        inside, outside = outside, -3 * outside
        value = line(outside)
    for _ in range(_BISECTIONS):
        if abs(value - level) <= 2 * negligible:
            return 0.0
        middle = (inside + outside) / 2
        if (found := line(middle)) == level:
            inside = middle
        else:
            outside, value = middle, found
    return abs(value - level) if math.isfinite(value) else 0.0
