"""MUMPS's controls for an inner solver, and MUMPS under scipy by way of python-mumps."""

from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
import scipy.sparse as sp

from saddlekit.errors import SetupError
from saddlekit.linalg.comm import Array
from saddlekit.linalg.failures import SingularError
from saddlekit.linalg.matrix import Matrix
from saddlekit.linalg.parts import is_complex
from saddlekit.linalg.seam import Inner

FLOP_RATE = 5e10  # see `Backend.flop_rate`
SLACKS = 200, 2000  # per cent of extra work space for delayed pivots, tried in turn
NEGATIVE_PIVOTS = 12  # their place in INFOG
# INFOG(1), by what can be done about it.
SINGULAR, NO_MEMORY, NO_WORK_SPACE = (-6, -10), (-5, -7, -13, -19), (-8, -9, -17, -20)

_ORDERINGS = {"amd": 0, "amf": 2, "nd": 5, "qamd": 6, "auto": 7}


def controls(inner: Inner, slack: int) -> dict[tuple[str, int], float]:
    """The entries of ICNTL and CNTL that differ from MUMPS's defaults."""
    icntl, cntl = {7: _ORDERINGS[inner.ordering], 14: slack}, {}
    if inner.symmetric:  # ScaLAPACK would factorise the root by LU, and not count its pivots
        icntl[13] = 1
    if inner.ordering != "nd" or not inner.pivot:  # pairing pivots ruins minimum-degree orders
        icntl[12] = 1
    if inner.equilibrated and inner.ordering != "nd":  # whose pairing of pivots needs its matching
        icntl |= {8: 0, 6: 0} if inner.symmetric else {8: 0}
    if not inner.pivot:
        icntl, cntl = icntl | {6: 0, 8: 0}, {1: 0.0}
    arrays: dict[str, dict[int, Any]] = {"icntl": icntl, "cntl": cntl}
    return {(name, k): value for name, array in arrays.items() for k, value in array.items()}


@cache
def is_installed() -> bool:
    """Whether python-mumps can serve. Beside mpi4py it would start MPI, and join all ranks."""
    return bool(find_spec("mumps")) and not find_spec("mpi4py")


class Mumps:
    """A serial factorisation. It takes over the analysis of an earlier one, which it ends."""

    def __init__(self, matrix: Matrix, inner: Inner, earlier: Any = None) -> None:
        import mumps

        single = np.complex64 if is_complex(matrix) else np.float32
        self.inner, self._dtype = inner, single if inner.precision == "single" else matrix.dtype
        entries = sp.csr_array(sp.triu(matrix.local) if inner.symmetric else matrix.local)
        self._pattern = entries.astype(bool) + sp.eye_array(entries.shape[0], dtype=bool)
        kept = isinstance(earlier, Mumps) and (earlier.inner, earlier._dtype) == (
            inner,
            self._dtype,
        )
        kept = kept and earlier._covers(self._pattern)
        self._context: Any = earlier._context if kept else mumps.Context()
        self._pattern = earlier._pattern if kept else self._pattern
        places = self._pattern.nonzero()
        values = sp.coo_array((entries[places].astype(self._dtype), places), entries.shape)
        self._context.set_matrix(values, symmetric=inner.symmetric)
        self._factorise(job=2 if kept else 4)
        self.description = f"MUMPS, {inner.precision} precision" + ", symbolic phase reused" * kept

    def __call__(self, b: Array, out: Array, transpose: bool = False) -> None:
        self._context.mumps_instance.icntl[9] = 0 if transpose else 1
        out[:] = self._context.solve(np.array(b, self._dtype, order="F"), overwrite_b=True)

    def negative_pivots(self) -> int | None:
        """See `Inverse`."""
        count: int = self._context.mumps_instance.infog[NEGATIVE_PIVOTS]
        return count if self.inner.symmetric else None

    def _covers(self, pattern: Any) -> bool:
        """Whether `pattern` is most of this one's, and has no other entry."""
        if pattern.shape != self._pattern.shape or 3 * pattern.nnz < 2 * self._pattern.nnz:
            return False
        return not (pattern > self._pattern).nnz

    def _factorise(self, job: int) -> None:
        instance = self._context.mumps_instance
        for slack in SLACKS:
            for (array, k), value in controls(self.inner, slack).items():
                getattr(instance, array)[k] = value
            instance.icntl[23] = max(1, int(self.inner.memory)) if self.inner.memory else 0
            instance.job = job
            instance.call()
            if (code := instance.infog[1]) not in NO_WORK_SPACE:
                break
        if code in SINGULAR:
            raise SingularError("the factorisation failed: the matrix is singular")
        if code < 0:
            short = code in NO_MEMORY + NO_WORK_SPACE
            cause = "out of memory" if short else f"MUMPS gave the error INFOG(1) = {code}"
            raise SetupError(f"the factorisation failed: {cause}")
        self._context.factored = True
