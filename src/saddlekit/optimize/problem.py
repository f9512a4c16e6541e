"""The whole problem, and its values at one point."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from saddlekit.errors import InputError
from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.optimize.constraints import Constraint
from saddlekit.optimize.objective import Objective
from saddlekit.optimize.quadratic import Curvature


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

    def differenced(self, y: Array) -> list[Callable[[Array], float]]:
        """The terms of the Lagrangian whose gradients come from differences."""
        parts = zip(self.groups, self.split(y), strict=True)
        terms = [partial(group.weighted, y=v) for group, v in parts if group.rough]
        return [*terms, self.objective.value] if self.objective.rough else [*terms]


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
