"""The caller's vectors and objective, in terms of this rank's arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from saddlekit.api.arrays import real_array
from saddlekit.api.operands import Reader
from saddlekit.errors import InputError
from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.matrix import Matrix
from saddlekit.optimize.differences import Differences
from saddlekit.optimize.quadratic import Curvature


class Space:
    """Passes vectors to the caller's functions, and reads what they return."""

    def __init__(self, reader: Reader, x0: Any) -> None:
        self.reader, self.comm = reader, reader.comm
        self.layout = self.layout_of(x0, "x0")
        if not self.layout.total:
            raise InputError("x0 is empty")
        self.x0 = reader.vector(x0, self.layout, "x0")
        self.differences = Differences(self.comm, self.x0.size)

    def layout_of(self, values: Any, name: str) -> Layout:
        """The layout of one of the caller's vectors."""
        with self.comm.together():
            size = self.reader.array(values, name).size
        return Layout(self.comm, size)

    def lend(self, x: Array) -> Any:
        """A copy of the caller's kind, which they are free to change."""
        self.reader.backend.release()  # in parallel, PETSc frees dropped Vecs only when asked
        return self.reader.wrap(x.copy())

    def vector(self, values: Any, layout: Layout, name: str) -> Array:
        """A copy of a returned vector, which need not be finite."""
        with self.comm.together():
            array = self.reader.array(values, name)
            if array.size != layout.size:
                raise InputError(f"{name} has {array.size} entries; {layout.size} are needed")
        return array.astype(float).ravel()

    def curvature(self, B: Any, name: str) -> Curvature:
        """A returned Hessian, with entries or without."""
        x = self.layout
        if not self.reader.is_matrix_free(B):
            return Curvature(self.reader.matrix(B, name, x, x))
        operator = self.reader.operator(B, x, name)[0]

        def product(v: Array) -> Array:
            out = np.empty(v.size)
            operator(v, out)
            return out

        return self.products(product)

    def products(self, *products: Callable[[Array], Array]) -> Curvature:
        """The sum of these matrix-free terms."""
        return Curvature(Matrix.zeros(self.layout, self.layout), products)

    def derivative(self, gradient: Callable[[Array], Array], x: Array, rough: bool) -> Curvature:
        """A Hessian by differences of a gradient, which is `rough` if it comes from differences."""
        return self.products(partial(self.differences.directional, gradient, x, rough))

    def is_missing(self, jac: Any, name: str) -> bool:
        """Whether a first derivative is left to differences."""
        if callable(jac):
            return False
        if not (jac is None or jac is False or str(jac) in ("2-point", "3-point", "cs")):
            raise InputError(f"{name} is {jac!r}, and should be a function")
        if self.comm.size > 1:
            raise InputError(f"on several ranks {name} must be given")
        return True


class Objective:
    """f and its derivatives, with counts of their evaluations."""

    def __init__(
        self, space: Space, fun: Any, args: tuple[Any, ...], jac: Any, hess: Any, hessp: Any
    ) -> None:
        if not callable(fun):
            raise InputError(f"fun is {type(fun).__name__}, and should be a function")
        self.space, self._args = space, args
        self._fun, self._jac, self._hess, self._hessp = fun, jac, hess, hessp
        self.rough = jac is not True and space.is_missing(jac, "jac")
        self.nfev = self.njev = self.nhev = 0
        self._last: tuple[Any, Any] = None, None  # with jac=True: an x, and its gradient

    def value(self, x: Array) -> float:
        """f(x), the same on every rank."""
        self.nfev += 1
        comm, value = self.space.comm, self._fun(self.space.lend(x), *self._args)
        with comm.together():
            if self._jac is True:
                if not isinstance(value, tuple | list) or len(value) != 2:
                    raise InputError("with jac=True, fun must return the value and the gradient")
                value, self._last = value[0], (x, value[1])
            if isinstance(value, tuple) or (value := real_array(value, "fun(x)")).size != 1:
                raise InputError("fun must return one number, unless jac=True")
        return float(comm.broadcast(value.astype(float).ravel())[0])

    def gradient(self, x: Array) -> Array:
        """∇f(x)."""
        self.njev += 1
        space = self.space
        if self.rough:
            row = space.differences.jacobian(lambda u: np.array([self.value(u)]), x)
            return row.toarray()[0]
        if self._jac is not True:
            return space.vector(self._jac(space.lend(x), *self._args), space.layout, "jac(x)")
        if self._last[0] is not x:
            self.value(x)
        return space.vector(self._last[1], space.layout, "the gradient from fun")

    def hessian(self, x: Array) -> Curvature:
        """∇²f(x)."""
        space = self.space
        if callable(self._hess):
            self.nhev += 1
            return space.curvature(self._hess(space.lend(x), *self._args), "hess(x)")
        if self._hessp is None:
            return space.derivative(self.gradient, x, self.rough)

        def product(v: Array) -> Array:
            self.nhev += 1
            image = self._hessp(space.lend(x), space.lend(v), *self._args)
            return space.reader.vector(image, space.layout, "hessp(x, p)")

        return space.products(product)
