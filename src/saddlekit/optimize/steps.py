"""The step to the posterior mean: (B + δI) p + Aᵀ dy = −(g + Aᵀy) and A p = −c, for δ = ρ/τ."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from saddlekit.errors import ConvergenceError, SetupError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.optimize.problem import Point, Problem
from saddlekit.optimize.quadratic import Curvature, Indefinite, Quadratic
from saddlekit.optimize.settings import Settings
from saddlekit.solver.shifting import Schedule

UNSOLVED = (ConvergenceError, SetupError)

_RESPONSE_RTOL = 1e-3
_LEAST_SCALE = 1e-10  # of a component in a weighted fit, relative to the largest


class Step(NamedTuple):
    """A direction p, the multipliers at its end, and pᵀB p without the prior's part."""

    p: Array
    y: Array
    curvature: float


class Steps:
    """Finds steps. The shift δ grows where the model is poor or not convex, like a trust region."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.comm, self.safeguard = problem, problem.comm, settings.safeguard
        inexact = {"rtol": 1e-6} if self.safeguard else {}  # the next step corrects this one
        self.system = Quadratic(
            problem.space.reader.backend.sibling(), inexact | {**settings.solver}
        )
        self.shift = self.prior = settings.rho / settings.tau
        self._schedule = Schedule()
        self.dependent = False  # the linearised constraints have contradicted each other
        self._least_inverse_norm = 1e9  # the least ‖A⁺‖ seen, roughly
        self._noise_factor = 0.3  # see `noise`; it falls if it slows the steps
        self.check_convexity = False  # negative curvature was met lately

    def propose(self, point: Point, y: Array, B: Curvature, rtol: float) -> Step:
        """The posterior mean, under a prior that makes the model convex if safeguards are on."""
        for _ in range(60):
            try:
                return self._allowing_dependence(lambda: self._solve(point, y, B, rtol))
            except Indefinite as found:
                if not self.safeguard:
                    raise
                self.check_convexity = True
                # The direction that was found shows how much is lacking at least.
                self.shift = max(self._raised(B), 2 * (self.shift - found.curvature))
            except UNSOLVED:
                if not self.safeguard or self.shift > 1e4 * (B.size() + self.prior):
                    raise
                self.shift = self._raised(B)
        raise SetupError("no prior makes the model convex")

    def adapt(self, step: Step, length: float) -> None:
        """Raise the shift after a short step, and lower it after a full one that it limited."""
        square = self.comm.dot(step.p, step.p)
        if length < 0.1 and square:
            self.shift += 0.1 * (abs(step.curvature) / square + self.shift) / length
        elif self.shift > self.prior:
            self.shift = max(self.shift / (10 if length >= 1 else 2), self.prior)
        elif length >= 1 and self.shift * square > 0.01 * abs(step.curvature):
            self.shift /= 10

    def multipliers(self, point: Point, check_rank: bool = True) -> Array:
        """The y that minimises ‖g + Aᵀy‖, the shortest if the constraints are dependent.

        With `check_rank`, one more solve looks for a loss of rank.
        """

        def least_squares() -> Array:
            identity = self.problem.space.products().shifted(1.0)
            self.system.load(identity, point.A, self.noise(identity, point))
            return self._tangent(-point.g, 0.0)[1]

        def checked() -> Array:
            y = least_squares()
            if self.dependent or not check_rank or not self._is_losing_rank(point):
                return y
            self.dependent = True
            return least_squares()

        return self._allowing_dependence(checked)

    def weighted_multipliers(self, point: Point, y: Array, scales: Array) -> Array:
        """The multipliers near y that minimise ‖(g + Aᵀy) / scales‖."""
        if not self.problem.rows.total:
            return y
        variances = np.maximum(scales / (self.comm.max(scales) or 1), _LEAST_SCALE) ** 2
        B = self.problem.space.products().shifted(variances)
        self.system.load(B, point.A, self.noise(B, point))
        return y + self._tangent(-point.residual(y), 0.0)[1]

    def is_minimum(self, point: Point, B: Curvature, slack: float = 1e-12) -> bool:
        """See `Quadratic.is_convex`."""
        convex = lambda: self.system.is_convex(B, point.A, self.noise(B, point), slack)
        return self._allowing_dependence(convex)

    def response(self, point: Point, B: Curvature, force: Array) -> Array:
        """How far a change `force` in the gradient moves the minimiser. May raise `Indefinite`."""
        self.system.load(B, point.A, self.noise(B, point), iterate=True)
        return self._tangent(force, _RESPONSE_RTOL)[0]

    def correction(self, c: Array) -> Array:
        """The least move that removes a violation c, under the last linearisation."""
        return self.system.solve(None, -c, 1e-4)[0]

    def noise(self, B: Curvature, point: Point) -> Matrix:
        """The covariance of the constraints as observations: zero, unless they are dependent.

        At a distance d from dependent constraints, A has spurious singular values of size d.
        A variance of size √d hides them, as in stabilised SQP (S. J. Wright, 1998).
        """
        if not self.dependent:
            return Matrix.zeros(point.A.rows, point.A.rows)
        norms = np.where(point.norms, point.norms, 1)
        distance = self.comm.max(np.abs(point.c) / norms) / (1 + self.comm.max(np.abs(point.x)))
        level = (
            max(self._noise_factor * min(distance, 1) ** 0.5, 1e-9)
            if self.problem.nonlinear
            else 1e-9
        )
        return Matrix.from_diagonal(level * norms**2 / (B.size() or 1), point.A.rows)

    def _raised(self, B: Curvature) -> float:
        """The next shift of inertia correction. `adapt` has lowered the last one already."""
        self._schedule.last = self.shift
        return self._schedule.raised(self.shift, B.size() or 1.0)

    def _is_losing_rank(self, point: Point) -> bool:
        """Whether ‖A⁺‖ has grown much. Constraints may be dependent only where they hold."""
        growth = self.comm.norm(self.correction(point.norms * point.A.rows.noise(6)))
        self._least_inverse_norm = min(self._least_inverse_norm, growth)
        return growth > 1e3 * self._least_inverse_norm

    def _allowing_dependence[T](self, work: Callable[[], T]) -> T:
        """Do `work`. If its system has no solution, repeat it with regularised constraints."""
        try:
            return work()
        except UNSOLVED:
            if self.dependent or not self.problem.rows.total:
                raise
        self.dependent = True
        return work()

    def _solve(self, point: Point, y: Array, B: Curvature, rtol: float) -> Step:
        comm, system, A, r = self.comm, self.system, point.A, point.residual(y)
        shifted = B.shifted(self.shift)
        checked = self.safeguard and not B.products  # CG checks a matrix-free B as it goes
        if checked and self.check_convexity:
            self.is_minimum(point, shifted)
            self.check_convexity = self.shift > self.prior
        system.load(shifted, A, self.noise(shifted, point))
        if self.dependent:  # normal and tangent steps apart, or an inconsistent c inflates dy
            p = system.solve(None, -point.c, rtol)[0]
            slow = comm.norm(point.c + A.apply(p)) > 0.3 * comm.norm(point.c)
            self._noise_factor = (
                self._noise_factor / 10 if slow else min(2 * self._noise_factor, 0.3)
            )
            tangent, dy = self._tangent(-r - shifted(p), rtol)
            p += tangent
        else:
            p, dy = system.solve(-r, -point.c, rtol)
        if checked and comm.any(B.deficit()):
            tangent = self._tangent(-r, rtol)[0] if point.violation else p
            length, curvature = comm.norm(tangent), comm.dot(tangent, shifted(tangent))
            if curvature < 0 and length > 1e-6 * comm.norm(p):
                raise Indefinite(tangent / length, curvature / length**2)
        return Step(p, y + dy, comm.dot(p, B(p)))

    def _tangent(self, f: Array, rtol: float) -> tuple[Array, Array]:
        """K⁻¹ [f; 0], with two refinements that take the constraints' noise out again."""
        x, y = self.system.solve(f, None, rtol)
        for _ in range(2 * self.dependent):
            x, dy = self.system.solve(f - self.system.A.apply_transpose(y), None, rtol)
            y = y + dy
        return x, y
