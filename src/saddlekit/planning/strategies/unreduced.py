"""An interior-point step with its slacks and bound multipliers still in it: condense them.

What is left is symmetric, whichever way the complementarity rows were written (Greif, Moulding and
Orban, SIAM J. Optim. 24, 2014).
"""

from collections.abc import Iterator

from saddlekit.pc.nodes import Schur
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.defaults import callers_approximation
from saddlekit.planning.probes import Probes

TAKES_SINGULAR_H = True


def propose(probes: Probes) -> Iterator[Candidate]:
    """Unless the caller has given a matrix for the whole system."""
    if probes.system.has_pendants and not (probes.hints.H or callers_approximation(probes)):
        why = "slacks or multipliers of bounds can be eliminated, with no new entry"
        yield Candidate(Schur("full", "condensed"), why, 1)
