"""Telling a system without a solution from one that is merely hard."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from saddlekit.backends.comm import Array
from saddlekit.backends.seam import Backend
from saddlekit.methods.direct import factorised
from saddlekit.methods.setup import Setup
from saddlekit.options import Options
from saddlekit.solver.iteration import Iteration
from saddlekit.solver.residual import EPS, Goal
from saddlekit.system.system import System


class Contradiction(NamedTuple):
    """A combination of rows that is zero in K and not in b."""

    message: str
    rows: list[int]


def known_contradiction(goal: Goal) -> Contradiction | None:
    """Test b against the empty rows and the known null vectors, which takes no solve."""
    system, comm = goal.system, goal.comm
    if comm.any(goal.lifted[system.empty]):
        v = np.zeros(goal.b.size)
        v[system.empty] = (system.weights * goal.lifted)[system.empty]
        if found := _contradiction(goal, v / comm.norm(v), "{} is empty, but its b is not zero"):
            return found
    for mode in system.left_modes:
        if found := _contradiction(goal, mode, "{} sum to zero in K but not in b (a net inflow?)"):
            return found
    return None


def hidden_contradiction(goal: Goal, backend: Backend, options: Options) -> Contradiction | None:
    """Look for the left null vector of K that b has most of, which takes a factorisation."""
    system = goal.system
    v = null_vector(system, backend, options, system.weights * goal.lifted, transpose=True)
    if v is None:
        return None
    return _contradiction(goal, v, "{} are dependent in K, and contradict each other in b")


def null_vector(
    system: System, backend: Backend, options: Options, start: Array, transpose: bool
) -> Array | None:
    """A unit null vector of the equilibrated K or Kᵀ, by inverse iteration from `start`."""
    comm, blocks, (left, right) = system.comm, system.blocks, system.scaling[:2]
    setup = Setup(backend, system, options.with_defaults(precision="double"))
    inverse = factorised(setup, "null", blocks, system.symmetric, shift=1e-11)
    flip = transpose and not system.symmetric
    product = blocks.K.apply_transpose if flip else blocks.apply
    if transpose:
        left, right = right, left
    v, step = np.empty(start.size), np.empty(start.size)
    inverse(start / left, v, flip)
    for _ in range(8):
        if not 0 < (size := comm.norm(v / right)) < np.inf:
            return None
        v /= size
        image = product(v)
        if comm.norm(left * image) < 30 * EPS:
            return v / right
        inverse(image, step, flip)
        v -= step
    return None


def is_well_posed(iteration: Iteration) -> bool:
    """Whether a large z is the system's own, and not a null vector that rounding let in.

    If it is, K w = z can be solved too.
    """
    goal, system, comm = iteration.goal, iteration.system, iteration.system.comm
    best = iteration.best
    if goal.growth(best) < 100 or best.scaled <= goal.rtol:
        return True
    b = (best.z - goal.origin) / system.scaling.right
    b /= comm.norm(b)
    w = iteration.solves(b / system.weights, 1e-7)
    size = comm.norm(w / system.scaling.right)
    missed = comm.norm(b - system.weights * system.product(w))
    return size < 1e13 and missed < max(1e-6, 10 * EPS * size)


def _contradiction(goal: Goal, v: Array, phrase: str) -> Contradiction | None:
    """`v` is a unit left null vector of the equilibrated K."""
    system, comm = goal.system, goal.comm
    combination = v * system.weights
    excess = abs(comm.dot(combination, goal.lifted))
    plain, scaled = excess / comm.norm(combination), excess / (goal.scaled_size or 1)
    if plain <= goal.atol or max(plain / (goal.size or 1), scaled) <= goal.rtol:
        return None
    if scaled <= 100 * EPS or excess <= 10 * comm.dot(np.abs(combination), goal.noise(goal.origin)):
        return None
    rows, names = system.name_rows(np.abs(v))
    return Contradiction(
        f"the system has no solution: {phrase.format(names)}. No z has a relative residual below "
        f"{plain / goal.size:.2e} ({scaled:.2e} after equilibration)",
        rows,
    )
