"""A sparse factorisation of K, which suits any system that it fits.

Factors in single precision or without pivoting are cheaper, and iterative refinement makes up for
them (Arioli, Duff, Gratton and Pralet, SIAM J. Sci. Comput. 29, 2007).
"""

from collections.abc import Iterator

from saddlekit.pc.nodes import Direct
from saddlekit.planning import cost
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.fill import Fill
from saddlekit.planning.probes import Probes

_BRIEF = 0.3  # seconds of arithmetic, below which delayed pivots outweigh it
_TINY = 8000  # entries of K, below which a further step costs more than pivoting does
_GAPS = 0.03  # the share of zeros in diag(H) from which LU is quicker than LDLᵀ
_CHEAPEST = Direct(precision="double", pivoting=False)


def propose(probes: Probes) -> Iterator[Candidate]:
    """Factorisations from the cheapest to the sturdiest, which also serves a singular K."""
    trees = [*_cheaper(probes), *[Direct()] * (not probes.singular)]
    trees.append(Direct(precision="double", pivoting=True, regularise=True))
    first = "K is small" if probes.is_small else "nothing is predicted to beat a factorisation"
    for i, tree in enumerate(trees):
        yield Candidate(tree, "a sturdier factorisation" if i else first, 2)


def least_cost(probes: Probes, fill: Fill) -> float:
    """A bound from below on the cost of every candidate, given one on the fill."""
    return cost.predict(probes, _CHEAPEST, fill).total(2)


def _cheaper(probes: Probes) -> Iterator[Direct]:
    if probes.is_small:
        plain = probes.system.scaling.natural and probes.h_positive and not probes.singular
        if plain and probes.nnz > _TINY and not probes.backend.cheap_pivoting:
            yield Direct(pivoting=False)
        return
    heavy = cost.is_heavy(probes)
    # Pivots that wait for a partner are dear for SuperLU, and for MUMPS in quadratic programs.
    program = not probes.h_elliptic and heavy and cost.factor_seconds(probes) < _BRIEF
    # They are as dear where A holds a differential equation, and H is a mass matrix.
    program |= not probes.h_elliptic and probes.has_states
    if _has_gaps(probes):
        precision = "single" if probes.backend.single_factors and not probes.singular else "double"
        yield Direct(precision=precision, ordering="nd", lu=True)
    elif probes.h_positive and (program or not probes.backend.cheap_pivoting):
        yield Direct(pivoting=False)
    elif probes.backend.single_factors and not probes.singular and (heavy or _is_smooth(probes)):
        yield Direct(precision="single")


def _has_gaps(probes: Probes) -> bool:
    """Whether so much of diag(H) is zero that LDLᵀ would delay most of its pivots.

    LU first permutes large entries to the diagonal, and is then several times quicker.
    """
    if probes.h_positive or not (probes.backend.orderings and probes.system.symmetric):
        return False
    gaps = probes.comm.count(probes.H.diagonal == 0) > _GAPS * probes.n
    return gaps and probes.has_states


def _is_smooth(probes: Probes) -> bool:
    """Whether H is elliptic without the sharp contrasts that single precision cannot resolve."""
    return probes.h_elliptic and (probes.h_graded or not probes.h_contrasts)
