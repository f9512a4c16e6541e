"""Complex arrays as their real and imaginary parts."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from saddlekit.linalg.rows import Array


def is_complex(item: Any) -> bool:
    """Whether an array or a matrix has a complex type, whatever its values."""
    return getattr(getattr(item, "dtype", None), "kind", None) == "c"


def as_type(values: Array, dtype: Any) -> Array:
    """Contiguous `values` of this type. If it is real, they must be real but for their own type."""
    return np.ascontiguousarray(values if np.dtype(dtype).kind == "c" else values.real, dtype)


def assign(out: Array, values: Array) -> None:
    """``out[:] = values``, likewise."""
    out[:] = values if is_complex(out) else values.real


def interleaved(z: Array) -> Array:
    """The real vector [Re z₀, Im z₀, Re z₁, …], which shares the memory of a complex `z`."""
    return np.ascontiguousarray(z, complex).view(float)


def paired(v: Array) -> Array:
    """The reverse of `interleaved`."""
    return np.ascontiguousarray(v).view(complex)


def times_i(v: Array) -> Array:
    """An interleaved vector, multiplied by i."""
    return interleaved(1j * paired(v))


def real_parts(comm: Any, vectors: Iterable[Array]) -> tuple[Array, ...]:
    """Real vectors that span these: the real and imaginary parts that are not zero."""
    parts = (part for v in vectors for part in ((v.real, v.imag) if is_complex(v) else (v,)))
    return tuple(np.ascontiguousarray(part) for part in parts if comm.any(part))


def apply_to_parts(comm: Any, operator: Callable[..., Any], b: Array, out: Array) -> None:
    """Apply a real linear map to a vector that may be complex."""
    if not is_complex(out):
        operator(b, out)
        return
    for part, target in ((b.real, out.real), (b.imag, out.imag)):
        image = np.zeros(out.shape)
        if comm.any(part):
            operator(np.array(part, float), image)
        target[:] = image
