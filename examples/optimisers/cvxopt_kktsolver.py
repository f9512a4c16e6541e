"""cvxopt's interior-point method, with saddlekit as its ``kktsolver`` and then with its own.

usage: cvxopt_kktsolver.py [UNKNOWNS | FILE.mat] [scipy | petsc]
"""

import sys
import time

import cvxopt
import numpy as np
import programs
import scipy.sparse as sp

import saddlekit

# At a degenerate vertex K tends to a singular matrix. This keeps the step in y determined.
REGULARISATION = 1e-14


class KKTSolver:
    """Solves [P Aᵀ Gᵀ; A 0 0; G 0 −W²] for cvxopt, whose W is diagonal in a quadratic program.

    G holds bounds, so its multipliers are eliminated here, and only H changes from step to step.
    """

    def __init__(self, P, A, G, **options):
        self.P, self.A, self.G, self.options, self.solver = P, A, G, options, None

    def __call__(self, W):
        inverse = np.ravel(W["di"])
        H = self.P + self.G.T @ sp.diags_array(inverse**2) @ self.G
        if self.solver is None:
            C = REGULARISATION * sp.eye_array(self.A.shape[0])
            self.solver = saddlekit.Solver(H, self.A, C=C, **self.options)
        else:
            self.solver.update(H=H)

        def solve(*vectors):
            x, y, z = (np.asarray(vector)[:, 0] for vector in vectors)  # views, for the answer too
            try:
                result = self.solver.solve(x + self.G.T @ (inverse**2 * z), y)
            except saddlekit.ConvergenceError as error:
                raise ArithmeticError(error) from error  # cvxopt's sign of a singular K
            x[:], y[:], z[:] = result.x, result.y, inverse * (self.G @ result.x - z)

        return solve


def sparse(M):
    M = sp.coo_array(M)
    return cvxopt.spmatrix(M.data, M.row.astype(int), M.col.astype(int), M.shape)


name, backend = [*sys.argv[1:], *["600", "scipy"][len(sys.argv) - 1 :]]
P, q, A, b, lower, upper = programs.load(name)
I, h = sp.eye_array(q.size), np.r_[-lower, upper]
G, h = sp.vstack([-I, I], "csr")[np.isfinite(h)], h[np.isfinite(h)]
operands = sparse(P), cvxopt.matrix(q), sparse(G), cvxopt.matrix(h), sparse(A), cvxopt.matrix(b)
saddlekit.solve([[1.0]], [[1.0]], [1.0], backend=backend)  # loads the compiled kernels

for label, kktsolver in (("saddlekit", KKTSolver(P, A, G, backend=backend)), ("own", None)):
    started = time.perf_counter()
    try:
        found = cvxopt.solvers.qp(*operands, kktsolver=kktsolver, options={"show_progress": False})
    except ValueError as error:
        print(f"{label}: failed: {error}")
    else:
        print(
            f"{label}: {found['status']}, objective {found['primal objective']:.9e} "
            f"iterations {found['iterations']} seconds {time.perf_counter() - started:.2f}",
            flush=True,
        )
