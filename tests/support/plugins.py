"""Small systems as PETSc objects, and KSPs that are set up by options alone."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from petsc4py import PETSc

from saddlekit import gallery
from saddlekit.gallery.distribute import aij
from saddlekit.solver.report import plan_fields

everywhere = pytest.mark.parallel([1, 2, 3])
WORLD = PETSc.COMM_WORLD
Why = PETSc.KSP.ConvergedReason
KSP = "-ksp_type python -ksp_python_type saddlekit.petsc.KSP -ksp_rtol 1e-10"


def pc_options(name, krylov="fgmres"):
    return (
        f"-ksp_type {krylov} -ksp_rtol 1e-10 -pc_type python -pc_python_type saddlekit.petsc.{name}"
    )


@cache
def problem(name="stokes2d", size=300):
    return gallery.build(name, size)


def owned(p):
    """This rank's rows of x and of y."""
    return p.subdomain(WORLD.rank, WORLD.size)


def block(M, rows, columns, block_size=1):
    """The scipy matrix M as an AIJ Mat, of which this rank owns these slices."""
    M = sp.csr_array(M)
    M.sort_indices()
    return aij(M[rows], columns.stop - columns.start, WORLD, block_size)


def nest(blocks):
    K = PETSc.Mat().createNest(blocks)
    K.assemble()
    return K


def flat(K):
    return K.convert("aij", PETSc.Mat())


def gathered(vec):
    return np.concatenate(vec.comm.tompi4py().allgather(vec.array_r.copy()))


def residual(K, z, b, transpose=False):
    """‖b − K z‖ / ‖b‖, by PETSc's own product."""
    r = b.duplicate()
    (K.multTranspose if transpose else K.mult)(z, r)
    r.axpy(-1, b)
    return r.norm() / b.norm()


def new_ksp(K, P=None):
    ksp = PETSc.KSP().create(K.comm)
    ksp.setOperators(K, P)
    ksp.setFromOptions()
    return ksp


def solved(ksp, b, tolerance=1e-9):
    """The solution, which must have converged to a true residual below `tolerance`."""
    z = b.duplicate()
    ksp.solve(b, z)
    assert ksp.getConvergedReason() > 0
    assert residual(ksp.getOperators()[0], z, b) < tolerance
    return z


def engine(ksp):
    return ksp.getPC().getPythonContext().engine


def choices(ksp):
    """The choices behind the present set-up, by name."""
    return {
        choice.name: choice
        for choice in plan_fields(engine(ksp).sequence, engine(ksp).active)["choices"]
    }


def viewed(ksp, directory):
    """What ``-ksp_view`` would print."""
    viewer = PETSc.Viewer().createASCII(str(directory / "view.txt"))
    ksp.view(viewer)
    viewer.destroy()
    WORLD.barrier()
    text = (directory / "view.txt").read_text()
    WORLD.barrier()
    return text


class Calls:
    """Counts the calls of PETSc log events from now on, on the first rank."""

    def __init__(self, *names):
        PETSc.Log.begin()
        self.events = [PETSc.Log.Event(name) for name in names]
        self.before = 0
        self.before = self()

    def __call__(self):
        count = sum(event.getPerfInfo()["count"] for event in self.events)
        return PETSc.COMM_WORLD.tompi4py().bcast(count) - self.before
