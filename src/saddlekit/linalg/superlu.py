"""Sparse LU factors by scipy's SuperLU (Li, ACM Trans. Math. Softw. 31, 2005)."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import scipy.sparse.linalg as spla
from scipy.sparse.csgraph import maximum_flow, reverse_cuthill_mckee

from saddlekit.errors import SetupError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.failures import SingularError
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Inner

_LONG_ROW_WEIGHT = 2.0**-30  # keeps partial pivoting from a long row, which would fill the factors
_FEW = 0.02  # the share of the entries that may come or go under a kept ordering
_SORTABLE = 200  # entries in a row; scipy's Cuthill–McKee is quadratic in a row's length
_SINGULAR = "the factorisation failed: the matrix is singular"


class SuperLU:
    """A sparse LU factorisation, which takes over the ordering of an earlier one if it can."""

    def __init__(self, matrix: Matrix, inner: Inner, earlier: Any = None) -> None:
        self.pattern = matrix.local.astype(bool) + sp.eye_array(matrix.rows.size, dtype=bool)
        self.inner = inner
        on_diagonal = inner.definite or not inner.pivot
        ordering = "MMD_AT_PLUS_A" if on_diagonal else "COLAMD"
        self.description = f"SuperLU, {ordering}, {'diagonal' if on_diagonal else 'partial'} pivots"
        self.order: Array | None = None
        if earlier and earlier.inner == inner and _is_near(self.pattern, earlier.pattern):
            self.order = np.argsort(earlier.lu.perm_c) if earlier.order is None else earlier.order
            self.description += ", ordering reused"
        elif on_diagonal:
            self.order = _long_rows_last(matrix)
        long = matrix.long_rows()
        weighted = long.any() and not on_diagonal
        self.weights = np.where(long, _LONG_ROW_WEIGHT, 1) if weighted else None
        local = matrix.local if self.weights is None else matrix.scaled(self.weights).local
        local = local if self.order is None else local[self.order][:, self.order]
        self.lu: Any = _splu(local, ordering if self.order is None else "NATURAL", on_diagonal)

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        order = slice(None) if self.order is None else self.order
        if self.weights is not None and not transpose:
            b = (b.T * self.weights).T
        out[order] = self.lu.solve(b[order], "T" if transpose else "N")
        if self.weights is not None and transpose:
            np.multiply(out.T, self.weights, out=out.T)

    def negative_pivots(self) -> int | None:
        """See `Inverse`. LU is LDLᵀ if the pivots are on the diagonal."""
        if not self.inner.symmetric or not np.array_equal(self.lu.perm_r, self.lu.perm_c):
            return None
        return int(np.count_nonzero(self.lu.U.diagonal() < 0))


def _is_near(pattern: Any, earlier: Any) -> bool:
    """Whether two patterns differ only in a few entries, as where values pass through zero."""
    return pattern.shape == earlier.shape and (pattern != earlier).nnz <= _FEW * pattern.nnz


def structural_rank(matrix: Any) -> int:
    """The size of a largest matching of the rows of a square CSR matrix to its columns.

    It is found as a maximum flow by Dinic's method, since scipy's own `structural_rank` takes
    minutes on long chains of constraints. In a banded order the first phase matches nearly all
    rows, and few phases follow.
    """
    n = matrix.shape[0]
    long = np.diff(matrix.indptr) > _SORTABLE
    short = np.flatnonzero(~long)
    if short.size:
        graph = matrix[short][:, short] if long.any() else matrix
        order = short[reverse_cuthill_mckee(graph, symmetric_mode=True)]
        order = np.concatenate([order, np.flatnonzero(long)])
        matrix = matrix[order][:, order]
    # The nodes are the rows, the columns, the source and the sink; every edge has capacity 1.
    source, sink, entries = 2 * n, 2 * n + 1, matrix.indptr[-1]
    heads = np.concatenate([matrix.indices + n, np.full(n, sink), np.arange(n)], dtype=np.int32)
    starts = [matrix.indptr, entries + np.arange(1, n + 1), [heads.size] * 2]
    edges = (np.ones_like(heads), heads, np.concatenate(starts, dtype=np.int32))
    network = sp.csr_array(edges, shape=(sink + 1, sink + 1))
    return int(maximum_flow(network, source, sink, method="dinic").flow_value)


def _splu(local: Any, ordering: str, on_diagonal: bool) -> Any:
    # SuperLU can crash if a column has no candidate for its pivot, so that is ruled out first.
    if not local.diagonal().all() and structural_rank(local) < local.shape[0]:
        raise SingularError(_SINGULAR)
    settings = {"diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}} if on_diagonal else {}
    try:
        return spla.splu(local.tocsc(), permc_spec=ordering, **settings)
    except RuntimeError as error:  # a zero pivot; rarely, a small allocation that SuperLU aborts on
        raise SingularError(f"the factorisation failed: {str(error).strip()}") from error
    except (MemoryError, SystemError) as error:
        raise SetupError("the factorisation failed: out of memory") from error


def _long_rows_last(matrix: Matrix) -> Array | None:
    """A minimum-degree order of the short rows, then the long ones; None if all are alike.

    Minimum degree takes a time quadratic in a row's length. scipy offers it only inside a
    factorisation, so the order is taken from an incomplete one that drops nearly everything.
    """
    long = matrix.long_rows()
    if not long.any() or long.all():
        return None
    rest = np.flatnonzero(~long)
    graph = abs(matrix.local[rest][:, rest]).sign()
    graph = graph + sp.eye_array(rest.size) * (2.0 * rest.size)
    cheap = spla.spilu(
        graph.tocsc(), drop_tol=1, permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True}
    )
    return np.concatenate([rest[np.argsort(cheap.perm_c)], np.flatnonzero(long)])
