"""TAO's interior-point method on a quadratic program. Only the options name its linear solver:

tao_pdipm.py 600 -ksp_type python -ksp_python_type saddlekit.petsc.KSP -ksp_rtol 1e-10
tao_pdipm.py 600 -pc_type lu -pc_factor_mat_solver_type mumps -mat_mumps_icntl_14 200
"""

import sys
import time

import numpy as np
import petsc4py
import programs

import saddlekit

petsc4py.init(sys.argv)
from petsc4py import PETSc  # noqa: E402

program = programs.load(sys.argv[1])


def vector(values):
    v = PETSc.Vec().createMPI(values.size)
    v.array[:] = np.clip(values, PETSc.NINFINITY, PETSc.INFINITY)[slice(*v.owner_range)]
    return v


def matrix(M, like):
    rows = M[slice(*like.owner_range)].sorted_indices()
    csr = rows.indptr.astype(PETSc.IntType), rows.indices.astype(PETSc.IntType), rows.data
    return PETSc.Mat().createAIJ((like.getSizes(), q.getSizes()), csr=csr)


q, b, lower, upper = map(vector, (program.q, program.b, program.lower, program.upper))
P, A = matrix(program.P, q), matrix(program.A, b)


def objective(_, x, gradient):
    P.multAdd(x, q, gradient)
    return (x.dot(gradient) + x.dot(q)) / 2


tao = PETSc.TAO().create()
tao.setType("pdipm")
tao.setObjectiveGradient(objective, q.duplicate())
tao.setHessian(lambda *_: None, P)
tao.setEqualityConstraints(lambda _, x, c: A.multAdd(x, -b, c), b.duplicate())
tao.setJacobianEquality(lambda *_: None, A)
tao.setVariableBounds(lower, upper)
tao.setSolution(vector(np.clip(1.0, program.lower, program.upper)))
tao.setTolerances(gatol=1e-6, grtol=0, gttol=0)
tao.setConstraintTolerances(catol=1e-6)
tao.setFromOptions()

saddlekit.solve([[1.0]], [[1.0]], [1.0], backend="petsc")  # loads the compiled kernels
started = time.perf_counter()
tao.solve()
seconds, value = time.perf_counter() - started, objective(tao, tao.getSolution(), q.duplicate())
PETSc.Sys.Print(
    f"reason {tao.getConvergedReason()} objective {value:.9e} "
    f"iterations {tao.getIterationNumber()} seconds {seconds:.2f}"
)
