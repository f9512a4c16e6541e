"""The range-space method: eliminate x, and solve with something like S = A H⁻¹ B + C."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlekit.errors import SetupError
from saddlekit.linalg.failures import SingularError
from saddlekit.pc.block import BlockInverse
from saddlekit.pc.context import Context, Preconditioner
from saddlekit.pc.inner import definite_solver
from saddlekit.pc.nodes import Direct, Schur
from saddlekit.pc.schur.approximations import APPROXIMATIONS
from saddlekit.pc.schur.condensation import condensed
from saddlekit.pc.schur.control import control
from saddlekit.pc.schur.gauge import gauge

_SINGULAR = "schur needs an invertible H, and H is singular{}; use augmented or nullspace"
_LARGEST_SOLUTION = 1e12  # of the scaled H for a right-hand side of size 1, if H is regular


def schur(context: Context, node: Schur) -> Preconditioner:
    """A block factorisation, with an inner solver for H and an approximation of S."""
    system, blocks = context.system, context.system.blocks
    if node.schur == "control" and blocks.m:
        return control(context, node)
    if node.schur == "gauge" and blocks.m:
        return gauge(context, node)
    if node.schur == "condensed":
        return condensed(context)
    h_inverse = _leading_inverse(context, node)
    s_inverse = APPROXIMATIONS[node.schur](context, node, h_inverse) if blocks.m else h_inverse
    h_product = None if system.hints.H else getattr(h_inverse, "product", None)
    inverse = BlockInverse(node.fact_type, blocks, h_inverse, s_inverse, h_product)
    diagonal = blocks.H.nnz <= blocks.n
    exact_h = diagonal or isinstance(node.h, Direct)
    exact_s = node.schur in ("explicit", "exact") or (
        diagonal and node.schur == "selfp" and isinstance(node.s, Direct)
    )
    return Preconditioner(
        inverse,
        product=inverse.product,
        exact=node.fact_type == "full" and exact_h and exact_s,
        definite=node.fact_type == "diag",
    )


def _leading_inverse(context: Context, node: Schur) -> Any:
    """The inner solver for H, which must be regular."""
    system, hints = context.system, context.system.hints
    comm, H, h = system.comm, hints.H or system.blocks.H, node.h
    if comm.any(H.lengths == 0):
        rows = np.concatenate([H.lengths == 0, np.zeros(system.blocks.C.rows.size)])
        raise SetupError(_SINGULAR.format(f" (nothing in {system.name_rows(rows)[1]})"))
    if isinstance(h, Direct):
        h = replace(h, regularise=False)  # a shift would hide that H is singular
    try:
        inverse = definite_solver(context, "h", h, H, hints.structure, symmetric=system.h_symmetric)
    except SingularError as error:
        raise SetupError(_SINGULAR.format("")) from error
    if isinstance(h, Direct):  # rounding hides a zero pivot, but not the size of the solution
        root, solution = np.sqrt(system.h_diagonal), np.empty(H.rows.size)
        inverse(root * H.rows.noise(4), solution)
        if not comm.norm(root * solution) < _LARGEST_SOLUTION * H.rows.total**0.5:
            raise SetupError(_SINGULAR.format(" to working precision"))
    if getattr(inverse, "singular", False):
        raise SetupError(_SINGULAR.format(" on its coarsest multigrid level"))
    return inverse
