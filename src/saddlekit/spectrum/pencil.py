"""The operators whose eigenvalues give s_min, and a test for dependent constraints."""

from dataclasses import dataclass

import numpy as np

from saddlekit.linalg.comm import Array, Comm, Layout
from saddlekit.spectrum.lanczos import Map, lanczos

_DEPENDENT = 1e-14  # what is left of a combination of rows that cancel, relative to its terms
_SWEEPS = 8  # of iterative refinement
_SWEEP_RTOL = 1e-6


@dataclass(frozen=True)
class Pencil:
    """S_γ = A (H + γ AᵀWA)⁻¹ Aᵀ and W. The eigenvalues of S_γ W are θ = s / (1 + γs) = ν / γ."""

    layout: Layout  # of the rows of A
    H: Map
    A: Map
    B: Map  # Aᵀ
    W: Map
    solve: Map  # (H + γ AᵀWA)⁻¹
    gamma: float
    start: Array  # a random vector, with entries of the size of W^(−1/2)
    h_diagonal: Array  # diag(H), made positive: it gives the units of x
    row_norms: Array  # of A diag(H)^(−1/2)
    rough: bool = False  # `solve` is approximate, so ν > 1 is no sign of an indefinite H

    @property
    def comm(self) -> Comm:
        return self.layout.comm

    @property
    def m(self) -> int:
        """The number of constraints."""
        return self.layout.total

    @property
    def form(self) -> str:
        return "shifted" if self.gamma else "plain"

    def S(self, y: Array) -> Array:
        """S_γ y."""
        return self.A(self.solve(self.B(y)))

    def s(self, theta: Array) -> Array:
        """The s that belong to these θ."""
        rest = 1 - self.gamma * theta
        with np.errstate(divide="ignore"):
            return theta / (np.maximum(rest, 0) if self.rough else rest)

    def theta(self, s: float) -> float:
        """The θ that belongs to this s."""
        with np.errstate(divide="ignore"):
            return float(1 / (self.gamma + 1 / np.float64(s)))

    def rayleigh_quotient(self, v: Array) -> float:
        """xᵀAᵀWAx / xᵀHx at x = H_γ⁻¹AᵀW v, which is s if v is its eigenvector.

        An error of the inner solver enters only to second order.
        """
        x = self.solve(self.B(self.W(v)))
        Ax = self.A(x)
        top, bottom = self.comm.sum(np.array([Ax @ self.W(Ax), x @ self.H(x)]))
        with np.errstate(all="ignore"):
            return float(top / bottom)


def is_null_below(pencil: Pencil, cut: float, max_steps: int) -> bool:
    """Whether every eigenvalue θ under `cut` in magnitude is a zero from dependent rows of A.

    A random combination Aᵀy is taken in which every row has unit length, so that the rows' units
    do not matter. The eigenvectors above `cut` are removed from y by iterative refinement. If only
    null vectors remain, Aᵀy then cancels down to rounding.
    """
    comm, norms = pencil.comm, pencil.row_norms
    y = pencil.layout.noise(8) / np.where(norms > 0, norms, np.inf)
    terms, before = comm.norm(norms * y), np.inf
    for _ in range(_SWEEPS):
        force = pencil.B(y)
        left = comm.norm(force / np.sqrt(pencil.h_diagonal))
        if left <= _DEPENDENT * terms:
            return True
        if not left < before / 2:
            break
        before = left
        y = y - pencil.W(_solve_above(pencil, pencil.A(pencil.solve(force)), cut, max_steps))
    return False


def _solve_above(pencil: Pencil, b: Array, cut: float, max_steps: int) -> Array:
    """The Galerkin solution of S_γ W v = b among the Ritz vectors with values above `cut`."""
    norm, v = pencil.comm.dot(b, pencil.W(b)) ** 0.5, np.zeros(b.size)
    if not norm > 0:
        return v
    for ritz in lanczos(pencil.comm, pencil.S, pencil.W, b, min(max_steps, pencil.m)):
        kept = np.abs(ritz.values) >= cut
        vectors = ritz.coordinates[:, kept]
        solution = vectors @ (vectors[0] / ritz.values[kept])
        v = norm * solution @ ritz.basis
        if ritz.betas[-1] * abs(solution[-1]) <= _SWEEP_RTOL:
            break
    return v
