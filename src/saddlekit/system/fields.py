"""Named fields, such as velocity, temperature and pressure, and which of them are multipliers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from saddlekit.linalg.comm import Array, Comm
from saddlekit.linalg.parts import is_complex
from saddlekit.system.phases import axis, signed_sizes


class Structure(NamedTuple):
    """What multigrid wants to know of a block besides its entries."""

    block_size: int = 1  # the interleaved components of a node
    near_nullspace: Array | None = None  # as columns, such as rigid-body modes

    def restricted(self, rows: Array | slice, block_size: int = 1) -> Structure:
        """The structure of some of the rows, which have this block size."""
        modes = self.near_nullspace
        return Structure(block_size, None if modes is None else modes[rows])


@dataclass(frozen=True, eq=False)
class Field:
    """The unknowns of one kind. `rows` are this rank's, counted from its first row."""

    name: str
    rows: Array
    structure: Structure = Structure()  # noqa: RUF009


def joined(structures: Sequence[Structure]) -> Structure:
    """The structure of several fields, one after another, as far as they agree."""
    sizes = {part.block_size for part in structures}
    modes = [part.near_nullspace for part in structures if part.near_nullspace is not None]
    alike = len(modes) == len(structures) and len({part.shape[1] for part in modes}) == 1
    return Structure(sizes.pop() if len(sizes) == 1 else 1, np.vstack(modes) if alike else None)


def is_partition(comm: Comm, fields: Sequence[Field], size: int) -> bool:
    """Whether on every rank each of its `size` rows is in exactly one field."""
    rows = np.concatenate([field.rows for field in fields])
    inside = rows.size == size and ((rows >= 0) & (rows < size)).all()
    return not comm.any(not inside or (np.bincount(rows, minlength=size) != 1).any())


def find_multiplier_fields(
    comm: Comm, diagonals: Sequence[Array], coupled: Callable[[int, int], bool]
) -> list[bool]:
    """Which fields are multipliers, given the diagonal of K on each, and which pairs K couples.

    A multiplier's diagonal is mostly zero, or of the rarer sign. If that does not divide the
    fields, the multiplier is the last of the smallest. A field with a zero diagonal that only
    multipliers hold is none itself, like a state that is not observed.
    """
    if len(diagonals) == 1:
        return [False]
    if any(map(is_complex, diagonals)):
        direction = axis(comm, np.concatenate(diagonals))
        diagonals = [signed_sizes(d, direction) for d in diagonals]
    counts = comm.sum([[np.sum(np.sign(d) == sign) for sign in (1, -1, 0)] for d in diagonals])
    sizes, kinds = np.sum(counts, axis=1), np.argmax(counts, axis=1)
    primal_kind = int(sizes[kinds == 1].sum() > sizes[kinds == 0].sum())
    found = [bool(kind != primal_kind) for kind in kinds]
    if any(found) and not all(found):
        if sum(found) == 1:
            return found
        primal = [j for j, dual in enumerate(found) if not dual]
        held = [dual and any(coupled(i, j) for j in primal) for i, dual in enumerate(found)]
        return [
            dual and (held[i] or kinds[i] != 2 or not any(held)) for i, dual in enumerate(found)
        ]
    smallest = min(reversed(range(len(found))), key=sizes.__getitem__)
    return [i == smallest for i in range(len(found))]
