"""K from a grid of blocks, one ``--row`` for each row of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from saddlekit.cli.runtime import Runtime
from saddlekit.errors import InputError

_ZERO, _IDENTITY, _TRANSPOSED, _ADJOINT = ("", "0"), "I", "^T", "^H"


class Block(NamedTuple):
    """One word of a ``--row``: a file or the identity, perhaps negated or transposed."""

    name: str
    sign: int
    transposed: bool
    conjugated: bool


def blocks_of(rows: list[str]) -> dict[tuple[int, int], Block]:
    """The blocks that are not zero, by their place."""
    blocks = {}
    for i, row in enumerate(rows):
        words = [word.strip() for word in row.split(",")]
        if len(words) != len(rows):
            raise InputError(
                f"--row {row}: a grid of {len(rows)} rows needs as many blocks in each"
            )
        for j, word in enumerate(words):
            transposed = word.endswith((_TRANSPOSED, _ADJOINT))
            if (name := (word[:-2] if transposed else word).removeprefix("-")) not in _ZERO:
                sign = -1 if word[0] == "-" else 1
                blocks[i, j] = Block(name, sign, transposed, word.endswith(_ADJOINT))
    return blocks


def files_of(rows: list[str]) -> list[str]:
    """The files that the rows name, each once."""
    names = (block.name for block in blocks_of(rows).values())
    return [name for name in dict.fromkeys(names) if name != _IDENTITY]


def assemble(rows: list[str], read: Callable[[str, bool], Any], runtime: Runtime) -> Any:
    """K, in the order of the grid. `read` is told a file, and whether it is on the diagonal."""
    blocks = blocks_of(rows)
    on_diagonal = {block.name for (i, j), block in blocks.items() if i == j}
    matrices = {name: read(name, name in on_diagonal) for name in files_of(rows)}
    shapes = {name: runtime.shape(M) for name, M in matrices.items()}
    starts = np.cumsum([0, *_sizes(len(rows), blocks, shapes)])
    parts = []
    for (i, j), (name, sign, transposed, conjugated) in blocks.items():
        if name == _IDENTITY:
            every = np.arange(starts[i + 1] - starts[i])
            row = column = np.array_split(every, runtime.ranks)[runtime.rank]
            values = np.ones(row.size)
        else:
            local = runtime.rows(matrices[name]).tocoo()
            row, column, values = runtime.row_ids(matrices[name])[local.row], local.col, local.data
        row, column = (column, row) if transposed else (row, column)
        parts.append(
            (starts[i] + row, starts[j] + column, sign * (values.conj() if conjugated else values))
        )
    return runtime.from_entries(int(starts[-1]), *map(np.concatenate, zip(*parts, strict=True)))


def _sizes(
    count: int, blocks: dict[tuple[int, int], Block], shapes: dict[str, tuple[int, int]]
) -> list[int]:
    """The number of rows in each row of blocks, which an identity passes on to its column."""
    sizes: dict[int, int] = {}
    for _ in range(count):
        for (i, j), (name, _, transposed, _) in blocks.items():
            known = sizes.get(i, sizes.get(j))
            shape = shapes[name][:: -1 if transposed else 1] if name in shapes else (known, known)
            for k, size in zip((i, j), shape, strict=True):
                if size is not None and sizes.setdefault(k, size) != size:
                    raise InputError(
                        f"{name}: block ({i},{j}) is {shape[0]}×{shape[1]}, but row {k} of the "
                        f"grid has {sizes[k]} rows; is it transposed?"
                    )
    if unknown := set(range(count)) - sizes.keys():
        raise InputError(f"no file gives the size of row {min(unknown)} of the grid")
    return [sizes[k] for k in range(count)]
