"""Stokes flow on a staggered (MAC) grid in the unit cube, assembled for any range of cells.

The three walls through the origin are no-slip and the other three are open. Each cell then
owns one pressure and the normal velocities on its three upper faces, so a range of cells
is a range of rows of both fields.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from saddlekit.gallery.problem import Array, Problem


def stokes_mac(size: int, seed: int = 0) -> Problem:
    """The whole system, with about ``size`` unknowns."""
    H, A, f, g = _rows(size, seed, 0, 1)
    mass = sp.eye_array(g.size, format="csr") / g.size
    return Problem("stokes_mac", H, A, None, f, g, block_size=3, mass=mass)


def stokes_mac_petsc(size: int, comm: Any = None, seed: int = 0) -> tuple[Any, Any]:
    """Build ``stokes_mac`` on PETSc, with each rank making only its own rows. Collective.

    Parameters
    ----------
    size : int
        About how many unknowns there should be.
    comm : PETSc.Comm or mpi4py.MPI.Comm, optional
        By default the world.
    seed : int
        Draws the loads, which are the same on any number of ranks.

    Returns
    -------
    K : PETSc.Mat
    b : PETSc.Vec
        As from `Problem.to_petsc`.
    """
    from saddlekit.gallery.distribute import nest, rank_and_size

    H, A, f, g = _rows(size, seed, *rank_and_size(comm))
    return nest(H, A, None, f, g, 3, None, comm)


def _rows(
    size: int, seed: int, rank: int, ranks: int
) -> tuple[sp.csr_array, sp.csr_array, Array, Array]:
    """Return one rank's rows of H, A, f and g, integrated over their control volumes."""
    side = max(round((size / 4) ** (1 / 3)), 2)
    total, h = side**3, 1 / side
    start, stop = rank * total // ranks, (rank + 1) * total // ranks
    cells = np.arange(start, stop)
    strides = side ** np.arange(3)
    index = cells[:, None] // strides % side
    below, above = index > 0, index < side - 1  # [cell, direction]: is there a neighbour?
    faces = 3 * cells[:, None] + np.arange(3)  # [cell, component]

    # Conductances [cell, component, direction]. A face on an open side has half a volume,
    # and a velocity along a wall lies half a cell from it.
    normal = np.eye(3, dtype=bool)
    link = h * np.where(normal | above[:, :, None], 1.0, 0.5)
    down, up = link * below[:, None], link * above[:, None]
    wall = (link - down) * np.where(normal, 1, 2)
    diagonal = (down + up + wall).sum(axis=2, keepdims=True)
    H = _stencil(
        np.concatenate([-down, diagonal, -up], axis=2).reshape(-1, 7),
        faces.reshape(-1, 1) + 3 * np.r_[-strides, 0, strides],
        3 * total,
    )
    flux = h**2 * np.hstack([below, -np.ones_like(faces)])
    A = _stencil(flux, np.hstack([faces - 3 * strides, faces]), 3 * total)

    stream = np.random.PCG64(seed).advance(4 * start)  # the same loads on any number of ranks
    loads = np.random.Generator(stream).uniform(-1, 1, (cells.size, 4))
    return H, A, loads[:, :3].ravel(), h * loads[:, 3]


def _stencil(values: Array, columns: Any, width: int) -> sp.csr_array:
    """Return the matrix whose row i has the nonzero ``values[i]`` in ``columns[i]``."""
    kept = values != 0
    starts = np.r_[0, np.cumsum(kept.sum(axis=1))]
    M = sp.csr_matrix((values[kept], columns[kept], starts), shape=(len(values), width))
    M.sort_indices()
    return sp.csr_array(M)
