"""The linear systems that real computations pose, one after another on one pattern.

Each trace runs its computation. Only H and the loads change along it.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from wide import Structure, System
from wide.draw import Draw
from wide.fluid import Fluid
from wide.pose import pose

import saddlekit
from saddlekit import gallery
from saddlekit.gallery import elements as fe

LENGTH = 20


def time_steps(size: float, draw: Draw) -> Iterator[System]:
    """Semi-implicit Euler steps of 3D flow that starts up, at a Courant number of about 1."""
    fluid = Fluid(draw, size)
    viscosity = 1 / draw.log_uniform("reynolds", 300, 1000)
    inertia = fe.mass(fluid.velocity) / (np.prod(fluid.lengths) / fluid.velocity.N) ** (1 / 3)
    fixed, wind = fluid.fields()["velocity"].is_fixed().repeat(3), fluid.nodal_wind()
    u = np.where(fixed, wind, 0.1 * wind)
    for _ in range(LENGTH):
        H = fluid.vector(inertia + fluid.oseen(viscosity, np.array(_parts(fluid, u))))
        force = fluid.vector(inertia) @ u
        yield fluid.pose(H, viscosity, force)
        u = u + _increment(fluid, H, force - H @ u, -fluid.B @ u)[0]


def continuation(size: float, draw: Draw) -> Iterator[System]:
    """Newton's method for steady 2D flow: three steps at each Reynolds number from 50 to 1,000."""
    fluid = Fluid(draw, size, dim=2)
    u, p = fluid.nodal_wind(), np.zeros(fluid.pressure.N)
    for reynolds in np.geomspace(50, 1000, 7).repeat(3)[:LENGTH]:
        parts = _parts(fluid, u)
        oseen = fluid.vector(fluid.oseen(1 / reynolds, np.array(parts)))
        shear = fe.interleaved([[fe.mass(fluid.velocity, d) for d in part.grad] for part in parts])
        loads = -oseen @ u - fluid.B.T @ p, -fluid.B @ u
        fields = {
            name: replace(field, load=load, values=0.0)
            for (name, field), load in zip(fluid.fields().items(), loads, strict=True)
        }
        blocks = [[oseen + shear, fluid.B.T], [fluid.B, None]]
        yield pose(draw, blocks, fe.mass(fluid.pressure, reynolds), **fields)
        du, dp = _increment(fluid, oseen + shear, *loads)
        u, p = u + du, p + dp


def barrier_cvxqp(size: float, draw: Draw) -> Iterator[System]:
    """An interior-point run on a quadratic program of the CVXQP type."""
    return _interior_point("cvxqp", size, draw)


def barrier_cont(size: float, draw: Draw) -> Iterator[System]:
    """An interior-point run on boundary control, with bounds on states and controls."""
    return _interior_point("cont", size, draw)


def _parts(fluid: Fluid, u: np.ndarray) -> list[Any]:
    return [fluid.velocity.interpolate(u[i :: fluid.dim]) for i in range(fluid.dim)]


def _increment(fluid: Fluid, H: Any, f: np.ndarray, g: np.ndarray) -> list[np.ndarray]:
    """Solve for changes of velocity and pressure that vanish where those are fixed."""
    x, y = (~field.is_fixed().repeat(field.block_size) for field in fluid.fields().values())
    operands = sp.csr_array(H)[x][:, x], sp.csr_array(fluid.B)[y][:, x], f[x], g[y]
    result, du, dp = saddlekit.solve(*operands, block_size=fluid.dim), 0 * f, 0 * g
    du[x], dp[y] = result.x, result.y
    return [du, dp]


def _interior_point(family: str, size: float, draw: Draw) -> Iterator[System]:
    """Primal–dual path following for the least (x − t)ᵀP(x − t), A x = A 1, 0.1 ≤ x ≤ 10.

    See Nocedal and Wright, Numerical Optimization, 2006, section 16.6.
    """
    step = gallery.build(family, round(size), spread=0)
    (m, n), A = step.A.shape, step.A
    P = step.H - sp.eye_array(n)
    P /= P.diagonal().mean()
    target, x, y = draw.rng("target").uniform(-20, 30, n), np.ones(n), np.zeros(m)
    signs, duals = np.array([[1.0], [-1.0]]), np.ones((2, n))
    fields = {"x": slice(0, n), "y": slice(n, n + m)}
    places = {
        "x": np.arange(n) / n,
        "y": np.arange(m) / m if step.places is None else step.places / n,
    }
    for _ in range(LENGTH):
        gaps = np.array([x - 0.1, 10 - x])
        mu = 0.25 * np.mean(gaps * duals)
        H = P + sp.diags_array((duals / gaps).sum(axis=0))
        f, g = (signs * mu / gaps).sum(axis=0) - P @ (x - target) - A.T @ y, A @ (1 - x)
        K = sp.block_array([[H, A.T], [A, None]], format="csr")
        yield System(K, np.r_[f, g], fields, dict.fromkeys("xy", Structure()), ("y",), places, True)
        result = saddlekit.solve(H, A, f, g)
        moves = mu / gaps - duals - duals / gaps * signs * result.x
        length = min(1, 0.995 / max((-signs * result.x / gaps).max(), (-moves / duals).max()))
        x, y, duals = x + length * result.x, y + length * result.y, duals + length * moves


# Each trace, and its number of unknowns in a race.
TRACES = {
    "time_steps": (time_steps, 60_000),
    "continuation": (continuation, 50_000),
    "barrier_cvxqp": (barrier_cvxqp, 15_000),
    "barrier_cont": (barrier_cont, 50_000),
}
