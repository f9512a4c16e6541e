"""The inertia of a symmetric matrix from the pivots of its factors, checked against the matrix.

The pivots give the inertia of what was factorised, which rounding and shifts make a little
different. If refinement with those factors converges from any start, no matrix between the two is
singular, and so both have the same inertia. Zero eigenvalues are counted by factorising K + δI and
K − δI (Parlett, "The Symmetric Eigenvalue Problem", 1998, section 3.3).
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from saddlekit.linalg.comm import Array, Comm
from saddlekit.linalg.failures import SingularError
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Inverse, negative_pivots
from saddlekit.planning.probes import SMALL
from saddlekit.result import Inertia

ZERO = 1e-13  # an eigenvalue of the equilibrated K that rounding its entries could explain
RISK = 1e-4  # the chance that a random start hides an eigenvector
_MOST_STEPS = 12
_PIVOTED_SHIFTS = ZERO, 1e-11, 1e-9
_STATIC_SHIFTS = 1e-8, 1e-6, 1e-10, ZERO  # without pivoting, a shift δ costs log(1/δ) digits

Map = Callable[[Array], Array]


def refinement_converges(comm: Comm, K: Map, M: Map, start: Array, floor: float = ZERO) -> bool:
    """Whether e ← e − M K e takes a random `start` to nothing, which proves K regular.

    K is moved up and down by a tenth of `floor` in turn, so that no smaller eigenvalue passes.
    """
    e, size = start, comm.norm(start)
    aim = RISK * size / max(comm.sum(start.size), 1) ** 0.5
    for step in range(_MOST_STEPS):
        e = e - M(K(e) + (-1) ** step * floor / 10 * e)
        size, before = comm.norm(e), size
        if size <= aim or not size < before / 2:
            break
    return size <= aim


def sliced(K: Matrix, factorise: Callable[[Matrix], Inverse], pivoted: bool) -> Inertia | None:
    """The inertia of an equilibrated K; None if no factorisation is accurate enough to tell."""
    for shift in _PIVOTED_SHIFTS if pivoted else _STATIC_SHIFTS:
        with suppress(SingularError):
            if found := _between(K, factorise, shift):
                return found
    if (size := K.rows.total) > SMALL:
        return None
    values = K.comm.broadcast(np.linalg.eigvalsh(K.replicated()))
    positive, negative = int(np.sum(values > ZERO)), int(np.sum(values < -ZERO))
    return Inertia(positive, negative, size - positive - negative)


def _between(K: Matrix, factorise: Callable[[Matrix], Inverse], shift: float) -> Inertia | None:
    """The inertia, if the factors for ±`shift` hold and only zeros lie between the two."""
    size, converges = K.rows.total, partial(refinement_converges, K.comm, start=K.rows.noise(17))

    def factors(shift: float) -> tuple[Matrix, Map, int | None]:
        shifted = K.plus_diagonal(np.full(K.rows.size, shift))
        inverse = factorise(shifted)

        def solve(b: Array) -> Array:
            inverse(b, x := np.empty_like(b))
            return x

        return shifted, solve, negative_pivots(inverse)

    shifted, solve, negative = factors(shift)
    if negative is None:
        return None
    if converges(K.apply, solve):
        return Inertia(size - negative, negative, 0)
    if not converges(shifted.apply, solve, floor=0):
        return None
    only_zeros = shift <= ZERO or _reaches_null_vector(K, solve)
    shifted, solve, not_positive = factors(-shift)
    if not_positive is None or not converges(shifted.apply, solve, floor=0):
        return None
    zero = not_positive - negative
    return Inertia(size - not_positive, negative, zero) if only_zeros or not zero else None


def _reaches_null_vector(K: Matrix, solve: Map) -> bool:
    """Inverse iteration, which keeps every eigenvector whose eigenvalue is below the shift."""
    v = K.rows.noise(18)
    for _ in range(_MOST_STEPS // 2):
        v -= solve(K.apply(v))
        if K.comm.norm(K.apply(v)) < ZERO * K.comm.norm(v):
            return True
    return False
