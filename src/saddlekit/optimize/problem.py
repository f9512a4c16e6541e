"""The caller's functions, as functions of this rank's arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.optimize import LinearConstraint, NonlinearConstraint

from saddlekit.api.arrays import real_array
from saddlekit.api.operands import Reader
from saddlekit.backends.comm import Array, Layout
from saddlekit.backends.matrix import Matrix
from saddlekit.errors import InputError
from saddlekit.optimize import differences
from saddlekit.optimize.quadratic import Curvature

_EQUALITIES = "saddlekit.minimize takes equality constraints only"


@dataclass(frozen=True)
class LinearEquality:
    """The constraint A x = b. Unlike scipy's `LinearConstraint` it also takes a Mat and a Vec."""

    A: Any
    b: Any = 0.0


class Space:
    """Passes vectors to the caller's functions, and reads what they return."""

    def __init__(self, reader: Reader, x0: Any) -> None:
        self.reader, self.comm = reader, reader.comm
        self.layout = self.layout_of(x0, "x0")
        if not self.layout.total:
            raise InputError("x0 is empty")
        self.x0 = reader.vector(x0, self.layout, "x0")

    def layout_of(self, values: Any, name: str) -> Layout:
        """The layout of one of the caller's vectors."""
        with self.comm.together():
            size = self.reader.array(values, name).size
        return Layout(self.comm, size)

    def lend(self, x: Array) -> Any:
        """A copy of the caller's kind, which they are free to change."""
        return self.reader.wrap(x.copy())

    def vector(self, values: Any, layout: Layout, name: str) -> Array:
        """A copy of a returned vector, which need not be finite."""
        with self.comm.together():
            array = self.reader.array(values, name)
            if array.size != layout.size:
                raise InputError(f"{name} has {array.size} entries; {layout.size} are needed")
        return array.astype(float).ravel()

    def curvature(self, B: Any, name: str) -> Curvature:
        """A returned Hessian, with entries or without."""
        x = self.layout
        if not self.reader.is_matrix_free(B):
            return Curvature(self.reader.matrix(B, name, x, x))
        operator = self.reader.operator(B, x, name)[0]

        def product(v: Array) -> Array:
            out = np.empty(v.size)
            operator(v, out)
            return out

        return self.products(product)

    def products(self, *products: Callable[[Array], Array]) -> Curvature:
        """The sum of these matrix-free terms."""
        return Curvature(Matrix.zeros(self.layout, self.layout), products)

    def derivative(self, gradient: Callable[[Array], Array], x: Array, rough: bool) -> Curvature:
        """A Hessian by differences of a gradient, which is `rough` if it comes from differences."""
        step = differences.EPS**0.25 if rough else differences.STEP
        return self.products(partial(differences.directional, self.comm, gradient, x, step=step))

    def is_missing(self, jac: Any, name: str) -> bool:
        """Whether a first derivative is left to differences."""
        if callable(jac):
            return False
        if not (jac is None or jac is False or str(jac) in ("2-point", "3-point", "cs")):
            raise InputError(f"{name} is {jac!r}, and should be a function")
        if self.comm.size > 1:
            raise InputError(f"on several ranks {name} must be given")
        return True


class Objective:
    """f and its derivatives, with counts of their evaluations."""

    def __init__(
        self, space: Space, fun: Any, args: tuple[Any, ...], jac: Any, hess: Any, hessp: Any
    ) -> None:
        if not callable(fun):
            raise InputError(f"fun is {type(fun).__name__}, and should be a function")
        self.space, self._args = space, args
        self._fun, self._jac, self._hess, self._hessp = fun, jac, hess, hessp
        self.rough = jac is not True and space.is_missing(jac, "jac")
        self.nfev = self.njev = self.nhev = 0
        self._last: tuple[Any, Any] = None, None  # with jac=True: an x, and its gradient

    def value(self, x: Array) -> float:
        """f(x), the same on every rank."""
        self.nfev += 1
        comm, value = self.space.comm, self._fun(self.space.lend(x), *self._args)
        with comm.together():
            if self._jac is True:
                if not isinstance(value, tuple | list) or len(value) != 2:
                    raise InputError("with jac=True, fun must return the value and the gradient")
                value, self._last = value[0], (x, value[1])
            if isinstance(value, tuple) or (value := real_array(value, "fun(x)")).size != 1:
                raise InputError("fun must return one number, unless jac=True")
        return float(comm.allgather(value.item())[0])

    def gradient(self, x: Array) -> Array:
        """∇f(x)."""
        self.njev += 1
        space = self.space
        if self.rough:
            return differences.jacobian(lambda u: np.array([self.value(u)]), x).toarray()[0]
        if self._jac is not True:
            return space.vector(self._jac(space.lend(x), *self._args), space.layout, "jac(x)")
        if self._last[0] is not x:
            self.value(x)
        return space.vector(self._last[1], space.layout, "the gradient from fun")

    def hessian(self, x: Array) -> Curvature:
        """∇²f(x)."""
        space = self.space
        if callable(self._hess):
            self.nhev += 1
            return space.curvature(self._hess(space.lend(x), *self._args), "hess(x)")
        if self._hessp is None:
            return space.derivative(self.gradient, x, self.rough)

        def product(v: Array) -> Array:
            self.nhev += 1
            image = self._hessp(space.lend(x), space.lend(v), *self._args)
            return space.reader.vector(image, space.layout, "hessp(x, p)")

        return space.products(product)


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

    def jacobian(self, x: Array) -> Matrix:
        """c′(x)."""
        if self.matrix is not None:
            return self.matrix
        space = self.space
        J = differences.jacobian(self.value, x) if self.rough else None
        J = self._jac(space.lend(x), *self._args) if J is None else J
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


class Problem:
    """min f(x) subject to c(x) = 0, with the Lagrangian f + yᵀc."""

    def __init__(self, objective: Objective, constraints: Any) -> None:
        self.objective, self.space = objective, objective.space
        self.comm = self.space.comm
        if not isinstance(constraints, list | tuple):
            constraints = [] if constraints is None else [constraints]
        self.groups = [
            Constraint(self.space, given, f"constraints[{i}]")
            for i, given in enumerate(constraints)
        ]
        self.rows = Layout(self.comm, sum(group.rows.size for group in self.groups))
        self.nonlinear = any(group.matrix is None for group in self.groups)
        self.rough = objective.rough or any(group.rough for group in self.groups)

    def split(self, y: Array) -> list[Array]:
        """The part of y that belongs to each group."""
        return np.split(y, np.cumsum([group.rows.size for group in self.groups], dtype=int))[:-1]

    def jacobian(self, x: Array) -> Matrix:
        """The Jacobian of all the constraints."""
        parts = [group.jacobian(x) for group in self.groups]
        if len(parts) > 1:
            return Matrix.stack([[part] for part in parts])
        return parts[0] if parts else Matrix.zeros(self.rows, self.space.layout)

    def hessian(self, x: Array, y: Array) -> Curvature:
        """The Hessian of the Lagrangian."""
        parts = zip(self.groups, self.split(y), strict=True)
        return sum((group.hessian(x, v) for group, v in parts), self.objective.hessian(x))


class Point:
    """The problem at one x. Derivatives are evaluated when they are first needed."""

    def __init__(self, problem: Problem, x: Array) -> None:
        self.problem, self.x = problem, x
        self.f = problem.objective.value(x)
        self.c = np.concatenate([np.empty(0), *(group.value(x) for group in problem.groups)])
        self.violation = problem.comm.max(np.abs(self.c))
        self.is_finite = bool(np.isfinite(self.f + self.violation))

    @cached_property
    def g(self) -> Array:
        """The gradient of f."""
        space = self.problem.space
        return space.reader.vector(self.problem.objective.gradient(self.x), space.layout, "jac(x)")

    @cached_property
    def A(self) -> Matrix:
        """The Jacobian of c."""
        return self.problem.jacobian(self.x)

    @cached_property
    def norms(self) -> Array:
        """The length of each constraint's gradient."""
        return np.sqrt(self.A.squared().apply(np.ones(self.x.size)))

    def is_smooth(self) -> bool:
        """Whether the values and the first derivatives are finite."""
        try:
            return self.is_finite and self.g is not None and self.A is not None
        except InputError:  # their shapes were checked at x0
            return False

    def residual(self, y: Array) -> Array:
        """The gradient of the Lagrangian."""
        return self.g + self.A.apply_transpose(y)
