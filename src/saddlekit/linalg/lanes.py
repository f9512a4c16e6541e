"""Short vectors for kernels: a few consecutive entries of an array, in one SIMD register.

The functions below say in numpy what each operation means. `register` teaches numba to compile them
to LLVM's vector instructions, which suit any processor. numba by itself vectorises only loops.
"""

import math
from functools import cache
from typing import Any

import numpy as np

_LINE = 64  # bytes


def aligned(shape: tuple[int, ...], dtype: Any) -> Any:
    """Zeros that start on a cache line, so that no load of lanes straddles two."""
    room = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _LINE, np.uint8)
    start = -room.ctypes.data % _LINE
    return room[start : start - _LINE].view(dtype).reshape(shape)


def zeros(like: Any, count: int) -> Any:
    """`count` zeros of the type of the array `like`. A count must be a compile-time constant."""
    return np.zeros(count, like.dtype)


def load(array: Any, at: Any, count: int) -> Any:
    """``array[at : at + count]``, all of which must exist."""
    return array[int(at) : int(at) + count].copy()


def store(array: Any, at: Any, lanes: Any) -> None:
    """The reverse of `load`."""
    array[int(at) : int(at) + lanes.size] = lanes


def fma(factor: Any, lanes: Any, addend: Any) -> Any:
    """``factor * lanes + addend``, where `factor` is a scalar or has lanes too."""
    return factor * lanes + addend


def lane(lanes: Any, index: Any) -> Any:
    """``lanes[index]``."""
    return lanes[index]


@cache
def register() -> None:
    """Give numba the types and the code of these functions."""
    from llvmlite import ir
    from numba import types
    from numba.core.cgutils import get_or_insert_function
    from numba.extending import lower_builtin, models, register_model, type_callable

    class Lanes(types.Type):  # type: ignore[misc]
        def __init__(self, dtype: Any, count: int) -> None:
            self.dtype, self.count = dtype, count
            super().__init__(f"Lanes({dtype}, {count})")

    @register_model(Lanes)
    class Model(models.PrimitiveModel):  # type: ignore[misc]
        def __init__(self, manager: Any, kind: Lanes) -> None:
            item = manager.lookup(kind.dtype).get_value_type()
            super().__init__(manager, kind, ir.VectorType(item, kind.count))

    def sized(array: Any, count: Any) -> Lanes | None:
        known = isinstance(count, types.IntegerLiteral)
        return Lanes(array.dtype, count.literal_value) if known else None

    def address(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        at = context.cast(builder, args[1], signature.args[1], types.intp)
        return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())

    def emit_zeros(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(signature.return_type), None)

    def emit_load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(address(context, builder, signature, args, vector), align=4, typ=vector)

    def emit_store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], address(context, builder, signature, args, args[2].type), align=4)
        return context.get_dummy_value()

    def emit_fma(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (factor, lanes, addend), kind = args, signature.return_type
        if not isinstance(signature.args[0], Lanes):
            scalar = context.cast(builder, factor, signature.args[0], kind.dtype)
            factor = ir.Constant(lanes.type, None)
            for k in range(kind.count):
                factor = builder.insert_element(factor, scalar, ir.IntType(32)(k))
        name = f"llvm.fmuladd.v{kind.count}f{kind.dtype.bitwidth}"
        shape = ir.FunctionType(lanes.type, [lanes.type] * 3)
        function = get_or_insert_function(builder.module, shape, name)
        return builder.call(function, [factor, lanes, addend])

    def emit_lane(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(*args)

    table: dict[Any, tuple[Any, Any]] = {
        zeros: (sized, emit_zeros),
        load: (lambda array, at, count: sized(array, count), emit_load),
        store: (lambda array, at, lanes: types.none, emit_store),
        fma: (lambda factor, lanes, addend: lanes, emit_fma),
        lane: (lambda lanes, index: lanes.dtype, emit_lane),
    }
    for function, (typer, emit) in table.items():
        type_callable(function)(lambda _, typer=typer: typer)
        lower_builtin(function, types.VarArg(types.Any))(emit)
