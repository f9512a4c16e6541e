"""A system as the caller gave it, and the checks that need no arithmetic."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from saddlekit.backends.comm import Array, Layout
from saddlekit.backends.matrix import Matrix
from saddlekit.backends.seam import Operator
from saddlekit.errors import InputError
from saddlekit.system.blocks import Blocks


@dataclass(frozen=True)
class Hints:
    """What the caller knows beyond the entries of K."""

    block_size: int = 1
    near_nullspace: Array | None = None  # of H, as columns
    H: Matrix | None = None  # what to build H's inner solver from
    S: Matrix | None = None  # an approximation of A H⁻¹ Aᵀ + C, of either sign
    W: Matrix | None = None  # the weight of the augmentation
    Z: Matrix | None = None  # a basis of null(A)


@dataclass(frozen=True)
class Source:
    """The caller's K.

    `blocks` holds it in the order [x; y], or all in H while `split` is None. The vectors, and
    `operator`, are in the caller's order.
    """

    blocks: Blocks
    split: str | None  # where the split came from
    order: Array | None = None  # the caller's local position of each row of the blocks
    assembled: bool = True  # whether the caller numbers the rows of K, not those of H and of A
    hints: Hints = field(default_factory=Hints)
    pmat: Blocks | None = None  # a matrix to precondition with, arranged like the blocks
    operator: Operator | None = None  # K itself, if the blocks only approximate it
    transpose: Operator | None = None  # and then Kᵀ
    nullspace: tuple[Array, ...] = ()
    transpose_nullspace: tuple[Array, ...] = ()

    def transposed(self) -> Source:
        """The system with Kᵀ."""
        hints = self.hints
        return replace(
            self,
            blocks=self.blocks.transposed(),
            pmat=self.pmat and self.pmat.transposed(),
            hints=replace(hints, H=hints.H and hints.H.transposed()),
            operator=self.transpose,
            transpose=self.operator,
            nullspace=self.transpose_nullspace,
            transpose_nullspace=self.nullspace,
        )


def checked(matrix: Matrix, name: str) -> Matrix:
    """A matrix that we own, rid of its stored zeros; any entry that is not finite is refused."""
    part = matrix.local
    with matrix.comm.together():
        if not np.isfinite(part.data @ part.data):
            for entry in np.flatnonzero(~np.isfinite(part.data))[:1]:
                row = matrix.rows.start + np.searchsorted(part.indptr, entry, side="right") - 1
                column = matrix.labels[part.indices[entry]]
                raise InputError(f"{name}[{row}, {column}] is {part.data[entry]}")
    if (part.data == 0).any():
        part.eliminate_zeros()
    return matrix


def check_vector(values: Array, layout: Layout, name: str) -> Array:
    """`values`, if they have the right length and are finite."""
    with layout.comm.together():
        if len(values) != layout.size:
            where = f" on rank {layout.comm.rank}" if layout.comm.size > 1 else ""
            raise InputError(f"{name} has {len(values)} entries{where}; {layout.size} are needed")
        if not np.isfinite(values).all():
            at = tuple(np.argwhere(~np.isfinite(values))[0])
            raise InputError(f"{name}[{layout.start + at[0]}] is {values[at]}")
    return values


def is_triangular(matrix: Matrix) -> bool:
    """Whether there are entries on one side of the diagonal and none on the other."""
    part, comm = matrix.local, matrix.comm

    def sides(entries: Array) -> int:
        rows, columns = np.searchsorted(part.indptr, entries, "right") - 1, part.indices[entries]
        away = np.flatnonzero(columns >= matrix.cols.size)
        offsets = columns - rows
        offsets[away] = matrix.ghosts[columns[away] - matrix.cols.size] - matrix.rows.start
        return comm.any(offsets < 0) + comm.any(offsets > 0)

    sample = np.arange(0, part.nnz, 1 + part.nnz // 200)  # which settles almost every matrix
    return sides(sample) < 2 and sides(np.arange(part.nnz)) == 1


def one_triangle(name: str) -> InputError:
    """The error for a matrix of which half seems to be missing."""
    return InputError(
        f"only one triangle of {name} is stored. If it is symmetric, fill in the other or declare "
        "it so (SBAIJ, or 'symmetric' in a Matrix Market header); if it really is triangular, "
        "set the option triangular"
    )
