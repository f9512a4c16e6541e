"""saddlekit's methods as preconditioners in scipy's own solvers."""

import numpy as np
from scipy.sparse.linalg import bicgstab, gcrotmk, gmres, minres

import saddlekit
from saddlekit import gallery

p = gallery.build("stokes_mac", 5000)
K, b = p.K, p.b
general = saddlekit.Solver(p.H, p.A).as_preconditioner()
definite = saddlekit.Solver(p.H, p.A, method="schur", fact_type="diag").as_preconditioner()

# minres measures its residual in other units, so it is asked for more.
for krylov, M, rtol in [
    (gmres, general, 1e-9),
    (gcrotmk, general, 1e-9),
    (bicgstab, general, 1e-9),
    (minres, definite, 1e-14),
]:
    z, _ = krylov(K, b, M=M, rtol=rtol, maxiter=300)
    print(f"{krylov.__name__}: residual {np.linalg.norm(b - K @ z) / np.linalg.norm(b):.1e}")
