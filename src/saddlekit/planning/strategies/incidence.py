"""Each unknown joins two constraints, as a flux does in Darcy flow and in networks.

H is then a mass matrix, and A diag(H)⁻¹ Aᵀ is a Laplacian that multigrid suits (Powell and
Silvester, SIAM J. Matrix Anal. Appl. 25, 2003).
"""

from collections.abc import Iterator

from saddlekit.pc.nodes import Multigrid, Schur, Smoother
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.defaults import JACOBI
from saddlekit.planning.probes import Probes

_NEARLY_DIAGONAL = 0.16  # `Probes.h_coupling`; triangles and bricks are below, tetrahedra above
_STEPS = 22
_STIFF = 2  # `Probes.h_stiffness` from which the iteration is long


def propose(probes: Probes) -> Iterator[Candidate]:
    """Multigrid on that Laplacian."""
    if probes.h_elliptic or not (probes.m and probes.a_is_incidence) or probes.has_mixed_fields:
        return
    if probes.augmentation_entries < probes.H.nnz:  # no mass matrix reaches beyond a cell
        return
    why = "A diag(H)⁻¹ Aᵀ is a Laplacian"
    if probes.h_coupling < _NEARLY_DIAGONAL:
        yield Candidate(Schur("full", "selfp", h=JACOBI, s=Multigrid()), why, _STEPS)
    else:
        # On a short iteration, the overlap that ILU(0) needs costs more than it saves.
        smoother = Smoother("ilu" if probes.ranks == 1 or probes.h_stiffness > _STIFF else "sor")
        tree = Schur("upper", "selfp", h=smoother, s=Multigrid())
        yield Candidate(tree, why, _STEPS * probes.h_stiffness)
