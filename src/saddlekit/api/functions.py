"""One call for one answer."""

from dataclasses import replace
from typing import Any

import numpy as np

from saddlekit.api.solver import Solver
from saddlekit.errors import InputError
from saddlekit.linalg.parts import paired
from saddlekit.options import AUTO
from saddlekit.pc.augmented import gamma
from saddlekit.pc.augmented.augmentation import Augmentation
from saddlekit.pc.context import Context
from saddlekit.pc.nodes import Augmented
from saddlekit.result import Estimate, Result


def solve(
    H: Any,
    A: Any,
    f: Any,
    g: Any = None,
    C: Any = None,
    method: str = AUTO,
    rtol: float = 1e-8,
    **keywords: Any,
) -> Result:
    """Solve [H Aᵀ; A −C] [x; y] = [f; g], and verify the answer.

    Parameters
    ----------
    H, A, C : matrices
        numpy arrays, scipy sparse matrices or PETSc Mats, which are not changed. C may be None.
    f, g : vectors
        The right-hand side; None is zero.
    method : {"auto", "schur", "nullspace", "augmented", "direct"}
    rtol : float
        The relative residual to reach, as given and after equilibration.
    **keywords
        Those of `Solver` and of `Solver.solve`.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        If an operand or an option is refused.
    ConvergenceError
        If no answer could be verified.
    """
    return _once({"H": H, "A": A, "C": C}, (f, g), keywords | {"method": method, "rtol": rtol})


def solve_assembled(
    K: Any, b: Any, multipliers: Any = None, *, fields: Any = None, **keywords: Any
) -> Result:
    """Solve K z = b for a saddle-point matrix in any order, with any signs and units.

    Parameters
    ----------
    K : matrix
    b : vector
    multipliers : optional
        The rows of y, as indices or a mask, or the names of their fields. Found if not given.
    fields : dict, optional
        Each field's rows by its name: global indices, a slice, a mask of the owned rows, or an IS.
        Together the fields cover each row once.
    **keywords
        Those of `Solver` and of `Solver.solve`.

    Returns
    -------
    Result

    Raises
    ------
    InputError, ConvergenceError
        As for `solve`.
    """
    return _once({"K": K, "multipliers": multipliers, "fields": fields}, (b,), keywords)


def _once(operands: dict[str, Any], b: tuple[Any, ...], keywords: dict[str, Any]) -> Result:
    of_solve = "guess", "transpose", "adjoint", "monitor"
    extras = {k: keywords.pop(k) for k in of_solve if k in keywords}
    with Solver._prepared(operands, keywords, copy=False, like=b[0]) as solver:
        return solver.solve(*b, **extras)


def estimate_smin(
    H: Any,
    A: Any,
    *,
    form: str = "shifted",
    rtol: float = 0.05,
    max_steps: int = 300,
    **keywords: Any,
) -> Estimate:
    """The smallest nonzero eigenvalue of W A H⁻¹ Aᵀ, from above; W is the identity unless given.

    Parameters
    ----------
    H, A : matrices
        H must be symmetric, or Hermitian; Aᵀ then stands for Aᴴ.
    form : {"shifted", "plain"}
        "plain" runs Lanczos on that matrix. "shifted" runs it through H + γ₀AᵀWA for a large γ₀,
        takes a few steps, and allows a singular H.
    rtol : float
        Lanczos stops when its residual puts an eigenvalue within this share of the estimate.
    max_steps : int
    **keywords
        Those of `Solver`.

    Returns
    -------
    Estimate
    """
    if max_steps < 1 or not 0 <= rtol < 1:
        raise InputError("estimate_smin needs max_steps >= 1 and 0 <= rtol < 1")
    weight = "identity" if keywords.get("W") is None else "user"
    keywords = {"weight": weight, "method": "augmented", "smin_form": form} | keywords
    keywords["conjugate"] = True
    with Solver._prepared({"H": H, "A": A}, keywords) as solver, np.errstate(all="ignore"):
        engine = solver._engine
        embedding = engine.embedding
        if not engine.system.symmetric or (embedding and embedding.form != "Hermitian"):
            raise InputError("estimate_smin needs a symmetric H, or a Hermitian one")
        node = next(engine.sequence.planner.plans()).tree
        if not isinstance(node, Augmented):
            raise InputError("estimate_smin needs the method augmented")
        family = Augmentation(Context(engine.backend, engine.system, engine.options), node)
        found = gamma.estimate(family, rtol, max_steps, accurately=True)
        is_paired = embedding and found.vector is not None
        return replace(found, vector=paired(found.vector)) if is_paired else found
