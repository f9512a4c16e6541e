"""The exact solution of a system of doubles, against which errors are measured."""

from fractions import Fraction

import numpy as np

from saddlekit.gallery.problem import Array, Problem


def exact_solution(p: Problem) -> Array:
    """K⁻¹b in rational arithmetic, rounded once; Bareiss's elimination keeps it in integers."""
    table = [[Fraction(v) for v in row] for row in np.column_stack([p.K.toarray(), p.b])]
    unit = max(v.denominator for row in table for v in row)
    M, before = np.array([[int(v * unit) for v in row] for row in table], dtype=object), 1
    for k in range(len(M)):
        pivot = k + np.flatnonzero(M[k:, k])[0]
        M[[k, pivot]] = M[[pivot, k]]
        row = M[k].copy()
        M = (row[k] * M - np.outer(M[:, k], row)) // before
        M[k], before = row, row[k]
    return np.array([numerator / before for numerator in M[:, -1]])


def x_error(z: Array, exact: Array, n: int) -> float:
    """The relative error in the first n entries."""
    return float(np.linalg.norm((z - exact)[:n]) / np.linalg.norm(exact[:n]))
