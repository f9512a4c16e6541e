"""Where a command runs: on scipy in one process, or through a subclass on PETSc's world."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

import saddlekit
from saddlekit import files
from saddlekit.api.solver import reader_for
from saddlekit.cli.status import Status
from saddlekit.errors import ConvergenceError
from saddlekit.gallery import Problem
from saddlekit.linalg.parts import is_complex
from saddlekit.result import Result

Monitor = Callable[[int, float], None]


@dataclass
class System:
    """K z = b in a runtime's own types.

    `keywords` tell the solver what else is known. If K's rows are in another order than the
    user's, `numbers` holds the user's number for each row that this rank owns. `blocks` holds the
    arguments H, A, f, g and C of `saddlekit.diagnose`, if K was made of them.
    """

    K: Any
    b: Any = None
    keywords: dict[str, Any] = field(default_factory=dict)
    numbers: np.ndarray | None = None
    blocks: dict[str, Any] | None = None
    name: str = ""
    test_load: bool = False


class Runtime:
    """scipy's matrices and numpy's vectors. `options` are those that the user has set."""

    name, rank, ranks = "scipy", 0, 1

    def __init__(self, options: dict[str, Any]) -> None:
        self.options = options

    def matrix(self, file: str, declared: files.Declared) -> Any:
        """The matrix in a file."""
        return files.read_matrix(file, declared)

    def vector(self, file: str, declared: files.Declared) -> Any:
        """The vector in a file."""
        return files.read_vector(file, declared)

    def shape(self, M: Any) -> tuple[int, int]:
        """A matrix's global shape."""
        return M.shape

    def owned(self, v: Any) -> np.ndarray:
        """This rank's entries of a vector."""
        return v

    def row_ids(self, K: Any) -> np.ndarray:
        """The rows that this rank owns."""
        return np.arange(K.shape[0])

    def rows(self, K: Any) -> sp.csr_array:
        """This rank's rows of K, with global columns."""
        return K

    def look_up(self, values: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """The entries `ids` of the vector of which this rank owns `values`."""
        return values[ids]

    def product(self, K: Any, values: np.ndarray) -> Any:
        """K times the vector of which this rank owns `values`."""
        return K @ values

    def from_entries(self, size: int, rows: Any, columns: Any, values: np.ndarray) -> Any:
        """The square matrix with these entries, of which each rank may give any."""
        return sp.csr_array((values, (rows, columns)), shape=(size, size))

    def from_blocks(self, H: Any, A: Any, C: Any, f: Any, g: Any) -> System:
        """The system with these blocks, of which C, f and g may be None."""
        (m, n), B = A.shape, A.T.conj() if self.conjugates(H, A) else A.T
        K = sp.block_array([[H, B], [A, None if C is None else -C]], format="csr")
        b = np.concatenate([np.zeros(n) if f is None else f, np.zeros(m) if g is None else g])
        return System(K, b, {"multipliers": np.arange(n + m) >= n})

    def conjugates(self, H: Any, A: Any) -> bool:
        """Whether Aᴴ stands above A, by the rule of `saddlekit.solve`."""
        if not self.is_complex(A):
            return False
        reader = reader_for(H, copy=False)
        reader.conjugate = self.options.get("conjugate", reader.conjugate)
        reader.blocks({"H": H, "A": A})
        return reader.conjugate is True

    def is_complex(self, M: Any) -> bool:
        """Whether a matrix has a complex type."""
        return is_complex(M)

    def from_gallery(self, problem: Problem) -> System:
        """The system of a gallery problem, with its block size and near-null space."""
        system = self.from_blocks(problem.H, problem.A, problem.C, problem.f, problem.g)
        system.keywords |= {
            name: getattr(problem, name) for name in ("block_size", "near_nullspace")
        }
        return system

    def solve(self, system: System, guess: Any, monitor: Monitor) -> Result:
        """The result, whether it is verified or not."""
        keywords = system.keywords | self.options | {"guess": guess, "monitor": monitor}
        try:
            return saddlekit.solve_assembled(system.K, system.b, **keywords)
        except ConvergenceError as error:
            return error.result

    def save(self, file: str, system: System, z: np.ndarray) -> None:
        """Write the vector of which this rank owns `z`, in the user's order."""
        files.write_vector(file, z)

    def total(self, counts: np.ndarray) -> np.ndarray:
        """The sum of all ranks' arrays."""
        return counts

    def total_before(self, counts: np.ndarray) -> np.ndarray:
        """The sum of the arrays of the ranks before this one."""
        return np.zeros_like(counts)

    def largest(self, value: float) -> float:
        """The largest of all ranks' values."""
        return value

    def on_root[T](self, task: Callable[[], T]) -> T:
        """Run a task on rank 0; every rank gets its result or its InputError."""
        return task()

    def abort(self, message: str, status: Status) -> None:
        """End the other ranks, which would wait for this one for ever."""

    def inner_options(self) -> dict[str, str]:
        """The PETSc options that the user gave to the inner solvers."""
        return {}

    def unused_options(self) -> set[str]:
        """The PETSc options that nothing has read."""
        return set()
