"""What a preconditioner is built with, what building it leaves on record, and the product."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Protocol

from saddlekit.linalg.comm import Array
from saddlekit.linalg.seam import Backend, Inverse, Operator
from saddlekit.options import Options
from saddlekit.result import Choice, Estimate
from saddlekit.system.source import Source
from saddlekit.system.system import System


class Transposable(Protocol):
    """A linear map that can also apply its exact transpose."""

    def __call__(self, b: Array, out: Array, /, transpose: bool = False) -> None: ...


@dataclass(frozen=True)
class Preconditioner:
    """An approximate inverse of the system's blocks."""

    apply: Transposable
    exact: bool = False  # near enough to K⁻¹ for plain iterative refinement
    definite: bool = False  # symmetric positive definite, as MINRES needs
    cheap: bool = False  # a step costs no more than a few products with K
    normal: bool = True  # false if GMRES rests after each restart, so that one long round is best
    product: Operator | None = None  # the blocks times what `apply` last returned, from its pieces


@dataclass
class Progress:
    """What the inner iterations are asked for, and what they have spent."""

    rtol: float = 1e-10
    weights: Array | None = None  # of the rows, in the norm that counts; None for the equilibrated
    limit: float = math.inf  # steps, after which the plan is judged; `inner_max_it` holds too
    steps: int = 0
    capped: int = 0  # the inner solves that stopped at their step limit

    def most_steps(self, inner_max_it: int) -> int:
        """The step limit of the next inner iteration."""
        return int(min(self.limit, inner_max_it))


@dataclass
class Record:
    """What was measured and chosen during a set-up, for the result and for ``-ksp_view``."""

    choices: dict[str, Choice] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    inverses: dict[str, Inverse] = field(default_factory=dict)  # the inner solvers, by role
    gamma: float | None = None
    smin: Estimate | None = None

    def choose(self, name: str, value: Any, why: str = "") -> None:
        """Put a choice on record, in place of an earlier one of that name."""
        self.choices[name] = Choice(name, value, why)


@dataclass(frozen=True)
class Context:
    """The arguments that every builder takes."""

    backend: Backend
    system: System
    options: Options  # the caller's; a builder reads only those that no node holds
    earlier_smin: Estimate | None = None  # that of the system before, as a warm start
    nested: Nested | None = None
    record: Record = field(default_factory=Record)
    progress: Progress = field(default_factory=Progress)


Nested = Callable[[Context, Source], Transposable]
"""Makes the inverse of another saddle-point system, with plans of its own."""


def transposable(make: Callable[[bool], Operator]) -> Transposable:
    """A map from `make`, which builds it or, when first asked, its transpose."""
    made = cache(make)
    made(False)
    return lambda b, out, transpose=False: made(transpose)(b, out)


def transposed_if(transpose: bool, item: Any) -> Any:
    """A matrix, blocks or a `Transposable`, or else its transpose."""
    if not transpose:
        return item
    if hasattr(item, "transposed"):
        return item.transposed()
    return lambda b, out, transpose=False: item(b, out, transpose=not transpose)
