"""Solve 3D Stokes flow on a staggered grid, with over 300,000 unknowns and no tuning.

    mpiexec -n 2 python examples/demo.py [PETSc options, such as -ksp_monitor -ksp_view]

Each rank assembles only its own rows. Without petsc4py the same system is solved on scipy.
"""

import sys
import time
from importlib.util import find_spec
from typing import Any

import numpy as np

import saddlekit
from saddlekit import gallery

SIZE = 320_000
RTOL = 1e-8


def on_petsc() -> bool:
    import petsc4py

    petsc4py.init(sys.argv)
    from petsc4py import PETSc

    options = PETSc.Options()
    if "ksp_type" not in options:
        options.insertString("-ksp_type python -ksp_python_type saddlekit.petsc.KSP")

    K, b = gallery.stokes_mac_petsc(SIZE)
    PETSc.Sys.Print(f"3D Stokes, {b.size:,} unknowns, on PETSc with {K.comm.size} rank(s)")
    ksp = PETSc.KSP().create()
    ksp.setOperators(K)
    ksp.setTolerances(rtol=RTOL)
    ksp.setFromOptions()
    z = b.duplicate()
    K.comm.barrier()
    start = time.perf_counter()
    ksp.solve(b, z)
    seconds = time.perf_counter() - start

    residual = (b - K @ z).norm() / b.norm()
    result = ksp.getPythonContext().result if ksp.getType() == "python" else None
    method = result.method if result else ksp.getType()
    PETSc.Sys.Print(outcome(method, ksp.getIterationNumber(), seconds, residual))
    return ksp.getConvergedReason() > 0


def on_scipy() -> bool:
    p = gallery.build("stokes_mac", SIZE)
    print(f"3D Stokes, {p.b.size:,} unknowns, on scipy because petsc4py is not installed")
    start = time.perf_counter()
    result = saddlekit.solve(p.H, p.A, p.f, p.g, rtol=RTOL, block_size=p.block_size)
    seconds = time.perf_counter() - start

    residual = np.linalg.norm(p.b - p.K @ result.z) / np.linalg.norm(p.b)
    print(outcome(result.method, result.iterations, seconds, residual))
    return result.converged


def outcome(method: str, steps: int, seconds: float, residual: Any) -> str:
    return (
        f"method         {method}\n"
        f"steps          {steps}\n"
        f"time           {seconds:.2f} s, set-up included\n"
        f"true residual  {residual:.1e}"
    )


if __name__ == "__main__":
    converged = on_petsc() if find_spec("petsc4py") else on_scipy()
    sys.exit(0 if converged else 1)
