"""The first batch. Defaults have since been set by most of these kinds."""

import numpy as np
import scipy.sparse as sp
import skfem
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import Delaunay
from skfem.helpers import dot

from saddlekit.gallery import elements as fe
from wide import meshes
from wide.draw import Draw
from wide.pose import Field, pose
from wide.system import System

SIZES = {
    "plate": 250_000,
    "cloth": 200_000,
    "pipes": 400_000,
    "phase_field": 120_000,
    "hodge": 120_000,
}


def plate(size: float, draw: Draw) -> System:
    """A clamped plate under uneven pressure, in the mixed form of Ciarlet and Raviart (1974)."""
    element, per_box = {"P1": (skfem.ElementTriP1(), 2), "P2": (skfem.ElementTriP2(), 8)}[
        draw.choice("element", "P1", "P2")
    ]
    mesh = meshes.box(draw, element, size / per_box, [draw.uniform("length", 1, 3), 1])
    basis = skfem.Basis(mesh, element)
    L, points = fe.laplacian(basis), meshes.nodes(basis)
    pressure = 1 + 0.5 * meshes.smooth_field(draw.rng("pressure"), fe.centroids(mesh), 2)
    load = -meshes.load(basis, pressure[:, None])
    return pose(
        draw,
        [[fe.mass(basis), -L], [-L, None]],
        moment=Field(points),
        deflection=Field(points, 1, load, basis.get_dofs().all(), dual=True),
    )


def cloth(size: float, draw: Draw) -> System:
    """An implicit step of a hanging cloth whose threads keep their lengths.

    The unknowns are the knots' velocities and the threads' impulses. Springs across each square
    resist shear. See Goldenthal et al., ACM Trans. Graph. 26 (2007).
    """
    across, down = meshes.cell_counts(size / 5, [draw.uniform("width", 1, 2), 1])
    h, knots = 1 / down, np.arange(across * down).reshape(across, down)
    s, t = h * np.indices(knots.shape).reshape(2, -1)
    folds = meshes.smooth_field(draw.rng("folds"), np.array([s, t / 3]), 3)
    points = np.array([s, draw.uniform("fold_depth", 0.01, 0.05) * folds, -t])

    def stretching(*links: tuple[np.ndarray, np.ndarray]) -> tuple[sp.csr_array, np.ndarray]:
        """Return the Jacobian of the lengths of some links, and their midpoints."""
        a, b = (np.concatenate([link[end].ravel() for link in links]) for end in (0, 1))
        tangent = (points[:, b] - points[:, a]).T
        tangent /= np.linalg.norm(tangent, axis=1, keepdims=True)
        columns = 3 * np.c_[a, a, a, b, b, b] + np.tile(np.arange(3), 2)
        places = np.arange(a.size).repeat(6), columns.ravel()
        J = sp.csr_array((np.c_[-tangent, tangent].ravel(), places), (a.size, points.size))
        return J, (points[:, a] + points[:, b]) / 2

    A, middles = stretching((knots[:-1, 1:], knots[1:, 1:]), (knots[:, :-1], knots[:, 1:]))
    S, _ = stretching((knots[:-1, :-1], knots[1:, 1:]), (knots[1:, :-1], knots[:-1, 1:]))
    step, stiffness = draw.log_uniform("step", 2e-3, 2e-2), draw.log_uniform("shear", 1, 100)
    H = h**2 * sp.eye_array(points.size) + step**2 * stiffness * S.T @ S
    gust = meshes.smooth_field(draw.rng("gust"), points, 1)
    impulse = step * h**2 * np.c_[0 * gust, 3 * gust, np.full_like(gust, -9.81)].ravel()
    return pose(
        draw,
        [[H, A.T], [A, None]],
        velocity=Field(points, 3, impulse, knots[:, 0], modes=fe.rigid_body_modes(points)),
        impulse=Field(middles, dual=True),
    )


def pipes(size: float, draw: Draw) -> System:
    """A Newton step for the flows and heads of a looped water network (Todini and Pilati, 1988).

    The pipes are a spanning tree of scattered junctions and some other near links. Head is lost
    as Hazen and Williams say, and a few reservoirs meet the junctions' demands.
    """
    rng, loops = draw.rng("network"), draw.uniform("loops", 0.15, 0.5)
    count = max(round(size / (2 + 2 * loops)), 20)
    points = rng.random((2, count))
    starts, neighbours = Delaunay(points.T).vertex_neighbor_vertices
    links = sp.triu(sp.csr_array((np.ones(neighbours.size), neighbours, starts)), format="coo")
    links.data = np.linalg.norm(points[:, links.row] - points[:, links.col], axis=0)
    near = links.data < 3 / count**0.5
    extra = links.copy()
    extra.data *= near & (rng.random(links.nnz) < loops)
    network = minimum_spanning_tree(links).maximum(extra).tocoo()
    network.eliminate_zeros()
    a, b, lengths = network.row, network.col, network.data * count**0.5

    diameters = rng.lognormal(sigma=draw.uniform("diameter_spread", 0.3, 0.7), size=a.size)
    resistance, flows = lengths / diameters**4.87, diameters**2 * rng.lognormal(size=a.size)
    loss = resistance * flows**1.852
    junctions = sp.eye_array(count, format="csr")
    incidence = junctions[b] - junctions[a]
    reservoirs = rng.choice(count, max(count // 20_000, 2), replace=False)
    return pose(
        draw,
        [[sp.diags_array(1.852 * loss / flows), incidence], [incidence.T, None]],
        flow=Field((points[:, a] + points[:, b]) / 2, 1, 0.852 * loss),
        head=Field(points, 1, 0.01 * rng.lognormal(size=count), reservoirs, 100.0, dual=True),
    )


def phase_field(size: float, draw: Draw) -> System:
    """A Newton step of the Cahn–Hilliard equation in 3D, with Eyre's convex splitting."""
    element = {"P1": skfem.ElementTetP1(), "Q1": skfem.ElementHex1()}
    element = element[draw.choice("element", "P1", "Q1")]
    mesh = meshes.box(draw, element, size / 2, [1, 1, 1], grading=[1, 1, 1])
    basis = skfem.Basis(mesh, element, intorder=2)
    width = draw.uniform("interface_cells", 1, 2) / mesh.nvertices ** (1 / 3)
    step = draw.log_uniform("step", 1, 100) * width**2
    before = np.tanh(meshes.smooth_field(draw.rng("phases"), mesh.p, 2) / (15 * width))
    c = np.asarray(basis.interpolate(before))
    M, L = fe.mass(basis), fe.laplacian(basis)
    return pose(
        draw,
        [[width**2 * L + fe.mass(basis, 3 * c**2), -M], [-M, -step * L]],
        phase=Field(mesh.p, 1, meshes.load(basis, 2 * c**3 + c)),
        potential=Field(mesh.p, 1, -M @ before, dual=True),
    )


def hodge(size: float, draw: Draw) -> System:
    """The vector Laplacian in 3D for a field in H(div) and its vorticity in H(curl).

    See Arnold, Falk and Winther, Acta Numerica 15 (2006). The boundary conditions are natural.
    """
    element = skfem.ElementTetN0()
    mesh = meshes.box(draw, element, size / 20, [draw.uniform("length", 1, 2), 1, 1])
    edges = skfem.Basis(mesh, element, intorder=2)
    faces = edges.with_element(skfem.ElementTetRT0())
    M = skfem.BilinearForm(lambda s, t, _: dot(s, t)).assemble(edges)
    A = skfem.BilinearForm(lambda s, v, _: -dot(s.curl, v)).assemble(edges, faces)
    C = skfem.BilinearForm(lambda u, v, _: u.div * v.div).assemble(faces)
    rng, centres = draw.rng("force"), fe.centroids(mesh)
    force = np.array([meshes.smooth_field(rng, centres, 1)[:, None] for _ in range(3)])
    load = skfem.LinearForm(lambda v, _: -(force * v).sum(axis=0)).assemble(faces)
    return pose(
        draw,
        [[M, A.T], [A, -C]],
        vorticity=Field(meshes.nodes(edges)),
        field=Field(meshes.nodes(faces), 1, load, dual=True),
    )
