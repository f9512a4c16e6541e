"""The strategies, one file each. To add one, write its file and list it here.

They are asked only about systems that are not small, and whose H has a positive diagonal unless
the strategy sets `TAKES_SINGULAR_H`.
`factorisation` suits every system, and the planner asks it apart.
"""

from importlib import import_module

from saddlekit.planning.candidate import Strategy

_NAMES = [
    "unreduced",
    "corner",
    "elliptic",
    "bubbles",
    "interface",
    "incidence",
    "cholesky",
    "control",
    "gauge",
    "diagonal",
    "measured",
    "projected",
    "general",
]
STRATEGIES: list[Strategy] = [import_module(f"{__name__}.{name}") for name in _NAMES]
