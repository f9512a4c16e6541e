"""s_min, the smallest nonzero eigenvalue of W A H⁻¹ Aᵀ, and the γ that it calls for.

References
----------
G. H. Golub and C. Greif, On solving block-structured indefinite linear systems, SIAM J. Sci.
Comput. 24 (2003), for S_γ⁻¹ = S⁻¹ + γW.
"""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from saddlekit.result import Estimate
from saddlekit.spectrum.lanczos import Ritz, lanczos
from saddlekit.spectrum.pencil import Pencil, is_null_below

RISK = 1e-4  # the chance that a random start hides an eigenvalue under `lower`
RESOLVED = 1e10  # the γs up to which 1 − ν has enough digits to give s
_FINEST = 1e-6  # the least relative width that is claimed for [lower, value]
_NOISE = 1e-14, 1e-5  # limits on the error of a Ritz value, relative to the largest


def estimates(pencil: Pencil, rtol: float, max_steps: int) -> Iterator[Estimate]:
    """An estimate before Lanczos starts and after each step, until more would not help.

    With γ > 0 this is shift and invert: the smallest s are far apart in 1 − ν = 1 / (1 + γs), and
    few steps are needed.

    Parameters
    ----------
    pencil : Pencil
        The operators.
    rtol : float
        The relative width of [lower, value] at which the estimate has converged.
    max_steps : int
        The most Lanczos steps.

    Yields
    ------
    Estimate
        Until it has converged, `lower` bounds some eigenvalue, which need not be the smallest.
        If rounding hides s_min, the last one has not converged and its `lower` is 0.
    """
    m, rtol = pencil.m, max(rtol, _FINEST)
    yield Estimate(math.inf, 0.0, 0, not m, pencil.form)
    for ritz in lanczos(pencil.comm, pencil.S, pencil.W, pencil.start, min(max_steps, m)):
        found = _smallest(pencil, ritz, rtol)
        if found.converged:
            trusted = _is_above_rounding(pencil, ritz, found, rtol, max_steps)
            yield found if trusted else replace(found, lower=0.0, converged=False)
            return
        yield found


def estimate(pencil: Pencil, rtol: float, max_steps: int) -> Estimate:
    """The last of `estimates`."""
    return deque(estimates(pencil, rtol, max_steps), maxlen=1).pop()


def gamma_for(nu: float, smin: Estimate) -> float:
    """The γ at which the smallest ν = γs / (1 + γs) is `nu`, or more if H_γ needs it.

    A negative s of magnitude `smin.negative` keeps H_γ indefinite until γ |s| > 1.
    """
    gamma = nu / ((1 - nu) * smin.value)
    return gamma if smin.negative is None else max(gamma, 2 / smin.negative)


def _noise(ritz: Ritz) -> float:
    """The error of a Ritz value. A smaller one cannot be told from zero."""
    return float(np.clip(10 * ritz.asymmetry, *np.multiply(_NOISE, ritz.top)))


def _smallest(pencil: Pencil, ritz: Ritz, rtol: float) -> Estimate:
    """The nonzero Ritz value nearest to zero, and whether it is within `rtol` of s_min.

    A small Ritz residual shows only that some eigenvalue is near. So the Lanczos polynomial must
    also rule out one at `lower`, and thereby any nearer to zero.
    """
    noise = _noise(ritz)
    zeros = np.abs(ritz.values) <= noise
    s = np.where(zeros, math.inf, pencil.s(ritz.values))
    i = int(np.argmin(np.abs(s)))
    value, negative = float(abs(s[i])), float(-s[s < 0].max(initial=-math.inf))
    ends = pencil.s(ritz.values[i] + np.array([-1, 1]) * ritz.residuals[i])
    lower = 0.0 if ends[0] <= 0 <= ends[1] else min(value, float(np.abs(ends).min()))
    bound = (1 - rtol) * value
    signs = [1, -1] if negative < math.inf else [1]
    hidden = max(ritz.share(pencil.theta(sign * bound)) for sign in signs)
    narrow = lower >= bound and (ritz.residuals[zeros] <= noise).all()
    exhausted = ritz.steps == pencil.m or ritz.is_invariant
    converged = bool(exhausted or (narrow and hidden * pencil.m**0.5 <= RISK))
    return Estimate(
        value,
        bound if converged else lower,
        ritz.steps,
        converged,
        pencil.form,
        negative if negative < math.inf else None,
        ritz.vector(i),
    )


def _is_above_rounding(
    pencil: Pencil, ritz: Ritz, found: Estimate, rtol: float, max_steps: int
) -> bool:
    """Whether the errors of the inner solver leave a converged estimate standing.

    The Ritz value must agree with a Rayleigh quotient of H and A themselves, and the Ritz values
    that were passed over as zeros must come from dependent rows of A.
    """
    sizes, noise = np.abs(ritz.values), _noise(ritz)
    if found.value * pencil.gamma < RESOLVED and not pencil.rough:
        quotient = abs(pencil.rayleigh_quotient(found.vector))
        if not abs(quotient - found.value) <= rtol / 2 * found.value:
            return False
    cut = sizes[sizes > noise].min(initial=math.inf) / 2
    return bool(sizes.min() > noise) or is_null_below(pencil, cut, max_steps)
