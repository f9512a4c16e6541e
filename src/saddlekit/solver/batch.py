"""A head start for several right-hand sides, which share each pass over the matrices.

The columns of a batch are interleaved, so one matrix entry serves them all in one SIMD instruction.
GMRES takes the batch for one long vector (Jbilou, Messaoudi and Sadok, Appl. Numer. Math. 31,
1999). Nothing is verified here: each column then goes through an ordinary solve, from its z.
"""

import math

import numpy as np

from saddlekit.linalg.comm import Array
from saddlekit.linalg.compact import SINGLE
from saddlekit.linalg.gmres import SingleGMRES
from saddlekit.linalg.kernels import BATCH
from saddlekit.linalg.seam import Krylov
from saddlekit.pc.nodes import takes_batches
from saddlekit.solver.convergence import ConvergenceTest
from saddlekit.solver.correction import krylov_weights, single_operators
from saddlekit.solver.fallback import Active, FallbackSequence
from saddlekit.solver.iteration import HeadStart
from saddlekit.system.system import System

FEWEST = 4  # columns that are worth a batch, the rest of which is filled with zeros
_PATIENCE = 10, 2  # steps, and more for each that one right-hand side took
_BELOW = 0.3  # the aim as a share of rtol, so that few columns need steps of their own
_MEGABYTES_PER_ROW = 2e-6 * (Krylov.restart + 1) * BATCH * SINGLE.itemsize  # the longest basis


def suits_batches(sequence: FallbackSequence) -> bool:
    """Whether the active plan has solved one right-hand side already, and takes a batch."""
    system, active = sequence.system, sequence.set_up()
    if active.fresh_steps is None or active.outer != "fgmres" or system.source.operator:
        return False
    if system.comm.any(system.empty.size) or not takes_batches(active.plan.tree):
        return False
    if active.factorises:
        return True
    fits = not system.comm.any(_MEGABYTES_PER_ROW * system.blocks.size > sequence.probes.memory)
    return fits and not sequence.probes.has_long_rows


def head_starts(sequence: FallbackSequence, tests: list[ConvergenceTest]) -> list[HeadStart]:
    """For up to `BATCH` right-hand sides, rounds of refinement while all of them gain."""
    system, active, options = sequence.system, sequence.set_up(), tests[0].options
    comm, factors = system.comm, 1.0 if system.factors is None else system.factors
    sizes = [test.scaled_size or 1 for test in tests]
    # In the standard form, without the fixed rows, and with each column equilibrated to size 1.
    b = _interleaved([factors * test.lifted / (test.scaled_size or 1) for test in tests])
    weights = [krylov_weights(test) * (test.scaled_size or 1) / np.abs(factors) for test in tests]
    weights_of_batch = _interleaved(weights, filler=system.scaling.left)
    correct = _Correction(active, system, weights_of_batch)

    z, r, steps, gains = np.zeros_like(b), b, 0, []
    first = residual = comm.norm((weights_of_batch * r).ravel())
    most = min(options.max_it, _PATIENCE[0] + _PATIENCE[1] * (active.fresh_steps or 0))
    while residual > (aim := _BELOW * options.rtol * len(tests) ** 0.5) and steps < most:
        dz, taken = correct(r, aim / residual, most - steps)
        dz += z
        r = b - system.blocks.apply(dz)
        gains.append(comm.norm((weights_of_batch * r).ravel()) / residual)
        steps += taken
        if not gains[-1] < 0.5:
            break
        z, residual = dz, gains[-1] * residual

    pace = steps / max(math.log(first / residual), 1) if residual else 0.0
    starts = []
    for test, size, column in zip(tests, sizes, z.T, strict=False):
        system.remove_modes(guess := test.origin + size * column)
        starts.append(HeadStart(guess, steps, pace, gains[0] if gains else math.inf))
    return starts


class _Correction:
    """One round for a batch of residuals: by the factors, or by GMRES in single precision."""

    def __init__(self, active: Active, system: System, weights: Array) -> None:
        self._active, self._weights = active, weights
        if not active.factorises:
            terms = weights / (system.scaling.left * system.scaling.right)[:, None]
            self._gmres = SingleGMRES(system.comm, terms.ravel())
            self._operators = single_operators(active, system, weights)

    def __call__(self, r: Array, rtol: float, max_it: int) -> tuple[Array, int]:
        if self._active.factorises:
            self._active.pc.apply(r, dz := np.empty_like(r))
            return dz, 1
        how, b = Krylov("fgmres", rtol, max_it), (self._weights * r).ravel()
        dz, steps = self._gmres.solve(how, *self._operators, b, None)
        return dz.reshape(r.shape), steps


def _interleaved(columns: list[Array], filler: Array | None = None) -> Array:
    filler = np.zeros_like(columns[0]) if filler is None else filler
    return np.array(columns + [filler] * (BATCH - len(columns))).T.copy()
