"""The engine that the interfaces use, which takes complex systems and vectors too."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from saddlekit.errors import ConvergenceError, InputError
from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.parts import (
    apply_to_parts,
    interleaved,
    is_complex,
    paired,
    real_parts,
    times_i,
)
from saddlekit.result import Result
from saddlekit.solver.by_parts import solve_by_parts
from saddlekit.solver.consistency import Contradiction
from saddlekit.solver.engine import Engine
from saddlekit.solver.iteration import HeadStart, Monitor
from saddlekit.system.arrange import with_found_split
from saddlekit.system.complex import embedded
from saddlekit.system.embedding import Embedding
from saddlekit.system.modes import orthonormal
from saddlekit.system.source import Source, check_load_and_guess

_LINEAR = 1e-10  # the mismatch within which a preconditioner commutes with i


class ComplexEngine(Engine):
    """A complex K is solved in its real form, which is then the `system`. Transposes are plain."""

    _linearity: tuple[object, bool] = None, False  # of the set-up with this key

    @property
    def embedding(self) -> Embedding | None:
        """How `system` stands for the caller's K, if that is complex."""
        return self.system.source.embedding

    @property
    def layout(self) -> Layout:
        """How the caller's rows are shared out."""
        return self.embedding.layout if self.embedding else self.system.layout

    def load(self, source: Source, keep: bool = False) -> None:
        started = time.perf_counter()
        source = self._real(source)
        self._unbilled += time.perf_counter() - started
        super().load(source, keep)

    def solve(
        self,
        b: Array,
        guess: Array | None = None,
        monitor: Monitor | None = None,
        reread: Callable[[], Source] | None = None,
        start: HeadStart | None = None,
    ) -> Result:
        embedding = self.embedding
        again = reread and (lambda: self._real(reread(), embedding))
        if not (embedding or is_complex(b) or is_complex(guess)):
            return super().solve(b, guess, monitor, again, start)
        check_load_and_guess(b, guess, self.layout)  # while the rows have the caller's numbers

        def solve(b: Array, guess: Array | None, monitor: Monitor | None) -> Result:
            try:
                return Engine.solve(self, b, guess, monitor, again)
            except ConvergenceError as error:
                return error.result

        if embedding:
            back = embedding.complex_solution
            told = monitor and (lambda k, norm, z: monitor(k, norm, lambda: back(z())))
            first = None if guess is None else embedding.real_solution(guess)
            result = self._complex(solve(embedding.real_rhs(b), first, told), embedding)
        else:
            result = solve_by_parts(solve, self.system, self.options.rtol, b, guess, monitor)
        if not result.converged:
            raise ConvergenceError(result)
        return result

    def contradiction(self, b: Array, search: bool = False) -> Contradiction | None:
        if self.embedding:
            return super().contradiction(self.embedding.real_rhs(b), search)
        if not is_complex(b):
            return super().contradiction(b, search)
        comm = self.system.comm
        least = self.options.rtol * comm.norm(interleaved(b))
        parts = [part for part in real_parts(comm, [b]) if comm.norm(part) > least]
        return next(filter(None, map(partial(super().contradiction, search=search), parts)), None)

    def precondition(self, r: Array, out: Array, transpose: bool = False) -> None:
        apply = partial(super().precondition, transpose=transpose)
        if not (self.embedding and is_complex(out)):  # the engine's own vectors are real
            apply_to_parts(self.system.comm, apply, r, out)
            return
        embedding = self.embedding.transposed() if transpose else self.embedding
        b = embedding.real_rhs(r)
        apply(b, z := np.empty(b.size))
        if not self._commutes_with_i():  # a complex Krylov method needs that of it
            apply(times_i(b), other := np.empty(b.size))
            z = (z - times_i(other)) / 2
        out[:] = embedding.complex_solution(z)

    def _real(self, source: Source, embedding: Embedding | None = None) -> Source:
        if source.is_complex or embedding:
            with np.errstate(all="ignore"):
                triangular = self.options.triangular
                source = embedded(with_found_split(source, triangular), triangular, embedding)
            assert source.embedding is not None
            if self.options.correction != "none" and source.embedding.form != "Hermitian":
                raise InputError("the option correction needs a K that is real or Hermitian")
        elif any(map(is_complex, source.nullspace + source.transpose_nullspace)):
            right, left = (
                real_parts(source.blocks.comm, vectors)
                for vectors in (source.nullspace, source.transpose_nullspace)
            )
            source = replace(source, nullspace=right, transpose_nullspace=left)
        return source

    def _commutes_with_i(self) -> bool:
        """Whether the set-up treats real and imaginary parts alike, as most do."""
        system, key = self.system, self.set_up().progress
        if self._linearity[0] is not key:
            u, images = system.blocks.noise(22) / system.weights, np.empty((2, system.blocks.size))
            for v, image in zip((u, times_i(u)), images, strict=True):
                super().precondition(system.restored(v), image)
            size = lambda v: system.comm.norm(system.ordered(v) / system.scaling.right)
            self._linearity = key, size(images[1] - times_i(images[0])) <= _LINEAR * size(images[0])
        return self._linearity[1]

    def _complex(self, result: Result, embedding: Embedding) -> Result:
        """The result of the real form, with the caller's vectors."""
        system, pairs = self.system, list[Array]()
        z = embedding.complex_solution(result.z)
        x, y = map(paired, system.blocks.parts(system.ordered(interleaved(z))))
        for mode in result.null_modes:
            for new in orthonormal(system.comm, [mode], against=pairs):
                pairs += [new, times_i(new)]
        removed = None if result.removed is None else embedding.complex_rhs(result.removed)
        modes = list(map(embedding.complex_solution, pairs[::2]))
        return replace(result, x=x, y=y, z=z, removed=removed, null_modes=modes)
