"""Telling a null vector of K from an error that a poor preconditioner cannot remove."""

from typing import NamedTuple

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.solver.correction import Corrector
from saddlekit.system.negligible import NOISE
from saddlekit.system.system import System

_SUPPORT = 1e-8  # the smallest entry of a null vector that counts, relative to its largest
_CANCELLED = 1e-5  # a sum has cancelled if it is below this share of its terms
_NEARLY_NULL = 1e-4  # the largest equilibrated ‖K v‖ / ‖v‖ that is worth improving


class NullVector(NamedTuple):
    """The unknowns that a null vector moves, and whether it is null under any scaling."""

    support: Array
    certain: bool


def null_vector_in(corrector: Corrector, v: Array) -> NullVector | None:
    """The null vector that makes up most of `v`, if any. The rest is removed by solving for it."""
    system, comm, right = corrector.system, corrector.system.comm, corrector.system.scaling.right
    v = v / comm.norm(v / right)
    for _ in range(5):
        image = system.extended_product(v).astype(float)
        defect, size = comm.norm(system.weights * image), comm.norm(v / right)
        if not (size > 0.1 and defect < _NEARLY_NULL):
            return None
        if defect <= 30 * system.product_noise * size:
            support = np.abs(v / right) > _SUPPORT * comm.max(np.abs(v / right))
            if system.scaling.natural:
                return NullVector(support, certain=True)
            certain, likely = _cancellation(system, v * support)
            in_x = comm.any(system.blocks.parts(support)[0])
            likely = likely or (not in_x and _is_dependence(system, v))
            return NullVector(support, certain) if likely else None
        v = v - corrector.solve(image, _NEARLY_NULL, max_it=50)
    return None


def _cancellation(system: System, v: Array) -> tuple[bool, bool]:
    """Whether K v is small against |K| |v| in every row; and in every row but the faint ones.

    The first holds in any units or in none. A faint row meets v through assembly noise alone, and
    so has nothing to cancel.
    """
    blocks, comm = system.blocks, system.comm
    terms, own = blocks.magnitude(v), np.abs(blocks.diagonal * v)
    if comm.any((own > 0) & (own < _SUPPORT * terms)):  # a pivot that was lost, and not cancelled
        return False, False
    left = np.abs(blocks.apply(v)) > _CANCELLED * terms
    couplings = blocks.magnitude(np.ones(v.size)) - np.abs(blocks.diagonal)
    faint = (terms < NOISE * couplings * comm.max(np.abs(v))) & (v == 0) & ~system.scaling.penalised
    return not comm.any(left), not comm.any(left & ~faint)


def _is_dependence(system: System, v: Array) -> bool:
    """Whether the y in `v` combines constraints to zero, but for penalised boundary unknowns.

    Multipliers that a barrier cuts off from the others also look null after equilibration. They
    fail this test, which is in the caller's units.
    """
    blocks, y = system.blocks, system.blocks.parts(v)[1]
    free = ~(blocks.parts(system.scaling.penalised)[0] & (blocks.H.lengths > 1))
    left, terms = blocks.B.apply(y)[free], abs(blocks.B).apply(np.abs(y))[free]
    return blocks.comm.norm(left) <= _CANCELLED * blocks.comm.norm(terms)
