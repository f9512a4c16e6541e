"""Telling a system without a solution from one that is merely hard, and projecting its b."""

from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from saddlekit.errors import SetupError
from saddlekit.linalg.comm import Array
from saddlekit.solver.convergence import ConvergenceTest
from saddlekit.solver.fallback import FallbackSequence
from saddlekit.solver.iteration import ERROR_MULTIPLE, Iteration
from saddlekit.system.modes import left_null_vector, orthonormal, without
from saddlekit.system.scaling import other_scalings
from saddlekit.system.system import EPS, System

_SHIFT = 1e-11  # of the equilibrated K, for inverse iteration
_MOST_PROJECTIONS = 60
_SUPPORT = 1e-8  # the smallest weight of a row in a combination that counts, over the largest
_CANCELLED = 1e-6  # a sum has cancelled if it is below this share of its terms


class Contradiction(NamedTuple):
    """A combination of rows that is zero in K and not in b."""

    message: str
    rows: list[int]
    combination: Array  # a null vector of the caller's Kᵀ, in the order [x; y]
    test: ConvergenceTest  # which holds that b
    search: Search | None = None  # the factors that found it, if it took any


def known_contradiction(test: ConvergenceTest) -> Contradiction | None:
    """Test b against the empty rows and the known null vectors, which takes no solve."""
    system, comm = test.system, test.comm
    if comm.any(test.lifted[system.empty]):
        excess = np.zeros(test.b.size)
        excess[system.empty] = test.lifted[system.empty]
        v = system.weights * excess
        phrase = "nothing free is left in {}, but b is not zero there"
        if found := _contradiction(test, v / comm.norm(v), phrase, test.origin):
            return found._replace(combination=left_null_vector(system, excess))
    phrase = "{} sum to zero in K but not in b (a net inflow?)"
    for mode in system.left_modes:
        if found := _contradiction(test, mode, phrase, test.origin):
            return found
    return None


def projected(found: Contradiction) -> Array:
    """The b that is nearest to this one, in the caller's norm, and has a solution.

    That solution is the least-squares solution for the present b. Null vectors of Kᵀ are
    projected out of b for as long as it contradicts one.
    """
    test, system, search = found.test, found.test.system, found.search
    known = [left_null_vector(system, system.weights * mode) for mode in system.left_modes]
    basis = orthonormal(system.comm, [found.combination, *known])
    for _ in range(_MOST_PROJECTIONS):
        # The part of b that `origin` explains is in the range, and may dwarf the rest.
        b = (test.b - test.lifted) + without(system.comm, basis, test.lifted)
        whole = ConvergenceTest(system, b, test.options)
        test = whole.anchored(test.origin) if system.comm.any(system.scaling.heavy) else whole
        more = known_contradiction(test) or (search and search.contradiction(test))
        if not more or not (new := orthonormal(system.comm, [more.combination], against=basis)):
            break
        basis += new
    return b


class Search:
    """Inverse iteration with a shifted factorisation of K; a `SetupError` if that cannot be had."""

    def __init__(self, sequence: FallbackSequence) -> None:
        self._system, self._inverse = sequence.system, sequence.shifted_inverse(_SHIFT)

    def left_null_vector(self, start: Array) -> Array | None:
        """A unit null vector of the equilibrated Kᵀ, from the part of `start` in that space."""
        system, flip = self._system, not self._system.symmetric
        comm, (left, right) = system.comm, system.scaling[:2]
        product = system.blocks.apply_transpose if flip else system.blocks.apply
        v, step = np.empty((2, start.size))
        self._inverse(start / right, v, flip)
        for _ in range(12):
            if not 0 < (size := comm.norm(v / left)) < np.inf:
                return None
            v /= size
            image = product(v)
            if comm.norm(right * image) < 30 * EPS:
                return v / left
            self._inverse(image, step, flip)
            v -= step
        return None

    def contradiction(self, test: ConvergenceTest, tolerant: bool = True) -> Contradiction | None:
        """Dependent rows that b contradicts, by more than rounding in a solution would explain.

        If `tolerant`, a contradiction that leaves the residuals within the tolerance is ignored.
        """
        z = self._shifted_solution(test.lifted)  # which such rows make large along a null vector
        if (v := self.left_null_vector(z / self._system.scaling.right)) is None:
            return None
        phrase = "{} are dependent in K, and contradict each other in b"
        z += test.origin
        found = _contradiction(test, v, phrase, z, tolerant and not _may_be_dwarfed(test, v, z))
        return found and found._replace(search=self)

    def finds_moderate_solution(self, test: ConvergenceTest) -> bool:
        """Whether the shifted system has a solution far below the size that the shift allows."""
        z = self._shifted_solution(test.lifted) / self._system.scaling.right
        return self._system.comm.norm(z) < 1e-2 / _SHIFT * test.scaled_size

    def solution(self, test: ConvergenceTest) -> Array:
        """A z that is right but along null vectors, by one step of refinement."""
        z = test.origin + self._shifted_solution(test.lifted)
        return z + self._shifted_solution(test.extended_residual(z))

    def _shifted_solution(self, r: Array) -> Array:
        system, z = self._system, np.empty(r.size)
        self._inverse(system.weights * r / system.scaling.left, z)
        return z


def contradiction_if_rescaled(
    sequence: FallbackSequence, test: ConvergenceTest, tolerant: bool
) -> Contradiction | None:
    """A contradiction that the equilibration hides, and another scaling shows.

    A poor scaling can also make a regular K look singular, so the rows must cancel in any units.
    """
    system, twin = sequence.system, copy(sequence)
    for scaling in other_scalings(system.blocks, system.scaling, system.symmetric):
        twin.system = replace(system, scaling=scaling, left_modes=[])
        rescaled = ConvergenceTest(twin.system, test.b, test.options)
        with suppress(SetupError):
            found = Search(twin).contradiction(rescaled, tolerant)
            if found and _cancels_in_each_column(twin.system, found.combination):
                return found
    return None


def _cancels_in_each_column(system: System, combination: Array) -> bool:
    """Whether the rows that matter in this combination sum to rounding errors, entry by entry."""
    comm, K = system.comm, system.source.blocks.K
    shares = np.abs(combination / system.weights)
    v = np.where(shares > _SUPPORT * comm.max(shares), combination, 0)
    left, terms = np.abs(K.apply_transpose(v)), abs(K).apply_transpose(np.abs(v))
    return not comm.any((left > _CANCELLED * terms) & ~system.scaling.stiff)


def is_well_posed(iteration: Iteration) -> bool:
    """Whether a large z is the system's own, and not a null vector that rounding let in.

    If it is, K w = z can be solved too. Without factors it is enough to solve for most of z, since
    the rest then adds little to the rounding errors. Where the equilibration is poor that may
    fail, and z is then accepted if rounding K and b would hardly change it.
    """
    test, system, comm = iteration.test, iteration.system, iteration.system.comm
    best = iteration.best
    if test.growth(best) < 10 or not iteration.steps:
        return True
    b = (best.z - test.origin) / system.scaling.right
    b /= comm.norm(b)
    tolerance, aim = (1e-6, 1e-7) if iteration.corrector.active.factorises else (0.1, 1e-4)
    w = iteration.corrector.solve(b / system.weights, aim, max(50, 2 * iteration.steps))
    size = comm.norm(w / system.scaling.right)
    missed = comm.norm(b - system.weights * system.product(w))
    solvable = size < 1e13 and missed < max(tolerance, 10 * EPS * size)
    return solvable or iteration.estimator.is_determined(best.z)


def _may_be_dwarfed(test: ConvergenceTest, v: Array, z: Array) -> bool:
    """Whether a contradiction is large in its own rows, though the norms may call it small.

    Under an equilibration that is a guess, one row can outweigh all others in both norms. The
    componentwise backward error (Oettli and Prager, 1964) does not depend on any weights.
    """
    system, combination = test.system, v * test.system.weights
    if system.scaling.natural:
        return False
    terms = system.source.blocks.magnitude(z) + np.abs(test.b)
    excess = abs(test.comm.dot(combination, test.lifted))
    if excess <= test.atol * test.comm.norm(combination):
        return False
    return excess > ERROR_MULTIPLE * test.rtol * test.comm.dot(np.abs(combination), terms)


def _contradiction(
    test: ConvergenceTest, v: Array, phrase: str, z: Array, tolerant: bool = True
) -> Contradiction | None:
    """`v` is a unit left null vector of the equilibrated K, and `z` has the size of an answer."""
    system, comm = test.system, test.comm
    combination = v * system.weights
    excess = abs(comm.dot(combination, test.lifted))
    plain, scaled = excess / comm.norm(combination), excess / (test.scaled_size or 1)
    if tolerant and (plain <= test.atol or max(plain / (test.size or 1), scaled) <= test.rtol):
        return None
    if scaled <= 100 * EPS or excess <= 10 * comm.dot(np.abs(combination), test.noise(z)):
        return None
    rows, names = system.name_rows(np.abs(v))
    return Contradiction(
        f"the system has no solution: {phrase.format(names)}. No z has a relative residual below "
        f"{plain / test.size:.2e} ({scaled:.2e} after equilibration)",
        rows,
        left_null_vector(system, combination),
        test,
    )
