"""Putting operands together into a `Source`."""

import numbers
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from saddlekit.api.arrays import ArrayReader, real_array
from saddlekit.errors import InputError
from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.parts import is_complex
from saddlekit.linalg.seam import Operator
from saddlekit.options import AUTO
from saddlekit.system.arrange import with_fields, with_names, with_split
from saddlekit.system.blocks import Blocks
from saddlekit.system.complex import form_of
from saddlekit.system.fields import Field, Structure, is_partition
from saddlekit.system.modes import real_basis
from saddlekit.system.source import Hints, Source

MATRIX_HINTS = ("S", "W", "Z", "G", "Mp", "Ap", "Fp")
HINTS = (*MATRIX_HINTS, "block_size", "near_nullspace", "nullspace")


class Reader(ArrayReader):
    """Reads whole systems. This reader takes numpy and scipy operands; a subclass takes PETSc's."""

    conjugate: Any = AUTO  # the option; once a complex A has been read, what was made of it

    def blocks(self, operands: dict[str, Any], before: Source | None = None) -> Source:
        """The system with blocks H, A and C; a block that is not among `operands` is as before."""
        given, old = operands.get, None if before is None else before.blocks
        free = self.is_matrix_free(given("H"))
        if old is None or "H" in operands:
            H = self.square(given("P"), "P") if free and given("P") is not None else None
            H = H or self.square(given("H"), "H")
            H = self.typed_like(H, given("H"), H.rows, "H") if free else H
        else:
            H = old.H
        x = H.rows

        def kept(block: Matrix, name: str, rows: Layout, cols: Layout) -> Matrix:
            if (rows, cols) != (block.rows, block.cols):
                raise InputError(f"the size of the system changed, so {name} must be given too")
            return block

        if old is None or "A" in operands:
            A = self.matrix(given("A"), "A", None, x)
            B = A.transposed()
            B = B.mapped(np.conj) if is_complex(A) and self._conjugates(H) else B
        else:
            A, B = kept(old.A, "A", old.A.rows, x), old.B
        y = A.rows
        if given("C") is not None:
            C = self.matrix(given("C"), "C", y, y)
        elif old is not None and old.C.nnz and "C" not in operands:
            C = kept(old.C, "C", y, y)
        else:
            C = Matrix.zeros(y, y)
        source = Source(Blocks(H, B, A, C), "given", assembled=False)
        if free:
            forward, backward = self._block_products(source.blocks, {"H": given("H")})
            self.layouts(*self.shapes(given("H")), "H", x, x)
            source = replace(source, operator=forward, transpose=backward)
        elif given("P") is not None:
            source = replace(source, hints=Hints(H=self.matrix(given("P"), "P", x, x)))
        elif before is not None and "H" not in operands:
            if before.operator is not None:
                raise InputError("H is matrix-free, so H and P must be given with every update")
            source = replace(source, hints=before.hints)
        if not (self.copy or free):
            source = replace(source, original=self._block_products(source.blocks, operands))
        return replace(source, hints=source.hints.with_structure(self.structure(given("H"))))

    def _conjugates(self, H: Matrix) -> bool:
        """Whether Aᴴ stands above a complex A. Unless that is given, K has the symmetry of H."""
        if self.conjugate == AUTO:
            form = form_of(Blocks.unsplit(H), np.abs(H.diagonal + (H.diagonal == 0)) ** -0.5)
            if not is_complex(H) or form == "complex, general":
                raise InputError(
                    "A is complex, and H does not show whether K is [H Aᴴ; A −C] or "
                    "[H Aᵀ; A −C]; set the option conjugate to true for the first, or to false"
                )
            self.conjugate = form == "Hermitian"
        return bool(self.conjugate)

    def structure(self, M: Any) -> Structure:
        """What the matrix object itself says of its block size and near-null space."""
        square = getattr(M, "format", None) == "bsr" and M.blocksize[0] == M.blocksize[1]
        return Structure(M.blocksize[0] if square else 1)

    def assembled(
        self, K: Any, multipliers: Any = None, P: Any = None, fields: Any = None
    ) -> Source:
        """The system with matrix K, split by `fields` or `multipliers` if either is given."""
        source = self.unsplit(K, P)
        layout = source.blocks.H.rows
        if fields is not None:
            named = self._named_fields(fields, layout)
            return with_fields(source, named, "given", self.among(multipliers, named, layout))
        return self.with_multipliers(source, multipliers)

    def with_multipliers(self, source: Source, multipliers: Any) -> Source:
        """An unsplit source, split into these rows and the others if any are given."""
        if multipliers is None:
            return source
        mask = self._mask(multipliers, source.blocks.H.rows)
        return with_split(source, np.flatnonzero(~mask), np.flatnonzero(mask), "given")

    def unsplit(self, K: Any, P: Any) -> Source:
        """The system with matrix K, as one block."""
        free = self.is_matrix_free(K) and P is not None
        matrix = self.square(P, "P") if free else self.square(K, "K")
        rows, hints = matrix.rows, Hints().with_structure(self.structure(P if free else K))
        pmat = None if free or P is None else Blocks.unsplit(self.matrix(P, "P", rows, rows))
        return self.with_products(Source(Blocks.unsplit(matrix), None, hints=hints, pmat=pmat), K)

    def with_products(self, source: Source, K: Any) -> Source:
        """The source, with K's own products: to iterate with if K is matrix-free, or to verify."""
        if self.is_matrix_free(K):
            whole = Layout(self.comm, source.blocks.size)
            forward, backward = self.operator(K, whole, "K")
            blocks = replace(source.blocks, H=self.typed_like(source.blocks.H, K, whole, "K"))
            return replace(source, blocks=blocks, operator=forward, transpose=backward)
        return source if self.copy else replace(source, original=self.products(K))

    def with_hints(self, source: Source, given: dict[str, Any]) -> Source:
        """A split `source`, with the hints that came as keywords."""
        x, y = source.blocks.H.rows, source.blocks.C.rows
        shapes = {name: (x, None) if name in ("Z", "G") else (y, y) for name in MATRIX_HINTS}
        hints: dict[str, Any] = {}
        for name, value in given.items():
            if name == "W" and self.is_vector(value):
                hints[name] = Matrix.from_diagonal(self._real_vector(value, y, name), y)
            elif name in shapes:
                hints[name] = self.matrix(value, name, *shapes[name])
            elif name == "nullspace":
                whole = Layout(self.comm, source.blocks.size)
                source = replace(source, nullspace=tuple(self.columns(value, whole, name).T.copy()))
            elif isinstance(value, Mapping):
                source = self._with_field_hint(source, name, value)
            else:
                hints[name] = self._structure_hint(name, value, x, "H")
        if "W" in hints and self.comm.any(hints["W"].diagonal.real <= 0):
            raise InputError("W must be positive definite, and its diagonal is not positive")
        return replace(source, hints=replace(source.hints, **hints))

    def _real_vector(self, value: Any, layout: Layout, name: str) -> Array:
        vector = self.vector(value, layout, name)
        with self.comm.together():
            return real_array(vector, name)

    def _with_field_hint(self, source: Source, name: str, values: Mapping[str, Any]) -> Source:
        """Take a block size or a near-null space for each of some named fields."""
        primal = {field.name: field for field in source.primal}
        for key, value in values.items():
            if key not in primal:
                known = ", ".join(primal) or "not named"
                raise InputError(f"{name} is given for {key!r}, and the fields of x are {known}")
            field = primal[key]
            hint = self._structure_hint(name, value, Layout(self.comm, field.rows.size), key)
            primal[key] = replace(field, structure=field.structure._replace(**{name: hint}))
        return with_names(source, list(primal.values()), source.dual) if primal else source

    def _structure_hint(self, name: str, value: Any, layout: Layout, owner: str) -> Any:
        if name == "near_nullspace":
            return real_basis(self.comm, self.columns(value, layout, name).T)
        if (
            not isinstance(value, numbers.Integral)
            or value < 1
            or self.comm.any(layout.size % value)
        ):
            raise InputError(f"block_size is {value!r}, and should divide the rows of {owner}")
        return int(value)

    def _named_fields(self, fields: Any, layout: Layout) -> list[Field]:
        if not isinstance(fields, Mapping) or not fields:
            raise InputError("fields should be a dict from each field's name to its rows")
        named = [self.field(str(name), rows, layout) for name, rows in fields.items()]
        if not is_partition(self.comm, named, layout.size):
            uses = np.bincount(np.concatenate([f.rows for f in named]), minlength=layout.size)
            row = layout.total - int(self.comm.max(layout.total - layout.ids[uses != 1]))
            raise InputError(
                f"the fields should cover each row once, and do not cover row {row} so"
            )
        return named

    def field(self, name: str, rows: Any, layout: Layout) -> Field:
        """The field with these global rows."""
        return Field(name, self.rows(rows, layout, f"the field {name}"))

    def among(self, multipliers: Any, fields: list[Field], layout: Layout) -> list[bool] | None:
        """Which of the fields are `multipliers`, which are given by name or by rows."""
        if multipliers is None:
            return None
        if (names := _names(multipliers)) is not None:
            if unknown := set(names) - {field.name for field in fields}:
                raise InputError(f"multipliers names {min(unknown)!r}, which is not a field")
            chosen = [field.name in names for field in fields]
        else:
            mask = self._mask(multipliers, layout)
            chosen = [self.comm.any(mask[field.rows]) for field in fields]
            for field in compress(fields, chosen):
                if self.comm.any(~mask[field.rows]):
                    raise InputError(f"multipliers holds only a part of the field {field.name}")
        if all(chosen):
            raise InputError("multipliers holds every field, and leaves none for x")
        return chosen

    def _mask(self, multipliers: Any, layout: Layout) -> Array:
        mask = np.zeros(layout.size, dtype=bool)
        mask[self.rows(multipliers, layout, "multipliers")] = True
        return mask

    def _block_products(self, blocks: Blocks, given: dict[str, Any]) -> tuple[Operator, Operator]:
        """The products with K and Kᵀ: by the `given` objects, and by `blocks` for the others."""

        def products(name: str) -> tuple[Operator, Operator]:
            if given.get(name) is not None:
                return self.products(given[name])
            M: Matrix = getattr(blocks, name)
            return (
                lambda v, out: np.copyto(out, M.times(v)),
                lambda v, out: np.copyto(out, M.apply_transpose(v)),
            )

        def conjugated(product: Operator) -> Operator:
            return lambda v, out: (product(v.conj(), out), np.conjugate(out, out=out))

        H, A, C = map(products, "HAC")
        Bt = tuple(map(conjugated, A)) if self.conjugate is True else A
        above, below = (Bt[1], A[1]), (A[0], Bt[0])

        def product(side: int, z: Array, out: Array) -> None:
            (x, y), (f, g) = blocks.parts(z), blocks.parts(out)
            top, bottom = np.empty_like(f), np.empty_like(g)
            H[side](x, f)
            above[side](y, top)
            below[side](x, g)
            C[side](y, bottom)
            f += top
            g -= bottom

        return partial(product, 0), partial(product, 1)


def _names(multipliers: Any) -> list[str] | None:
    """The field names in `multipliers`, if that is what it holds."""
    items = [multipliers] if isinstance(multipliers, str) else multipliers
    named = isinstance(items, list | tuple) and items and all(isinstance(i, str) for i in items)
    return list(items) if named else None
