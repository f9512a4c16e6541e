"""The options of `minimize`."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from saddlekit.errors import InputError
from saddlekit.options import Options


@dataclass(frozen=True)
class Settings:
    """Checked options; None leaves a choice to saddlekit."""

    curvature: str
    gtol: float  # on the largest entry of the Lagrangian's gradient
    ctol: float = 1e-8  # on the largest violation of a constraint
    trace_tol: float | None = None  # on tr P
    maxiter: int = 1000
    tau: float = 1e6  # the prior variance
    rho: float = 1.0  # a gradient's noise has the covariance ρB
    alpha: float | None = None  # B = I/α, or is so at first
    memory: int | None = None  # pairs that BFGS keeps
    safeguard: bool = True
    disp: bool = False
    solver: Mapping[str, Any] = field(default_factory=dict)  # options of the `Solver`

    def __post_init__(self) -> None:
        positive, limit = (lambda v: 0 < v < math.inf), (lambda v: v >= 0)
        for names, admits, domain in (
            (("gtol", "ctol", "trace_tol"), limit, "a number >= 0"),
            (("tau",), lambda v: v > 0, "a positive number, or inf"),
            (("rho", "alpha"), positive, "a positive number"),
            (("maxiter",), lambda v: v >= 0 and v % 1 == 0, "an integer >= 0"),
            (("memory",), lambda v: isinstance(v, int) and v > 0, "an integer >= 1"),
            (("safeguard",), lambda v: v in (0, 1), "True or False"),
        ):
            for name in names:
                value = getattr(self, name)
                if value is not None and not (isinstance(value, numbers.Real) and admits(value)):
                    raise InputError(f"option {name} is {value!r}; it takes {domain}")
        if self.curvature not in ("gradient", "newton", "bfgs"):
            raise InputError(f"curvature is {self.curvature!r}; it takes gradient, newton or bfgs")
        Options.from_keywords(self.solver)
