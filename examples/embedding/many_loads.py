"""Many right-hand sides for one set-up: one at a time, or as the columns of a matrix."""

from petsc4py import PETSc

from saddlekit import gallery

nest, b = gallery.stokes_mac_petsc(5000)
K = nest.convert("aij", PETSc.Mat())
PETSc.Options().insertString("-ksp_type python -ksp_python_type saddlekit.petsc.KSP -ksp_rtol 1e-9")
ksp = PETSc.KSP().create()
ksp.setOperators(K)
ksp.setFromOptions()

for _ in range(3):
    b.setRandom()
    ksp.solve(b, z := b.duplicate())
    PETSc.Sys.Print(f"residual {(b - K @ z).norm() / b.norm():.1e}")

B = PETSc.Mat().createDense((b.getSizes(), (PETSc.DECIDE, 4)))
B.setUp()
B.setRandom()
ksp.matSolve(B, Z := B.duplicate())
PETSc.Sys.Print(f"residual {(B - K @ Z).norm() / B.norm():.1e}")
