"""A corner C that outweighs the constraints, as in a time step of two coupled fields.

S is then near C, whose pattern is much sparser than that of A diag(H)⁻¹ Aᵀ. Keeping only the
diagonal of that product is what ILU(0) of the whole of K does (Saad, "Iterative Methods for Sparse
Linear Systems", 2003, section 10.3).
"""

from collections.abc import Iterator

from saddlekit.pc.nodes import Schur, Smoother
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.defaults import adaptive_by_fields
from saddlekit.planning.probes import Probes

_STEPS = 60
_SHARE = 0.8  # of C in the diagonal of A diag(H)⁻¹ Aᵀ + C, in most rows


def propose(probes: Probes) -> Iterator[Candidate]:
    """Unless A is a divergence, which C only stabilises."""
    if probes.c_outweighs(_SHARE) and not (probes.a_is_divergence or probes.hints.S):
        tree = Schur("upper", "corner", h=adaptive_by_fields(probes), s=Smoother("ilu"))
        yield Candidate(tree, "C outweighs the rest of the Schur complement", _STEPS)
