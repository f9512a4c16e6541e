"""The job that the tests run in."""

from importlib.util import find_spec

HAVE_PETSC = bool(find_spec("petsc4py") and find_spec("mpi4py"))
RANKS, COMPLEX_PETSC = 1, False
if HAVE_PETSC:
    from mpi4py import MPI
    from petsc4py import PETSc

    COMPLEX_PETSC = isinstance(PETSc.ScalarType(), complex)
    RANKS = MPI.COMM_WORLD.size
