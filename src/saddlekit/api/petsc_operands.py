"""Reading PETSc operands, and finding the split where PETSc programs keep it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from petsc4py import PETSc

from saddlekit.api.operands import Reader
from saddlekit.errors import InputError
from saddlekit.linalg.comm import Array, Comm, Layout
from saddlekit.linalg.entries import checked
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.parts import assign, is_complex
from saddlekit.linalg.petsc import PetscBackend, bridge
from saddlekit.linalg.petsc.matrix import read_mat
from saddlekit.linalg.seam import Operator
from saddlekit.system.arrange import permutation, with_fields, with_names
from saddlekit.system.blocks import Blocks
from saddlekit.system.fields import Field, Structure, find_multiplier_fields, is_partition
from saddlekit.system.modes import real_basis
from saddlekit.system.source import Hints, Source

_MATRIX_FREE = ("python", "shell", "mffd", "schurcomplement", "composite", "submatrix", "lrc")


class PetscReader(Reader):
    """Takes Mats of any assembled type, Vecs and index sets."""

    def __init__(self, backend: PetscBackend, copy: bool = True, like: Any = None) -> None:
        """`like` is a Vec of the caller's, of which a matrix-free K is handed duplicates."""
        super().__init__(backend, copy)
        self.petsc_comm, self.like = backend.petsc_comm, like

    def matrix(self, M: Any, name: str, rows: Layout | None, cols: Layout | None) -> Matrix:
        if not isinstance(M, PETSc.Mat) and self.comm.size > 1:
            raise InputError(f"{name} is {type(M).__name__}; on several ranks it must be a Mat")
        if not isinstance(M, PETSc.Mat) or self.is_matrix_free(M):
            return super().matrix(M, name, rows, cols)
        if not M or not M.getType() or self.comm.any(M.getType() != "nest" and not M.isAssembled()):
            raise InputError(f"{name} is not assembled")
        if M.getComm().size != self.comm.size:
            raise InputError(f"{name} lives on another communicator than the other operands")
        rows, cols = self.layouts(M.getSize(), M.getLocalSize(), name, rows, cols)
        matrix = read_mat(M, rows, cols, self.copy)
        self.check_scalars(is_complex(matrix), name)
        return checked(matrix, name)

    def array(self, values: Any, name: str) -> Array:
        if isinstance(values, PETSc.IS):
            return values.getIndices()
        if isinstance(values, PETSc.Mat):
            if not values.getType().endswith("dense"):
                raise InputError(f"{name} is a Mat of type {values.getType()}, and should be dense")
            values = values.getDenseArray(readonly=True)
        array = super().array(values.array_r if isinstance(values, PETSc.Vec) else values, name)
        return array.real if is_complex(array) and not array.imag.any() else array

    def count_columns(self, values: Any) -> int:
        if isinstance(values, PETSc.Mat):
            return values.getSize()[1]
        return int(self.comm.max(super().count_columns(values)))

    def columns(self, values: Any, layout: Layout, name: str) -> Array:
        if isinstance(values, PETSc.NullSpace):
            return np.column_stack(_vectors(values, layout.size))
        return super().columns(values, layout, name)

    def wrap(self, values: Array) -> Any:
        return (bridge.to_dense if values.ndim > 1 else bridge.to_vec)(values, self.petsc_comm)

    def wrap_preconditioner(self, apply: Operator, transpose: Operator, size: int) -> Any:
        pc = PETSc.PC().createPython(_Applied(apply, transpose), self.petsc_comm)
        pc.setOperators(bridge.shell_mat(bridge.Shell(), size, self.petsc_comm))  # for its sizes
        return pc

    def is_vector(self, value: Any) -> bool:
        return isinstance(value, PETSc.Vec) or (
            not isinstance(value, PETSc.Mat) and super().is_vector(value)
        )

    def is_matrix_free(self, M: Any) -> bool:
        if not isinstance(M, PETSc.Mat) or not M:
            return False
        return any(part.getType() in _MATRIX_FREE for part in leaves(M))

    def collect_garbage(self) -> None:
        if self.comm.size > 1:  # where petsc4py frees nothing until all ranks ask
            PETSc.garbage_cleanup(self.petsc_comm)

    def shapes(self, M: Any) -> tuple[Any, Any]:
        return (M.getSize(), M.getLocalSize()) if isinstance(M, PETSc.Mat) else super().shapes(M)

    def products(self, M: Any) -> tuple[Operator, Operator]:
        if not isinstance(M, PETSc.Mat):
            return super().products(M)
        like: Any = self.like if self.is_matrix_free(M) else None
        fits = like is not None and M.getSize() == (like.getSize(),) * 2
        right, left = (like.duplicate(), like.duplicate()) if fits else M.createVecs()

        def product(multiply: Any, source: Any, target: Any, v: Array, out: Array) -> None:
            with source.getBuffer() as values:
                values[:] = v
            multiply(source, target)
            assign(out, target.array_r)

        return partial(product, M.mult, right, left), partial(product, M.multTranspose, left, right)

    def is_complex_operator(self, M: Any, layout: Layout, name: str) -> bool:
        if not bridge.IS_COMPLEX:
            return False
        image = np.empty(layout.size, complex)
        self.operator(M, layout, name)[0](layout.noise(0), image)
        return self.comm.any(image.imag)

    def structure(self, M: Any) -> Structure:
        if not isinstance(M, PETSc.Mat):
            return super().structure(M)
        size = 1 if M.getType() == "nest" else M.getBlockSize()
        return Structure(size, self._modes(M.getNearNullSpace(), M.getLocalSize()[0]))

    def field(self, name: str, rows: Any, layout: Layout) -> Field:
        field = super().field(name, rows, layout)
        if not isinstance(rows, PETSc.IS) or self.comm.any(field.rows.size != rows.getLocalSize()):
            return field
        return replace(field, structure=self._composed(rows))

    def assembled(
        self, K: Any, multipliers: Any = None, P: Any = None, fields: Any = None, how: str = ""
    ) -> Source:
        """The system with matrix K.

        If `how` says where `fields` come from, they are the host's index sets, and are passed
        over unless they partition each rank's rows. Otherwise they are the caller's argument.
        """
        P = None if P is None or P == K else P
        free = P is not None and self.is_matrix_free(K)
        read, name = (P, "P") if free else (K, "K")
        if fields and not how:
            source = super().assembled(K, multipliers, P, fields)
        elif (
            multipliers is None
            and _is_plain_nest(self.comm, read)
            and (free or P is None or _same_nest(self.comm, K, P))
        ):
            source = self.with_products(self._nest(read, name, None if free else P), K)
        else:
            source = self.unsplit(K, P)
            if not fields and read.getType() == "nest":
                fields, how = _owned_sets(read), "the nest"
            if not fields and (dm := read.getDM()):
                fields, how = decomposition(dm), "the DM"
            source = self._by_index_sets(source, fields or {}, how, multipliers)
        size = source.blocks.size
        return replace(
            source,
            nullspace=_vectors(K.getNullSpace(), size),
            transpose_nullspace=_vectors(K.getTransposeNullSpace(), size),
        )

    def _by_index_sets(self, source: Source, sets: Any, how: str, multipliers: Any) -> Source:
        """Split by the host's sets, if they are a partition that `multipliers` respect."""
        layout = source.blocks.H.rows
        named = sets.items() if isinstance(sets, Mapping) else enumerate(sets)
        fields = [
            Field(str(name), rows.getIndices() - layout.start, self._composed(rows))
            for name, rows in named
        ]
        if len(fields) >= 2 and is_partition(self.comm, fields, layout.size):
            with suppress(InputError):
                chosen = self.among(multipliers, fields, layout)
                return with_fields(source, fields, how if chosen is None else "given", chosen)
        return self.with_multipliers(source, multipliers)

    def _nest(self, K: Any, name: str, P: Any) -> Source:
        """The source from the blocks of a nest, and of a Pmat of the same shape."""
        sets = K.getNestISs()[0]
        layouts = [Layout(self.comm, rows.getLocalSize()) for rows in sets]
        start = K.getOwnershipRange()[0]

        def grid(nest: Any, name: str) -> list[list[Matrix]]:
            return [
                [
                    self.matrix(block, f"{name}'s block ({i},{j})", rows, cols)
                    if (block := nest.getNestSubMatrix(i, j))
                    else Matrix.zeros(rows, cols)
                    for j, cols in enumerate(layouts)
                ]
                for i, rows in enumerate(layouts)
            ]

        def field(i: int) -> Field:
            hints = Hints().with_structure(self._composed(sets[i]))
            for nest in (K, P):
                if nest is not None and (block := nest.getNestSubMatrix(i, i)):
                    hints = hints.with_structure(self.structure(block))
            return Field(str(i), sets[i].getIndices() - start, hints.structure)

        read, every = grid(K, name), range(len(sets))
        diagonals = [read[i][i].diagonal for i in every]
        is_multiplier = find_multiplier_fields(
            self.comm, diagonals, lambda i, j: read[i][j].nnz > 0
        )
        groups = [[i for i in every if is_multiplier[i] == dual] for dual in (False, True)]

        def arranged(parts: list[list[Matrix]]) -> Blocks:
            H, B, A, D = (
                parts[rows[0]][cols[0]]
                if len(rows) == len(cols) == 1
                else Matrix.stack([[parts[i][j] for j in cols] for i in rows])
                for rows in groups
                for cols in groups
            )
            return Blocks(H, B, A, D * -1)

        primal, dual = ([field(i) for i in group] for group in groups)
        order = permutation(np.concatenate([field.rows for field in primal + dual]))
        pmat = None if P is None else arranged(grid(P, "P"))
        return with_names(Source(arranged(read), "the nest", order, pmat=pmat), primal, dual)

    def _composed(self, rows: Any) -> Structure:
        """An index set's block size, and the near-null space that is composed on it."""
        modes = self._modes(rows.query("nearnullspace"), rows.getLocalSize())
        return Structure(rows.getBlockSize(), modes)

    def _modes(self, space: Any, size: int) -> Array | None:
        return real_basis(self.comm, _vectors(space, size))


class _Applied:
    """The context of a Python PC that applies given operators."""

    def __init__(self, apply: Operator, transpose: Operator) -> None:
        self._forward, self._backward = apply, transpose

    def apply(self, _: Any, x: Any, y: Any) -> None:
        bridge.apply_to_vecs(self._forward, x, y)

    def applyTranspose(self, _: Any, x: Any, y: Any) -> None:
        bridge.apply_to_vecs(self._backward, x, y)


def leaves(M: Any) -> list[Any]:
    """The matrices that M is made of."""
    if M.getType() == "transpose":
        return [M, *leaves(M.getTransposeMat())]
    if M.getType() != "nest":
        return [M]
    rows, cols = M.getNestSize()
    blocks = (M.getNestSubMatrix(i, j) for i in range(rows) for j in range(cols))
    return [leaf for block in blocks if block for leaf in leaves(block)]


def decomposition(dm: Any) -> dict[str, Any]:
    """The index sets of a DM's fields, by name."""
    names, sets, _ = dm.createFieldDecomposition()
    usable = all(names) and len(set(names)) == len(sets)
    named = zip(names if usable else map(str, range(len(sets))), sets, strict=True)
    return {name: rows for name, rows in named if rows}


def _is_plain_nest(comm: Comm, M: Any) -> bool:
    """Whether M is a nest of several fields, each with the same owned rows as columns."""
    if M.getType() != "nest":
        return False
    rows, cols = M.getNestISs()
    (start, end), count = M.getOwnershipRange(), len(rows)
    fields = [Field("", part.getIndices() - start) for part in rows]
    return count > 1 and _same_sets(comm, rows, cols) and is_partition(comm, fields, end - start)


def _same_nest(comm: Comm, K: Any, P: Any) -> bool:
    return _is_plain_nest(comm, P) and _same_sets(comm, K.getNestISs()[0], P.getNestISs()[0])


def _same_sets(comm: Comm, first: Sequence[Any], second: Sequence[Any]) -> bool:
    if len(first) != len(second):
        return False
    pairs = zip(first, second, strict=True)
    return not comm.any([not np.array_equal(a.getIndices(), b.getIndices()) for a, b in pairs])


def _owned_sets(nest: Any) -> list[Any]:
    """The nest's fields as sets of owned rows, or none if its rows and columns disagree on them."""
    comm, labels = nest.getComm(), []
    for sets in nest.getNestISs():
        label = bridge.to_vec(np.zeros(nest.getLocalSize()[0]), comm)
        for number, rows in enumerate(sets):
            label.setValues(rows.getIndices(), np.full(rows.getLocalSize(), number))
        label.assemble()
        labels.append(label)
    if not labels[0].equal(labels[1]):
        return []
    ids = np.arange(*nest.getOwnershipRange(), dtype=PETSc.IntType)
    owned = (ids[labels[0].array_r == number] for number in range(nest.getNestSize()[0]))
    return [PETSc.IS().createGeneral(rows, comm) for rows in owned]


def _vectors(space: Any, size: int) -> tuple[Array, ...]:
    if not space:
        return ()
    constant = (np.ones(size),) if space.hasConstant() else ()
    return (*constant, *(vec.array_r.copy() for vec in space.getVecs()))
