"""Compiling kernels with numba on first use, and keeping them in its disk cache.

A kernel's annotations give its argument types. They are resolved for the index and scalar types of
the matrix at hand. The first call loads every kernel for those types, so that no later solve stops
to load one. A lock file lets one process of a job compile while the others wait for the cache; it
involves no communication, so ranks may reach it in any order, or not at all.
"""

import inspect
import os
import platform
import sys
import threading
import zlib
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from saddlekit.linalg import lanes

# The annotations that kernels use. Arrays are contiguous vectors, and read-only unless "Out".
Indices = NDArray[Any]  # unsigned, and as wide as the matrix's indices
IndicesOut = NDArray[Any]
Scalars = NDArray[Any]  # of the matrix's scalar type
ScalarsOut = NDArray[Any]
Compact = NDArray[Any]  # unsigned 32-bit indices, whatever the matrix's are
CompactOut = NDArray[Any]
Work = NDArray[Any]  # of the precision that the kernel was declared with
WorkOut = NDArray[Any]
Scalar = Any  # one entry of such an array
Csr = tuple[Indices, Indices, Scalars]  # row pointers, columns and values

_KERNELS: list[Kernel] = []
_LOADING = threading.Lock()


class Kernel:
    """A function that is compiled when it is first needed.

    To be called directly, it must take a `Csr` first; otherwise use `compiled_for`.

    Parameters
    ----------
    function
        Plain Python that numba can compile.
    work
        The type of its `Work` arrays, if that is not the matrix's scalar type.
    real
        Whether it is defined for real matrices only.
    """

    def __init__(self, function: Callable[..., Any], work: Any = None, real: bool = False) -> None:
        self.function, self.work, self.real = function, work, real
        self._compiled: dict[tuple[int, Any], Callable[..., Any]] = {}
        _KERNELS.append(self)

    def __call__(self, rows: Csr, *args: Any) -> Any:
        return self.compiled_for(rows)(rows, *args)

    def compiled_for(self, rows: Csr) -> Callable[..., Any]:
        """The compiled function for a matrix with the index and scalar types of `rows`."""
        types = rows[0].itemsize, rows[2].dtype
        if types not in self._compiled:
            _load_all(types)
        return self._compiled[types]

    def _signature(self, index_bytes: int, scalar: Any) -> tuple[Any, ...]:
        import numba

        dtypes = {"Indices": f"u{index_bytes}", "Compact": "u4", "Scalars": scalar}
        dtypes["Work"] = self.work or scalar
        types = {"int": numba.int64, "bool": numba.boolean}
        for name, dtype in dtypes.items():
            item = numba.from_dtype(np.dtype(dtype))
            types[name] = numba.types.Array(item, 1, "C", readonly=True)
            types[f"{name}Out"] = numba.types.Array(item, 1, "C")
        types["Scalar"] = types["Work"].dtype
        types["Csr"] = numba.types.Tuple([types["Indices"], types["Indices"], types["Scalars"]])
        parameters = inspect.signature(self.function, annotation_format=Format.STRING).parameters
        return tuple(types[parameter.annotation] for parameter in parameters.values())

    def _load(self, types: tuple[int, Any]) -> None:
        import numba

        if numba.config.DISABLE_JIT:  # hashes wrap round, on which numpy's integers would warn
            self._compiled[types] = np.errstate(all="ignore")(self.function)
            return
        lanes.register()
        signature = self._signature(*types)
        try:
            compiled = _from_cache(self.function, signature)
        except OSError, RuntimeError:  # there is nowhere to write
            compiled = numba.njit(self.function)
            compiled.compile(signature)
        compiled.disable_compile()
        self._compiled[types] = compiled


def _from_cache(function: Callable[..., Any], signature: tuple[Any, ...]) -> Any:
    import numba

    compiled = numba.njit(function, cache=True)
    try:
        compiled.compile(signature)
    except Exception:  # noqa: BLE001 - unpickling a damaged file can raise anything
        compiled.recompile()  # empties this function's cache
        compiled.compile(signature)
    return compiled


def _load_all(types: tuple[int, Any]) -> None:
    with _LOADING:
        wanted = [k for k in _KERNELS if not (k.real and types[1].kind == "c")]
        with _one_process_compiles(wanted, types):
            for kernel in wanted:
                if types not in kernel._compiled:
                    kernel._load(types)


@contextmanager
def _one_process_compiles(kernels: list[Kernel], types: tuple[int, Any]) -> Iterator[None]:
    """Hold a lock on the cache, unless a stamp in it says that these kernels are there already."""
    with ExitStack() as stack:
        stamp = None
        with suppress(OSError, ImportError, RuntimeError, AttributeError):  # no cache or no locks
            import fcntl

            stamp = _stamp(kernels, types)
            if not stamp.exists():
                lock = stack.enter_context(stamp.with_name("kernels.lock").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX)
            if stamp.exists():
                stack.close()  # any number of processes may read the cache at once
                stamp = None
        yield
        if stamp is not None:
            with suppress(OSError):
                stamp.touch()


def _stamp(kernels: list[Kernel], types: tuple[int, Any]) -> Path:
    """A file in the cache whose name changes with whatever makes numba compile again."""
    import llvmlite.binding
    import numba

    sources = sorted({inspect.getfile(kernel.function) for kernel in kernels})
    versions = sys.version, numba.__version__, platform.machine()
    key = types, versions, llvmlite.binding.get_host_cpu_name(), [*map(os.path.getmtime, sources)]
    folder = numba.njit(kernels[0].function, cache=True).stats.cache_path
    return Path(folder, f"kernels-{zlib.crc32(repr(key).encode()):08x}.stamp")
