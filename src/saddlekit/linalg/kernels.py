"""Compiled loops over the rows of one CSR block.

Indices are unsigned, which spares numba's test for a negative index at every entry.
"""

from functools import cache, partial
from typing import Any

import numpy as np

from saddlekit.linalg.compiler import (
    Compact,
    Csr,
    Indices,
    IndicesOut,
    Kernel,
    Scalar,
    Scalars,
    ScalarsOut,
    Work,
    WorkOut,
)
from saddlekit.linalg.lanes import fma, load, store, zeros

MAX_WIDTH = 3  # interleaved vectors that one pass over a matrix multiplies
BATCH = 8  # right-hand sides that share a pass; in single precision they fill a 256-bit register
GROUP = 4  # entries of a row that are multiplied without a test for its end
PLAIN, ABSOLUTE, SQUARE, PATTERN = range(4)  # the functions that can be applied to each entry

_SPLITTER = 2.0**27 + 1  # splits a double into two halves whose products are exact
_ONE, _SHIFT = np.uint64(1), np.uint64(29)
_GOLDEN, _MIX = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBF58476D1CE4E5B9)  # from SplitMix64


@cache
def product(width: int) -> Kernel:
    """The kernel ``out = base + scale · M x`` for `width` interleaved vectors.

    An empty `base` counts as zero.
    """

    def rows_times(rows: Csr, x: Scalars, scale: Scalar, base: Scalars, out: ScalarsOut) -> None:
        indptr, indices, data = rows
        for i in range(indptr.size - 1):
            s0 = s1 = s2 = data.dtype.type(0)
            p, end = np.uint64(indptr[i]), np.uint64(indptr[i + 1])
            while p < end:
                for _ in range(GROUP):  # a fixed count is unrolled
                    a, j = data[p], np.uint64(indices[p]) * np.uint64(width)
                    s0 += a * x[j]
                    if width > 1:
                        s1 += a * x[j + _ONE]
                    if width > 2:
                        s2 += a * x[j + _ONE + _ONE]
                    p += _ONE
                    if p == end:
                        break
            sums = (s0, s1, s2)
            for c in range(width):
                k = np.uint64(i * width + c)
                out[k] = base[k] + scale * sums[c] if base.size else scale * sums[c]

    return Kernel(rows_times)


@cache
def sweep(width: int, precision: Any) -> Kernel:
    """The same row by row, forwards or backwards. With `x` as `out`, this is Gauss–Seidel.

    It takes rows in this `precision`, with 32-bit indices. Their lengths are multiples of `GROUP`,
    which spares the branches that short rows mispredict.
    """
    u, lanes = np.uint64, min(width, BATCH)

    def sweep_rows(
        indptr: Compact,
        indices: Compact,
        data: Work,
        x: Work,
        scale: Scalar,
        base: Work,
        out: WorkOut,
        backward: bool,
    ) -> None:
        n, zero = indptr.size - 1, zeros(data, lanes)
        for step in range(n):
            i = u(n - 1 - step if backward else step)
            for part in range(width // lanes):
                p, end, shift = u(indptr[i]), u(indptr[i + _ONE]), u(part * lanes)
                even = odd = zero
                while p < end:
                    for _ in range(GROUP // 2):
                        j, k = indices[p] * u(width) + shift, indices[p + _ONE] * u(width) + shift
                        even = fma(data[p], load(x, j, lanes), even)
                        odd = fma(data[p + _ONE], load(x, k, lanes), odd)
                        p += u(2)
                # The last entry waits for the row before, so as little as possible comes after it.
                at = i * u(width) + shift
                even = fma(scale, even, load(base, at, lanes) if base.size else zero)
                store(out, at, fma(scale, odd, even))

    return Kernel(sweep_rows, precision, real=True)


for _width in range(1, MAX_WIDTH + 1):  # declared now, so that they are loaded with the others
    product(_width)
    sweep(_width, np.float32)
    sweep(_width, np.float64)
    sweep(_width * BATCH, np.float32)


@partial(Kernel, real=True)
def batch_product(rows: Csr, x: Scalars, scale: Scalar, base: Scalars, out: ScalarsOut) -> None:
    """As `product`, for `BATCH` interleaved vectors."""
    indptr, indices, data = rows
    zero = zeros(data, BATCH)
    for i in range(indptr.size - 1):
        total, at = zero, i * BATCH
        for p in range(indptr[i], indptr[i + 1]):
            total = fma(data[p], load(x, indices[p] * np.uint64(BATCH), BATCH), total)
        store(out, at, fma(scale, total, load(base, at, BATCH) if base.size else zero))


@Kernel
def survey(
    rows: Csr, names: Indices, all_count: bool, lengths: IndicesOut, diagonal: ScalarsOut
) -> tuple[Any, bool, float, float]:
    """Add each row's count of entries to `lengths`, and fill `diagonal` as far as it reaches.

    Stored zeros count only if `all_count`. Returns a hash of the pattern, in which column j is
    called ``names[j]`` if there are names; whether every entry is finite; and the smallest and the
    largest magnitude of a nonzero entry.
    """
    indptr, indices, data = rows
    digest, finite, smallest, largest = np.uint64(0), True, np.inf, 0.0
    for i in range(indptr.size - 1):
        count, centre, row, row_digest = 0, data.dtype.type(0), np.uint64(i), np.uint64(0)
        salt = row * _GOLDEN + _ONE
        for p in range(indptr[i], indptr[i + 1]):
            a, j = data[p], np.uint64(indices[p])
            counted = all_count | (a != 0)
            bits = (salt + (np.uint64(names[j]) if names.size else j)) * _MIX
            row_digest += (bits ^ (bits >> _SHIFT)) * np.uint64(counted)
            count += counted
            size = abs(a)
            finite &= size < np.inf
            smallest = size if (size < smallest) & (size > 0) else smallest
            largest = size if size > largest else largest
            centre += a if j == row else data.dtype.type(0)
        digest += row_digest * (salt | _ONE)
        lengths[i] += count
        if i < diagonal.size:
            diagonal[i] = centre
    return digest, finite, smallest, largest


@Kernel
def mapped_product(
    rows: Csr, left: Scalars, right: Scalars, form: int, x: Scalars, out: ScalarsOut, flip: bool
) -> None:
    """Add N x to `out`, or Nᵀ x if `flip`, where N_ij = form(left_i M_ij right_j).

    Empty weights count as ones. A stored zero adds nothing, even to an infinite x.
    """
    indptr, indices, data = rows
    for i in range(indptr.size - 1):
        total, weight = data.dtype.type(0), left[i] if left.size else data.dtype.type(1)
        for p in range(indptr[i], indptr[i + 1]):
            if data[p] == 0:
                continue
            j = indices[p]
            a = data[p] * weight * right[j] if right.size else data[p] * weight
            if form == SQUARE:
                a *= a
            elif form != PLAIN:
                a = data.dtype.type(abs(a) if form == ABSOLUTE else 1.0)
            if flip:
                out[j] += a * x[i]
            else:
                total += a * x[j]
        if not flip:
            out[i] += total


@partial(Kernel, real=True)
def compensated_product(rows: Csr, x: Scalars, high: ScalarsOut, low: ScalarsOut) -> None:
    """Add M x to the unevaluated sums ``high + low``, as if in twice the precision.

    This is Dot2 of Ogita, Rump and Oishi, SIAM J. Sci. Comput. 26 (2005), with Dekker's product.
    """
    indptr, indices, data = rows
    for i in range(indptr.size - 1):
        total, error = high[i], low[i]
        for p in range(indptr[i], indptr[i + 1]):
            a, b = data[p], x[indices[p]]
            a1, b1 = _SPLITTER * a, _SPLITTER * b
            a1, b1 = a1 - (a1 - a), b1 - (b1 - b)
            a2, b2, product = a - a1, b - b1, a * b
            before, total = total, total + product
            added = total - before
            error += (before - (total - added)) + (product - added)
            error += ((a1 * b1 - product) + a1 * b2 + a2 * b1) + a2 * b2
        high[i], low[i] = total, error


@Kernel
def scale_entries(rows: Csr, left: Scalars, right: Scalars, scaled: ScalarsOut) -> None:
    """Write the entries of diag(left) M diag(right) into `scaled`; empty weights count as ones."""
    indptr, indices, data = rows
    for i in range(indptr.size - 1):
        weight = left[i] if left.size else data.dtype.type(1)
        for p in range(indptr[i], indptr[i + 1]):
            scaled[p] = data[p] * weight * right[indices[p]] if right.size else data[p] * weight


@Kernel
def append_rows(
    rows: Csr, shift: int, ends: IndicesOut, columns: IndicesOut, values: ScalarsOut
) -> None:
    """Copy each row, `shift` columns to the right, to where `ends` points, and advance `ends`."""
    indptr, indices, data = rows
    for i in range(indptr.size - 1):
        end = np.uint64(ends[i])
        for p in range(indptr[i], indptr[i + 1]):
            columns[end], values[end] = np.int64(indices[p]) + shift, data[p]
            end += _ONE
        ends[i] = end


@Kernel
def drop_zeros(rows: Csr, starts: IndicesOut, columns: IndicesOut, values: ScalarsOut) -> None:
    """Copy the nonzero entries. To spare a branch, a zero is written and then overwritten."""
    indptr, indices, data = rows
    end = starts[0] = np.uint64(0)
    for i in range(indptr.size - 1):
        for p in range(indptr[i], indptr[i + 1]):
            columns[end], values[end] = indices[p], data[p]
            end += np.uint64(data[p] != 0)
        starts[i + 1] = end
