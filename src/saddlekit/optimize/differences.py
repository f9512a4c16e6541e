"""Derivatives by central differences, with steps that are fitted to each variable.

References
----------
P. E. Gill, W. Murray, M. A. Saunders and M. H. Wright, Computing forward-difference intervals
for numerical optimization, SIAM J. Sci. Stat. Comput. 4 (1983).
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from saddlekit.linalg.comm import Array, Comm
from saddlekit.optimize.noise import EPS, noise_along

STEP = EPS ** (1 / 3)  # the default, relative to max(|x|, 1)

_RATIO = 4.0  # between the steps that are tried, STEP · _RATIO^level
_LOWEST, _HIGHEST = -12, 6
_QUADRATIC = 0.01  # the deviation from a parabola at which a step is too long for its variable
_SLIGHT = 1e-6  # a relative change of the value
_SECOND_STEP = 20.0  # the step for differences of differences, in first steps
_LONGEST = 0.1
_SHRINK, _SHRINKINGS = 100.0, 4  # of the step for differences of an exact gradient


class Differences:
    """The steps for all the differences of one problem, relative to max(|x|, 1)."""

    def __init__(self, comm: Comm, size: int) -> None:
        self.comm = comm
        self._first = np.full(size, STEP)  # for differences of values
        self._second = np.full(size, STEP)  # for differences of an exact gradient

    def steps(self, x: Array) -> Array:
        """The steps for differences of values at x."""
        return self._first * typical_size(x)

    def jacobian(self, function: Callable[[Array], Array], x: Array) -> Any:
        """The sparse Jacobian of a function of a serial x, by 2n evaluations."""
        data, rows = [], []
        for i, step in enumerate(self.steps(x)):
            column = _central(self.comm, function, x, _unit(x.size, i), step)
            rows.append(np.flatnonzero(column))
            data.append(column[rows[-1]])
        starts = np.cumsum([0, *map(len, rows)])
        entries = np.concatenate(data), np.concatenate(rows), starts
        return sp.csc_array(entries, (column.size, x.size))

    def directional(
        self, gradient: Callable[[Array], Array], x: Array, rough: bool, v: Array
    ) -> Array:
        """The derivative along v of a gradient, which is `rough` if it comes from differences."""
        steps = np.minimum(_SECOND_STEP * self._first, _LONGEST) if rough else self._second
        excess = self.comm.max(np.abs(v) / (steps * typical_size(x)))
        if not excess:
            return np.zeros(x.size)
        return excess * _central(self.comm, gradient, x, v / excess, 1.0)

    def fit(
        self, terms: list[Callable[[Array], float]], x: Array, direction: Array, tolerance: float
    ) -> tuple[Array, float]:
        """Fit the steps for differences of values to a function of a serial x.

        Parameters
        ----------
        terms : list of callable
            The gradient of their sum is wanted. Each has noise of its own.
        x, direction : ndarray
            The point, and a random direction along which the noise is measured.
        tolerance : float
            A step is changed only until the error is under this.

        Returns
        -------
        errors : ndarray
            The error of each entry of the gradient, from noise and truncation, with the new steps.
        noise : float
            The error of the function's values.
        """
        function = lambda u: sum(term(u) for term in terms)
        sizes, centre, errors = typical_size(x), function(x), np.empty(x.size)
        noise = sum(noise_along(partial(_along, term, x, sizes * direction)) for term in terms)
        for i, size in enumerate(sizes):
            line = partial(_along, function, x, size * _unit(x.size, i))
            tiny = abs(x[i]) < STEP
            self._first[i], error = _fit_step(line, centre, noise, tolerance * size, tiny)
            errors[i] = error / size
        return errors, noise

    def fit_second(self, product: Callable[[], Array]) -> None:
        """Shorten the steps for differences of a gradient where they overshoot a variable's scale.

        `product` returns the Hessian times one vector, with the steps as they are at the time.
        Each variable gets the longest step at which its entry agrees with that of a shorter one.
        """
        chosen, unsettled = np.full(self._second.size, STEP), np.ones(self._second.size, bool)
        self._second[:] = step = STEP
        long = product()
        for _ in range(_SHRINKINGS):
            self._second[:] = step / _SHRINK
            short = product()
            agrees = np.abs(long - short) <= _QUADRATIC * np.abs(short)
            agrees &= (short != 0) | (step == STEP)  # too short a step changes nothing at all
            chosen[unsettled & agrees] = step
            unsettled &= ~agrees
            if not self.comm.any(unsettled):
                break
            long, step = short, step / _SHRINK
        self._second = chosen


def typical_size(x: Array) -> Array:
    """max(|x|, 1), to which steps are relative."""
    return np.maximum(np.abs(x), 1)


def _fit_step(
    line: Callable[[float], float], centre: float, noise: float, tolerance: float, tiny: bool
) -> tuple[float, float]:
    """A step for the derivative of `line` at 0, where its value is `centre`, and the error.

    A variable is `tiny` if it is smaller than the default step.
    """
    step = lambda level: STEP * _RATIO**level
    ends = cache(lambda level: (line(step(level)), line(-step(level))))
    slope = lambda level: (ends(level)[0] - ends(level)[1]) / (2 * step(level))
    bend = lambda level: sum(ends(level)) - 2 * centre

    def errors(level: int) -> tuple[float, float]:
        """From rounding, and from truncation, which falls with the square of the step."""
        rounding = max(noise, EPS * max(map(abs, ends(level)))) / step(level)
        truncation = abs(slope(level + 1) - slope(level)) / (_RATIO**2 - 1)
        return (rounding, truncation) if np.isfinite(rounding + truncation) else (0.0, np.inf)

    def is_parabola(level: int, deviation: float = _QUADRATIC) -> bool:
        expected = bend(level + 1) / _RATIO**2
        return bool(abs(bend(level) - expected) <= deviation * abs(expected) + 4 * noise)

    # The noise along this variable may be larger than along a direction that moves them all.
    if sum(errors(0)) > tolerance or centre in ends(0):
        noise = noise_along(line, noise)

    # A variable in tiny units needs a step on its own scale, where the function is a parabola.
    # At a kink or a flat minimum there is no such scale, and the default stays.
    level = next((k for k in range(0, _LOWEST, -1) if is_parabola(k)), 0)
    if _QUADRATIC * abs(bend(level)) <= noise:
        level = 0

    # A function can also be a parabola from afar and not close up. So a tiny variable's slope
    # must be confirmed by a step that hardly changes the value.
    if tiny and centre and _SLIGHT * abs(centre) < abs(bend(level)) < np.inf:
        excess = np.log(abs(bend(level)) / abs(centre) / _SLIGHT) / np.log(_RATIO**2)
        low = int(max(level - np.ceil(excess), _LOWEST))
        explained = tolerance + _RATIO * (sum(errors(level)) + noise / step(low))
        if abs(slope(low) - slope(level)) > explained:
            level = low

    rounding, truncation = errors(level)
    way = 1 if rounding > truncation else -1
    while sum(errors(level)) > tolerance and _LOWEST <= level + way <= _HIGHEST:
        if sum(errors(level + way)) > sum(errors(level)):
            break
        # Second differences reach further, and must not step over a ridge or a well.
        if way > 0 and not is_parabola(level + 2, _RATIO**2 * _QUADRATIC):
            break
        level += way
    return step(level), sum(errors(level))


def _along(function: Callable[[Array], float], x: Array, move: Array, t: float) -> float:
    return function(x + t * move)


def _unit(size: int, i: int) -> Array:
    unit = np.zeros(size)
    unit[i] = 1
    return unit


def _central(comm: Comm, function: Callable[[Array], Array], x: Array, v: Array, h: float) -> Array:
    """A central difference. Next to the edge of the function's domain the step is shortened."""
    for _ in range(5):
        difference = (function(x + h * v) - function(x - h * v)) / (2 * h)
        if not comm.any(~np.isfinite(difference)):
            break
        h /= 100
    return difference
