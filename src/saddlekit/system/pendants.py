"""Unknowns that hang on one other unknown, as slacks and the multipliers of bounds do."""

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.linalg.matrix import Matrix


def find_pendants(K: Matrix) -> Array:
    """Which owned rows have a diagonal entry, and share row and column with one other unknown.

    Eliminating such an unknown changes one diagonal entry, and nothing else. Of two that hang on
    each other, the later one is taken.
    """
    pattern, ones, ids = K.pattern(), np.ones(K.rows.size), 1.0 * K.rows.ids
    partners = pattern.apply(ids) - ids
    found = (K.lengths == 2) & (K.diagonal != 0) & (pattern.apply_transpose(ones) == 2)
    found &= partners == pattern.apply_transpose(ids) - ids
    mutual = pattern.apply(1.0 * found) == 2
    return found & ~(mutual & (partners > ids))
