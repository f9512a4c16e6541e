"""The last check of an answer, with the caller's own matrix and not with our reading of it.

The two can differ: a Mat may change without telling PETSc, as when its arrays are written to
directly, and a conversion to AIJ may not be faithful to an unusual Mat.
"""

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.options import Options
from saddlekit.result import Result
from saddlekit.system.source import Source
from saddlekit.system.system import System

_ROUNDING = 4 * float(np.finfo(float).eps)  # of a sum, for each square root of its length


def confirm(system: System, options: Options, b: Array, result: Result) -> bool:
    """Whether `result` holds for the caller's own K. Its residual is then taken with that K."""
    source, comm = system.source, system.comm
    if source.original is None:
        return True
    b, r = b if result.removed is None else b - result.removed, np.empty_like(b)
    source.original[0](result.z, r)
    np.subtract(b, r, out=r)
    size, norm = comm.norm(b), comm.norm(r)
    # The second norm leaves out penalised rows, which would hide all others.
    weights = system.restored(np.where(system.scaling.stiff, 0, system.weights))
    limit = 2 * max(options.rtol, result.scaled_residual) * comm.norm(weights * b)
    met = norm <= max(options.rtol * size, options.atol)
    if result.converged and met and comm.norm(weights * r) <= limit:
        result.residual = norm / (size or 1)
        return True
    return is_faithful(source, result.z) and (
        result.converged or is_faithful(source, system.restored(system.blocks.noise(12)))
    )


def is_faithful(source: Source, z: Array) -> bool:
    """Whether the caller's K and our blocks agree on `z` in every row, up to rounding."""
    if source.original is None:
        return True
    blocks, theirs = source.blocks, np.empty_like(z)
    source.original[0](z, theirs)
    if source.order is not None:
        z, theirs = z[source.order], theirs[source.order]
    allowed = _ROUNDING * (4 + np.sqrt(blocks.lengths)) * blocks.magnitude(z)
    return not blocks.comm.any(~(np.abs(theirs - blocks.apply(z)) <= allowed))
