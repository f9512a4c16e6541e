"""Adding long rows of A to H_γ by Woodbury's formula, since their term would be dense."""

import numpy as np
import scipy.linalg

from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Operator
from saddlekit.pc.context import Context, Transposable, transposable, transposed_if


def with_long_rows(
    context: Context, H: Matrix, inverse: Transposable, weights: Array, sweeps: int
) -> Transposable:
    """The inverse of H + B diag(weights) A, from that of a shifted H; few weights are nonzero.

    With L for those rows of A times the roots of their weights, it solves H x + Lᵀw = f and
    L x = w. Both are refined: a large γ magnifies the error in the second, and `sweeps` passes
    over the first remove the shift.
    """
    system, comm = context.system, context.system.comm
    A, B, roots = system.blocks.A, system.blocks.B, np.sqrt(weights)
    ids = comm.concatenate(A.rows.ids[weights > 0])
    columns = np.array([B.apply(roots * (A.rows.ids == i)) for i in ids])
    # Rotating the rows until they are orthogonal leaves LᵀL as it is, and keeps the small matrix
    # of the formula from squaring their condition number.
    local = np.linalg.qr((columns / np.sqrt(system.h_diagonal)).T, mode="r")
    rotation = np.linalg.svd(comm.concatenate(np.asarray(local)))[2]
    rows = columns = rotation @ columns
    if not system.symmetric:
        rows = rotation @ np.array([A.apply_transpose(roots * (A.rows.ids == i)) for i in ids])
    context.record.choose("long rows of A", ids.size, "added to H_γ by Woodbury's formula")

    def make(transpose: bool) -> Operator:
        M, solve = transposed_if(transpose, H), transposed_if(transpose, inverse)
        L, U = (columns, rows) if transpose else (rows, columns)
        V, dx = np.empty(L.shape), np.empty(H.rows.size)
        for column, solved in zip(U, V, strict=True):
            solve(column, solved)
        factors = scipy.linalg.lu_factor(comm.sum(L @ V.T) + np.eye(ids.size), check_finite=False)

        def apply(f: Array, x: Array) -> None:
            x[:], w = 0, np.zeros(ids.size)
            for sweep in range(sweeps):
                solve(f - M.apply(x) - w @ U if sweep else f, dx)
                x += dx
                for _ in range(2):
                    dw = scipy.linalg.lu_solve(factors, comm.sum(L @ x) - w, check_finite=False)
                    x -= dw @ V
                    w += dw

        return apply

    return transposable(make)
