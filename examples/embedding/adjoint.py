"""A transposed solve: the output cᵀz of an Oseen flow is also λᵀb, where Kᵀλ = c."""

from petsc4py import PETSc

from saddlekit import gallery

K, b = gallery.build("oseen2d", 2000).to_petsc()
z, c = K.createVecs()
c.set(1)

PETSc.Options().insertString(
    "-ksp_type python -ksp_python_type saddlekit.petsc.KSP -ksp_rtol 1e-11"
)
ksp = PETSc.KSP().create()
ksp.setOperators(K)
ksp.setFromOptions()
ksp.solve(b, z)
ksp.solveTranspose(c, adjoint := c.duplicate())
PETSc.Sys.Print(f"error {abs(adjoint.dot(b) / c.dot(z) - 1):.1e} between the two outputs")
