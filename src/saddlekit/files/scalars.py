"""Telling real doubles from single-precision complex numbers, and the like of the same width.

A PETSc binary file does not say what its scalars are, so the values are the only evidence. Read in
the right way they are cheap to describe: their exponents lie close together, and their mantissas
are either short or as long as the type allows. Read in the wrong way they are not: the complex
numbers 4 and 1 become the doubles 512 and 0.0078125, and the low half of a double becomes an
imaginary part of any size at all. The two readings are compared by the bits that it takes to
describe them (Rissanen, "Modeling by shortest data description", Automatica 14, 1978).
"""

from collections.abc import Iterable

import numpy as np

_SAMPLE = 4096  # values that are looked at in each object
_SINGLE, _DOUBLE = 23, 52  # bits of mantissa
# The bits by which the complex reading must be shorter. Almost all files hold doubles, and the low
# half of one passes for an imaginary part by chance about once in twenty times.
_MARGIN, _MARGIN_FOR_EACH, _MARGIN_FOR_IMAGINARY = 4.0, 1.0, 8.0
# Most imaginary parts lie within this many powers of two of their real parts.
_MOST, _IMAGINARY_RANGE = 0.75, 50
_MANY = 16
_WILD = 1e60
_SMALL_INTEGER = 4
_SMALL_COUNT, _LARGEST_COUNT = 2**8, 2**31


def look_complex(objects: Iterable[np.ndarray]) -> bool:
    """Whether the big-endian doubles in a file's objects are more likely to be complex64."""
    evidence = [_evidence(values) for values in objects]
    return -np.inf not in evidence and sum(evidence) > _MARGIN


def look_quadruple(objects: Iterable[np.ndarray]) -> bool:
    """Whether complex doubles are more likely to be real numbers of quadruple precision.

    Such a number's longer exponent puts the "real part" near 2, unless it is very large or small.
    The rest of its mantissa gives an "imaginary part" that is zero, or of any size at all.
    """
    z = np.concatenate([[], *(values[:: 1 + values.size // _SAMPLE] for values in objects)])
    real, imaginary = np.abs(z.real[z.real != 0]), np.abs(z.imag[z.real != 0])
    is_wild = (imaginary > 0) & ~((imaginary > 1 / _WILD) & (imaginary < _WILD))
    is_short = ((real > 1.75) & (real < 2.75) & (imaginary == 0)).all() and (real != 2).any()
    return bool(is_short or is_wild.sum() > real.size / 4)


def _evidence(values: np.ndarray) -> float:
    """The bits that are saved by reading the values as complex64, beyond the margins."""
    sample = values[:: 1 + values.size // _SAMPLE]
    if not sample.any():
        sample = values[values != 0][:_SAMPLE]
    doubles = np.unique(np.abs(sample[np.isfinite(sample) & (sample != 0)])).astype(">f8")
    if not doubles.size:
        return 0.0
    with np.errstate(invalid="ignore"):
        parts = np.abs(doubles.view(">f4").astype(float))
    if not np.isfinite(parts).all():
        return -np.inf
    real, imaginary = parts[::2], parts[1::2]
    both = (real != 0) & (imaginary != 0)
    ratios = np.abs(np.log2(imaginary[both] / real[both]))
    if ratios.size and np.quantile(ratios, _MOST) > _IMAGINARY_RANGE:
        return -np.inf
    if doubles.size > 1 and not (parts % 1).any() and 0 < parts[0] <= _SMALL_INTEGER:
        return np.inf  # 1, 2, 3 are far more common than 0.0078125, 2, 32
    saved = _bits(doubles, (_SINGLE, _DOUBLE)) - _bits(parts[parts != 0], (_SINGLE,))
    if not (doubles % 1).any() and doubles[-1] < _LARGEST_COUNT and doubles[0] < _SMALL_COUNT:
        return min(saved, 0.0)  # counts, or row numbers
    if ratios.size >= _MANY and np.quantile(ratios, _MOST) < _IMAGINARY_RANGE / 2:
        return np.inf  # the low halves of so many doubles would be spread over all sizes
    return saved - _MARGIN_FOR_EACH * doubles.size - _MARGIN_FOR_IMAGINARY * bool(imaginary.any())


def _bits(values: np.ndarray, precisions: tuple[int, ...]) -> float:
    """The length of a description of positive numbers that are short or have these precisions."""
    mantissas, exponents = np.frexp(values)
    digits = np.ldexp(mantissas, _DOUBLE + 1).astype(np.int64)
    used = _DOUBLE - np.log2(digits & -digits)
    costs = used + _integer_bits(used)
    for precision in precisions:
        costs = np.where(used <= precision, np.minimum(costs, precision + 1), costs)
    centre = np.median(exponents)
    return float((costs + _integer_bits(exponents - centre)).sum() + _integer_bits(centre - 1))


def _integer_bits(integers: np.ndarray | np.floating) -> np.ndarray:
    return 2 * np.log2(1 + np.abs(integers))
