"""Finite-element families other than viscous flow: porous media, solids, magnets and control."""

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.helpers import dot

from saddlekit.gallery import elements as fe
from saddlekit.gallery.problem import Problem, pose


def darcy(size: int, seed: int, *, dim: int, sigma: float = 1.0, jitter: float = 0.15) -> Problem:
    """Mixed Darcy flow with RT0–P0 elements, and the pressure given on the boundary.

    The permeability of each cell is exp(σ ξ), for independent standard normal ξ.
    """
    rng = np.random.default_rng(seed)
    per_box, flux_element, pressure_element = {
        2: (5, skfem.ElementTriRT0, skfem.ElementTriP0),
        3: (18, skfem.ElementTetRT0, skfem.ElementTetP0),
    }[dim]
    mesh = fe.box([fe.cells_across(size / per_box, dim)] * dim, rng, jitter)
    flux = skfem.Basis(mesh, flux_element(), intorder=2)
    pressure = flux.with_element(pressure_element())
    permeability = rng.lognormal(sigma=sigma, size=(mesh.nelements, 1))
    cells = skfem.BilinearForm(lambda u, v, _: dot(u, v) / permeability).elemental(flux)
    H = sp.csr_array((cells.data, cells.indices))  # keeps zeros, so σ does not move the pattern
    A = skfem.BilinearForm(lambda u, q, _: -u.div * q).assemble(flux, pressure)
    return pose("darcy", H, A, rng)


def tied(
    size: int, seed: int, *, bodies: int = 4, contrast: float = 10.0, jitter: float = 0.15
) -> Problem:
    """A cube of stacked elastic slabs with P1 elements; H has six null vectors for each slab.

    Multipliers hold the lowest slab to the ground and tie each other one, node by node, to
    the slab below. Poisson's ratio is 0.3, and the moduli differ by at most ``contrast``.
    """
    rng = np.random.default_rng(seed)
    moduli = contrast ** rng.uniform(-0.5, 0.5, bodies)
    layers = max(round((size / 3) ** (1 / 3) / bodies) - 1, 1)
    cells = max(fe.cells_across(size / 3 / (bodies * (layers + 2)), 2) - 1, 2)
    mesh = fe.box([cells, cells, layers], rng, jitter)
    midpoint = np.full((3, 1), 1 / 4), np.array([1 / 6])  # exact: the gradients are constant
    slab = fe.elasticity(skfem.Basis(mesh, fe.P1[3](), quadrature=midpoint), mu=1.0, lam=1.5)
    H = sp.block_diag([modulus * slab for modulus in moduli], format="csr")

    height = mesh.p[2].max()
    nodes = sp.eye_array(mesh.nvertices, format="csr")
    bottom, top = nodes[mesh.p[2] == 0], nodes[mesh.p[2] == height]
    ties = sp.kron(sp.eye_array(bodies), bottom, format="csr")
    ties -= sp.kron(sp.eye_array(bodies, k=-1), top, format="csr")
    points = np.hstack([mesh.p + np.c_[[0, 0, k * height]] for k in range(bodies)])
    modes = fe.rigid_body_modes(points)
    return pose("tied", H, fe.componentwise(ties, 3), rng, block_size=3, near_nullspace=modes)


def magnetostatics(size: int, seed: int, *, contrast: float = 1.0, jitter: float = 0.15) -> Problem:
    """The vector potential in a conducting box, with Nédélec elements and the Coulomb gauge.

    H is curl–curl, and vanishes on all gradients. A ball in the middle has the relative
    permeability ``contrast``.
    """
    return _vector_potential(size, seed, contrast, 0.0, jitter)


def eddy(
    size: int, seed: int, *, omega: float = 100.0, contrast: float = 1.0, jitter: float = 0.15
) -> Problem:
    """The same at the frequency ω, with eddy currents: H gains iω times the ball's mass matrix."""
    return _vector_potential(size, seed, contrast, omega, jitter)


def _vector_potential(
    size: int, seed: int, contrast: float, omega: float, jitter: float
) -> Problem:
    rng = np.random.default_rng(seed)
    mesh = fe.box([max(fe.cells_across(size, 3) // 2 + 1, 3)] * 3, rng, jitter)
    edges = skfem.Basis(mesh, skfem.ElementTetN0(), intorder=2)
    nodes = edges.with_element(fe.P1[3]())
    core = (np.linalg.norm(fe.centroids(mesh) - 0.5, axis=0) < 0.25)[:, None]
    permeability = np.where(core, contrast, 1.0)
    H = skfem.BilinearForm(lambda u, v, _: dot(u.curl, v.curl) / permeability).assemble(edges)
    if omega:
        H = H + 1j * omega * skfem.BilinearForm(lambda u, v, _: core * dot(u, v)).assemble(edges)
    A = skfem.BilinearForm(lambda u, q, _: dot(u, q.grad)).assemble(edges, nodes)
    x, y = (basis.complement_dofs(basis.get_dofs()) for basis in (edges, nodes))
    return pose("vector potential", H[x][:, x], A[y][:, x], rng)


def control(size: int, seed: int, *, dim: int, beta: float = 1e-4, jitter: float = 0.15) -> Problem:
    """Minimise ½‖y − ŷ‖² + (β/2)‖u‖² subject to −Δy = u, with P1 elements.

    With mass matrix M and Laplacian L on the inner nodes, H = diag(M, βM) and A = [L −M].
    """
    rng = np.random.default_rng(seed)
    mesh = fe.box([fe.cells_across(size / 3, dim) + 1] * dim, rng, jitter)
    basis = skfem.Basis(mesh, fe.P1[dim]())
    inner = mesh.interior_nodes()
    M, L = (form(basis)[inner][:, inner] for form in (fe.mass, fe.laplacian))
    return pose("control", sp.block_diag([M, beta * M]), sp.hstack([L, -M]), rng)
