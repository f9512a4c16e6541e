"""Any H with a positive diagonal: the SIMPLE factorisation, with measured inner solvers.

Nothing says that it will work, so it is predicted to take many steps. It is therefore tried only
where factors are dear, and there a failure wastes little (Elman, Howle, Shadid, Shuttleworth and
Tuminaro, J. Comput. Phys. 227, 2008).
"""

from collections.abc import Iterator

from saddlekit.pc.nodes import Adaptive, Schur
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.cost import is_heavy
from saddlekit.planning.defaults import JACOBI, adaptive_by_fields
from saddlekit.planning.probes import Probes

_STEPS = 300
_DEAR = 0.5  # as a share of a heavy factorisation


def propose(probes: Probes) -> Iterator[Candidate]:
    """Unless A holds derivatives or H is singular; other strategies know better there."""
    if not probes.m or not probes.sparse_normal_equations or probes.a_is_divergence:
        return
    if probes.h_elliptic or probes.has_states or probes.h_annihilates_gradients:
        return
    if not is_heavy(probes, _DEAR):
        return
    h = JACOBI if probes.h_diagonal else adaptive_by_fields(probes)
    tree = Schur("upper", "selfp", h=h, s=Adaptive())
    yield Candidate(tree, "factors are dear, so an iteration is worth a trial", _STEPS)
