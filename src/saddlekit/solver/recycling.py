"""A first correction from the solutions of the systems before, as in time stepping.

It is their combination with the least residual under the new K (Fischer, Comput. Methods Appl.
Mech. Engrg. 163, 1998). Each costs a product with K, so they are taken only while they help.
"""

from collections.abc import Sequence

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.system.system import System

DEPTH = 8  # solutions that are kept
_HELPS = 0.7  # the factor on the residual that makes it worth taking the next one
_INDEPENDENT = 1e-10  # the share of its image that a solution must add to the others'


def recycled(system: System, earlier: Sequence[Array], r: Array) -> Array | None:
    """A correction for the residual `r` from the `earlier` solutions, which come newest first.

    None if it would not be worth a step.
    """
    comm, weights = system.comm, system.weights
    r, dz = weights * r, np.zeros(r.size)
    basis: list[tuple[Array, Array]] = []
    first = size = comm.norm(r)
    for solution in earlier:
        z = np.where(system.scaling.stiff, 0, solution)  # those rows are solved already
        image = weights * system.product(z)
        whole = comm.norm(image)
        for other, its_image in basis:
            overlap = comm.dot(its_image, image)
            z -= overlap * other
            image -= overlap * its_image
        if not (norm := comm.norm(image)) > _INDEPENDENT * whole:
            break
        basis.append((z / norm, image / norm))
        share = comm.dot(image, r) / norm**2
        dz += share * z
        r -= share * image
        size, before = comm.norm(r), size
        if not size < _HELPS * before:
            break
    return dz if size < _HELPS * first else None
