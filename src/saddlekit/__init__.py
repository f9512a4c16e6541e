"""Solvers for large sparse saddle-point systems [H Aᵀ; A −C] [x; y] = [f; g].

Importing this package imports neither petsc4py nor mpi4py; the plugins are in `saddlekit.petsc`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from saddlekit.api.diagnosis import Diagnosis, diagnose
from saddlekit.api.functions import estimate_smin, solve, solve_assembled
from saddlekit.api.solver import Solver
from saddlekit.errors import ConvergenceError, InputError, SaddleError, SetupError
from saddlekit.result import Estimate, Inertia, Reason, Result, Shifts

if TYPE_CHECKING:
    from saddlekit.optimize import Gaussian, LinearEquality, minimize

__all__ = [
    "ConvergenceError",
    "Diagnosis",
    "Estimate",
    "Gaussian",
    "Inertia",
    "InputError",
    "LinearEquality",
    "Reason",
    "Result",
    "SaddleError",
    "SetupError",
    "Shifts",
    "Solver",
    "diagnose",
    "estimate_smin",
    "minimize",
    "solve",
    "solve_assembled",
]


def __getattr__(name: str) -> Any:
    """Load the optimiser on first use, since it brings scipy.optimize with it."""
    if name in __all__:
        return getattr(import_module("saddlekit.optimize"), name)
    raise AttributeError(f"module 'saddlekit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
