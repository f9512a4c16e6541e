"""Solvers for large sparse saddle-point systems [H Aᵀ; A −C] [x; y] = [f; g].

Importing this package imports neither petsc4py nor mpi4py; the plugins are in `saddlekit.petsc`.
"""

from saddlekit.api.diagnosis import Diagnosis, diagnose
from saddlekit.api.functions import estimate_smin, solve, solve_assembled
from saddlekit.api.solver import Solver
from saddlekit.errors import ConvergenceError, InputError, SaddleError, SetupError
from saddlekit.result import Estimate, Reason, Result

__all__ = [
    "ConvergenceError",
    "Diagnosis",
    "Estimate",
    "InputError",
    "Reason",
    "Result",
    "SaddleError",
    "SetupError",
    "Solver",
    "diagnose",
    "estimate_smin",
    "solve",
    "solve_assembled",
]
