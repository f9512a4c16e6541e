"""The KSP plugin on one field of PCFIELDSPLIT: a flow that is coupled to a temperature."""

from petsc4py import PETSc

from saddlekit import gallery

stokes, _ = gallery.stokes_mac_petsc(5000)
H, B, A = (stokes.getNestSubMatrix(*at) for at in [(0, 0), (0, 1), (1, 0)])
nest = PETSc.Mat().createNest([[H, B, 0.01 * B], [A, None, None], [0.01 * A, None, A @ B]])
nest.assemble()
u, p, temperature = nest.getNestISs()[0]
K = nest.convert("aij", PETSc.Mat())
z, b = K.createVecs()
b.setRandom()

PETSc.Options().insertString(
    "-ksp_type fgmres -ksp_rtol 1e-9 -pc_type fieldsplit -fieldsplit_heat_pc_type gamg"
    " -fieldsplit_flow_ksp_type python -fieldsplit_flow_ksp_python_type saddlekit.petsc.KSP"
    " -fieldsplit_flow_ksp_rtol 1e-3"
)
ksp = PETSc.KSP().create()
ksp.setOperators(K)
ksp.setFromOptions()
ksp.getPC().setFieldSplitIS(("flow", u.sum(p)), ("heat", temperature))
ksp.solve(b, z)
PETSc.Sys.Print(ksp.getPC().getFieldSplitSubKSP()[0].getPythonContext().result.summary())
PETSc.Sys.Print(f"residual {(b - K @ z).norm() / b.norm():.1e}")
