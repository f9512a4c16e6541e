"""Optimal control: A = [A₁ A₂], with A₁ a differential operator on the states x₁.

Eliminating the controls x₂ leaves [H₁ A₁ᵀ; A₁ −N], with N = A₂ H₂⁻¹ A₂ᵀ + C. Let the diagonal T
make T H₁ T match N on smooth vectors, and F = A₁ + T H₁. The matrix with −(T H₁ T + A₁T + TA₁ᵀ)
in place of −N has the Schur complement F H₁⁻¹ Fᵀ, within a factor 2 of the true one, and it is
inverted by one solve with F and one with Fᵀ. This is PRESB (Axelsson, Farouq and Neytcheva, Numer.
Algorithms 73, 2016). The two solves are not multiplied by A₁ or by H₁⁻¹, so one multigrid cycle
serves for each on any mesh.

Where states are not observed, H₁ vanishes and no such T exists. The two diagonal blocks then
exchange their parts: T N T matches H₁, and F = A₁ + N T.
"""

import numpy as np

from saddlekit.linalg.comm import Array, Comm, Layout
from saddlekit.linalg.compact import Conforming
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Operator
from saddlekit.pc.context import Context, Preconditioner, Transposable, transposable, transposed_if
from saddlekit.pc.inner import definite_solver
from saddlekit.pc.nodes import Direct, Schur
from saddlekit.system.matching import dominant_columns, match
from saddlekit.system.symmetry import is_symmetric


def control(context: Context, node: Schur) -> Preconditioner:
    """The states are found by matching, in whatever order they come."""
    system, comm = context.system, context.system.comm
    blocks, y_rows = system.blocks, system.blocks.C.rows
    weights = system.h_diagonal**-0.5
    Q = system.state_columns or dominant_columns(blocks.A, weights) or match(blocks.A, weights)
    Qt = Q.transposed()
    A1, H1 = blocks.A @ Qt, Q @ blocks.H @ Qt
    controls, every = np.flatnonzero(Qt.lengths == 0), np.arange(y_rows.size)
    x2_rows = Layout(comm, controls.size)
    (H2,) = blocks.H.select(controls, x2_rows, [(controls, x2_rows)])
    (B2,) = blocks.B.select(controls, x2_rows, [(every, y_rows)])
    A2 = B2.transposed()

    ones = np.ones(y_rows.size)
    observed = abs(H1).apply(ones)
    lumped2 = np.maximum(abs(H2).apply(np.ones(controls.size)), system.h_diagonal[controls])
    N = abs(A2).apply(abs(B2).apply(ones) / lumped2) + abs(blocks.C).apply(ones)
    exchanged = comm.count(observed == 0) > comm.count(N == 0)
    kept, matched = (N, observed) if exchanged else (observed, N)
    mass = Matrix.from_diagonal(N, y_rows) if exchanged else H1
    signs = np.sign(A1.diagonal)
    signs[signs == 0] = 1 if comm.sum(signs.sum()) >= 0 else -1
    T = _matching_weights(comm, kept, matched)
    # Lumping suits a smoother, but is far from the mass matrix of a quadratic element.
    shift = mass if isinstance(node.s, Direct) else Matrix.from_diagonal(kept, y_rows)
    F = A1.scaled(signs) + shift.scaled(np.sqrt(T), np.sqrt(T))
    f_inverse, ft_inverse = _inverses(context, node, F)
    h2_inverse = definite_solver(context, "c", node.h, H2, symmetric=system.h_symmetric)
    vectors = [Conforming(v) for v in (np.zeros(controls.size), 0 * ones, signs, signs * T)]

    def make(transpose: bool) -> Operator:
        # The transpose is the same sequence of steps, with the two solves exchanged.
        solves = (f_inverse, ft_inverse)[:: -1 if transpose else 1]
        state, adjoint, third, M = (
            transposed_if(transpose, p) for p in (*solves, h2_inverse, mass)
        )
        full = node.fact_type == "full"
        lower, upper = full or transpose, full or not transpose

        def apply(r: Array, out: Array) -> None:
            (f, g), (x, y) = blocks.parts(r), blocks.parts(out)
            x2, x1, signs, T = (vector.like(r) for vector in vectors)
            f1, f2 = Q.apply(f), f[controls]
            if lower:
                third(f2, x2)
                g = A2.apply(x2, None, -1.0, g)
            if exchanged:
                adjoint(f1 - T * g, y)
                y *= signs
                state(signs * M.apply(y, base=g), x1)
                y -= T * x1
            else:
                state(signs * (T * f1 + g), x1)
                adjoint(M.apply(x1, f1, -1.0, f1), y)
                y *= signs
                x1 += T * y
            if upper:
                third(B2.apply(y, f2, -1.0, f2), x2)
            Qt.apply(x1, x)
            x[controls] = x2

        return apply

    return Preconditioner(transposable(make), normal=False)


def _matching_weights(comm: Comm, kept: Array, matched: Array) -> Array:
    """T with T² kept = matched. Where `kept` vanishes, as on a pressure, T is a typical one."""
    both = (kept > 0) & (matched > 0)
    total, count = comm.sum([np.log(matched[both] / kept[both]).sum(), both.sum()])
    typical = np.full(kept.size, np.exp(total / max(count, 1)))
    return np.sqrt(np.divide(matched, kept, out=typical, where=kept > 0))


def _inverses(context: Context, node: Schur, F: Matrix) -> tuple[Transposable, Transposable]:
    """The inner solvers for F and for Fᵀ."""
    sizes = np.abs(F.diagonal)
    symmetric = is_symmetric(F, np.where(sizes > 0, sizes, F.comm.max(sizes) or 1) ** -0.5)
    inverse = definite_solver(context, "s", node.s, F, symmetric=symmetric, aggressive_paths=2)
    if symmetric or isinstance(node.s, Direct):
        return inverse, transposed_if(not symmetric, inverse)
    return inverse, definite_solver(context, "st", node.s, F.transposed(), symmetric=False)
