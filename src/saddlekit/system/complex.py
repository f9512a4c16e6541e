"""A complex system as the real one that the methods solve.

A time-harmonic H is H_r + i H_i, with both parts semidefinite. Its eigenvalues relative to the real
H_r + H_i lie between 1 and i at any frequency, so an inner solver for that matrix serves for H
(Axelsson, Neytcheva and Ahmad, Numer. Algorithms 66, 2014). A real Krylov method sees those
eigenvalues and their conjugates. Most belong to rough vectors, and lie in the direction of diag(H).
So the rows of H are turned to make that real, and y is turned back to keep A real.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.parts import interleaved, is_complex
from saddlekit.linalg.real_form import doubled_rows, real_form
from saddlekit.linalg.seam import Operator
from saddlekit.system.blocks import Blocks
from saddlekit.system.embedding import Embedding, Form
from saddlekit.system.fields import Field, Structure
from saddlekit.system.phases import axis, right_angle, sector
from saddlekit.system.source import Hints, Source
from saddlekit.system.symmetry import TOLERANCE
from saddlekit.system.triangles import refuse_halves

_EXACT = 1500  # rows up to which K is turned by right angles alone, which rounds no entry
_ALONE = 1e-8  # the rest of a row over its diagonal entry, if that is fixed or penalised
_ALIGNED = 0.99  # the agreement from which a block is real but for a common factor
_ASKEW = 0.1  # the real part of a diagonal entry over its imaginary part, if it is all but missing
_ROUNDING = 1e-15  # of a product of two directions


def embedded(source: Source, triangular: bool, embedding: Embedding | None = None) -> Source:
    """The real form of a split complex `source`; under `embedding` if one is given."""
    embedding = embedding or _embedding(source, triangular)
    order = slice(None) if source.order is None else source.order
    (lx, ly), (rx, ry) = (source.blocks.parts(v[order]) for v in (embedding.left, embedding.right))

    def turned(M: Matrix, left: Array, right: Array) -> Array:
        turns = interleaved(M.by_row(left) * M.by_column(right))
        turns[np.abs(turns) < _ROUNDING] = 0
        return turns.view(complex) * embedding.conjugated(M.values)

    def real_blocks(K: Blocks) -> Blocks:
        four = (K.H, lx, rx), (K.B, lx, ry), (K.A, ly, rx), (K.C, ly, ry)
        return Blocks(*(real_form(block[0], turned(*block)) for block in four))

    def real_product(product: Operator | None, by: Embedding) -> Operator | None:
        def apply(v: Array, out: Array) -> None:
            assert product is not None
            product(by.complex_solution(v), image := np.empty(by.layout.size, complex))
            out[:] = by.real_rhs(image)

        return product and apply

    hints, blocks, backward = source.hints, real_blocks(source.blocks), embedding.transposed()
    pmat = source.pmat and real_blocks(source.pmat)
    leading = hints.H or (source.pmat or source.blocks).H
    H = hints.H and real_form(leading, turned(leading, lx, rx))
    if embedding.weight:
        H = real_form(leading, turned(leading, embedding.weight * lx, rx).real)
    others: dict[str, Any] = {
        name: real_form(M) for name, M in hints.matrices().items() if name != "H"
    }
    if hints.S is not None and is_complex(hints.S):
        others["S"] = real_form(hints.S, turned(hints.S, ly, ry))
    original = source.original and map(
        real_product, source.original, (embedding, backward), strict=True
    )
    return Source(
        blocks,
        source.split,
        None if source.order is None else doubled_rows(source.order),
        source.assembled,
        Hints(*_doubled(hints.structure), H=H, **others),
        replace(pmat, H=H) if pmat and H else pmat,
        real_product(source.operator, embedding),
        real_product(source.transpose, backward),
        tuple(embedding.real_solution(c * v) for v in source.nullspace for c in (1, 1j)),
        tuple(embedding.real_rhs(c * v) for v in source.transpose_nullspace for c in (1, 1j)),
        tuple(map(_doubled_field, source.primal)),
        tuple(map(_doubled_field, source.dual)),
        original=original and tuple(original),  # type: ignore[arg-type]
        embedding=embedding,
    )


def form_of(K: Blocks, weights: Array) -> Form:
    """Which symmetry K has on the rows and columns of nonzero weight."""
    x, y = K.parts(u := weights * K.noise(1))
    product = np.concatenate([K.H.times(x) + K.B.times(y), K.A.times(x) - K.C.times(y)])
    mirrored, norm = K.apply_transpose(u), lambda v: K.comm.norm(interleaved(weights * v))
    limit = TOLERANCE * norm(product)
    has_real_diagonal = not K.comm.any(np.abs(K.diagonal.imag) > TOLERANCE * np.abs(K.diagonal))
    if has_real_diagonal and norm(product - mirrored.conj()) <= limit:
        return "Hermitian"
    return "complex symmetric" if norm(product - mirrored) <= limit else "complex, general"


def _free_weights(K: Blocks) -> Array:
    """Weights that balance K roughly, and are zero for fixed and for penalised rows."""
    sums = _moduli(K).magnitude(np.ones(K.size))
    is_free = sums > (1 + _ALONE) * np.abs(K.diagonal)
    return is_free / np.sqrt(np.where(is_free, sums, 1))


def _embedding(source: Source, triangular: bool) -> Embedding:
    K, layout = source.blocks, Layout(source.blocks.comm, source.blocks.size)
    weights = _free_weights(K)
    form = form_of(K, weights)
    if form == "complex, general" and not triangular:
        refuse_halves(moduli := _moduli(K), moduli)
    left, right = np.ones((2, K.size), complex)
    weight = 0j if form == "Hermitian" else _turn(K, weights > 0, left, right)
    if source.order is not None:
        left[source.order], right[source.order] = left.copy(), right.copy()
    return Embedding(form, layout, left, right, weight)


def _turn(K: Blocks, free: Array, left: Array, right: Array) -> complex:
    """Fill in the factors under which the real form has a strong diagonal; returns the weight."""
    (lx, ly), ry, is_small = K.parts(left), K.parts(right)[1], K.n + K.m <= _EXACT
    b, a = (axis(K.comm, M.values, _ALIGNED) for M in (K.B, K.A))
    turn, weight = sector(K.comm, K.H.diagonal[K.parts(free)[0]], b)
    if is_small:
        (turn, b, a), weight = map(right_angle, (turn, b, a)), 0j
    lx[:], ly[:], ry[:] = turn, a.conjugate(), (turn * b).conjugate()
    directions = np.sign(left * K.diagonal * right)
    if K.comm.any((weight * K.parts(free * directions)[0]).real < 0):  # they lie in no quadrant
        weight = 0j

    # Any further turn of a row costs a complex symmetry, unless that row stands alone.
    alone = (directions != 0) & (K.lengths == 1 if is_small else ~free)
    left[alone] *= directions[alone].conj()
    askew = ~alone & (np.abs(directions.real) < _ASKEW * np.abs(directions.imag))
    if not is_small:
        K.parts(askew)[0][:] &= not weight
        K.parts(askew)[1][:] = False
    left[askew] *= -1j * np.sign(directions.imag[askew])
    return weight


def _moduli(K: Blocks) -> Blocks:
    return Blocks(*(M.mapped(np.abs) for M in (K.H, K.B, K.A, K.C)))


def _doubled(structure: Structure) -> Structure:
    size, modes = structure
    return Structure(2 * size, None if modes is None else np.kron(modes, np.eye(2)))


def _doubled_field(field: Field) -> Field:
    return Field(field.name, doubled_rows(field.rows), _doubled(field.structure))
