"""A system as the caller gave it, and the checks that need no arithmetic."""

from dataclasses import dataclass, field, replace

import numpy as np

from saddlekit.errors import InputError
from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.parts import is_complex
from saddlekit.linalg.seam import Operator
from saddlekit.result import Shifts
from saddlekit.system.blocks import Blocks
from saddlekit.system.embedding import Embedding
from saddlekit.system.fields import Field, Structure


@dataclass(frozen=True)
class Hints:
    """What the caller knows beyond the entries of K."""

    block_size: int = 1  # of x as a whole
    near_nullspace: Array | None = None  # of H, as columns
    H: Matrix | None = None  # what to build H's inner solver from
    S: Matrix | None = None  # an approximation of A H⁻¹ Aᵀ + C, of either sign
    W: Matrix | None = None  # the weight of the augmentation
    Z: Matrix | None = None  # a basis of null(A)
    G: Matrix | None = None  # the discrete gradient of edge elements
    Mp: Matrix | None = None  # on the pressure space: the mass matrix,
    Ap: Matrix | None = None  # the Laplacian,
    Fp: Matrix | None = None  # and the counterpart of H

    @property
    def structure(self) -> Structure:
        """The block size and near-null space of x as a whole."""
        return Structure(self.block_size, self.near_nullspace)

    def matrices(self) -> dict[str, Matrix]:
        """Those that are given, by name."""
        return {name: M for name, M in vars(self).items() if isinstance(M, Matrix)}

    def with_structure(self, structure: Structure) -> Hints:
        """These hints, with whatever `structure` knows."""
        size, modes = structure
        return replace(
            self,
            block_size=size if size > 1 else self.block_size,
            near_nullspace=self.near_nullspace if modes is None else modes,
        )


@dataclass(frozen=True)
class Source:
    """The caller's K.

    `blocks` holds it in the order [x; y], or all in H while `split` is None. The vectors and the
    operators are in the caller's order.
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
    primal: tuple[Field, ...] = ()  # the fields of x, if they are named; rows count in [x; y]
    dual: tuple[Field, ...] = ()  # and those of y
    original: tuple[Operator, Operator] | None = None  # K and Kᵀ by the object that was read
    shifts: Shifts = Shifts()  # noqa: RUF009
    unshifted: Source | None = None  # the caller's K, if this one has shifts
    embedding: Embedding | None = None  # if this is the real form of a complex system

    @property
    def is_complex(self) -> bool:
        """Whether any of its matrices is."""
        grids = filter(None, (self.blocks, self.pmat))
        blocks = [M for K in grids for M in (K.H, K.B, K.A, K.C)]
        return any(map(is_complex, [*blocks, *self.hints.matrices().values()]))

    @property
    def width(self) -> int:
        """The rows that it has for each of the caller's."""
        return 2 if self.embedding else 1

    @property
    def fields(self) -> tuple[Field, ...]:
        """The named fields, or else x and y."""
        if self.primal:
            return self.primal + self.dual
        x, y = self.blocks.parts(np.arange(self.blocks.size))
        return (Field("x", x, self.hints.structure), Field("y", y))[: 1 + bool(self.blocks.m)]

    def transposed(self) -> Source:
        """The system with Kᵀ."""
        hints = self.hints
        H, S, W, Fp = (M and M.transposed() for M in (hints.H, hints.S, hints.W, hints.Fp))
        return replace(
            self,
            blocks=self.blocks.transposed(),
            pmat=self.pmat and self.pmat.transposed(),
            hints=replace(hints, H=H, S=S, W=W, Fp=Fp),
            unshifted=None,
            embedding=self.embedding and self.embedding.transposed(),
            operator=self.transpose,
            transpose=self.operator,
            nullspace=self.transpose_nullspace,
            transpose_nullspace=self.nullspace,
            original=self.original and (self.original[1], self.original[0]),
        )


def check_load_and_guess(b: Array, guess: Array | None, layout: Layout) -> None:
    """`check_vector` for the operands of a solve."""
    check_vector(b, layout, "b")
    if guess is not None:
        check_vector(guess, layout, "the initial guess")


def check_vector(values: Array, layout: Layout, name: str) -> Array:
    """`values`, if they have the right length and are finite."""
    with layout.comm.together():
        if len(values) != layout.size:
            where = f" on rank {layout.comm.rank}" if layout.comm.size > 1 else ""
            raise InputError(f"{name} has {len(values)} entries{where}; {layout.size} are needed")
        if not np.isfinite(values).all():
            at = tuple(np.argwhere(~np.isfinite(values))[0])
            value = values[at]
            raise InputError(
                f"{name}[{layout.start + at[0]}] is {value if value.imag else value.real}"
            )
    return values
