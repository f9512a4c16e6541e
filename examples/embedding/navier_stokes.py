"""SNES on the steady lid-driven cavity at Reynolds number 100, on a staggered grid.

The Jacobian changes at each step. To reuse set-ups, try
PETSC_OPTIONS="-snes_monitor -snes_lag_preconditioner 2" or "-ksp_reuse_preconditioner".
"""

import numpy as np
import scipy.sparse as sp
from petsc4py import PETSc

n, viscosity = 32, 0.01


def distributed(blocks):
    M = sp.block_array(blocks, format="csr")
    first, last = PETSc.Vec().createMPI(M.shape[0]).getOwnershipRange()
    rows = M[first:last]
    indices = (a.astype(PETSc.IntType) for a in (rows.indptr, rows.indices))
    return PETSc.Mat().createAIJ(M.shape, csr=(*indices, rows.data))


# In one dimension: the difference and the mean, from inner faces to cells; and two Laplacians.
d = n * (sp.eye_array(n, n - 1) - sp.eye_array(n, n - 1, k=-1))
a, cells, faces, kron = abs(d) / (2 * n), sp.eye_array(n), sp.eye_array(n - 1), sp.kron
along = viscosity * d.T @ d
across = viscosity * (d @ d.T + sp.diags_array(2.0 * n**2 * np.isin(range(n), [0, n - 1])))

# With z = [u; v; p] the equations are K z + G (L z ∘ R z) = b. The products are uu, vv and uv.
dx, dy, ax, ay = kron(cells, d), kron(d, cells), kron(cells, a), kron(a, cells)
Hu, Hv = sp.kronsum(along, across), sp.kronsum(across, along)
K = distributed([[Hu, None, -dx.T], [None, Hv, -dy.T], [-dx, -dy, None]])
no_p = sp.csr_array((n * n, n * n))
L = distributed([[ax, None, no_p], [None, ay, None], [kron(a.T, faces), None, None]])
R = distributed([[ax, None, no_p], [None, ay, None], [None, kron(faces, a.T), None]])
G = distributed([[-dx.T, None, kron(d, faces)], [None, -dy.T, kron(faces, d)], [no_p, None, None]])
z, b = K.createVecs()
rows = np.arange(*b.getOwnershipRange())
b.array = 2 * viscosity * n**2 * (rows // (n - 1) == n - 1)  # the lid, above the last row of u


def function(snes, z, F):
    G.multAdd((L @ z) * (R @ z), K @ z, F)


def jacobian(snes, z, J, P):
    K.copy(P)
    for one, other in ((L, R), (R, L)):
        scaled = one.copy()
        scaled.diagonalScale(other @ z)
        P.axpy(1, G @ scaled)
    J.assemble()


PETSc.Options().insertString("-ksp_type python -ksp_python_type saddlekit.petsc.KSP")
snes = PETSc.SNES().create()
snes.setFunction(function, b.duplicate())
snes.setJacobian(jacobian, K.copy())
snes.setFromOptions()
snes.solve(b, z)

centre_line = (rows < n * (n - 1)) & (rows % (n - 1) == n // 2 - 1)
z.array[~centre_line] = 0
PETSc.Sys.Print(f"Newton steps {snes.getIterationNumber()}")
PETSc.Sys.Print(f"least u on the centre line {z.min()[1]:.5f}")
PETSc.Sys.Print(f"residual {snes.getFunctionNorm() / b.norm():.1e}")
