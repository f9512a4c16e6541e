"""Kinds that were held out until ``race.py --suite unseen`` first measured them, in two batches.

The manual reports those first figures. A kind that has been measured can no longer test anything
unseen, so a new test needs a new batch. The tests only check that each is well posed, with scipy.
"""

from wide.draw import drawn
from wide.system import System
from wide.unseen import first, second

SIZES = first.SIZES | second.SIZES


def build(name: str, size: float, seed: int = 0, **fixed: object) -> System:
    """Draw a system of one of these kinds with about ``size`` unknowns."""
    if name not in SIZES:
        raise ValueError(f"unknown kind {name!r}; choose from {', '.join(SIZES)}")
    return drawn(getattr(first if name in first.SIZES else second, name), size, seed, fixed)
