"""The cost model: what a tree takes to set up, and what a step with it takes.

Costs are counted from sizes and never read from a clock, so a choice repeats. They are expressed in
seconds on a reference core, which streams 1e9 matrix entries a second. Only their ratios matter.
"""

import math
from typing import NamedTuple

from saddlekit.linalg.seam import suits_one_rank
from saddlekit.options import AUTO, Options
from saddlekit.pc.nodes import (
    Adaptive,
    Augmented,
    Direct,
    Fields,
    Krylov,
    Multigrid,
    Node,
    NullSpace,
    Schur,
    Smoother,
)
from saddlekit.planning.fill import Fill
from saddlekit.planning.probes import Probes

# One pass, for each matrix entry and for each row.
_PRODUCT = 0.3e-9, 8e-9  # with K, and the Krylov method's own work
_SWEEP = 0.4e-9, 2e-9
_CYCLE = 0.55e-9, 8e-9
_PRODUCT_SETUP = 3e-9  # for each multiplication in a product of matrices
_CONDENSATION = 2e-8  # for each entry of K, with the set-up of what is left
_SWEEP_SETUP = 4e-9, 2e-8
_COARSENING = 1.5e-8, 1.1e-6
_SHARED_HIERARCHY = 0.4  # its share of that for H, whose components are coarsened together
# Its set-up and its cycle, over those of classical multigrid by components.
_AGGREGATION: dict[type[Node], tuple[float, float]] = {Multigrid: (4, 2), Adaptive: (3, 1)}
# A factorisation, for each entry of the factor: ordering and assembly, and one solve.
_FACTOR, _SOLVE = 4e-8, 2e-9
_SOLVE_ROW = 3e-7  # on several ranks, where a solve passes through the first one
_SINGLE, _STATIC, _CHOLMOD = 0.7, 0.6, 0.3  # discounts on a pivoted double-precision factorisation
_LU = 2, 1.3  # its arithmetic and the rest, over those of LDLᵀ
_PERMUTED = 3  # the further cost if rows must be permuted, which loses the symmetric pattern
_SUPERLU = 2.5  # its cost over that of MUMPS
# On P ranks a factorisation's arithmetic is P^0.7 times quicker, and the rest of it P^0.3 times.
_ARITHMETIC_SPEEDUP, _FACTOR_SPEEDUP = 0.7, 0.3
_MESSAGE = 1e-5  # one ghost exchange, or one level of a reduction
_SOLVE_MESSAGES = 100  # in sequence, for each halving of the ranks in a triangular solve
_ANALYSIS_SOLVES = 100  # solves whose messages equal those of a factorisation on many ranks
_MEGABYTES_PER_ENTRY = 12e-6
_LONG_BASIS, _SLOW = 0.4, 300  # the extra cost of a step, once there are so many
_HEAVY = 4e-7  # seconds of arithmetic for each entry of K, from which that bounds a factorisation


class Cost(NamedTuple):
    """Seconds on the reference core."""

    setup: float
    step: float

    def total(self, steps: float) -> float:
        """A slow iteration keeps a longer basis, so its steps are dearer."""
        return self.setup + steps * self.step * (1 + _LONG_BASIS * min(steps / _SLOW, 1))

    def plus(self, other: Cost, applications: int = 1) -> Cost:
        """With a piece that a step applies so many times."""
        return Cost(self.setup + other.setup, self.step + applications * other.step)


class _Block(NamedTuple):
    """A matrix that needs a solver, and the share of K's factor that its own would have."""

    rows: float
    entries: float
    share: float
    definite: bool = False
    is_h: bool = False


def predict(probes: Probes, tree: Node, fill: Fill | None = None) -> Cost:
    """The cost of a finished tree. A given `fill` spares the search of K's graph."""
    n, m, blocks = probes.n, probes.m, probes.blocks
    symmetric = probes.system.symmetric
    K = _Block(n + m, probes.nnz, 1.0)
    H = _Block(n, probes.H.nnz, 0.6, symmetric, is_h=True)
    cost = Cost(0.0, _pass(probes, K, _PRODUCT, exchanges=3 + math.log2(probes.ranks)))
    if isinstance(tree, Direct):
        return cost.plus(_solver(probes, tree, K, fill))
    if isinstance(tree, Augmented):
        return cost.plus(
            _solver(probes, tree.h, H._replace(entries=H.entries + blocks.A.nnz), fill)
        )
    assert isinstance(tree, Schur | NullSpace)
    if isinstance(tree, Schur) and tree.schur == "condensed":
        return cost.plus(Cost(_CONDENSATION * probes.nnz / probes.ranks, 0.0))
    if isinstance(tree, Schur) and tree.schur in ("control", "gauge"):
        # The block of m rows is a part of A. Only a gauge solves with it once for many steps.
        part = _Block(m, blocks.A.nnz / 2, 2 * (m / (n + m)) ** 2)
        cost = cost.plus(_solver(probes, tree.s, part, fill), 2 * (tree.schur == "control"))
        return cost.plus(_solver(probes, tree.h, H, fill))
    # S has the graph of K if H is diagonal. Otherwise its factor is judged by its entries.
    if probes.h_diagonal or probes.a_is_incidence:
        share = 0.5 * m / (n + m) + 0.1
    else:
        share = min(max(0.15 * probes.normal_entries / probes.nnz, 0.05), 1.0)
    S = _Block(m, min(probes.normal_entries, probes.nnz), share, symmetric) if tree.s else K
    if getattr(tree, "schur", None) == "corner":
        S = S._replace(entries=blocks.C.nnz)
    elif tree.s is not None:
        cost = cost.plus(Cost(_PRODUCT_SETUP * probes.normal_entries / probes.ranks, 0.0))
    if isinstance(tree, NullSpace):
        return cost.plus(_solver(probes, tree.s or tree.factors, S, fill))
    twice = 1 + (tree.schur == "lsc")
    cost = cost.plus(_solver(probes, tree.s, S, fill), twice)
    return cost.plus(_solver(probes, tree.h, H, fill), 1 + (tree.fact_type == "full"))


def least_fill(probes: Probes) -> Fill:
    """A bound from below on `probes.fill`, from the sizes alone."""
    size = probes.n + probes.m
    entries = min(2 * probes.nnz + 2 * size * math.log2(size + 1), size**2 / 2)
    return Fill(entries, min(200 * entries, size**3 / 3))


def factor_seconds(probes: Probes) -> float:
    """The arithmetic of a factorisation of K, on one rank."""
    return probes.fill.flops / probes.backend.flop_rate


def factor_megabytes(probes: Probes) -> float:
    """The size of a factorisation of K, on all ranks together."""
    return probes.fill.entries * _MEGABYTES_PER_ENTRY


def is_heavy(probes: Probes, fraction: float = 1.0) -> bool:
    """Whether a factorisation of K is bound by arithmetic, as in three dimensions."""
    return not probes.is_small and factor_seconds(probes) > fraction * _HEAVY * probes.nnz


def fits(probes: Probes, options: Options) -> bool:
    """Whether a factorisation of K is allowed, and is predicted to fit in memory."""
    if options.factorise is False:
        return False
    if options.memory == AUTO and probes.n + probes.m <= 20_000:  # even a dense one would
        return True
    memory = probes.memory if options.memory == AUTO else options.memory
    return factor_megabytes(probes) / probes.ranks < memory


def _solver(probes: Probes, node: Node | None, block: _Block, fill: Fill | None) -> Cost:
    if isinstance(node, Direct):
        return _factorisation(probes, node, block, fill or probes.fill)
    if isinstance(node, Multigrid | Adaptive):
        levels = 1 + math.log(1 + block.rows / 200, 6)
        cycle = _pass(probes, block, _CYCLE, exchanges=4 * levels)
        setup, step = _AGGREGATION[type(node)] if node.aggregate else (1, 1)
        per_row = _COARSENING[1] * (_SHARED_HIERARCHY if block.is_h else 1)
        coarsening = _pass(probes, block, (_COARSENING[0], per_row), exchanges=100 * levels)
        return Cost(setup * coarsening, step * cycle)
    if isinstance(node, Fields):
        count = len(node.solvers)
        part = _Block(block.rows / count, block.entries / count, block.share / count, *block[3:])
        costs = [_solver(probes, child, part, fill) for child in node.solvers]
        return Cost(*map(sum, zip(*costs, strict=True)))
    if isinstance(node, Krylov):  # a strategy counts its inner steps among the steps
        return _solver(probes, node.pc, block, fill)
    if isinstance(node, Smoother) and node.kind != "jacobi":
        sweep = _pass(probes, block, _SWEEP, exchanges=1)
        return Cost(_pass(probes, block, _SWEEP_SETUP, exchanges=5), sweep)
    return Cost(0.0, 0.0)


def _pass(probes: Probes, block: _Block, rates: tuple[float, float], exchanges: float) -> float:
    arithmetic = (rates[0] * block.entries + rates[1] * block.rows) / probes.ranks
    return arithmetic + (probes.ranks > 1) * exchanges * _MESSAGE


def _factorisation(probes: Probes, node: Direct, block: _Block, fill: Fill) -> Cost:
    ranks, entries = probes.ranks, block.share * fill.entries
    arithmetic = block.share**1.5 * fill.flops / probes.backend.flop_rate
    assembly = _FACTOR * entries
    if probes.backend.cheap_pivoting and (node.lu or not probes.system.symmetric):
        arithmetic, assembly = _LU[0] * arithmetic, _LU[1] * assembly
    if node.lu:
        arithmetic, assembly = _PERMUTED * arithmetic, _PERMUTED * assembly
    if not probes.backend.cheap_pivoting:
        arithmetic, assembly = _SUPERLU * arithmetic, _SUPERLU * assembly
    cholmod = block.definite and ranks == 1 and probes.backend.cholmod
    setup = arithmetic / ranks**_ARITHMETIC_SPEEDUP
    setup += assembly / ranks**_FACTOR_SPEEDUP * (_CHOLMOD if cholmod else 1)
    if node.precision == "single" or not node.pivoting:
        setup *= _SINGLE if node.pivoting else _STATIC
    latency = _SOLVE_MESSAGES * _MESSAGE * math.log2(ranks)
    setup += _ANALYSIS_SOLVES * latency * (ranks > 2)
    latency += _SOLVE_ROW * block.rows * (ranks > 1)
    if block.definite and ranks > 1 and suits_one_rank(block.entries, True, heavy=True):
        latency = 2 * _MESSAGE * math.log2(ranks)  # to the first rank and back
    return Cost(setup, _SOLVE * entries / ranks**0.5 + latency)
