"""Null vectors that can be known without a factorisation.

These are the declared ones, a constant y, and the near-null vectors of H that prove to be null.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from saddlekit.linalg.comm import Array, Comm
from saddlekit.linalg.parts import real_parts
from saddlekit.system.system import EPS, System

_NULL = 1e-12  # the largest ‖K v‖ / ‖v‖ of a null vector, after equilibration
_DECLARED = "a declared null vector"


def find_modes(system: System) -> None:
    """Fill in the system's null vectors, on the right and on the left."""
    comm, source = system.comm, system.source
    declared = [system.ordered(v) for v in source.nullspace]
    candidates = [(_DECLARED, v) for v in declared]
    candidates += [("a constant y", v) for v in _constant_y(system)]
    candidates += [("a near-null vector that is null", v) for v in _nearest_to_null(system)]

    found = []
    for name, v in candidates:
        if _is_null(system, v):
            found.append((name, v))
            note = f"K is singular: z is made orthogonal to {name}"
            system.notes += [note] * (note not in system.notes)
        elif name == _DECLARED:
            system.notes.append(f"{name} is ignored, since K does not map it to zero")
    system.modes = orthonormal(comm, (v for _, v in found))

    found = _also_left(system, found) if found else []
    system.left_modes = orthonormal(comm, (v / system.scaling.left for _, v in found))
    left = [system.ordered(v) for v in source.transpose_nullspace]
    if system.symmetric and not left:
        factors = 1.0 if system.factors is None else system.factors
        left = [left_null_vector(system, factors * v) for name, v in found if name == _DECLARED]
    system.declared_left_modes = orthonormal(comm, left)


def left_null_vector(system: System, combination: Array) -> Array:
    """A null vector of the caller's Kᵀ, from a combination of rows that is zero in free columns.

    What the combination leaves in the column of a Dirichlet or penalised row, that row cancels.
    """
    blocks, stiff = system.source.blocks, system.scaling.stiff
    if not system.comm.any(stiff):
        return combination
    v = combination.copy()
    v[stiff] -= blocks.apply_transpose(combination)[stiff] / blocks.diagonal[stiff]
    return v


def without(comm: Comm, basis: Sequence[Array], b: Array) -> Array:
    """`b` without its part in the span of an orthonormal basis; zero if only rounding is left."""
    rest = b
    for mode in 2 * list(basis):  # the second pass removes the rounding errors of the first
        rest = rest - comm.dot(mode, rest) * mode
    return 0 * b if basis and not comm.any(np.abs(rest) > 10 * EPS * np.abs(b)) else rest


def orthonormal(comm: Comm, vectors: Iterable[Array], against: Sequence[Array] = ()) -> list[Array]:
    """An orthonormal basis of what a few vectors add to the orthonormal basis `against`."""
    basis: list[Array] = []
    for vector in vectors:
        v = without(comm, [*against, *basis], vector)
        if (size := comm.norm(v)) > 1e-10 * comm.norm(vector):
            basis.append(v / size)
    return basis


def real_basis(comm: Comm, vectors: Iterable[Array]) -> Array | None:
    """Orthonormal real columns that span a few real or complex vectors; None if all are zero."""
    basis = orthonormal(comm, real_parts(comm, vectors))
    return np.column_stack(basis) if basis else None


def _tolerance(system: System) -> float:
    return max(_NULL, 10 * system.product_noise)


def _is_null(system: System, v: Array) -> bool:
    blocks, comm, (left, right) = system.blocks, system.comm, system.scaling[:2]
    x, y = blocks.parts(v)
    if system.source.operator is None and not comm.any(x):  # spares the product with H
        image = left * np.concatenate([blocks.B.apply(y), blocks.C.apply(y)])
    else:
        image = system.weights * system.product(v)
    return comm.norm(image) <= _tolerance(system) * comm.norm(v / right)


def _also_left(system: System, found: list[tuple[str, Array]]) -> list[tuple[str, Array]]:
    """The null vectors that are left ones too, and so orthogonal to the image of any vector."""
    comm, (left, right) = system.comm, system.scaling[:2]
    u = right * system.blocks.noise(3)
    u[system.fixed] = 0
    image = system.weights * system.product(u)
    limit = 10 * _tolerance(system) * comm.norm(image) / system.layout.total**0.5
    return [
        (n, v) for n, v in found if abs(comm.dot(v / left, image)) <= limit * comm.norm(v / left)
    ]


def _constant_y(system: System) -> list[Array]:
    constant = np.ones(system.blocks.size)
    system.blocks.parts(constant)[0][:] = 0
    constant[system.fixed] = constant[system.empty] = 0
    if not system.comm.any(constant):
        return []
    parts = np.tile(np.eye(system.source.width), constant.size // system.source.width)
    return list(constant * parts)  # of a complex y, the real and the imaginary constant


def _nearest_to_null(system: System) -> list[Array]:
    """The combinations of H's near-null vectors that K maps to almost nothing.

    A body that is pinned at one point can still rotate about it, which is a combination of the
    usual six rigid-body modes. They come from a small generalised eigenproblem, which is only
    accurate to the root of the rounding unit, so each must still be tested.
    """
    blocks, comm, right = system.source.blocks, system.comm, system.scaling.right
    V, weights = _near_nullspace(system), blocks.parts(system.weights)
    if V is None:
        return []
    # The constraints rule most combinations out, and cost a fraction of the product with H.
    if blocks.m:
        V = _weakest(comm, blocks.A.times(V) * weights[1][:, None], V, blocks.parts(right)[0], 1.0)
    if V.shape[1]:
        images = np.vstack([blocks.H.times(V), blocks.A.times(V)]) * system.weights[:, None]
        V = _weakest(comm, images, V, blocks.parts(right)[0], _NULL)
    return [np.concatenate([v, np.zeros(weights[1].size)]) for v in V.T]


def _weakest(comm: Comm, images: Array, V: Array, right: Array, floor: float) -> Array:
    """The combinations of V's columns whose images have under `_NULL` of the largest energy.

    That largest energy counts as at least `floor`.
    """
    scaled = V / right[:, None]
    energy, mass = comm.sum(np.array([images.T @ images, scaled.T @ scaled]))
    unit = np.diag(mass) ** -0.5
    unit[~np.isfinite(unit)] = 0
    sizes, directions = np.linalg.eigh(mass * np.outer(unit, unit))
    basis = unit[:, None] * directions[:, sizes > 1e-12] / np.sqrt(sizes[sizes > 1e-12])
    values, vectors = np.linalg.eigh(basis.T @ energy @ basis)
    return V @ (basis @ vectors[:, values < _NULL * values.max(initial=floor)])


def _near_nullspace(system: System) -> Array | None:
    """The near-null vectors of x as a whole and of each of its named fields, as columns."""
    source, n = system.source, system.blocks.H.rows.size
    columns = [] if source.hints.near_nullspace is None else [source.hints.near_nullspace]
    for field in source.primal if len(source.primal) > 1 else ():
        if (modes := field.structure.near_nullspace) is not None:
            columns.append(np.zeros((n, modes.shape[1])))
            columns[-1][field.rows] = modes
    return np.hstack(columns) if columns else None
