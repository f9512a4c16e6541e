"""Small finite-element operators on perturbed meshes of the unit square and cube."""

import numpy as np
import scipy.sparse as sp
import skfem
from skfem.helpers import curl, div, dot, grad, inner, sym_grad


def mesh(dim, cells):
    kind = skfem.MeshTri if dim == 2 else skfem.MeshTet
    even = kind.init_tensor(*[np.linspace(0, 1, cells + 1)] * dim)
    points, inside = even.p.copy(), even.interior_nodes()
    points[:, inside] += np.random.default_rng(0).uniform(-0.15, 0.15, (dim, inside.size)) / cells
    return kind(points, even.t)


def assembled(form, *bases):
    return sp.csr_array(skfem.BilinearForm(form).assemble(*bases))


def laplacian(basis):
    return assembled(lambda u, v, _: inner(grad(u), grad(v)), basis)


def mass(basis):
    return assembled(lambda u, v, _: inner(u, v), basis)


def linear(dim, cells):
    return skfem.Basis(mesh(dim, cells), skfem.ElementTriP1() if dim == 2 else skfem.ElementTetP1())


def gauged(cells, jump=1.0):
    """Curl-curl with a core, its gauge, the gradient from all vertices, and those vertices."""
    edges = skfem.Basis(cube := mesh(3, cells), skfem.ElementTetN0(), intorder=2)
    free, ends = edges.complement_dofs(edges.get_dofs()), cube.edges.T.ravel()
    G = sp.csr_array((np.resize([-1.0, 1], ends.size), ends, np.arange(0, ends.size + 1, 2)))[free]

    def form(u, v, w):
        return np.where((abs(w.x - 0.5) < 0.25).all(axis=0), jump, 1) * dot(curl(u), curl(v))

    A = G[:, cube.interior_nodes()].T @ mass(edges)[free][:, free]
    return assembled(form, edges)[free][:, free], sp.csr_array(A), G, cube


def mini(cells, wind=0.0):
    """Flow with the MINI element, and the symmetric gradient: H and A."""
    u = skfem.Basis(mesh(2, cells), skfem.ElementVector(skfem.ElementTriMini()))
    walls = u.mesh.facets_satisfying(lambda x: x[0] < 1, boundaries_only=True)
    free = u.complement_dofs(u.get_dofs(walls))

    def form(u, v, _):
        return inner(sym_grad(u), sym_grad(v)) + wind * inner(grad(u)[:, 0], v)

    A = assembled(lambda u, q, _: -div(u) * q, u, u.with_element(skfem.ElementTriP1()))
    return assembled(form, u)[free][:, free], A[:, free]


def channel(cells, reynolds):
    """Oseen flow with Taylor–Hood elements: H, A, and PCD's operators Mp, Ap and Fp."""
    u = skfem.Basis(mesh(2, cells), skfem.ElementVector(skfem.ElementTriP2()))
    p = u.with_element(skfem.ElementTriP1())
    walls = u.mesh.facets_satisfying(lambda x: x[0] < 1, boundaries_only=True)
    free, outflow = u.complement_dofs(u.get_dofs(walls)), p.doflocs[0] == 1

    def form(u, v, w):
        along_x = grad(u)[..., 0, :, :]
        return inner(grad(u), grad(v)) / reynolds + 4 * w.x[1] * (1 - w.x[1]) * inner(along_x, v)

    inflow = skfem.FacetBasis(u.mesh, p.elem, facets=u.mesh.facets_satisfying(lambda x: x[0] == 0))
    robin = assembled(lambda u, v, w: 4 * w.x[1] * (1 - w.x[1]) * u * v, inflow)
    held = sp.diags_array(1e6 * outflow)
    operators = {"Mp": mass(p), "Ap": laplacian(p) + held}
    operators["Fp"] = assembled(form, p) + robin + held / reynolds
    A = assembled(lambda u, q, _: -div(u) * q, u, p)
    return assembled(form, u)[free][:, free], A[:, free], operators
