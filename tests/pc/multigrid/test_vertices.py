"""Linear elements found from the pattern, against those of the mesh."""

import numpy as np
import pytest
import skfem

from saddlekit.pc.multigrid.vertices import vertex_interpolation
from support import elements
from support.layouts import layout, shared

on_ranks = pytest.mark.parallel([1, 2, 3])


def found(basis):
    A = elements.laplacian(basis) + elements.mass(basis)
    rows = layout(np.random.default_rng(1), basis.N)
    return vertex_interpolation(shared(A.toarray(), rows)), rows


@on_ranks
@pytest.mark.parametrize(
    ("dim", "cells", "element"), [(2, 12, skfem.ElementTriP2), (3, 4, skfem.ElementTetP2)]
)
def test_linear_functions_are_interpolated_from_the_vertices(dim, cells, element):
    basis = skfem.Basis(elements.mesh(dim, cells), element())
    (P, owned), rows = found(basis)
    vertices, P = rows.comm.concatenate(rows.ids[owned]), P.replicated()
    assert set(basis.mesh.interior_nodes()) <= set(vertices) <= set(basis.nodal_dofs[0])
    np.testing.assert_allclose(P.sum(axis=1), 1)
    inside = (abs(basis.doflocs - 0.5) < 0.3).all(axis=0)
    np.testing.assert_allclose((P @ basis.doflocs.T[vertices])[inside], basis.doflocs.T[inside])


@on_ranks
@pytest.mark.parametrize(("dim", "cells"), [(2, 20), (3, 7)])
def test_linear_elements_are_left_alone(dim, cells):
    assert found(elements.linear(dim, cells))[0] is None


@on_ranks
@pytest.mark.parametrize("element", [skfem.ElementHex2, skfem.ElementTetP2])
def test_coordinates_tell_the_vertices_of_a_free_surface(element):
    kind = skfem.MeshHex if element is skfem.ElementHex2 else skfem.MeshTet
    mesh = kind.init_tensor(*[np.linspace(0, 1, 6) ** 1.2] * 3)
    basis = skfem.Basis(mesh, element(), intorder=4)
    rows = layout(np.random.default_rng(1), basis.N)
    A = shared((elements.laplacian(basis) + 1e-3 * elements.mass(basis)).toarray(), rows)
    modes = np.c_[np.ones(basis.N), basis.doflocs.T]
    P, owned = vertex_interpolation(A, modes[rows.ids])
    vertices = rows.comm.concatenate(rows.ids[owned])
    assert vertices.size <= 1.2 * mesh.nvertices
    np.testing.assert_allclose(P.replicated() @ modes[vertices], modes, atol=1e-12)
