"""Factors of K under other scalings, for when the equilibration has guessed wrong.

With barriers, penalties or noise on diag(H), K alone does not tell which entries are small. A
wrong guess spoils the pivots, or makes a regular K look singular.
"""

from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from saddlekit.errors import SetupError
from saddlekit.linalg.seam import Operator
from saddlekit.solver.fallback import FallbackSequence
from saddlekit.system.modes import orthonormal
from saddlekit.system.scaling import Scaling, other_scalings
from saddlekit.system.system import System

_SHIFT = 1e-13  # of an equilibrated K that may be singular: just above a zero pivot's rounding


class Factorisation(NamedTuple):
    """An inverse of the caller's K, and the system in whose weights to judge its answers."""

    description: str
    system: System
    inverse: Operator


def other_factorisations(sequence: FallbackSequence) -> Iterator[Factorisation]:
    """Those that can be had, one at a time; all but the likeliest only if they are cheap."""
    system = sequence.system
    scalings = other_scalings(system.blocks, system.scaling, system.symmetric)
    others = [_with_scaling(system, scaling) for scaling in scalings]
    first = 0 if system.scaling.natural else 1  # the scalings that are worth trying at any cost
    trials = [(other, other, 0.0) for other in others[:first]] + [(_as_given(system), system, 0.0)]
    if sequence.is_cheap_to_factorise():
        trials += [(other, other, 0.0) for other in others[first:]]
        trials += [(other, other, _SHIFT) for other in others]
    for factorised, judge, shift in trials:
        twin = copy(sequence)
        twin.system = factorised
        with suppress(SetupError):
            inverse = factorised.preconditioner(twin.shifted_inverse(shift))
            yield Factorisation(factorised.scaling.description, judge, inverse)
            del inverse


def _with_scaling(system: System, scaling: Scaling) -> System:
    ratio = system.scaling.left / scaling.left
    left_modes = orthonormal(system.comm, (mode * ratio for mode in system.left_modes))
    return replace(system, scaling=scaling, left_modes=left_modes)


def _as_given(system: System) -> System:
    """The caller's K with all its entries, in its own signs and units."""
    ones = np.ones(system.blocks.size)
    return replace(
        system,
        blocks=system.source.blocks,
        scaling=system.scaling._replace(left=ones, right=ones, description="as it was given"),
        symmetric=system.symmetric and system.factors is None and system.lift is None,
        factors=None,
        lift=None,
    )
