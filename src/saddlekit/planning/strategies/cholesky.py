"""Constraints that act within a cell, as in mixed and H(div) elements: one Cholesky factorisation.

AᵀWA then adds few entries to H, and with a large γ the iteration needs a step or two. H_γ is
definite, so it is factorised without pivoting, and on one rank by CHOLMOD (Arioli, SIAM J. Matrix
Anal. Appl. 34, 2013).
"""

from collections.abc import Iterator

from saddlekit.pc.nodes import Augmented, Direct
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.probes import LOCAL, Probes

_STEPS = 4  # two of them estimate s_min


def propose(probes: Probes) -> Iterator[Candidate]:
    """If K is symmetric with a zero corner. A diagonal or an elliptic H has better plans."""
    plain = probes.system.symmetric and not (
        probes.h_diagonal or probes.h_elliptic or probes.has_corner
    )
    sparse = probes.augmentation_entries <= LOCAL * probes.H.nnz
    if probes.m and plain and sparse and probes.a_is_divergence:
        why = "H_γ has about the pattern of H, and its Cholesky factors are small"
        yield Candidate(Augmented(h=Direct()), why, _STEPS)
