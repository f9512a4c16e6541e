"""Two solvers in one program, each with options under a prefix of its own."""

from petsc4py import PETSc

from saddlekit import gallery

PETSc.Options().insertString(
    "-flow_ksp_type python -flow_ksp_python_type saddlekit.petsc.KSP"
    " -flow_saddle_method schur -flow_saddle_h_pc_type gamg"
    " -design_ksp_type fgmres -design_pc_type python"
    " -design_pc_python_type saddlekit.petsc.AugmentedPC -design_saddle_nu 0.5"
)
solvers = []
for prefix, family in [("flow_", "stokes_mac"), ("design_", "cont")]:
    K, b = gallery.build(family, 2000).to_petsc()
    ksp = PETSc.KSP().create()
    ksp.setOptionsPrefix(prefix)
    ksp.setOperators(K)
    ksp.setTolerances(rtol=1e-9)
    ksp.setFromOptions()
    solvers.append((ksp, K, b))

for ksp, K, b in solvers:
    ksp.solve(b, z := b.duplicate())
    ksp.view()
    PETSc.Sys.Print(f"residual {(b - K @ z).norm() / b.norm():.1e}")
