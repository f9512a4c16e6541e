"""A gallery problem: its blocks, its loads, and a numbering in which row ranges are subdomains."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import reverse_cuthill_mckee

Array = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Problem:
    """The system [H Aᵀ; A −C] [x; y] = [f; g].

    Attributes
    ----------
    name : str
        The family.
    H, A, C : scipy.sparse.csr_array
        The blocks. C is None where it is zero.
    f, g : numpy.ndarray
        The loads.
    block_size : int
        The number of interleaved components at a node of x.
    near_nullspace : numpy.ndarray or None
        The rigid-body modes of x, as columns.
    mass : scipy.sparse.csr_array or None
        The pressure mass matrix, weighted by the inverse viscosity.
    places : numpy.ndarray or None
        For each multiplier, the number of nodes of x that precede it in a sweep across the
        domain. None means that the two fields advance in proportion.
    """

    name: str
    H: sp.csr_array
    A: sp.csr_array
    C: sp.csr_array | None
    f: Array
    g: Array
    block_size: int = 1
    near_nullspace: Array | None = None
    mass: sp.csr_array | None = None
    places: NDArray[np.intp] | None = None

    @property
    def K(self) -> sp.csr_array:
        """The whole matrix, assembled afresh."""
        corner = None if self.C is None else -self.C
        return sp.block_array([[self.H, self.A.T], [self.A, corner]], format="csr")

    @property
    def b(self) -> Array:
        """The whole right-hand side."""
        return np.concatenate([self.f, self.g])

    def subdomain(self, rank: int, ranks: int) -> tuple[slice, slice]:
        """Cut the domain into consecutive subdomains, and return one of them.

        Parameters
        ----------
        rank, ranks : int
            Which subdomain, and of how many.

        Returns
        -------
        x, y : slice
            Its rows of H and its rows of A.
        """
        nodes, m = self.f.size // self.block_size, self.g.size
        places = np.arange(m) * nodes // m if self.places is None else self.places
        cuts = np.array([rank, rank + 1]) * nodes // ranks
        return slice(*self.block_size * cuts), slice(*np.searchsorted(places, cuts))

    def to_petsc(self, comm: Any = None) -> tuple[Any, Any]:
        """Distribute the system, with one subdomain on each rank. Collective.

        Parameters
        ----------
        comm : PETSc.Comm or mpi4py.MPI.Comm, optional
            By default the world.

        Returns
        -------
        K : PETSc.Mat
            A MatNest.
        b : PETSc.Vec
            A plain Vec, in which a rank's rows of f are followed by its rows of g.
        """
        from saddlekit.gallery.distribute import nest, rank_and_size

        x, y = self.subdomain(*rank_and_size(comm))
        C = None if self.C is None else self.C[y]
        modes = None if self.near_nullspace is None else self.near_nullspace[x]
        return nest(self.H[x], self.A[y], C, self.f[x], self.g[y], self.block_size, modes, comm)


def pose(
    name: str,
    H: Any,
    A: Any,
    rng: np.random.Generator,
    *,
    C: Any = None,
    block_size: int = 1,
    near_nullspace: Array | None = None,
    mass: Any = None,
) -> Problem:
    """Renumber assembled blocks by reverse Cuthill–McKee on K, and load them.

    The loads excite every mode: f = ξ and g = A η, for standard normal ξ and η, which are
    complex if H is.
    """
    H, A = sp.csr_array(H), sp.csr_array(A)
    n = H.shape[0]
    nodes = n // block_size
    among, between = _by_node(H[::block_size], block_size), _by_node(A, block_size)
    graph = sp.block_array([[among, between.T], [between, None]], format="csr")
    sweep = reverse_cuthill_mckee(graph, symmetric_mode=True)
    primal = sweep < nodes
    x = (block_size * sweep[primal, None] + np.arange(block_size, dtype=sweep.dtype)).ravel()
    y = sweep[~primal] - nodes
    A = _permuted(A, y, x)
    load = lambda: (
        rng.standard_normal(2 * n).view(complex) if H.dtype.kind == "c" else rng.standard_normal(n)
    )
    return Problem(
        name,
        H=_permuted(H, x, x),
        A=A,
        C=None if C is None else _permuted(C, y, y),
        f=load(),
        g=A @ load(),
        block_size=block_size,
        near_nullspace=None if near_nullspace is None else near_nullspace[x],
        mass=None if mass is None else _permuted(mass, y, y),
        places=np.minimum(np.cumsum(primal)[~primal], nodes - 1),
    )


def _by_node(M: sp.csr_array, block_size: int) -> sp.csr_array:
    """Return the pattern of M, with the columns of each node merged."""
    entries = np.ones(M.nnz, dtype=bool), M.indices // block_size, M.indptr.copy()
    pattern = sp.csr_array(entries, shape=(M.shape[0], M.shape[1] // block_size))
    pattern.sum_duplicates()
    return pattern


def _permuted(M: Any, rows: NDArray[Any], columns: NDArray[Any]) -> sp.csr_array:
    """Return M[rows, columns] with sorted indices of the narrowest type that holds them."""
    M = sp.csr_matrix(M)[rows][:, columns]
    M.sort_indices()
    return sp.csr_array(M)
