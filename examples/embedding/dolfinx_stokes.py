"""Poiseuille flow in DOLFINx, assembled three ways. Only `petsc_options` mentions saddlekit.

Taylor–Hood elements hold the exact solution, so the error that is printed is the solver's.
"""

import numpy as np
import ufl
from basix.ufl import element, mixed_element
from dolfinx import fem, mesh
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI
from petsc4py import PETSc

OPTIONS = {"ksp_type": "python", "ksp_python_type": "saddlekit.petsc.KSP", "ksp_rtol": 1e-10}

cube = mesh.create_unit_cube(MPI.COMM_WORLD, 10, 10, 10)
P2 = element("Lagrange", cube.basix_cell(), 2, shape=(3,))
P1 = element("Lagrange", cube.basix_cell(), 1)
closed = mesh.locate_entities_boundary(  # all but the outflow at x = 1
    cube, 2, lambda x: np.isclose(x, 0).any(axis=0) | np.isclose(x[1:], 1).any(axis=0)
)


def forms(W):
    (u, p), (v, q) = ufl.TrialFunctions(W), ufl.TestFunctions(W)
    a = (ufl.inner(ufl.grad(u), ufl.grad(v)) - p * ufl.div(v) - q * ufl.div(u)) * ufl.dx
    return a, fem.Constant(cube, 0.0) * (v[0] + q) * ufl.dx


def profile(V):
    u = fem.Function(V)
    u.interpolate(lambda x: (4 * x[1] * (1 - x[1]), 0 * x[1], 0 * x[1]))
    return u


def by_blocks(kind):
    V, Q = fem.functionspace(cube, P2), fem.functionspace(cube, P1)
    bc = fem.dirichletbc(profile(V), fem.locate_dofs_topological(V, 2, closed))
    a, L = map(ufl.extract_blocks, forms(ufl.MixedFunctionSpace(V, Q)))
    problem = LinearProblem(
        a, L, bcs=[bc], kind=kind, petsc_options_prefix=f"{kind}_", petsc_options=OPTIONS
    )
    return problem, *problem.solve()


def mixed():
    W = fem.functionspace(cube, mixed_element([P2, P1]))
    V, _ = W.sub(0).collapse()
    dofs = fem.locate_dofs_topological((W.sub(0), V), 2, closed)
    bc = fem.dirichletbc(profile(V), dofs, W.sub(0))
    problem = LinearProblem(
        *forms(W), bcs=[bc], petsc_options_prefix="mixed_", petsc_options=OPTIONS
    )
    return problem, *problem.solve().split()


x, y, _ = ufl.SpatialCoordinate(cube)
for problem, u, p in (by_blocks("nest"), by_blocks("mpi"), mixed()):
    misfit = ((u - ufl.as_vector([4 * y * (1 - y), 0, 0])) ** 2 + (p - 8 * (1 - x)) ** 2) * ufl.dx
    error = cube.comm.allreduce(fem.assemble_scalar(fem.form(misfit))) ** 0.5
    PETSc.Sys.Print(problem.solver.getPythonContext().result.summary())
    PETSc.Sys.Print(f"error {error:.1e}\n")
