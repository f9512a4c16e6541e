"""What a back end provides: inverses, multigrid hierarchies and Krylov methods."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from saddlekit.linalg.comm import Array, Comm
from saddlekit.linalg.matrix import Matrix

Operator = Callable[[Array, Array], Any]
"""Writes its action on the first vector into the second."""

Watch = Callable[[int, float, Callable[[], Array]], bool]
"""Told the step, the relative residual and a way to get the iterate; returns true to stop."""


_GATHERED = 1_000_000  # entries; the limit that the manual states
_FEWER = 5  # its divisor if the serial CHOLMOD does not apply, and again if the fill is heavy


def suits_one_rank(entries: float, definite: bool, heavy: bool) -> bool:
    """Whether a matrix is so small that one rank factorises it quicker than several do."""
    return entries <= _GATHERED / _FEWER ** (heavy + (not definite))


class Inverse(Protocol):
    """An exact or approximate inverse of a matrix.

    One that has seen that its matrix is singular has a true attribute `singular`, and one that
    iterates counts in `capped` the solves that stopped at their step limit. One that has found a
    compact form of its matrix offers `product`, with the arguments of `Matrix.apply`. A symmetric
    factorisation may offer `negative_pivots`, which returns their number or None.
    """

    @property
    def description(self) -> str:
        """What it is, in a few words."""

    def __call__(self, b: Array, out: Array, /, transpose: bool = False) -> None:
        """Write the solution for `b` into `out`; or apply the exact transpose of that map."""


def negative_pivots(inverse: Inverse | None) -> int | None:
    """The number of negative eigenvalues of the matrix that was factorised, if that is known."""
    return getattr(inverse, "negative_pivots", lambda: None)()


@dataclass(frozen=True)
class Inner:
    """Which inverse is wanted, and what is known of its matrix."""

    kind: str
    symmetric: bool
    definite: bool = False  # expected, not promised: a failed Cholesky factorisation moves on
    precision: str = "double"
    ordering: str = "auto"
    pivot: bool = True  # false if the matrix is quasi-definite, so that any order is stable enough
    memory: float | None = field(default=None, compare=False)  # megabytes on each rank
    gather: bool = False  # whether it may be factorised on one rank, if `suits_one_rank`
    equilibrated: bool = False  # so well that the library need not scale it again
    full_diagonal: bool = False  # whether to store its zeros, so that a shift keeps the pattern
    many_solves: bool = False  # so that they count for more than the factorisation
    aggressive_paths: int = 0  # if positive, coarsen across this many paths of length two
    aggregate: bool = False  # whether multigrid is to be built on the near-null space
    block_size: int = 1
    near_nullspace: Array | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Krylov:
    """A Krylov method and its stopping rule."""

    kind: str  # fgmres, bcgs, minres or cg
    rtol: float
    max_it: int
    restart: int = 100
    careful: bool = True  # orthogonalise twice where needed, which matters if steps are few


class Backend(Protocol):
    """A set of libraries. A `role` such as "h" or "s" names an inner solver across set-ups."""

    name: str
    complex_scalars: bool  # whether it can hold a complex matrix
    counts_pivots: bool  # whether a symmetric factorisation can tell their signs
    single_factors: bool  # whether factorisations can run in single precision
    orderings: bool  # whether `Inner.ordering` has any effect
    cheap_pivoting: bool  # whether a factorisation can pivot and still keep a symmetric ordering
    cholmod: bool  # whether a definite matrix on one rank has that quicker package
    flop_rate: float  # of a sparse factorisation, for each second that reads 1e9 matrix entries

    @property
    def comm(self) -> Comm:
        """Its ranks, and through them its kind of matrix."""

    def inverse(
        self, role: str, matrix: Matrix, inner: Inner, own: Callable[[], Inverse] | None = None
    ) -> Inverse:
        """The library's inverse, or the one that `own` builds.

        A factorisation reuses the symbolic work of the last one in this role if it can, and that
        one is then no longer valid.
        """

    def coarsen(self, role: str, matrix: Matrix, inner: Inner) -> list[tuple[Matrix, Matrix]]:
        """The interpolation and the coarse matrix of each multigrid level, finest first."""

    def iterate(
        self, role: str, how: Krylov, K: Operator, M: Operator, b: Array, watch: Watch | None = None
    ) -> tuple[Array, int]:
        """An approximate solution of K x = b, preconditioned by M, and the steps taken."""

    def overridden(self, role: str) -> bool:
        """Whether the user has chosen the method of this inner solver."""

    def configured(self, role: str) -> bool:
        """Whether the user has given it any option, if only a monitor."""

    def event(self, name: str) -> AbstractContextManager[Any]:
        """A stretch of work to be shown in the library's profile."""

    def options(self) -> dict[str, Any]:
        """The values that the library's own configuration gives to saddlekit's options."""

    def sibling(self) -> Backend:
        """Another back end with the same ranks and options, and inner solvers of its own."""

    def release(self) -> None:
        """Forget the inner solvers, and free those that nothing else holds."""
