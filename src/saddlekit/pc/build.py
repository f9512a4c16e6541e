"""From a finished tree to a preconditioner."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from saddlekit.pc.augmented.method import augmented
from saddlekit.pc.context import Context, Preconditioner
from saddlekit.pc.direct import direct
from saddlekit.pc.nodes import Augmented, Direct, Node, NullSpace, Schur, is_cheap
from saddlekit.pc.nullspace.method import nullspace
from saddlekit.pc.schur.method import schur

_BUILDERS: dict[type[Node], Callable[[Context, Any], Preconditioner]] = {
    Schur: schur,
    NullSpace: nullspace,
    Augmented: augmented,
    Direct: direct,
}


def build(context: Context, tree: Node) -> Preconditioner:
    """The preconditioner for the context's system; raises `SetupError` if it cannot be had."""
    return replace(_BUILDERS[type(tree)](context, tree), cheap=is_cheap(tree))
