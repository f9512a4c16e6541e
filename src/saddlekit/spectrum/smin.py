"""s_min, the smallest nonzero eigenvalue of W A H⁻¹ Aᵀ, and the γ that it calls for."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from saddlekit.backends.comm import Array, Layout
from saddlekit.result import Estimate
from saddlekit.spectrum.lanczos import Map, lanczos

ZERO = 1e-14  # an eigenvalue below this fraction of the scale belongs to dependent constraints


@dataclass(frozen=True)
class Pencil:
    """S_γ = A (H + γ AᵀWA)⁻¹ Aᵀ and W. For γ = 0 the eigenvalues of S_γ W are the s."""

    layout: Layout
    S: Map
    W: Map
    gamma: float
    scale: float  # the size of the s for an H that is diagonal
    start: Array  # of the size of W^(−1/2)


def estimate(pencil: Pencil, rtol: float = 0.05, max_steps: int = 300) -> Estimate:
    """Lanczos until the Ritz residual places an eigenvalue within `rtol` of the estimate.

    With γ > 0 the eigenvalues of γ S_γ W are ν = γs / (1 + γs). That is shift and invert: the
    smallest s are far apart in 1 − ν, and few steps are needed.
    """
    gamma, total = pencil.gamma, pencil.layout.total
    form = "shifted" if gamma else "plain"
    found = Estimate(math.inf, 0.0, 0, False, form)
    if not total:
        return Estimate(math.inf, math.inf, 0, True, form)

    def s_of(theta: Array) -> Array:
        with np.errstate(divide="ignore"):
            return theta / (1 - gamma * theta)

    comm, settled = pencil.layout.comm, math.nan
    for ritz in lanczos(comm, pencil.S, pencil.W, pencil.start, min(max_steps, total)):
        s = s_of(ritz.values)
        floor = ZERO * (pencil.scale if gamma else max(pencil.scale, np.abs(s).max()))
        sizes = np.where(np.abs(s) > floor, np.abs(s), math.inf)
        i = int(np.argmin(sizes))
        ends = s_of(ritz.values[i] + np.array([-1, 1]) * ritz.residuals[i])
        same_side = (np.sign(ends) == np.sign(s[i])).all() and ends[0] <= ends[1]
        lower = float(np.abs(ends).min()) if same_side else 0.0
        negative = sizes[s < -floor].min(initial=math.inf)
        value = float(sizes[i])
        # A small residual alone may belong to an inner eigenvalue, so the value must also rest.
        resting = abs(value - settled) <= rtol * value or ritz.steps == total
        narrow = lower >= (1 - rtol) * value
        exhausted = ritz.residuals.max() <= 1e-15 * np.abs(ritz.values).max()
        done = (narrow and resting) or exhausted
        found = Estimate(
            value,
            min(lower, value),
            ritz.steps,
            bool(done),
            form,
            float(negative) if negative < math.inf else None,
            ritz.vector(i),
        )
        if done:
            break
        settled = value
    return found


def gamma_for(nu: float, smin: Estimate) -> float:
    """The γ at which the smallest ν = γs / (1 + γs) is `nu`, and H_γ is positive definite."""
    gamma = nu / ((1 - nu) * smin.value)
    return gamma if smin.negative is None else max(gamma, 2 / smin.negative)
