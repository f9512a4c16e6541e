"""A matrix-free operator: saddlekit sets up from the assembled Pmat, and solves with Amat."""

from petsc4py import PETSc

from saddlekit import gallery

P, b = gallery.stokes_mac_petsc(5000)
velocity = P.getNestISs()[0][0]


class WithDrag:
    """Stokes flow with a drag that is never assembled."""

    def mult(self, mat, z, out):
        P.mult(z, out)
        out.isaxpy(velocity, drag, u := z.getSubVector(velocity))
        z.restoreSubVector(velocity, u)


drag = 0.05 * P.getDiagonal().max()[1]
K = PETSc.Mat().createPython(P.getSizes(), WithDrag())
K.setUp()

PETSc.Options().insertString("-ksp_type python -ksp_python_type saddlekit.petsc.KSP -ksp_rtol 1e-9")
ksp = PETSc.KSP().create()
ksp.setOperators(K, P)
ksp.setFromOptions()
ksp.solve(b, z := b.duplicate())
PETSc.Sys.Print(f"residual {(b - K @ z).norm() / b.norm():.1e}")
