"""The even and the odd ranks solve different systems, each on a communicator of their own."""

from mpi4py import MPI
from petsc4py import PETSc

from saddlekit import gallery

team = MPI.COMM_WORLD.rank % 2
comm = MPI.COMM_WORLD.Split(team)
K, b = gallery.build("stokes_mac", (5000, 500)[team]).to_petsc(comm)

PETSc.Options().insertString("-ksp_type python -ksp_python_type saddlekit.petsc.KSP -ksp_rtol 1e-9")
ksp = PETSc.KSP().create(comm)
ksp.setOperators(K)
ksp.setFromOptions()
ksp.solve(b, z := b.duplicate())
PETSc.Sys.Print(f"team {team}: residual {(b - K @ z).norm() / b.norm():.1e}", comm=comm)
