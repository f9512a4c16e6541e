"""The forms in which equality constraints may be given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint

from saddlekit.errors import InputError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.optimize.objective import Space
from saddlekit.optimize.quadratic import Curvature

_EQUALITIES = "saddlekit.minimize takes equality constraints only"


@dataclass(frozen=True)
class LinearEquality:
    """The constraint A x = b. Unlike scipy's `LinearConstraint` it also takes a Mat and a Vec."""

    A: Any
    b: Any = 0.0


class Constraint:
    """One group of equalities c(x) = 0, from any of the forms that scipy takes."""

    def __init__(self, space: Space, given: Any, name: str) -> None:
        self.space, self.name, self._args = space, name, ()
        self.matrix: Matrix | None = None  # of a linear constraint
        self.rough = False
        if isinstance(given, Mapping):
            if str(given.get("type")).lower() != "eq":
                raise InputError(f"{name} has type {given.get('type')!r}; {_EQUALITIES} ('eq')")
            self._args = tuple(given.get("args", ()))
            self._read(*map(given.get, ("fun", "jac", "hess")))
            bounds = (0.0, 0.0)
        elif isinstance(given, NonlinearConstraint):
            self._read(given.fun, given.jac, given.hess)
            bounds = given.lb, given.ub
        elif isinstance(given, LinearConstraint | LinearEquality):
            self.matrix = space.reader.matrix(given.A, f"{name}.A", None, space.layout)
            self.rows = self.matrix.rows
            bounds = (given.b,) * 2 if isinstance(given, LinearEquality) else (given.lb, given.ub)
        else:
            raise InputError(
                f"{name} is {type(given).__name__}, and should be a LinearConstraint, "
                "a NonlinearConstraint, a LinearEquality or a dict"
            )
        self.target, upper = map(self._bound, bounds)
        if space.comm.any(~np.isfinite(self.target) | (self.target != upper)):
            raise InputError(f"{name} needs finite lb = ub: {_EQUALITIES}, and no inequality")

    def value(self, x: Array) -> Array:
        """c(x)."""
        if self.matrix is not None:
            return self.matrix.apply(x) - self.target
        values = self._fun(self.space.lend(x), *self._args)
        return self.space.vector(values, self.rows, f"{self.name}.fun(x)") - self.target

    def weighted(self, x: Array, y: Array) -> float:
        """yᵀc(x)."""
        return self.space.comm.dot(y, self.value(x))

    def jacobian(self, x: Array) -> Matrix:
        """c′(x)."""
        if self.matrix is not None:
            return self.matrix
        space = self.space
        J = space.differences.jacobian(self.value, x) if self.rough else None
        J = self._jac(space.lend(x), *self._args) if J is None else J
        if space.reader.is_matrix_free(J):
            raise InputError(f"{self.name}.jac(x) is matrix-free, and should have entries")
        return space.reader.matrix(J, f"{self.name}.jac(x)", self.rows, space.layout)

    def hessian(self, x: Array, y: Array) -> Curvature:
        """Σ yᵢ ∇²cᵢ(x)."""
        space = self.space
        if self.matrix is not None:
            return space.products()
        if not callable(self._hess):
            return space.derivative(lambda u: self.jacobian(u).apply_transpose(y), x, self.rough)
        B = self._hess(space.lend(x), space.lend(y), *self._args)
        return space.curvature(B, f"{self.name}.hess(x, v)")

    def _read(self, fun: Any, jac: Any, hess: Any) -> None:
        space = self.space
        if not callable(fun):
            raise InputError(f"{self.name} needs a function as fun")
        self._fun, self._jac, self._hess = fun, jac, hess
        self.rough = space.is_missing(jac, f"{self.name}.jac")
        self.rows = space.layout_of(fun(space.lend(space.x0), *self._args), f"{self.name}.fun(x)")

    def _bound(self, bound: Any) -> Array:
        name = f"the right-hand side of {self.name}"
        if not hasattr(bound, "array_r") and np.size(bound) == 1:
            bound = np.full(self.rows.size, np.ravel(bound)[0])
        return self.space.vector(bound, self.rows, name)
