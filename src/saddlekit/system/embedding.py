"""How the vectors of a complex system are those of its real form."""

from typing import Literal, NamedTuple

from saddlekit.linalg.comm import Array, Layout
from saddlekit.linalg.parts import interleaved, paired

Form = Literal["Hermitian", "complex symmetric", "complex, general"]


class Embedding(NamedTuple):
    """The real system is the real form of diag(left) K diag(right), in the caller's order.

    `left` and `right` have modulus 1, so they change no norm. If `conjugate`, K, b and z are
    conjugated first; the transpose of a real form then solves with Kᵀ, and not with Kᴴ.
    """

    form: Form
    layout: Layout  # of the complex rows
    left: Array
    right: Array
    weight: complex  # unless it is 0, H's inner solver is built on Re(weight · the turned H)
    conjugate: bool = False

    def transposed(self) -> Embedding:
        """That of Kᵀ."""
        left, right = self.right.conj(), self.left.conj()
        weight = self.weight.conjugate()
        return Embedding(self.form, self.layout, left, right, weight, not self.conjugate)

    def real_rhs(self, b: Array) -> Array:
        return interleaved(self.left * self.conjugated(b))

    def complex_rhs(self, v: Array) -> Array:
        return self.conjugated(self.left.conj() * paired(v))

    def real_solution(self, z: Array) -> Array:
        return interleaved(self.right.conj() * self.conjugated(z))

    def complex_solution(self, v: Array) -> Array:
        return self.conjugated(self.right * paired(v))

    def conjugated(self, values: Array) -> Array:
        """`values`, or their conjugates if this embedding takes those."""
        return values.conj() if self.conjugate else values
