"""Measuring a solver by a few steps of its stationary iteration."""

import numpy as np

from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Operator

_STEPS = 3
_ROUGHNESS = 0.2  # of the trial error: enough to excite an instability, and soon smoothed away


def contraction(matrix: Matrix, width: int, inverse: Operator) -> float:
    """The factor by which the last of a few stationary steps reduces a nearly constant error."""
    comm, weights = matrix.comm, np.repeat(np.sqrt(np.abs(matrix.diagonal)), width)
    error = np.repeat((matrix.lengths > 1) * (1 + _ROUGHNESS * matrix.rows.noise(14)), width)
    correction, sizes = np.empty_like(error), []
    for _ in range(_STEPS):
        inverse(matrix.apply(error, width=width), correction)
        error -= correction
        sizes.append(comm.norm(weights * error))
    if not np.isfinite(sizes[-1]):
        return np.inf
    return sizes[-1] / sizes[-2] if sizes[-1] > 1e-5 * sizes[0] else 0.0
