"""Incompressible flow in the unit square or cube, with no-slip walls and an open top."""

from dataclasses import replace
from typing import Any

import numpy as np
import skfem
from skfem.helpers import dot

from saddlekit.gallery import elements as fe
from saddlekit.gallery.problem import Problem, pose


def stokes(size: int, seed: int, *, dim: int, jitter: float = 0.15) -> Problem:
    """Stokes flow with Taylor–Hood elements; H is the vector Laplacian."""
    rng = np.random.default_rng(seed)
    velocity, pressure = _taylor_hood(size, dim, rng, jitter)
    H = fe.componentwise(fe.laplacian(velocity), dim)
    return _enclose("stokes", H, velocity, pressure, rng)


def sinkers(
    size: int, seed: int, *, dim: int, contrast: float, count: int = 8, jitter: float = 0.15
) -> Problem:
    """Stokes flow round ``count`` balls whose viscosity is ``contrast`` times the fluid's.

    H is the symmetric gradient's form, and the viscosity is constant on each cell. The loads
    come from a random solution, scaled so that f is as large in the fluid as in the balls.
    Loads that set a ball moving would leave a residual of 1e-9 from rounding alone.
    """
    rng = np.random.default_rng(seed)
    centres = rng.uniform(0.15, 0.85, (count, dim, 1))
    velocity, pressure = _taylor_hood(size, dim, rng, jitter)
    distance = np.linalg.norm(fe.centroids(velocity.mesh) - centres, axis=1).min(axis=0)
    viscosity = np.where(distance < 0.04 * dim, contrast, 1.0)[:, None]
    H = fe.elasticity(velocity, viscosity)
    modes = fe.rigid_body_modes(velocity.doflocs)
    p = _enclose("sinkers", H, velocity, pressure, rng, viscosity=viscosity, modes=modes)
    x = rng.standard_normal(p.f.size) / p.H.diagonal()
    y = rng.standard_normal(p.g.size) / p.A.max()
    return replace(p, f=p.H @ x + p.A.T @ y, g=p.A @ x)


def oseen(size: int, seed: int, *, viscosity: float = 0.02, jitter: float = 0.15) -> Problem:
    """A Picard step of Navier–Stokes flow about a vortex, in 2D; H is not symmetric."""
    rng = np.random.default_rng(seed)
    velocity, pressure = _taylor_hood(size, 2, rng, jitter, intorder=4)
    x, y = 2 * np.asarray(velocity.global_coordinates()) - 1
    wind = np.array([y * (1 - x**2), -x * (1 - y**2)])
    convection = skfem.BilinearForm(lambda u, v, _: dot(wind, u.grad) * v).assemble(velocity)
    H = fe.componentwise(viscosity * fe.laplacian(velocity) + convection, 2)
    return _enclose("oseen", H, velocity, pressure, rng, viscosity=viscosity)


def harmonic(
    size: int, seed: int, *, dim: int, omega: float = 100.0, jitter: float = 0.15
) -> Problem:
    """Time-harmonic Stokes flow: H is the vector Laplacian plus iω times the mass matrix."""
    rng = np.random.default_rng(seed)
    velocity, pressure = _taylor_hood(size, dim, rng, jitter, intorder=4)
    H = fe.componentwise(fe.laplacian(velocity) + 1j * omega * fe.mass(velocity), dim)
    return _enclose("harmonic", H, velocity, pressure, rng)


def stabilised(size: int, seed: int, *, alpha: float = 0.1, jitter: float = 0.15) -> Problem:
    """Stokes flow in 2D with P1–P1 elements and Brezzi–Pitkäranta's C = α h² ∫ ∇p·∇q."""
    rng = np.random.default_rng(seed)
    cells = fe.cells_across(size / 3, 2)
    basis = skfem.Basis(fe.box([cells] * 2, rng, jitter), fe.P1[2]())
    L = fe.laplacian(basis)
    return _enclose("stabilised", fe.componentwise(L, 2), basis, basis, rng, C=alpha / cells**2 * L)


def _taylor_hood(
    size: int, dim: int, rng: np.random.Generator, jitter: float, intorder: int = 2
) -> tuple[Any, Any]:
    """Return the scalar P2 and P1 bases of a system with about ``size`` unknowns."""
    mesh = fe.box([fe.cells_across(size / (dim * 2**dim + 1), dim)] * dim, rng, jitter)
    velocity = skfem.Basis(mesh, fe.P2[dim](), intorder=intorder)
    return velocity, velocity.with_element(fe.P1[dim]())


def _enclose(
    name: str,
    H: Any,
    velocity: Any,
    pressure: Any,
    rng: np.random.Generator,
    *,
    viscosity: Any = 1.0,
    modes: Any = None,
    C: Any = None,
) -> Problem:
    """Add the divergence constraint to H, and remove the velocities on the walls."""
    points = velocity.doflocs
    on_wall = np.isclose(points, 0).any(axis=0) | np.isclose(points[:-1], 1).any(axis=0)
    free = np.flatnonzero(~on_wall.repeat(len(points)))
    return pose(
        name,
        H[free][:, free],
        fe.divergence(velocity, pressure)[:, free],
        rng,
        C=C,
        block_size=len(points),
        near_nullspace=None if modes is None else modes[free],
        mass=fe.mass(pressure, 1 / viscosity),
    )
