"""Optimal control and inverse problems: A holds a state equation.

`saddlekit.pc.schur.control` describes the method, and cites its source."""

from collections.abc import Iterator

from saddlekit.pc.nodes import Direct, Multigrid, Schur
from saddlekit.planning.candidate import Candidate
from saddlekit.planning.probes import Probes

TAKES_SINGULAR_H = True
_STEPS = 22
_PARTLY_OBSERVED, _FEW_CONTROLS = 3, 8  # factors on the steps
_MANY = 1.1  # unknowns for each constraint, from which controls fill much of the domain
_FEW_ZEROS = 0.01  # on the diagonal of a state equation that is not a saddle-point system itself


def propose(probes: Probes) -> Iterator[Candidate]:
    """PRESB. The shifted state operator gets factors, or a cycle unless it has multipliers."""
    if probes.h_elliptic or probes.comm.any(probes.H.diagonal < 0) or not probes.has_states:
        return
    Q = probes.system.state_columns
    assert Q is not None
    many = probes.n > _MANY * probes.m
    if probes.h_diagonal and not many:  # a barrier may then matter more than the equation
        return
    steps = _STEPS * (1 if many else _FEW_CONTROLS)
    why = "A holds a state equation, whose factors are much smaller than those of K"
    yield Candidate(Schur(schur="control", s=Direct()), why, steps)
    A = probes.blocks.A
    if probes.comm.count((Q.entrywise(A).lengths == 0) & (A.lengths > 0)) <= _FEW_ZEROS * probes.m:
        steps *= 1 if probes.h_positive else _PARTLY_OBSERVED
        why = "A holds a state equation, which multigrid suits"
        yield Candidate(Schur(schur="control", s=Multigrid()), why, steps)
