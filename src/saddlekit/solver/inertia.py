"""The inertia of the caller's K: from the plan's factors, from its structure, or by new factors.

If H is definite on null(A) and C is semidefinite, K has n positive eigenvalues, and no others but
zeros and negative ones (Benzi, Golub and Liesen, Acta Numerica 14, 2005, section 3.4).
"""

from contextlib import suppress
from itertools import chain

import numpy as np

from saddlekit.errors import InputError, SetupError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Operator, negative_pivots
from saddlekit.pc import inner
from saddlekit.pc.context import Context
from saddlekit.pc.nodes import Direct
from saddlekit.pc.nullspace.projected import NegativeCurvature
from saddlekit.pc.nullspace.projected_cg import ProjectedCG, Stop
from saddlekit.planning import cost
from saddlekit.planning.defaults import ordered
from saddlekit.result import Inertia
from saddlekit.solver.convergence import ConvergenceTest
from saddlekit.solver.correction import Corrector
from saddlekit.solver.fallback import Active, FallbackSequence
from saddlekit.solver.slicing import RISK, ZERO, refinement_converges, sliced
from saddlekit.system.scaling import Scaling, other_scalings
from saddlekit.system.symmetry import is_symmetric
from saddlekit.system.system import System

_ROUND = 1e-5, 300  # the tolerance and the most steps of one solve by the plan
_LEAST_CG_STEPS = 100
_CG_SECONDS = 1.5e-9  # of a step of CG, for each entry of K, on the cost model's reference core


class Undetermined(SetupError):
    """The inertia cannot be had, within the memory or within the precision."""


def inertia(sequence: FallbackSequence) -> Inertia:
    """The counts for the sequence's system. The active plan is used if there is one."""
    system = sequence.system
    if system.source.operator is not None:
        raise Undetermined("the inertia needs the entries of K, and K is matrix-free")
    if (embedding := system.source.embedding) and embedding.form != "Hermitian":
        raise InputError("a complex K has an inertia only if it is Hermitian, and this one is not")
    counts = _counted(sequence)
    return Inertia(*(count // system.source.width for count in counts))


def _counted(sequence: FallbackSequence) -> Inertia:
    system, active = sequence.system, sequence.active
    sign = _sign_of_standard_form(system)
    if not sign and not is_symmetric(system.source.blocks.K, _weights(system.scaling)):
        raise InputError(
            "only a symmetric K has an inertia, and this one is not symmetric as given"
        )
    with np.errstate(all="ignore"):
        if sign and active:
            way = _from_factors if active.name == "direct" else _from_structure
            if (negative := way(sequence, active)) is not None:
                return _for_caller(system, sign, negative)
        return _from_new_factors(sequence)


def _sign_of_standard_form(system: System) -> int:
    """1 or −1 if that form is this multiple of K, but for rows that stand alone; otherwise 0."""
    if not system.symmetric or system.lift is not None:
        return 0
    if system.factors is None:
        return 1
    factors = np.delete(system.factors, np.r_[system.fixed, system.empty])
    return next((sign for sign in (1, -1) if not system.comm.any(factors != sign)), 0)


def _for_caller(system: System, sign: int, negative: int) -> Inertia:
    """From the number of negative eigenvalues of the standard form."""
    count, alone = system.comm.count, np.r_[system.fixed, system.empty]
    zero = len(system.modes) + int(system.comm.sum(system.empty.size))
    coupled = system.layout.total - int(system.comm.sum(alone.size)) - len(system.modes)
    negative -= count(system.blocks.diagonal[alone] < 0)
    negative = negative if sign > 0 else coupled - negative
    negative += count(system.source.blocks.diagonal[system.fixed] < 0)
    return Inertia(system.layout.total - negative - zero, negative, zero)


def _from_factors(sequence: FallbackSequence, active: Active) -> int | None:
    """The negative pivots of the plan's factors, which may be those of an earlier K."""
    system, w = sequence.system, sequence.system.scaling.right
    if system.modes or (negative := negative_pivots(active.record.inverses.get("k"))) is None:
        return None

    def solve(r: Array) -> Array:
        active.pc.apply(r / w, z := np.empty_like(r))
        return z / w

    product = lambda e: w * system.blocks.apply(w * e)
    holds = refinement_converges(system.comm, product, solve, system.blocks.noise(17))
    return negative if holds else None


def _from_structure(sequence: FallbackSequence, active: Active) -> int | None:
    """One for each independent constraint, if the blocks are definite and the plan inverts K."""
    system, blocks = sequence.system, sequence.system.blocks
    H, B, A, C = blocks.H, blocks.B, blocks.A, blocks.C
    d, s = system.h_diagonal, system.s_diagonal
    # Without a C, it is enough that H + Aᵀ W A is definite.
    W = 0 * s if sequence.probes.has_corner else 1 / s

    def leading(x: Array, out: Array) -> None:
        B.apply(W * A.apply(x), out, base=H.apply(x, out, base=-ZERO * d * x))

    def corner(y: Array, out: Array) -> None:
        C.apply(y, out, base=ZERO * s * y)

    for M, product, diagonal, floor in ((H, leading, d, ZERO), (C, corner, s, -ZERO)):
        if not (_is_dominant(M, diagonal, floor) or _is_definite(sequence, M, product, diagonal)):
            return None
    return blocks.m - len(system.modes) if _is_inverted(sequence, active) else None


def _is_dominant(M: Matrix, diagonal: Array, floor: float) -> bool:
    """Whether Gershgorin's discs put the eigenvalues of M, over `diagonal`, above `floor`."""
    w = diagonal**-0.5
    lowest = (M.diagonal + np.abs(M.diagonal)) * w**2 - w * abs(M).apply(w)
    return not M.comm.any(lowest <= floor)


def _is_definite(sequence: FallbackSequence, M: Matrix, product: Operator, diagonal: Array) -> bool:
    """CG cannot remove a random vector's part along a negative eigenvector without noticing.

    It may take as long as a factorisation of K would.
    """
    probes, total = sequence.probes, M.rows.total
    most = 20 * total**0.5
    if cost.fits(probes, sequence.options):
        factors = cost.predict(probes, Direct(precision="double", pivoting=True)).setup
        most = min(most, factors * probes.ranks / (_CG_SECONDS * probes.nnz))
    cg = ProjectedCG(
        M.comm,
        diagonal.size,
        H=product,
        G=lambda x, out: np.multiply(x, diagonal, out=out),
        project=lambda r, out: np.divide(r, diagonal, out=out),
    )
    b, weights = np.sqrt(diagonal) * M.rows.noise(19), diagonal**-0.5
    steps = _LEAST_CG_STEPS + int(most)
    return cg.solve(b, np.empty_like(b), RISK / total**0.5, steps, weights).stop is Stop.CONVERGED


def _is_inverted(sequence: FallbackSequence, active: Active) -> bool:
    """Whether the plan recovers a random z from K z, apart from the known null vectors."""
    system, right = sequence.system, sequence.system.scaling.right
    z = right * system.blocks.noise(17)
    z[system.empty] = 0
    system.remove_modes(z)
    test = ConvergenceTest(system, system.product(z), sequence.options)
    corrector = Corrector(test, active, sequence.backend, None)
    product = lambda e: system.weights * system.product(right * e)
    solve = lambda r: corrector.solve(r / system.weights, *_ROUND) / right
    with suppress(NegativeCurvature):
        return refinement_converges(system.comm, product, solve, z / right)
    return False


def _from_new_factors(sequence: FallbackSequence) -> Inertia:
    """A poor scaling can make an eigenvalue look like zero, so the fewest zeros are believed."""
    system, probes, pivoted = sequence.system, sequence.probes, sequence.backend.cheap_pivoting
    if not cost.fits(probes, sequence.options):
        raise Undetermined(
            "the inertia needs a factorisation of K, which is forbidden or would not fit in memory"
        )
    if not (sequence.backend.counts_pivots or probes.is_small):
        raise Undetermined(
            "the inertia needs the signs of pivots, which a complex PETSc does not tell"
        )
    context = Context(sequence.backend, system, sequence.options)
    node = ordered(Direct(precision="double"), probes)
    factorise = lambda M: inner.plain_solver(
        context, "inertia", node, M, symmetric=True, pivot=pivoted
    )
    K, found = system.source.blocks.K, []
    others = (other_scalings(system.blocks, system.scaling, True) for _ in range(1))
    for scaling in chain([system.scaling], chain.from_iterable(others)):
        w = _weights(scaling)
        try:
            counts = sliced(K.scaled(w, w).evaluated(), factorise, pivoted)
        except SetupError as error:
            raise Undetermined(f"the inertia needs a factorisation of K, and {error}") from error
        if counts and (scaling.natural or not counts.zero):
            return counts
        found += [counts] if counts else []
    if not found:
        remedy = "" if pivoted else "; MUMPS, which pivots, may tell"
        raise Undetermined(f"K has eigenvalues too near zero for its factors to count{remedy}")
    return min(found, key=lambda counts: counts.zero)


def _weights(scaling: Scaling) -> Array:
    return np.sqrt(scaling.left * scaling.right)
