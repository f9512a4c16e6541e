"""The iteration, and the tests that end it."""

from collections.abc import Callable

import numpy as np

from saddlekit.errors import InputError, SaddleError
from saddlekit.linalg.comm import Array
from saddlekit.optimize.gaussian import Gaussian, Information
from saddlekit.optimize.models import MODELS, Model
from saddlekit.optimize.optimality import Optimality
from saddlekit.optimize.problem import Point, Problem
from saddlekit.optimize.quadratic import Curvature, Indefinite
from saddlekit.optimize.search import Search
from saddlekit.optimize.settings import Settings
from saddlekit.optimize.status import Status
from saddlekit.optimize.steps import UNSOLVED, Steps

Outcome = tuple[Status, str]

_STAGNATION = 20  # steps without progress that end the iteration
_EARLY_CHECKS = 2, 6  # steps without progress after which rounding is looked at as the cause
_PROGRESS = 0.1, 0.1, 1e-13  # the relative falls of optimality, violation and f that count
_SHORT = 0.1  # a fraction of a step
_SHORTFALL = 1e-8  # the product of a run of short, infeasible steps at which they are given up
_REFITS = 8  # times that the iteration may go on with new steps for its differences
_RESCUES = 20  # Newton steps that may be taken where the iteration has stagnated
_SHORT_STEPS = 30  # feasible steps of BFGS in a narrowed trust region after which Newton takes over
_NO_PROGRESS = "no step makes progress; are the derivatives right, and f smooth?"


class Descent:
    """Sequential quadratic programming, in which every step is a posterior mean."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings, self.comm = problem, settings, problem.comm
        self.point = point = Point(problem, problem.space.x0)
        if not point.is_finite:
            what = "a constraint" if np.isfinite(point.f) else f"fun(x0) = {point.f}"
            raise InputError(f"{what} is not finite at x0")
        self.y, self.nit = np.zeros(problem.rows.size), 0
        self.model: Model = MODELS[settings.curvature](point, settings)
        self.steps = Steps(problem, settings)
        self.search = Search(self.steps, point, settings.ctol)
        self._first_optimality, self._first_f = self.optimality, point.f
        self._best, self._idle = np.full(3, np.inf), 0
        self._shortfall = 1.0  # the product of the lengths in a run of short, infeasible steps
        self._curvature: Curvature | None = None
        self._refits = self._rescues = self._short_steps = 0
        self._errors = np.zeros(point.x.size)  # of a gradient from differences, when last measured

    @property
    def optimality(self) -> float:
        """The largest entry of g + Aᵀy."""
        return self.comm.max(np.abs(self.point.residual(self.y)))

    @property
    def curvature(self) -> Curvature:
        """The model's B at the present point."""
        if self._curvature is None:
            self._curvature = self.model.at(self.point, self.y)
        return self._curvature

    def belief(self) -> Gaussian:
        """N(x, P) with P⁻¹ = I/τ + B/ρ, under the linearised constraints."""
        settings, A = self.settings, self.point.A
        B = self.curvature.shifted(settings.rho / settings.tau)
        information = Information(B, A, self.steps.noise(B, self.point), settings.rho)
        reader = self.problem.space.reader
        return Gaussian.from_information(reader, self.point.x, information, settings.solver)

    def run(self, stops: Callable[[], bool]) -> Outcome:
        """Iterate to the end; `stops` is asked after every step."""
        try:
            if self.problem.nonlinear:
                self._move(self.point, self.steps.multipliers(self.point, check_rank=False))
            while not (outcome := self._iterate()):
                self.nit += 1
                if stops():
                    return Status.CALLBACK, "the callback asked to stop"
            return outcome
        except Indefinite as error:
            return Status.STALLED, f"a plain step needs a convex model, but {error}"
        except UNSOLVED as error:
            return Status.STALLED, f"no step could be computed: {error}"
        finally:
            self.steps.system.destroy()

    def _iterate(self) -> Outcome | None:
        """Take one step, or say why not."""
        settings, point = self.settings, self.point
        feasible = point.violation <= settings.ctol
        if feasible and self.optimality <= settings.gtol:
            return self._conclude(stagnant=False)
        if self._has_diverged():
            return Status.UNBOUNDED, "the iterates diverge; f may have no lower bound"
        if feasible and self.nit and self._meets_trace_tol():
            return Status.TRACE, "tr P has fallen to trace_tol, before gtol was met"
        if self.nit >= settings.maxiter:
            crawled = self._rescues or self._short_steps >= _SHORT_STEPS
            hint = "; the steps were held short, so f may be badly scaled or have a kink"
            return Status.MAXITER, "the limit of iterations was reached" + hint * bool(crawled)
        if not settings.safeguard:
            return self._plain_step()
        if settings.curvature == "bfgs" and feasible and self._help_bfgs():
            return None
        if not self._has_stagnated() and self._guarded_step():
            return None
        return self._conclude(stagnant=True) if self._conditions().is_feasible else self._restore()

    def _plain_step(self) -> Outcome | None:
        step = self.steps.propose(self.point, self.y, self.curvature, 1e-12)
        new = Point(self.problem, self.point.x + step.p)
        if not new.is_smooth():
            return Status.NOT_FINITE, "a plain step led to a value that is not finite"
        self.model.learn(self.point, new, step.y)
        self._move(new, step.y)
        return None

    def _guarded_step(self) -> bool:
        steps, point = self.steps, self.point
        rtol = min(1e-3, max(self.optimality / (self._first_optimality or 1), 1e-8))
        for _ in range(3):
            try:
                step = steps.propose(point, self.y, self.curvature, rtol)
            except UNSOLVED:
                if point.violation > self.settings.ctol or self._conditions().is_stationary:
                    return False
                raise
            if found := self.search.along(point, step):
                break
            if point.violation > self.settings.ctol:
                return False
            steps.adapt(step, 1e-4)
        else:
            return False
        new, length = found
        steps.adapt(step, length)
        short = length < _SHORT and new.violation > self.settings.ctol
        self._short_steps += steps.shift > steps.prior and new.violation <= self.settings.ctol
        self._shortfall = self._shortfall * length if short else 1.0
        # The step's own multipliers are reliable only after a full step with independent rows.
        sound = not self.problem.nonlinear or (length == 1 and not steps.dependent)
        y = step.y if sound else steps.multipliers(new)
        if new is not point:
            self.model.learn(point, new, y)
        self._move(new, y)
        return True

    def _restore(self) -> Outcome | None:
        new, stuck = self.search.restore(self.point)
        self.steps.dependent = False
        self._restart(new)
        self._move(new, self.steps.multipliers(new))
        if not stuck or new.violation <= self.settings.ctol:
            return None
        return Status.INFEASIBLE, "the constraints cannot be met: their violation is locally least"

    def _restart(self, point: Point) -> None:
        """Forget the curvature model, the trust region and the record of progress."""
        self.steps.shift = self.steps.prior
        self.model = MODELS[self.settings.curvature](point, self.settings)
        self._best[:], self._idle, self._shortfall = np.inf, 0, 1.0

    def _conditions(self) -> Optimality:
        return Optimality(self.search, self.settings, self.point, self.y, self._errors)

    def _conclude(self, stagnant: bool) -> Outcome | None:
        """End at a feasible point that seems stationary or that no step improves, or move on."""
        if self.problem.rough and self._refit_differences():
            return self._iterate()
        conditions = self._conditions()
        if stagnant and not conditions.meets_gtol and (found := conditions.newton_step()):
            self._rescues += 1
            if self._rescues > _RESCUES:
                return Status.STALLED, conditions.cause or _NO_PROGRESS
            self._jump(*found)
            return None
        if conditions.is_stationary:
            self._move(self.point, conditions.y)
        elif self.point.violation > self.settings.ctol:
            return self._restore()
        # On a ridge in one stiff variable, the shift that makes the model convex stalls the others.
        # So negative curvature is followed even from a point that is not stationary.
        lower, settled = conditions.second_order()
        if lower is not None:
            if not self.settings.safeguard or self.nit >= self.settings.maxiter:
                return Status.SADDLE, "x is stationary but no minimum: f curves down from it"
            self.steps.shift, self.steps.check_convexity = self.steps.prior, True
            self._jump(lower, self.y)
            return None
        if not (conditions.is_stationary and conditions.is_determined()):
            return Status.STALLED, conditions.cause or _NO_PROGRESS
        exact = conditions.meets_gtol and self.point.violation <= self.settings.ctol
        message = "the tolerances are met" if exact else "converged as far as rounding allows"
        return Status.CONVERGED, message + ("" if settled else "; a saddle was not ruled out")

    def _help_bfgs(self) -> bool:
        """Once BFGS has long been held short, Newton steps serve while they help."""
        if self._short_steps < _SHORT_STEPS:
            return False
        if found := self._conditions().newton_step():
            self._jump(*found)
        else:
            self._short_steps = 0
        return found is not None

    def _refit_differences(self) -> bool:
        """Measure the errors of the differences at x; true if the iteration is to go on."""
        problem, x, space = self.problem, self.point.x, self.problem.space
        before = space.differences.steps(x)
        self._errors, self.search.noise = space.differences.fit(
            problem.differenced(self.y), x, space.layout.noise(9), self.settings.gtol / 2
        )
        if np.array_equal(before, space.differences.steps(x)):
            return False
        self._move(Point(problem, x), self.y)
        self._refits += 1
        if self._refits > _REFITS or self._conditions().is_stationary:
            return False
        self._restart(self.point)
        return True

    def _move(self, point: Point, y: Array) -> None:
        self.point, self.y, self._curvature = point, y, None

    def _jump(self, point: Point, y: Array) -> None:
        """Move, and measure progress afresh from there."""
        self._best[:], self._idle = np.inf, 0
        self._move(point, y)

    def _has_diverged(self) -> bool:
        """Whether f has fallen, and x has grown, by more than there are digits to follow."""
        comm, point = self.comm, self.point
        growth = comm.norm(point.x) / (1 + comm.norm(self.problem.space.x0))
        fall = -point.f / (1 + abs(self._first_f))
        return growth > 1e100 or fall > 1e100 or min(growth, fall) > 1e15

    def _meets_trace_tol(self) -> bool:
        if self.settings.trace_tol is None:
            return False
        belief = self.belief()
        try:
            return belief.trace().value <= self.settings.trace_tol
        except SaddleError:  # an indefinite B has no covariance
            return False
        finally:
            belief.destroy()

    def _has_stagnated(self) -> bool:
        """Whether neither f nor the two residuals have fallen for a while."""
        now = np.array([self.optimality, self.point.violation, self.point.f])
        better = now < self._best - np.abs(now) * _PROGRESS
        moved = abs(self.point.f - self._best[2]) > 1e-8 * abs(self.point.f) and now[1] > 0
        self._best[better] = now[better]
        if moved:  # on the way to the constraints f may have to rise
            self._best[2] = self.point.f
        self._idle = 0 if better.any() or moved else self._idle + 1
        if self._idle > _STAGNATION or self._shortfall < _SHORTFALL:
            return True
        if self._idle not in _EARLY_CHECKS:
            return False
        conditions = self._conditions()
        return conditions.is_feasible and conditions.is_stationary
