"""A diagonal H, as in linear and separable programs: the normal equations.

S is sparse and exact (Wright, Primal-Dual Interior-Point Methods, SIAM, 1997, chapter 11).
"""

from collections.abc import Iterator

from saddlekit.pc.nodes import Direct, Schur
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.defaults import FEW, JACOBI
from saddlekit.planning.probes import Probes


def propose(probes: Probes) -> Iterator[Candidate]:
    """The full block factorisation, which is then a direct method."""
    if probes.h_diagonal and probes.m and probes.sparse_normal_equations:
        pieces = {"schur": "explicit"} if probes.m <= FEW else {"schur": "selfp", "s": Direct()}
        tree = Schur(fact_type="full", h=JACOBI).filled(**pieces)
        yield Candidate(tree, "H is diagonal, so the Schur complement is sparse and exact", 1)
