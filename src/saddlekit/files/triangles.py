"""Matrices of which a file stores one triangle."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from saddlekit.errors import InputError

# Relative to its largest entry. A diagonal block that is symmetric but for rounding is within this.
_BLOCK_ASYMMETRY = 1e-6


def check_one_triangle(stored: sp.coo_array, symmetry: str) -> None:
    """Refuse entries that contradict a declared symmetry. Messages count from 1, as files do."""
    i, j = stored.row, stored.col
    if symmetry == "skew-symmetric" and (at := i[(i == j) & (stored.data != 0)]).size:
        raise InputError(
            f"it is declared {symmetry}, but entry ({at[0] + 1}, {at[0] + 1}) is not zero"
        )
    if symmetry == "hermitian" and (at := i[(i == j) & _is_not_real(stored.data)]).size:
        raise InputError(
            f"it is declared {symmetry}, but entry ({at[0] + 1}, {at[0] + 1}) is not real"
        )
    if (i < j).any() and (i > j).any():
        pattern = sp.csr_array((i != j, (i, j)), shape=stored.shape)
        rows, columns = pattern.multiply(pattern.T).nonzero()
        if rows.size:  # mirroring would double both
            raise InputError(
                f"it is declared {symmetry}, but lists both entry ({rows[0] + 1}, {columns[0] + 1})"
                " and its mirror image; store one triangle, or declare it unsymmetric (general)"
            )


def _is_not_real(values: np.ndarray) -> np.ndarray:
    return np.abs(values.imag) > _BLOCK_ASYMMETRY * np.abs(values.real)


def mirrored(triangle: Any, image: Callable[[Any], Any] = np.positive) -> sp.csr_array:
    """The matrix with the `image` of each off-diagonal entry across the diagonal."""
    half = sp.coo_array(triangle)
    off = half.row != half.col
    rows, columns = np.r_[half.row, half.col[off]], np.r_[half.col, half.row[off]]
    return sp.csr_array((np.r_[half.data, image(half.data[off])], (rows, columns)), half.shape)


def sbaij_block_size(columns: np.ndarray, starts: np.ndarray) -> int | None:
    """The block size with which MatView of an SBAIJ matrix would write this square CSR pattern.

    It writes whole blocks, on and above the diagonal. So the entry furthest below the diagonal
    gives the block size, even if the ``.info`` file that records it has been left behind.
    """
    lengths = np.diff(starts)
    rows = np.flatnonzero(lengths)
    first = columns[starts[rows]]
    size = 1 + int((rows - first).max(initial=0))
    if lengths.size % size or (first < rows - rows % size).any() or (lengths % size).any():
        return None
    return size if (lengths.reshape(-1, size) == lengths[::size, None]).all() else None


def is_upper_half(stored: sp.csr_array, block_size: int) -> bool:
    """Whether an upper block triangle can be half of a symmetric matrix, and is not all of one."""
    entries = stored.tocoo()
    inside = entries.row // block_size == entries.col // block_size
    blocks = np.zeros((stored.shape[0], block_size), stored.dtype)
    blocks[entries.row[inside], entries.col[inside] % block_size] = entries.data[inside]
    blocks = blocks.reshape(-1, block_size, block_size)
    if not np.tril(blocks, -1).any():
        return bool(entries.data[entries.col > entries.row].any())
    asymmetry = np.abs(blocks - blocks.transpose(0, 2, 1)).max(axis=(1, 2))
    symmetric = asymmetry <= _BLOCK_ASYMMETRY * np.abs(blocks).max(axis=(1, 2))
    return bool(symmetric.all() and entries.data[~inside].any())


def lacks_equations(stored: sp.csr_array) -> bool:
    """Whether an unknown appears in other rows and has none of its own, as y in [H Aᵀ; 0 0]."""
    sizes = abs(stored)
    return bool(((sizes.sum(axis=1) == 0) & (sizes.sum(axis=0) > 0)).any())
