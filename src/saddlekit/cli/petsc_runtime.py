"""The runtime on PETSc's world. It solves with a real KSP, so PETSc's options work as usual."""

import io
import sys
from collections.abc import Callable
from contextlib import redirect_stderr
from typing import Any

import numpy as np
import scipy.sparse as sp
from mpi4py import MPI
from petsc4py import PETSc

from saddlekit import files
from saddlekit.cli import petsc_options
from saddlekit.cli.runtime import Monitor, Runtime, System
from saddlekit.cli.status import Status
from saddlekit.errors import InputError, SaddleError
from saddlekit.gallery import Problem
from saddlekit.linalg.parts import as_type
from saddlekit.linalg.petsc.bridge import IS_COMPLEX
from saddlekit.linalg.petsc.inner import last_line
from saddlekit.options import DECLARATIONS
from saddlekit.petsc import KSP
from saddlekit.result import Result


class PetscRuntime(Runtime):
    """Distributed Mats and Vecs. Every method is collective."""

    name = "petsc"

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options)
        self._comm = PETSc.COMM_WORLD.tompi4py()
        self.rank, self.ranks = self._comm.rank, self._comm.size

    def matrix(self, file: str, declared: files.Declared) -> Any:
        return files.load_mat(file, declared=declared)

    def vector(self, file: str, declared: files.Declared) -> Any:
        return files.load_vec(file, declared=declared)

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
        return as_type(self.owned(target), values.dtype)

    def product(self, K: Any, values: np.ndarray) -> Any:
        K.mult(_vec(values), b := _vec(values))
        return b

    def from_entries(self, size: int, rows: Any, columns: Any, values: np.ndarray) -> Any:
        K = PETSc.Mat().create()
        K.setSizes(size)
        K.setType("aij")
        K.setUp()
        rows, columns = (ids.astype(PETSc.IntType)[:, None] for ids in (rows, columns))
        K.setValuesRCV(rows, columns, values[:, None])
        K.assemble()
        return K

    def from_blocks(self, H: Any, A: Any, C: Any, f: Any, g: Any) -> System:
        """A nest, so that each rank has its share of both x and y."""
        B = (A.hermitianTranspose if self.conjugates(H, A) else A.transpose)(PETSc.Mat())
        K = PETSc.Mat().createNest([[H, B], [A, None if C is None else -C]])
        K.assemble()
        parts = [np.zeros(M.local_size[0]) if v is None else v.array_r for M, v in ((H, f), (A, g))]
        system = self._nested(K, _vec(np.concatenate(parts)))
        system.keywords["multipliers"] = np.arange(K.local_size[0]) >= H.local_size[0]
        return system

    def is_complex(self, M: Any) -> bool:
        return IS_COMPLEX

    def from_gallery(self, problem: Problem) -> System:
        return self._nested(*problem.to_petsc())

    def _nested(self, K: Any, b: Any) -> System:
        """PETSc numbers a nest rank by rank, whereas the user numbers all of x before y."""
        H, A, corner = (K.getNestSubMatrix(i, j) for i, j in ((0, 0), (1, 0), (1, 1)))
        if self.ranks == 1:
            return System(K, b)
        numbers = np.concatenate([self.row_ids(H), H.size[0] + self.row_ids(A)])
        f, g = map(_vec, np.split(b.array_r, [H.local_size[0]]))
        blocks = {"H": H, "A": A, "f": f, "g": g, "C": -corner if corner else None}
        return System(K, b, numbers=numbers, blocks=blocks)

    def solve(self, system: System, guess: Any, monitor: Monitor) -> Result:
        ksp = PETSc.KSP().createPython(plugin := KSP())
        ksp.setOperators(system.K)
        ksp.setTolerances(**{name: o.default for name, o in DECLARATIONS.items() if o.native})
        if (mask := system.keywords.get("multipliers")) is not None:
            system.K.compose("saddle_multipliers", _index_set(self.row_ids(system.K)[mask]))
        if (fields := system.keywords.get("fields")) is not None:
            rows = self.row_ids(system.K)
            system.K.setDM(_dm({name: _index_set(rows[mask]) for name, mask in fields.items()}))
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
                raise InputError(f"PETSc refused an option: {last_line(error)}") from error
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

    def total(self, counts: np.ndarray) -> np.ndarray:
        self._comm.Allreduce(counts, result := np.empty_like(counts))
        return result

    def total_before(self, counts: np.ndarray) -> np.ndarray:
        self._comm.Scan(counts, result := np.empty_like(counts))
        return result - counts

    def largest(self, value: float) -> float:
        self._comm.Allreduce(MPI.IN_PLACE, result := np.array([value], float), MPI.MAX)
        return float(result[0])

    def on_root[T](self, task: Callable[[], T]) -> T:
        return self._comm.bcast(files.on_root(task, self._comm))

    def abort(self, message: str, status: Status) -> None:
        if self.ranks > 1:
            print(f"saddlekit: error on rank {self.rank}: {message}", file=sys.stderr, flush=True)
            self._comm.Abort(status)

    def inner_options(self) -> dict[str, str]:
        return petsc_options.inner()

    def unused_options(self) -> set[str]:
        mine = petsc_options.unused()
        keys = self.on_root(lambda: sorted(mine))
        users = self.total(np.array([key not in mine for key in keys], int))
        return {key for key, count in zip(keys, users, strict=True) if not count}


def _vec(values: np.ndarray) -> Any:
    vec = PETSc.Vec().create()
    vec.setSizes((values.size, None))
    vec.setType("standard")
    vec.setArray(values)
    return vec


def _dm(fields: dict[str, Any]) -> Any:
    """A DM whose field decomposition is these index sets, which is how PETSc names fields."""
    dm = PETSc.DMShell().create()
    parts = [PETSc.DMShell().create() for _ in fields]  # petsc4py needs one for each
    dm.setCreateFieldDecomposition(lambda _: (list(fields), list(fields.values()), parts))
    return dm


def _index_set(ids: np.ndarray) -> Any:
    return PETSc.IS().createGeneral(ids.astype(PETSc.IntType))
