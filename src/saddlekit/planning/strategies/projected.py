"""A sparse quadratic program: projected CG, with diag(H) in the constraint preconditioner.

Gould, Hribar and Nocedal, SIAM J. Sci. Comput. 23, 2001.
"""

from collections.abc import Iterator

from saddlekit.pc.nodes import NullSpace
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.probes import Probes

_STEPS = 80
_FEW = 0.15  # constraints for each unknown, up to which they leave H's slow modes alone


def propose(probes: Probes) -> Iterator[Candidate]:
    """Unless H is diagonal, or is a differential operator that its diagonal does not resemble."""
    if probes.h_elliptic or probes.h_diagonal or not (probes.m and probes.system.symmetric):
        return
    if probes.a_is_divergence or probes.has_states or probes.h_annihilates_gradients:
        return
    if probes.sparse_normal_equations and not probes.has_mixed_fields:
        tree = NullSpace(basis="projected", projection="normal")
        steps = _STEPS * (probes.h_stiffness if probes.m < _FEW * probes.n else 1)
        yield Candidate(tree, "A diag(H)⁻¹ Aᵀ is much cheaper to factorise than K", steps)
