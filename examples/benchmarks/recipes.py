"""The options of each entrant: the peers of recipes.toml, and saddlekit's plugin."""

import tomllib
from pathlib import Path

_BOOK = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())

RTOL = 1e-8
PEERS: list[str] = list(_BOOK["recipes"])
USUAL: str = _BOOK["usual"]
PLUGIN = f"-ksp_type python -ksp_python_type saddlekit.petsc.KSP -ksp_rtol {RTOL}"


def options(entrant: str, ranks: int, nu: float) -> str:
    """Return an entrant's PETSc options, with the placeholders filled in."""
    if entrant == "saddlekit":
        return PLUGIN
    cholesky = "cholmod" if ranks == 1 else "mumps"
    recipe = _BOOK["recipes"][entrant].format(**_BOOK["fragments"], cholesky=cholesky, nu=nu)
    return " ".join([_BOOK["common"], *recipe.split()])


def needs_mass(entrant: str) -> bool:
    """Say whether an entrant takes the pressure mass matrix."""
    return entrant.startswith("mass-")
