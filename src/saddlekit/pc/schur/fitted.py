"""The fitted Schur approximation: Ŝ⁻¹ = a diag(L)⁻¹ + b L⁻¹, with L = A D⁻¹ B + C.

Viscous flow has an S like a mass matrix, and a short time step or a porous medium one like the
Laplacian L. The sum serves everything between (Cahouet and Chabard, Int. J. Numer. Methods Fluids
8, 1988). Their weights come from the viscosity and the time step; ours are fitted to S itself.
"""

import numpy as np

from saddlekit.errors import SetupError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.compact import Conforming
from saddlekit.linalg.matrix import Matrix
from saddlekit.pc.context import Context, Transposable

_OVERSHOOT = 3  # the most that the sum may exceed S⁻¹ by, on the smoothest probe
_SAFETY = 0.85  # a triangular form converges best when most eigenvalues of Ŝ⁻¹ S are below 1


def fitted_sum(
    context: Context, S: Transposable, L: Matrix, l_inverse: Transposable
) -> Transposable:
    """The sum whose Rayleigh quotient is that of S⁻¹, on noise and on smoothed noise."""
    system, comm, d = context.system, L.comm, np.abs(L.diagonal)
    # Even a pressure that is pinned at one node has a nearly null constant, which would take over.
    modes = [system.blocks.parts(mode)[1] for mode in system.modes] or [1.0 * (L.lengths > 1)]

    def deflated(u: Array) -> Array:
        for mode in modes:
            u -= comm.dot(mode, d * u) / (comm.dot(mode, d * mode) or 1) * mode
        return u

    u, image, ratios = deflated(L.rows.noise(11) / np.sqrt(d)), np.empty(d.size), []
    for smoothings in range(3):
        if smoothings:
            l_inverse(d * u, u)
            deflated(u)
        S(u, image)
        of_s, *of_parts = comm.sum([u @ image, u @ (d * u), u @ L.apply(u)])
        ratios.append(of_s / np.array(of_parts))
    a, b = (_SAFETY * _fit(np.array(ratios))).tolist()
    if not a + b > 0:
        raise SetupError("the Schur complement does not resemble A diag(H)⁻¹ Aᵀ + C")
    context.record.choose("Schur sum", f"{a:.2g} diag(L)⁻¹ + {b:.2g} L⁻¹", "fitted to S")
    weights = Conforming(a / d)

    def apply(g: Array, out: Array, transpose: bool = False) -> None:
        l_inverse(g, out, transpose=transpose)
        out *= b
        out += weights.like(g) * g

    return apply


def _fit(ratios: Array) -> Array:
    """The weights for the first two probes, but with b lowered if the smoothest one overshoots."""
    a, b = _nonnegative_fit(ratios[:2])
    if b * ratios[2, 1] > _OVERSHOOT:
        b = _OVERSHOOT / ratios[2, 1]
        a = max(1 - b * ratios[0, 1], 0) / ratios[0, 0]
    return np.array([a, b])


def _nonnegative_fit(ratios: Array) -> Array:
    """The two weights >= 0 for which each row of `ratios` sums to 1 most nearly."""
    fits = [np.zeros(2)]
    for free in ([0], [1], [0, 1]) if np.isfinite(ratios).all() else ():
        fits.append(np.zeros(2))
        fits[-1][free] = np.linalg.lstsq(ratios[:, free], np.ones(len(ratios)))[0]
    feasible = [weights for weights in fits if (weights >= 0).all()]
    return min(feasible, key=lambda weights: np.linalg.norm(ratios @ weights - 1))
