"""Inner solvers: the leaves of a plan's tree, built for one block.

A solver's *role*, such as "h" or "s", is its options prefix under PETSc.
"""

import re
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from saddlekit.errors import SetupError
from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.compact import Conforming
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.memory import memory_share
from saddlekit.linalg.parts import is_complex
from saddlekit.linalg.real_form import RealFormInverse, complex_form
from saddlekit.linalg.seam import Inner, Inverse
from saddlekit.linalg.seam import Krylov as KrylovMethod
from saddlekit.options import AUTO
from saddlekit.pc.context import Context, Transposable, transposable, transposed_if
from saddlekit.pc.fields import FieldSweep
from saddlekit.pc.multigrid.adaptive import adaptive
from saddlekit.pc.multigrid.auxiliary import AuxiliarySpace
from saddlekit.pc.multigrid.build import multigrid
from saddlekit.pc.multigrid.cycle import Cycle
from saddlekit.pc.multigrid.incomplete import Incomplete
from saddlekit.pc.nodes import Direct, Fields, Krylov, Node, name_of_solver
from saddlekit.system.fields import Structure
from saddlekit.system.symmetry import is_symmetric

SHIFT = 1e-13  # what `regularise` adds to a diagonal of ones: just above a zero pivot's rounding
_MEGABYTES_PER_ENTRY = 12e-6
_SAMPLE = 16  # rows of a product, on each rank


class Diagonal:
    """The inverse of a diagonal matrix."""

    description = "diagonal"

    def __init__(self, diagonal: Array) -> None:
        self.reciprocal = Conforming(1 / np.where(diagonal != 0, diagonal, 1))

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        np.multiply(b, self.reciprocal.like(b), out=out)


class Scaled:
    """The inverse of M, from that of diag(left) M diag(right)."""

    def __init__(self, inverse: Transposable, left: Array, right: Array) -> None:
        self.inverse, self.sides = inverse, (left, right)

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        first, second = self.sides[:: -1 if transpose else 1]
        self.inverse((b.T * first).T, out, transpose=transpose)  # .T allows for a batch
        np.multiply(out.T, second, out=out.T)


def solver(context: Context, role: str, node: Node | None, M: Matrix, **known: Any) -> Any:
    """The inner solver that `node` describes, for M. `known` holds fields of `Inner`.

    If M is the real form of a real matrix, the solver is built for that. If it is that of a complex
    one, so is a factorisation, which takes half the arithmetic and keeps a complex symmetry.
    """
    suits = context.system.source.embedding and M.rows.total and name_of_solver(node) != "ams"
    half = complex_form(M) if suits else None
    if half is None or (is_complex(half) and not isinstance(node, Direct)):
        return plain_solver(context, role, node, M, **known)
    signs = np.tile([1.0, -1.0], half.rows.size)  # make the real form of a symmetric M symmetric
    weights = np.abs(np.where(M.diagonal != 0, M.diagonal, 1)) ** -0.5
    known["symmetric"] = is_symmetric(M.scaled(signs), weights) and not getattr(node, "lu", None)
    known["block_size"] = max(known.get("block_size", 1) // 2, 1)
    if (modes := known.get("near_nullspace")) is not None:
        known["near_nullspace"] = np.ascontiguousarray(modes[::2, ::2])
    if is_complex(half) and known.get("definite"):
        known |= {"definite": False, "pivot": False}  # a Hermitian one needs LU, but no pivots
    inverse = RealFormInverse(
        plain_solver(context, role, node, half, **known), not is_complex(half)
    )
    context.record.inverses[role] = inverse
    if description := context.record.choices.get(name := f"inner solver {role}"):
        context.record.choose(name, f"{description.value}, {inverse.description}")
    return inverse


def plain_solver(context: Context, role: str, node: Node | None, M: Matrix, **known: Any) -> Any:
    """The same, for M as it stands."""
    if not M.rows.total:
        return Diagonal(M.diagonal)
    assert node is not None
    if isinstance(node, Krylov):
        return smoothed_iteration(context, role, node, product_with(M), M, known["symmetric"])
    if name_of_solver(node) in ("ilu", "adaptive") and M.comm.any(M.diagonal == 0):
        raise SetupError(f"ILU(0) for the inner solver {role} needs a diagonal without zeros")
    backend, memory = context.backend, context.options.memory
    settings: dict[str, Any] = {"kind": name_of_solver(node), **node.settings(), **known}
    if isinstance(node, Direct) and not backend.single_factors:
        settings["precision"] = "double"
    settings["gather"] = context.options.gather
    settings["memory"] = None if memory == AUTO else memory
    inner = Inner(**{f.name: settings[f.name] for f in fields(Inner) if f.name in settings})
    ours: dict[str, Callable[[], Inverse]] = {
        "jacobi": lambda: Diagonal(M.diagonal),
        "sor": lambda: Cycle(M, [], inner.precision),
        "ilu": lambda: Incomplete(M, inner.precision, symmetric=inner.symmetric),
        "adaptive": lambda: adaptive(backend, role, M, inner),
        "ams": lambda: AuxiliarySpace(
            backend, role, M, inner, known.get("hints", context.system.hints)
        ),
        "amg": lambda: multigrid(backend, role, M, inner),
    }
    inverse = context.record.inverses[role] = backend.inverse(role, M, inner, ours.get(inner.kind))
    context.record.choose(f"inner solver {role}", inverse.description)
    return inverse


def definite_solver(
    context: Context,
    role: str,
    node: Node | None,
    M: Matrix,
    structure: Structure = Structure(),  # noqa: B008
    **known: Any,
) -> Any:
    """An inner solver for a block that is expected to be positive definite if it is symmetric."""
    if isinstance(node, Fields):
        return _by_fields(context, role, node, M, **known)
    definite = known["symmetric"] and not M.comm.any(M.diagonal <= 0)
    known |= structure._asdict()
    if not isinstance(node, Direct):
        return solver(context, role, node, M, definite=definite, **known)
    if node.regularise:
        M, known["pivot"] = M.plus_diagonal(SHIFT * np.abs(M.diagonal)), not definite
    elif definite and known.get("precision", node.precision) == "double":
        return solver(context, role, node, M, definite=True, **known)  # Cholesky needs no scaling
    weights = 1 / np.sqrt(np.where(M.diagonal != 0, np.abs(M.diagonal), 1))
    return Scaled(
        solver(context, role, node, M.scaled(weights, weights), **known), weights, weights
    )


def product_with(M: Matrix) -> Transposable:
    """M as a linear map."""
    return transposable(lambda transpose: transposed_if(transpose, M).apply)


def smoothed_iteration(
    context: Context, role: str, node: Krylov, product: Transposable, near: Matrix, symmetric: bool
) -> Transposable:
    """An inner iteration with `product`, preconditioned by way of a matrix `near` it."""
    preconditioner = solver(context, role, node.pc, near, symmetric=symmetric)
    kind = "cg" if symmetric else "fgmres"
    return iteration(context, f"{role}_iteration", kind, product, preconditioner)


def iteration(
    context: Context, role: str, kind: str, K: Transposable, M: Transposable
) -> Transposable:
    """An inverse of K by a Krylov method, to the tolerance that is asked for at the time."""
    context.record.choose(f"inner iteration {role}", kind)
    progress, limit = context.progress, context.options.inner_max_it

    def solve(b: Array, out: Array, transpose: bool = False) -> None:
        how = KrylovMethod(kind, progress.rtol, progress.most_steps(limit))
        product, inverse = (transposed_if(transpose and kind != "cg", part) for part in (K, M))
        out[:], steps = context.backend.iterate(role, how, product, inverse, b)
        progress.steps += steps
        progress.capped += steps >= limit

    return solve


def sparse_product(context: Context, left: Matrix, right: Matrix, name: str) -> Matrix:
    """left · right, refused at once if it would not fit in memory."""
    comm, given = left.comm, context.options.memory
    bounds = np.minimum(left.pattern().apply(1.0 * right.lengths), right.cols.total)
    megabytes = bounds.sum() * _MEGABYTES_PER_ENTRY
    if comm.any(megabytes > 100):
        limit = (memory_share(comm) if given == AUTO else given) / 4
        if comm.any(megabytes > limit):  # on a mesh the bound counts each entry many times over
            megabytes *= _share_of_bound(left, right, bounds)
        if comm.any(megabytes > limit):
            most = comm.max(megabytes)
            raise SetupError(f"{name} would be nearly dense, and take {most:.0f} MB a rank")
    return left @ right


def _share_of_bound(left: Matrix, right: Matrix, bounds: Array) -> float:
    """The mean length of a row of the product over its bound; rows are drawn by their bounds."""
    marks = (np.arange(_SAMPLE if bounds.any() else 0) + 0.5) / _SAMPLE * bounds.sum()
    rows = np.searchsorted(np.cumsum(bounds), marks)
    picks = Matrix.selection(left.rows.start + rows, Layout(left.comm, rows.size), left.rows)
    return float(np.sum(((picks @ left) @ right).lengths / bounds[rows])) / _SAMPLE


def _by_fields(context: Context, role: str, node: Fields, M: Matrix, **known: Any) -> FieldSweep:
    """The solver of the field u has the role `<role>_u`."""
    parts = [(group.rows, Layout(M.comm, group.rows.size)) for group in node.groups]
    grid, inverses = [M.select(*part, parts) for part in parts], []
    for i, (group, child) in enumerate(zip(node.groups, node.solvers, strict=True)):
        name = f"{role}_" + re.sub(r"\W", "_", group.name.lower(), flags=re.ASCII)
        inverses.append(definite_solver(context, name, child, grid[i][i], group.structure, **known))
    return FieldSweep([rows for rows, _ in parts], grid, inverses, node.form == "multiplicative")
