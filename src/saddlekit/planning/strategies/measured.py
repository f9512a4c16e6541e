"""Any H, and constraints that are a divergence or are few: a block factorisation by measurement.

This serves flow from viscous to mass-dominated, with convection, and with further fields. Each
field of x gets the solver that a trial shows to be enough (`saddlekit.pc.multigrid.adaptive`), and
the Schur approximation is fitted to S (`saddlekit.pc.schur.fitted`).
"""

from collections.abc import Iterator

from saddlekit.pc.nodes import Direct, Multigrid, Schur
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.defaults import adaptive_by_fields, callers_approximation
from saddlekit.planning.probes import Probes

_STEPS = 45
_VISCOUS_STEPS = 20  # further steps if no mass term helps ILU(0)
_CONVECTION_STEPS = 20  # further steps for each unit of `Probes.convection`
_CONTRAST_STEPS = 320  # for an elliptic H whose coefficient varies over many orders
_FEW = 0.15  # constraints for each unknown, up to which A diag(H)⁻¹ Aᵀ is factorised


def propose(probes: Probes) -> Iterator[Candidate]:
    """Unless diag(H) is exact or says nothing, or A holds a differential equation."""
    if not probes.m or probes.h_diagonal or not probes.sparse_normal_equations:
        return
    if not probes.h_elliptic and (probes.has_states or probes.h_annihilates_gradients):
        return
    if probes.has_local_constraints:  # H may be singular, and `interface` serves
        return
    if probes.a_is_divergence or probes.m < _FEW * probes.n:
        steps = _STEPS * probes.h_stiffness + _CONVECTION_STEPS * probes.convection
        if probes.h_is_viscous:
            steps += _CONTRAST_STEPS if probes.h_contrasts else _VISCOUS_STEPS
        schur = callers_approximation(probes) or "fitted"
        s = Multigrid() if probes.a_is_divergence else Direct()
        tree = Schur("upper", schur, h=adaptive_by_fields(probes), s=s)
        yield Candidate(tree, "trials choose the solver for H, and fit the one for S", steps)
