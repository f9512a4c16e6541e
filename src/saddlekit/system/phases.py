"""What takes the place of signs in a complex K: the directions that its entries share."""

import cmath
import math

import numpy as np

from saddlekit.linalg.comm import Array, Comm
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.parts import is_complex

_NEAR = 0.2  # radians from an axis, within which a turn would gain little and round the entries
_ROUNDING = 1e-14


def axis(comm: Comm, values: Array, agreement: float = 1e-8) -> complex:
    """The mean line through 0 on which the values lie, as the direction of most of them.

    It is the real axis unless the mean of their squared directions has the modulus `agreement`.
    """
    directions = np.sign(values)
    squares, total, count = comm.sum(
        np.array([directions @ directions, directions.sum(), np.count_nonzero(values)], complex)
    )
    line = np.sqrt(squares / abs(squares)) if abs(squares) > agreement * count.real else 1 + 0j
    return complex(-line if (total / line).real < 0 else line)


def right_angle(direction: complex) -> complex:
    """The nearest power of i."""
    return (1 + 0j, 1j, -1 + 0j, -1j)[round(2 * cmath.phase(direction) / math.pi) % 4]


def sector(comm: Comm, diagonal: Array, real: complex = 1) -> tuple[complex, complex]:
    """A turn and a weight for H = `real` (±H_r ± i H_i), from its diagonal.

    The turn puts the diagonal near the positive reals. The real part of weight · turn · H is a
    multiple of H_r + H_i. The weight is 0 if the diagonal shows only one of the two.
    """
    direction = axis(comm, diagonal)
    edge = real * right_angle(direction / real)
    angle = cmath.phase(direction / edge)
    turned = angle if abs(angle) > _NEAR else 0.0
    weight = complex(1, -math.tan(math.copysign(math.pi / 4, angle) - turned))
    return (edge * cmath.rect(1, turned)).conjugate(), weight if abs(angle) > _ROUNDING else 0j


def signed_sizes(values: Array, direction: complex) -> Array:
    """The moduli, negated for the values that point away from `direction`."""
    return np.where((values * direction.conjugate()).real < 0, -1, 1) * np.abs(values)


def real_stand_in(K: Matrix) -> Matrix:
    """A real matrix with the sizes of a square K, and signs that no common factor of K changes."""
    if not is_complex(K):
        return K
    direction = axis(K.comm, K.diagonal)
    return K.mapped(lambda values: signed_sizes(values, direction))
