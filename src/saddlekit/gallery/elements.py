"""Meshes and forms that the finite-element families share.

Vector operators are put together from scalar forms, which assemble many times faster.
Unknown ``dim * node + component`` is one component of a vector field at one node.
"""

from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.helpers import dot

from saddlekit.gallery.problem import Array

P1 = {2: skfem.ElementTriP1, 3: skfem.ElementTetP1}
P2 = {2: skfem.ElementTriP2, 3: skfem.ElementTetP2}


def cells_across(boxes: float, dim: int) -> int:
    """Return the side of a grid of about so many boxes."""
    return max(round(float(boxes) ** (1 / dim)), 3)


def box(cells: list[int], rng: np.random.Generator, jitter: float) -> Any:
    """Mesh a box of unit width with simplices; inner vertices move by up to ``jitter`` h."""
    kind: Any = {2: skfem.MeshTri, 3: skfem.MeshTet}[len(cells)]
    grid = kind.init_tensor(*(np.arange(count + 1) / cells[0] for count in cells))
    inner = ((grid.p > 0) & (grid.p < grid.p.max(axis=1, keepdims=True))).all(axis=0)
    return kind(grid.p + inner * rng.uniform(-jitter, jitter, grid.p.shape) / cells[0], grid.t)


def centroids(mesh: Any) -> Array:
    """Return the centre of each cell, as a column."""
    return np.asarray(mesh.p[:, mesh.t].mean(axis=1))


def mass(basis: Any, weight: Any = 1.0) -> Any:
    """Assemble ∫ weight u v."""
    return skfem.BilinearForm(lambda u, v, _: weight * u * v).assemble(basis)


def laplacian(basis: Any) -> Any:
    """Assemble ∫ ∇u·∇v."""
    return skfem.BilinearForm(lambda u, v, _: dot(u.grad, v.grad)).assemble(basis)


def componentwise(scalar: Any, dim: int) -> Any:
    """Return the operator that applies a scalar one to each component."""
    return sp.kron(scalar, sp.eye_array(dim), format="csr")


def interleaved(blocks: list[list[Any]]) -> Any:
    """Return the matrix in which ``blocks[i][j]`` takes component j to component i."""
    M = sp.bmat([[block.tocsr() for block in row] for row in blocks], format="csr")
    rows = np.arange(M.shape[0]).reshape(len(blocks), -1).T.ravel()
    columns = np.arange(M.shape[1]).reshape(len(blocks[0]), -1).T.ravel()
    return M[rows][:, columns]


def divergence(velocity: Any, pressure: Any) -> Any:
    """Assemble −∫ q div u, where each component of u lies in the scalar basis ``velocity``."""

    def part(i: int) -> Any:
        return skfem.BilinearForm(lambda u, q, _: -u.grad[i] * q).assemble(velocity, pressure)

    return interleaved([[part(i) for i in range(velocity.mesh.dim())]])


def elasticity(basis: Any, mu: Any, lam: float = 0.0) -> Any:
    """Assemble ∫ 2μ ε(u):ε(v) + λ div u div v, where each component lies in a scalar basis."""
    dim = basis.mesh.dim()

    def block(i: int, j: int) -> Any:
        def form(u: Any, v: Any, _: Any) -> Any:
            shear = u.grad[i] * v.grad[j] + (dot(u.grad, v.grad) if i == j else 0)
            return mu * shear + lam * u.grad[j] * v.grad[i]

        return skfem.BilinearForm(form).assemble(basis)

    upper = {ij: block(*ij) for ij in combinations_with_replacement(range(dim), 2)}
    return interleaved(
        [[upper[i, j] if i <= j else upper[j, i].T for j in range(dim)] for i in range(dim)]
    )


def rigid_body_modes(points: Array) -> Array:
    """Return the translations and rotations, as columns, of the nodes at ``points[:, node]``."""
    dim, nodes = points.shape
    modes = [np.tile(axis, nodes) for axis in np.eye(dim)]
    for i, j in combinations(range(dim), 2):
        rotation = np.zeros((nodes, dim))
        rotation[:, i], rotation[:, j] = -points[j], points[i]
        modes.append(rotation.ravel())
    return np.column_stack(modes)
