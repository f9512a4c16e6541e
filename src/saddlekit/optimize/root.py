"""A rational approximation of λ^(−1/2), which turns a matrix root into shifted solves."""

import math

import numpy as np
from scipy.special import ellipj, ellipkm1

from saddlekit.linalg.comm import Array


def inverse_root(low: float, high: float, rtol: float = 1e-6) -> tuple[Array, Array]:
    """Shifts s and weights w with Σ w / (λ + s) = λ^(−1/2) to `rtol`, for λ in [low, high].

    This is the midpoint rule for (2/π) ∫ dt / (λ + t²) under t = √low · sn(u) / cn(u), whose
    error falls as exp(−2π² nodes / (3 + log(high / low))). The upper nodes are the images of
    the lower ones under t → √(low · high) / t, since cn loses its digits there.

    References
    ----------
    N. Hale, N. J. Higham and L. N. Trefethen, Computing A^α, log(A), and related matrix functions
    by contour integrals, SIAM J. Numer. Anal. 46 (2008), method 3.
    """
    half = math.ceil(math.log(10 / rtol) * (3 + math.log(high / low)) / (4 * math.pi**2))
    h = ellipkm1(low / high) / (2 * half)
    sn, cn, dn, _ = ellipj((np.arange(half) + 0.5) * h, 1 - low / high)
    shifts, weights = low * (sn / cn) ** 2, 2 / math.pi * h * math.sqrt(low) * dn / cn**2
    mirror = math.sqrt(low * high) / shifts
    return np.append(shifts, shifts * mirror**2), np.append(weights, weights * mirror)
