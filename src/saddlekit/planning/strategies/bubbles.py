"""Most of x lies inside cells, as the bubbles of the MINI element do: static condensation.

`saddlekit.pc.schur.condensation` describes the method, and cites its source."""

from collections.abc import Iterator

from saddlekit.pc.nodes import Schur
from saddlekit.planning import groups
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.defaults import callers_approximation
from saddlekit.planning.probes import Probes

_STEPS = 40  # counted in products with the whole of K


def propose(probes: Probes) -> Iterator[Candidate]:
    """If H is elliptic on the rest, and the caller has given no matrix for the whole system."""
    H = probes.H
    if not probes.m or probes.h_diagonal or probes.hints.H or callers_approximation(probes):
        return
    if (labels := probes.system.clusters) is None:
        return
    if groups.is_elliptic(H, labels < 0, groups.balanced_rows(H, labels < 0)):
        why = "most of x lies inside cells, and can be eliminated exactly"
        yield Candidate(Schur("full", "condensed"), why, _STEPS)
