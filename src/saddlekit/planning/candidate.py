"""What a strategy proposes."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from saddlekit.pc.nodes import Node
from saddlekit.planning.probes import Probes


class Candidate(NamedTuple):
    """A tree, which may leave choices open; the reason for it; and the steps it should take."""

    tree: Node
    why: str
    steps: float


class Strategy(Protocol):
    """A module that knows one structure: how to detect it, and what to do about it."""

    def propose(self, probes: Probes) -> Iterable[Candidate]:
        """The candidates for this system; none if it does not have the structure."""
