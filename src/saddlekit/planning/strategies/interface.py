"""An elliptic H with few, local constraints, as for tied or held bodies: augment, then multigrid.

A moderate γ makes H_γ definite even if a body floats, and adds few entries (Golub and Greif, SIAM
J. Sci. Comput. 24, 2003).
"""

from collections.abc import Iterator

from saddlekit.pc.nodes import Adaptive, Augmented, Multigrid
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.probes import Probes

_STEPS = 60
_CONTRAST_STEPS = 160  # if the coefficient varies over many orders


def propose(probes: Probes) -> Iterator[Candidate]:
    """Coarsening by components is quick to set up, but blind to the bending of slender bodies."""
    if not probes.has_local_constraints:
        return
    why = "H is elliptic, and AᵀWA adds little"
    steps = _CONTRAST_STEPS if probes.h_contrasts else _STEPS
    modes = probes.hints.near_nullspace is not None
    if not (modes or probes.h_contrasts):  # a small domain may need no coarse levels
        yield Candidate(Augmented(h=Adaptive()), why, steps)
    yield Candidate(Augmented(h=Multigrid()), why, steps)
    if modes:
        yield Candidate(Augmented(h=Multigrid(aggregate=True)), f"{why}; it bends easily", steps)
