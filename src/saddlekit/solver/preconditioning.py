"""PC mode: one application of a plan to the caller's vectors, or its exact transpose."""

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.pc.context import Preconditioner
from saddlekit.system.system import System


def precondition(system: System, pc: Preconditioner, r: Array, out: Array, transpose: bool) -> None:
    """Write M r, or Mᵀ r, into `out`, where M is `pc` brought to the caller's order and signs.

    M's output is orthogonal to K's null vectors. If K is symmetric they are taken from its input
    too, which keeps a symmetric method symmetric.
    """
    r, z = system.ordered(r), out if system.source.order is None else np.empty(out.size)
    both_sides = system.symmetric and system.factors is None and system.lift is None
    if system.modes and (both_sides or transpose):
        r = r.copy()
        system.remove_modes(r)
    factors = system.factors
    if pc.definite and system.lift is None and factors is not None:
        factors = np.abs(factors)  # definite whatever the signs of K, as MINRES needs
    (_transposed if transpose else _plain)(system, pc, factors, r, z)
    if both_sides or not transpose:
        system.remove_modes(z)
    if z is not out:
        out[system.source.order] = z


def _plain(system: System, pc: Preconditioner, factors: Array | None, r: Array, z: Array) -> None:
    if factors is system.factors:
        system.preconditioner(pc.apply)(r, z)
    else:
        pc.apply(r * factors, z)


def _transposed(
    system: System, pc: Preconditioner, factors: Array | None, r: Array, z: Array
) -> None:
    """The steps of `System.preconditioner`, each transposed, in the reverse order."""
    pc.apply(r, z, transpose=True)
    if (lift := system.lift) is not None:
        x, y = lift.parts(z)
        top = lift.H.apply_transpose(x) + lift.A.apply_transpose(y)
        bottom = lift.B.apply_transpose(x) - lift.C.apply_transpose(y)
        fixed = system.fixed
        z[fixed] -= np.concatenate([top, bottom])[fixed] / system.blocks.diagonal[fixed]
    if factors is not None:
        z *= factors
