"""A gauge condition: H is singular just where A acts, as curl-curl is on gradients.

`saddlekit.pc.schur.gauge` is quickest, and needs a null vector of H within each constraint. Without
those, augmentation serves: S_γ is near (γW)⁻¹ for every γ, so H_γ alone decides (Greif and
Schötzau, Numer. Linear Algebra Appl. 14, 2007).
"""

from collections.abc import Iterator

from saddlekit.pc.nodes import Augmented, Krylov, Schur
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.probes import Probes

_SLIGHT = 0.1  # the share of C in S up to which the constraints still act as a gauge
_JUMPS = 10  # a factor on the steps if the permeability varies over many orders
_STEPS_PER_CELL = 4  # inner CG steps for each cell across a cube of this many unknowns


def propose(probes: Probes) -> Iterator[Candidate]:
    """H_γ is not formed, since AᵀWA would have many more entries than H."""
    if probes.h_elliptic or probes.a_is_incidence or probes.has_states:
        return
    if probes.h_annihilates_gradients and not probes.c_outweighs(_SLIGHT):
        steps = _STEPS_PER_CELL * probes.n ** (1 / 3)
        why = "H is singular on gradients, which the constraints fix"
        if not probes.has_corner:
            yield Candidate(Schur(schur="gauge"), why, steps / 2)
        if not probes.system.symmetric:  # as with eddy currents; the inner iteration must be CG
            return
        why = "H is singular where A acts, so H_γ alone decides, and is not formed"
        steps *= _JUMPS if probes.h_contrasts else 1
        yield Candidate(Augmented(h=Krylov()), why, steps)
