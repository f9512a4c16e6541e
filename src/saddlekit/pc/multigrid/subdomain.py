"""A subdomain correction on stiff inclusions.

Multigrid by components cannot see an inclusion's rotations and hinges. An exact solve on its rows,
combined multiplicatively with the cycle, removes them (Toselli and Widlund, "Domain Decomposition
Methods", 2005, chapter 2).
"""

from collections.abc import Callable

import numpy as np

from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.seam import Inverse
from saddlekit.pc.multigrid.cycle import Cycle

CONTRAST = 30  # by which a diagonal entry exceeds the soft material's to count as stiff
MOST = 0.3  # the share of the rows that may be factorised
_SOFT = 0.05  # the quantile of the diagonal that stands for the soft material
_SAMPLE = 2000  # diagonal entries, on all ranks together, from which quantiles are taken


def stiff_rows(matrix: Matrix) -> Array:
    """The owned rows whose diagonal is far above the softest material's, up to a share."""
    coupled = matrix.lengths > 1
    sample = matrix.comm.concatenate(matrix.diagonal[coupled][:: 1 + matrix.rows.total // _SAMPLE])
    soft, high = np.quantile(sample, [_SOFT, 1 - MOST]) if sample.size else (np.inf, np.inf)
    return np.flatnonzero(coupled & (matrix.diagonal > max(CONTRAST * soft, high)))


class SubdomainCorrection:
    """An exact solve on the stiff rows, the cycle and, if `symmetric`, the exact solve again."""

    def __init__(
        self,
        H: Matrix,
        stiff: Array,
        cycle: Cycle,
        factorise: Callable[[Matrix], Inverse],
        symmetric: bool,
    ) -> None:
        layout = Layout(H.comm, stiff.size)
        everything = np.arange(H.rows.size), H.rows
        self.rows, block = H.select(stiff, layout, [everything, (stiff, layout)])
        self.columns = self.rows.transposed()
        self.stiff, self.cycle, self.exact = stiff, cycle, factorise(block)
        self.symmetric, self.singular = symmetric, cycle.singular
        self.description = f"{cycle.description}, {layout.total} stiff rows solved exactly"

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        stiff, correction = self.stiff, np.empty((self.stiff.size, *b.shape[1:]))
        before, after = (self.symmetric, True) if transpose else (True, self.symmetric)
        if before:
            self.exact(b[stiff], correction, transpose)
            self.cycle(self.columns.apply(correction, out, -1.0, b), out, transpose)
            out[stiff] += correction
        else:
            self.cycle(b, out, transpose)
        if after:
            self.exact(self.rows.apply(out, None, -1.0, b[stiff]), correction, transpose)
            out[stiff] += correction
