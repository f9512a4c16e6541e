"""The runtime on PETSc's world. It solves with a real KSP, so PETSc's options mean what they do."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from contextlib import redirect_stderr
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
from petsc4py import PETSc

from saddlekit import files
from saddlekit.cli import petsc_options
from saddlekit.cli.runtime import Monitor, Runtime, System
from saddlekit.cli.status import Status
from saddlekit.errors import InputError, SaddleError
from saddlekit.gallery import Problem
from saddlekit.options import DECLARATIONS
from saddlekit.petsc import KSP
from saddlekit.result import Result

T = TypeVar("T")


class PetscRuntime(Runtime):
    """Distributed Mats and Vecs. Every method is collective."""

    name = "petsc"

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        self._comm = PETSc.COMM_WORLD.tompi4py()
        self.rank, self.ranks = self._comm.rank, self._comm.size

    def matrix(self, file: str) -> Any:
        return files.load_mat(file)

    def vector(self, file: str) -> Any:
        return files.load_vec(file)

    def shape(self, M: Any) -> tuple[int, int]:
        return M.getSize()

    def owned(self, v: Any) -> np.ndarray:
        return v.array_r.copy()

    def row_ids(self, K: Any) -> np.ndarray:
        return np.arange(*K.getOwnershipRange())

    def rows(self, K: Any) -> sp.csr_array:
        starts, columns, values = K.convert("aij", PETSc.Mat()).getValuesCSR()
        return sp.csr_array((values, columns, starts), (starts.size - 1, K.getSize()[1]))

    def look_up(self, values: np.ndarray, ids: np.ndarray) -> np.ndarray:
        source, target = _vec(values), PETSc.Vec().createSeq(ids.size)
        PETSc.Scatter().create(source, _index_set(ids), target, None)(source, target)
        return self.owned(target).astype(values.dtype)

    def product(self, K: Any, values: np.ndarray) -> Any:
        K.mult(_vec(values), b := _vec(values))
        return b

    def from_blocks(self, H: Any, A: Any, C: Any, f: Any, g: Any) -> System:
        """A nest, so that each rank has its share of both x and y."""
        K = PETSc.Mat().createNest([[H, A.transpose(PETSc.Mat())], [A, None if C is None else -C]])
        K.assemble()
        parts = [np.zeros(M.local_size[0]) if v is None else v.array_r for M, v in ((H, f), (A, g))]
        system = self._nested(K, _vec(np.concatenate(parts)))
        system.keywords["multipliers"] = system.numbers >= H.size[0]
        return system

    def from_gallery(self, problem: Problem) -> System:
        return self._nested(*problem.to_petsc())

    def _nested(self, K: Any, b: Any) -> System:
        H, A = K.getNestSubMatrix(0, 0), K.getNestSubMatrix(1, 0)
        return System(K, b, numbers=np.concatenate([self.row_ids(H), H.size[0] + self.row_ids(A)]))

    def solve(self, system: System, guess: Any, monitor: Monitor) -> Result:
        ksp = PETSc.KSP().createPython(plugin := KSP())
        ksp.setOperators(system.K)
        ksp.setTolerances(**{name: o.default for name, o in DECLARATIONS.items() if o.native})
        if (mask := system.keywords.get("multipliers")) is not None:
            system.K.compose("saddle_multipliers", _index_set(self.row_ids(system.K)[mask]))
        z, size = system.b.duplicate(), system.b.norm() or 1.0
        z.zeroEntries()
        if guess is not None:
            z.setArray(guess)
            ksp.setInitialGuessNonzero(True)
        ksp.setMonitor(lambda _, step, norm: monitor(step, norm / size))
        try:
            with redirect_stderr(io.StringIO()):  # the command reports a failure itself
                ksp.setFromOptions()
                plugin = ksp.getPythonContext()
                ksp.solve(system.b, z)
        except PETSc.Error as error:
            if isinstance(error.__cause__, SaddleError | MemoryError):
                raise error.__cause__ from None
            if not (plugin.result or plugin.error):  # else it is -ksp_error_if_not_converged
                cause = str(error).splitlines()[-1].partition("] ")[2]
                raise InputError(f"PETSc refused an option: {cause}") from error
        result, failure = plugin.result, plugin.error
        ksp.destroy()
        if result is None:
            raise InputError(failure)
        return result

    def save(self, file: str, system: System, z: np.ndarray) -> None:
        vec = _vec(z)
        if system.numbers is not None:
            vec.setValues(system.numbers.astype(PETSc.IntType), z)
            vec.assemble()
        files.save_vec(file, vec)

    def gather(self, item: T) -> list[T]:
        return self._comm.allgather(item)

    def on_root(self, task: Callable[[], T]) -> T:
        return self._comm.bcast(files.on_root(task, self._comm))

    def abort(self, message: str, status: Status) -> None:
        if self.ranks > 1:
            print(f"saddlekit: error on rank {self.rank}: {message}", file=sys.stderr, flush=True)
            self._comm.Abort(status)

    def inner_options(self) -> dict[str, str]:
        return petsc_options.inner()

    def unused_options(self) -> set[str]:
        return set.intersection(*self.gather(petsc_options.unused()))


def _vec(values: np.ndarray) -> Any:
    vec = PETSc.Vec().create()
    vec.setSizes((values.size, None))
    vec.setType("standard")
    vec.setArray(values)
    return vec


def _index_set(ids: np.ndarray) -> Any:
    return PETSc.IS().createGeneral(ids.astype(PETSc.IntType))
