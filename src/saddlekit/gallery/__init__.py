"""Saddle-point systems of any size, for tests, examples and benchmarks.

scikit-fem is imported when a finite-element family is built, and petsc4py when a
problem is distributed. Every system is nonsingular.
"""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

from saddlekit.errors import InputError
from saddlekit.gallery.algebraic import cont, cvxqp, model
from saddlekit.gallery.problem import Problem
from saddlekit.gallery.staggered import stokes_mac, stokes_mac_petsc

__all__ = ["FAMILIES", "Problem", "build", "model", "stokes_mac_petsc"]


def _deferred(module: str, function: str, **defaults: float) -> Callable[..., Problem]:
    """Return a builder that imports its module, and with it scikit-fem, when it is called."""

    def builder(size: int, seed: int = 0, **coefficients: float) -> Problem:
        family = getattr(import_module(f"{__name__}.{module}"), function)
        problem: Problem = family(size, seed, **(defaults | coefficients))
        return problem

    return builder


FAMILIES: dict[str, Callable[..., Problem]] = {
    "stokes2d": _deferred("flow", "stokes", dim=2),
    "stokes3d": _deferred("flow", "stokes", dim=3),
    "sinkers2d": _deferred("flow", "sinkers", dim=2, contrast=1e6),
    "sinkers3d": _deferred("flow", "sinkers", dim=3, contrast=1e4),
    "darcy2d": _deferred("fields", "darcy", dim=2),
    "darcy3d": _deferred("fields", "darcy", dim=3),
    "tied3d": _deferred("fields", "tied"),
    "magnetostatics3d": _deferred("fields", "magnetostatics"),
    "control2d": _deferred("fields", "control", dim=2),
    "control3d": _deferred("fields", "control", dim=3),
    "cvxqp": cvxqp,
    "cont": cont,
    "oseen2d": _deferred("flow", "oseen"),
    "stabilised2d": _deferred("flow", "stabilised"),
    "stokes_mac": stokes_mac,
    "harmonic_stokes3d": _deferred("flow", "harmonic", dim=3),
    "eddy3d": _deferred("fields", "eddy"),
}


def build(name: str, size: int, seed: int = 0, **coefficients: Any) -> Problem:
    """Build the member of a family in `FAMILIES` that has about ``size`` unknowns.

    Parameters
    ----------
    name : str
        A key of `FAMILIES`.
    size : int
        About how many unknowns there should be.
    seed : int
        Draws the mesh's jitter, the coefficients and the loads.
    **coefficients
        Passed to the family's builder: ``contrast``, ``sigma``, ``beta``, ``spread``, ``jitter``
        and so on.

    Returns
    -------
    Problem

    Raises
    ------
    InputError
        If there is no such family, or the size is not positive.
    """
    if name not in FAMILIES:
        raise InputError(f"unknown family {name!r}; choose from {', '.join(FAMILIES)}")
    if not size >= 1:
        raise InputError(f"size is a number of unknowns and must be positive, not {size}")
    return replace(FAMILIES[name](size, seed, **coefficients), name=name)
