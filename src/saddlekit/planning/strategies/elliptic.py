"""An elliptic H, as in Stokes and Oseen flow: multigrid for H, and a diagonal for S.

For a stable pair of elements S is spectrally equivalent to the pressure mass matrix (Silvester and
Wathen, SIAM J. Numer. Anal. 31, 1994), and so to the diagonal of A diag(H)⁻¹ Aᵀ + C.
"""

from collections.abc import Iterator

from saddlekit.pc.nodes import Schur
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.defaults import (
    adaptive_by_fields,
    callers_approximation,
    multigrid_by_fields,
)
from saddlekit.planning.probes import Probes

_STEPS = 40
_OTHER_TERMS = 2  # a factor on the steps if H has them, since S is then no mass matrix
_CONTRAST_STEPS = 280  # for a coefficient over many orders: 60 dear ones at best, or a stall


def propose(probes: Probes) -> Iterator[Candidate]:
    """Unless the constraints are so local that augmentation costs nothing; see `interface`."""
    if probes.h_elliptic and not (probes.has_local_constraints or probes.has_mixed_fields):
        steps: float = _CONTRAST_STEPS if probes.m and probes.h_contrasts else _STEPS
        if probes.m and not (probes.h_is_viscous or probes.system.is_time_harmonic):
            steps *= _OTHER_TERMS * (1 + probes.convection)
        if any(map(probes.bends, probes.groups)):
            why = "H is elliptic and bends easily, so multigrid needs its rigid-body modes"
            schur = callers_approximation(probes) or "scaled"
            yield Candidate(Schur(schur=schur, h=adaptive_by_fields(probes)), why, steps)
        tree = Schur(h=multigrid_by_fields(probes))
        yield Candidate(tree, "H is elliptic, so multigrid suits it", steps)
