"""The curvature models B, under which a gradient is an observation of the minimiser."""

from collections import deque
from functools import partial
from typing import Protocol

import numpy as np

from saddlekit.linalg.comm import Array, Comm
from saddlekit.optimize.problem import Point
from saddlekit.optimize.quadratic import Curvature
from saddlekit.optimize.settings import Settings


class Model(Protocol):
    """A stand-in for the Hessian of the Lagrangian."""

    def at(self, point: Point, y: Array) -> Curvature:
        """B at this point, with these multipliers."""

    def learn(self, old: Point, new: Point, y: Array) -> None:
        """Take note of a step."""


class Newton:
    """B is the Hessian itself."""

    def __init__(self, start: Point, settings: Settings) -> None:
        pass

    def at(self, point: Point, y: Array) -> Curvature:
        return point.problem.hessian(point.x, y)

    def learn(self, old: Point, new: Point, y: Array) -> None:
        pass


class Gradient:
    """B = I/α. Unless α is given, 1/α is the curvature along the last step (Barzilai–Borwein)."""

    def __init__(self, start: Point, settings: Settings) -> None:
        self.comm, self.space = start.problem.comm, start.problem.space
        self.adapts = settings.alpha is None and settings.safeguard
        self.theta = self.comm.norm(start.g) if self.adapts else 1 / (settings.alpha or 1)
        self.theta = self.theta or 1.0

    def at(self, point: Point, y: Array) -> Curvature:
        return self.space.products().shifted(self.theta)

    def learn(self, old: Point, new: Point, y: Array) -> None:
        s, change = new.x - old.x, new.residual(y) - old.residual(y)
        if self.adapts:
            along = self.comm.dot(s, change)
            self.theta = along / self.comm.dot(s, s) if along > 0 else self.theta / 5


class BFGS(Gradient):
    """B = θI + Σ (d dᵀ / sᵀd − B s sᵀB / sᵀB s) over the last steps s and changes d of gradient.

    It is kept as θI + Uᵀ diag(±1) U. Until the memory is full this is the BFGS matrix itself;
    from then on the oldest pair is dropped, and θ = dᵀd / sᵀd follows the newest. See Nocedal and
    Wright, Numerical Optimization, sections 7.2 and 18.3.
    """

    def __init__(self, start: Point, settings: Settings) -> None:
        super().__init__(start, settings)
        memory = settings.memory or (100 if self.space.layout.total <= 200 else 10)
        self.pairs: deque[tuple[Array, Array]] = deque(maxlen=memory)
        self.U = np.empty((0, start.x.size))

    def at(self, point: Point, y: Array) -> Curvature:
        terms = [partial(_low_rank, self.comm, self.U)] if self.pairs else []
        return self.space.products(*terms).shifted(self.theta)

    def learn(self, old: Point, new: Point, y: Array) -> None:
        dot = self.comm.dot
        s, d = new.x - old.x, new.residual(y) - old.residual(y)
        Bs = self.theta * s + _low_rank(self.comm, self.U, s)
        seen, expected = dot(s, d), dot(s, Bs)
        if not 0 < expected < np.inf:
            return
        # Powell's damping keeps B definite. The Hessian of a Lagrangian need not be so.
        least = 0.2 if self.comm.any(y) else 1e-8
        if damped := seen < least * expected:
            d = Bs + 0.8 * expected / (expected - seen) * (d - Bs)
        full = len(self.pairs) == self.pairs.maxlen
        if self.adapts and (full or not self.pairs) and not damped:
            self.theta = dot(d, d) / seen
        self.pairs.append((s, d))
        kept = 0 if full else len(self.U)
        U = np.vstack([self.U[:kept], np.zeros((2 * len(self.pairs) - kept, s.size))])
        for k, (s, d) in enumerate(self.pairs):
            if 2 * k >= kept:
                Bs = self.theta * s + _low_rank(self.comm, U[: 2 * k], s)
                if (expected := dot(s, Bs)) > 0:
                    U[2 * k : 2 * k + 2] = d / dot(s, d) ** 0.5, Bs / expected**0.5
        self.U = U


def _low_rank(comm: Comm, U: Array, v: Array) -> Array:
    """Uᵀ diag(1, −1, 1, −1, ...) U v."""
    weights = comm.sum(U @ v)
    weights[1::2] *= -1
    return weights @ U


MODELS: dict[str, type[Newton | Gradient]] = {"gradient": Gradient, "newton": Newton, "bfgs": BFGS}
