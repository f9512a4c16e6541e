"""The options of each entrant: the peers of recipes.toml, and saddlekit's plugin."""

import tomllib
from collections.abc import Callable
from pathlib import Path

from wide import System

_BOOK = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())

RTOL = 1e-8
PEERS: list[str] = list(_BOOK["recipes"])
USUAL: str = _BOOK["usual"]
PLUGIN = f"-ksp_type python -ksp_python_type saddlekit.petsc.KSP -ksp_rtol {RTOL}"
MULTIGRID = {"method": "schur", "h_solver": "amg"}  # a plan that calls compiled kernels


def is_ours(entrant: str) -> bool:
    """Say whether an entrant is saddlekit, whose name may be followed by options."""
    return entrant.startswith("saddlekit")


def flags(keywords: dict[str, object]) -> str:
    """Spell saddlekit's keywords as PETSc options."""
    return "".join(f" -saddle_{key} {value}" for key, value in keywords.items())


def options(entrant: str, ranks: int, penalty: Callable[[], float]) -> str:
    """Return an entrant's PETSc options, with the placeholders filled in."""
    if is_ours(entrant):
        return PLUGIN + entrant.removeprefix("saddlekit")
    cholesky = "cholmod" if ranks == 1 else "mumps"
    template = _BOOK["recipes"][entrant]
    nu = penalty() if "{nu}" in template else None
    recipe = template.format(**_BOOK["fragments"], cholesky=cholesky, nu=nu)
    return " ".join([_BOOK["common"], *recipe.split()])


def needs_mass(entrant: str) -> bool:
    """Say whether an entrant takes the pressure mass matrix."""
    return entrant.startswith("mass-")


def splits_again(entrant: str) -> bool:
    """Say whether an entrant splits field 0 into its two parts."""
    return entrant.startswith("fields-")


def applies(entrant: str, system: System) -> bool:
    """Say whether a system has all that an entrant needs."""
    if needs_mass(entrant) and system.mass is None:
        return False
    if splits_again(entrant) and len(system.primal) != 2:
        return False
    return system.symmetric or "cholesky" not in _BOOK["recipes"].get(entrant, "").split()
