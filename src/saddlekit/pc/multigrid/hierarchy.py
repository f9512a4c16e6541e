"""The coarse levels of a matrix: first to linear elements if it is of higher order."""

from dataclasses import replace

from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Backend, Inner
from saddlekit.pc.multigrid.components import for_each_component
from saddlekit.pc.multigrid.vertices import vertex_interpolation

Levels = list[tuple[Matrix, Matrix]]
"""The interpolation and the coarse matrix of each level, finest first."""

GOOD = 0.55  # the contraction of a V(1,1) cycle below which no other hierarchy is tried
_WIDE = 18  # entries in a row, from which classical coarse levels would be dense and dear


def through_vertices(backend: Backend, role: str, A: Matrix, inner: Inner) -> Levels:
    """The level of the vertices and the library's below it; none if the elements are linear.

    It fails on stretched cells, so it is kept only if a trial shows it to be `GOOD`.
    """
    with backend.event("Coarsen"):
        if (found := vertex_interpolation(A)) is None:
            return []
        P = found[0]
        linear = P.transposed() @ (A @ P)
    return [(P, linear), *classical(backend, role, linear, replace(inner, aggressive_paths=0))]


def elastic(backend: Backend, role: str, H: Matrix, scalar: Matrix, inner: Inner) -> Levels:
    """Smoothed aggregation on the near-null space of a vector field, from its vertices if it can.

    These levels see bending, which those of one component do not. `scalar` has the nodes' pattern.
    """
    size, modes, levels = inner.block_size, inner.near_nullspace, []
    with backend.event("Coarsen"):
        if modes is not None and size * scalar.rows.total == H.rows.total:
            by_node = modes.reshape(-1, size * modes.shape[1])
            if found := vertex_interpolation(scalar, by_node):
                P = for_each_component(found[0], H.rows, size)
                H, modes = P.transposed() @ (H @ P), by_node[found[1]].reshape(-1, modes.shape[1])
                levels = [(P, H)]
        return levels + backend.coarsen(role, H, replace(inner, near_nullspace=modes))


def is_wide(A: Matrix) -> bool:
    """Whether the rows are so long that classical coarsening is dear."""
    return A.nnz > _WIDE * A.rows.total


def classical(backend: Backend, role: str, A: Matrix, inner: Inner) -> Levels:
    """The library's hierarchy, with a large first step if the rows are wide."""
    paths = inner.aggressive_paths or int(is_wide(A))
    inner = replace(
        inner, aggregate=False, block_size=1, near_nullspace=None, aggressive_paths=paths
    )
    with backend.event("Coarsen"):
        return backend.coarsen(role, A, inner)
