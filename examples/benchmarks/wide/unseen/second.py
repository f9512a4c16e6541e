"""The second batch, which no default has been set by."""

import numpy as np
import scipy.sparse as sp
import skfem
from scipy.spatial import Delaunay, KDTree

from saddlekit.gallery import elements as fe
from wide import meshes
from wide.draw import Draw
from wide.fluid import Fluid
from wide.pose import Field, pose
from wide.system import System

SIZES = {
    "glacier": 100_000,
    "nematic": 150_000,
    "power_flow": 300_000,
    "suspension": 200_000,
    "transport": 250_000,
}


def glacier(size: float, draw: Draw) -> System:
    """A Picard step for a slab of ice that flows down a slope by Glen's law, and slides.

    The viscosity rises towards the free surface. See Pattyn et al., The Cryosphere 2 (2008).
    """
    lengths = [1, 1, depth := draw.log_uniform("thickness", 0.05, 0.2)]
    fluid = Fluid(draw, size, domains=["box"], lengths=lengths, shape=[2, 2, 1])
    basis, points = fluid.velocity, meshes.nodes(fluid.velocity)
    stress = np.hypot(1 - fluid.x[2] / depth, draw.uniform("surface_stress", 0.05, 0.2))
    bed = meshes.side(basis, 2, 0)
    patches = meshes.smooth_field(draw.rng("bed"), np.asarray(bed.global_coordinates()), 1)
    friction = fe.mass(bed, draw.log_uniform("friction", 1, 30) * np.exp(patches) / depth)
    # The bed lets the ice slide, and a stiff spring keeps it from sinking in.
    H = fe.elasticity(basis, stress**-2) + sp.kron(friction, sp.diags_array([1, 1, 1e3]))
    weight, head = meshes.load(basis, 0.05, 0.0, -1.0), meshes.walls(basis)[0][0]
    return pose(
        draw,
        [[H, fluid.B.T], [fluid.B, None]],
        fe.mass(fluid.pressure, stress**2),
        velocity=Field(points, 3, weight, head, modes=fe.rigid_body_modes(points)),
        pressure=Field(meshes.nodes(fluid.pressure), dual=True),
    )


def nematic(size: float, draw: Draw) -> System:
    """A step of the gradient flow of a liquid crystal, whose director keeps its unit length.

    The change is orthogonal to the director at each node (Alouges, SIAM J. Numer. Anal. 34, 1997).
    """
    element = {"P1": skfem.ElementTetP1(), "Q1": skfem.ElementHex1()}
    element = element[draw.choice("element", "P1", "Q1")]
    mesh = meshes.box(draw, element, size / 4, [draw.uniform("length", 1, 2), 1, 1])
    basis, rng = skfem.Basis(mesh, element, intorder=2), draw.rng("director")
    director = np.array([meshes.smooth_field(rng, mesh.p, 0.7) + bias for bias in (1.5, 0, 0)])
    director = (director / np.linalg.norm(director, axis=0)).T.ravel()
    L, M = fe.laplacian(basis), fe.mass(basis)
    H = fe.componentwise(L + M / draw.log_uniform("step", 1e-2, 1), 3)
    rows = director, np.arange(director.size), np.arange(0, director.size + 1, 3)
    A = sp.diags_array(np.ravel(M.sum(axis=1))) @ sp.csr_array(rows)
    lower, upper = meshes.walls(basis)
    plates = lower[2] | upper[2]
    return pose(
        draw,
        [[H, A.T], [A, None]],
        director=Field(mesh.p, 3, -fe.componentwise(L, 3) @ director, plates),
        tension=Field(mesh.p, fixed=plates, dual=True),
    )


def power_flow(size: float, draw: Draw) -> System:
    """An interior-point step of DC optimal power flow on a meshed grid.

    The unknowns are the generators' outputs and the voltage angles; the constraints balance each
    bus. The barrier on the lines' limits couples the angles. See Frank and Rebennack, IIE
    Transactions 48 (2016).
    """
    rng, share = draw.rng("grid"), draw.uniform("generators", 0.1, 0.3)
    count = max(round(size / (2 + share)), 20)
    points = rng.random((2, count))
    starts, neighbours = Delaunay(points.T).vertex_neighbor_vertices
    links = sp.triu(sp.csr_array((np.ones(neighbours.size), neighbours, starts)), format="coo")
    links.data = np.linalg.norm(points[:, links.row] - points[:, links.col], axis=0)
    extra = links.copy()
    extra.data *= (links.data < 3 / count**0.5) & (rng.random(links.nnz) < 0.25)
    lines = sp.csgraph.minimum_spanning_tree(links).maximum(extra).tocoo()
    lines.eliminate_zeros()
    buses = sp.eye_array(count, format="csr")
    incidence = buses[lines.row] - buses[lines.col]
    flows = sp.diags_array(1 / (0.1 + lines.data * count**0.5)) @ incidence
    plants = rng.choice(count, round(share * count), replace=False)

    mu = draw.log_uniform("barrier", 1e-4, 1e-1)
    barrier = lambda n, active: np.where(rng.random(n) < active, 1 / mu, mu) * rng.lognormal(size=n)
    outputs = sp.diags_array(rng.uniform(0.1, 1, plants.size) + barrier(plants.size, 0.4))
    angles = flows.T @ sp.diags_array(barrier(lines.nnz, 0.01)) @ flows
    supply, susceptance = buses[plants], incidence.T @ flows
    return pose(
        draw,
        [[outputs, None, supply], [None, angles, -susceptance], [supply.T, -susceptance, None]],
        output=Field(points[:, plants], 1, -rng.uniform(1, 3, plants.size)),
        angle=Field(points, fixed=[0]),
        price=Field(points, 1, 0.2 * rng.lognormal(size=count), dual=True),
    )


def suspension(size: float, draw: Draw) -> System:
    """Plane Stokes flow through a bed of fixed discs, which multipliers impose at points.

    The mesh ignores the discs (Glowinski, Pan and Périaux, Comput. Methods Appl. Mech. Engrg.
    111, 1994). The points are nodes of the velocity, about two cells apart.
    """
    fluid = Fluid(draw, size, domains=["channel"], dim=2)
    points, rng = meshes.nodes(fluid.velocity), draw.rng("discs")
    cell = (np.prod(fluid.lengths) / fluid.pressure.N) ** 0.5
    radius = max(draw.uniform("radius", 0.03, 0.06), 1.5 * cell)
    sites = np.stack(np.meshgrid(*(np.arange(0.3, s - 0.25, 4 * radius) for s in fluid.lengths)))
    centres = sites.reshape(2, -1).T + rng.uniform(-0.5, 0.5, (sites[0].size, 2)) * radius
    angles = np.arange(0, 2 * np.pi, 2 * cell / radius)[:-1]
    rims = centres[:, None] + radius * np.c_[np.cos(angles), np.sin(angles)]
    held = np.unique(KDTree(points.T).query(rims.reshape(-1, 2))[1])
    R = cell * fluid.vector(sp.eye_array(points.shape[1], format="csr")[held])
    H = fluid.vector(fe.laplacian(fluid.velocity))
    return pose(
        draw,
        [[H, fluid.B.T, R.T], [fluid.B, None, None], [R, None, None]],
        **fluid.fields(),
        force=Field(points[:, held], 2, dual=True),
    )


def transport(size: float, draw: Draw) -> System:
    """A Newton step of dynamic optimal transport in the plane, on a staggered grid in space-time.

    The kinetic energy |m|²/2ρ has a singular Hessian, to which a barrier on ρ is added. See
    Benamou and Brenier, Numer. Math. 84 (2000).
    """
    cells = meshes.cell_counts(size / 4, [draw.uniform("duration", 0.3, 0.6), 1, 1])

    def along(axis: int, weights: list[float]) -> sp.csr_array:
        """Combine, for each cell, the values on its two inner faces across an axis."""
        n, parts = cells[axis], [sp.eye_array(count) for count in cells]
        parts[axis] = sp.diags_array(weights, offsets=[-1, 0], shape=(n, n - 1))
        return sp.kron(parts[0], sp.kron(*parts[1:]), format="csr")

    means = [along(axis, [0.5, 0.5]) for axis in range(3)]
    A = sp.hstack([cells[axis] * along(axis, [-1.0, 1.0]) for axis in range(3)], format="csr")
    centres = ((np.indices(cells).reshape(3, -1).T + 0.5) / cells).T
    faces = [centres @ mean for mean in means]
    speed, floor = draw.uniform("speed", 0.2, 0.5), draw.log_uniform("least_density", 1e-3, 1e-1)
    blob = lambda t, x, y: floor + np.exp(-30 * ((x - 0.3 - speed * t) ** 2 + (y - 0.5) ** 2))
    # Each flux m has the energy m²/2ρ, with ρ the mean of the densities round it.
    density, energy = blob(*faces[0]), 0
    for axis, velocity in ((1, speed), (2, 0.3 * speed)):
        parts = [-velocity * means[axis].T @ means[0]]
        parts += [sp.eye_array(faces[axis].shape[1], f.shape[1]) for f in faces[1:]]
        parts[3 - axis] = 0 * parts[3 - axis]
        J = sp.hstack(parts, format="csr")
        energy = energy + J.T @ sp.diags_array(1 / blob(*faces[axis])) @ J
    barrier = np.zeros(A.shape[1])
    barrier[: density.size] = draw.log_uniform("barrier", 1e-4, 1e-2) / density**2
    H = sp.csr_array(energy + sp.diags_array(barrier))
    H.eliminate_zeros()
    first, last = (centres[0] == extreme(centres[0]) for extreme in (np.min, np.max))
    start, end = first * blob(0, *centres[1:]), last * blob(1, *centres[1:])
    masses = cells[0] * (start - end * start.sum() / end.sum())
    return pose(
        draw,
        [[H, A.T], [A, None]],
        flux=Field(np.hstack(faces)),
        potential=Field(centres, 1, masses, [0], dual=True),
    )
