"""What a solve reports."""

import enum
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Reason(enum.StrEnum):
    """Why a solve ended."""

    RTOL = "converged_rtol"
    ATOL = "converged_atol"
    ROUNDING = "converged_rounding"
    MAX_IT = "diverged_max_it"
    STALLED = "diverged_stalled"
    INCONSISTENT = "diverged_inconsistent"
    NEGATIVE_CURVATURE = "diverged_negative_curvature"

    @property
    def converged(self) -> bool:
        """Whether the answer was verified."""
        return self.startswith("converged")


class Inertia(NamedTuple):
    """How many eigenvalues of a symmetric K have each sign."""

    positive: int
    negative: int
    zero: int


class Shifts(NamedTuple):
    """The multiples of the identity that inertia correction has added to H and to C."""

    h: float = 0.0
    c: float = 0.0


class Choice(NamedTuple):
    """One decision, and the ground for it."""

    name: str
    value: Any
    why: str

    def __str__(self) -> str:
        value = f"{self.value:.3g}" if isinstance(self.value, float) else self.value
        return f"{self.name}: {value}" + (f" ({self.why})" if self.why else "")


@dataclass(frozen=True)
class Estimate:
    """An estimate of s_min, the smallest nonzero eigenvalue of W A H⁻¹ Aᵀ, from above.

    Attributes
    ----------
    value
        An upper bound on s_min. If H is indefinite, this and `lower` are magnitudes.
    lower
        If `converged`, a lower bound on s_min: (1 − rtol) `value`. Otherwise it bounds some
        eigenvalue, which need not be the smallest, or is 0 if rounding hides s_min.
    steps
        The number of Lanczos steps.
    converged
        Whether s_min lies between `lower` and `value`, but for a chance of about 1e-4 in the random
        start vector, or about 1e-2 from a warm start.
    form
        The operator that Lanczos ran on: "shifted" or "plain".
    negative
        The magnitude of the negative eigenvalue nearest to zero, if any was seen.
    vector
        The Ritz vector, which is a warm start for the next estimate.
    """

    value: float
    lower: float
    steps: int
    converged: bool
    form: str
    negative: float | None = None
    vector: Any = field(default=None, repr=False, compare=False)


@dataclass
class Result:
    """An answer, its verification, and how it was reached.

    The vectors are numpy arrays for scipy operands and Vecs for PETSc operands. If b has several
    columns, so have they, and the Vecs are dense Mats.
    """

    x: Any = field(repr=False)
    y: Any = field(repr=False)
    z: Any = field(repr=False)
    reason: Reason
    message: str
    iterations: int
    residual: float  # ‖b − K z‖ / ‖b‖ in the caller's units
    scaled_residual: float  # the same after equilibration
    method: str
    error_estimate: float = math.inf  # the largest relative error of a field; inf if z failed early
    work: int = 0  # outer and inner steps together, over all the plans that were tried
    gamma: float | None = None
    smin: Estimate | None = None
    options: dict[str, Any] = field(default_factory=dict, repr=False)  # those that repeat the plan
    choices: list[Choice] = field(default_factory=list, repr=False)
    abandoned: list[str] = field(default_factory=list)  # what was tried first, and why it was left
    notes: list[str] = field(default_factory=list)
    null_modes: list[Any] = field(default_factory=list, repr=False)
    rows: list[int] = field(default_factory=list)  # those that contradict each other
    removed: Any = field(default=None, repr=False)  # what was projected out of b, if anything
    history: list[tuple[int, float]] = field(default_factory=list, repr=False)  # (step, residual)
    inertia: Inertia | None = None  # of the K that was solved, if it was asked for and is known
    shifts: Shifts = Shifts()  # noqa: RUF009
    columns: list[Result] = field(default_factory=list, repr=False)  # if b had several
    setup_time: float = 0.0
    solve_time: float = 0.0

    @property
    def converged(self) -> bool:
        """Whether the answer was verified."""
        return self.reason.converged

    def summary(self) -> str:
        """The outcome and every choice, a line each."""
        lines = [self.message, *map(str, self.choices)]
        lines += [f"abandoned: {text}" for text in self.abandoned]
        lines += [f"note: {text}" for text in self.notes]
        return "\n".join(lines)
