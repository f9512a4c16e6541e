"""Interior-point steps with slacks and bound multipliers, against refined sparse LU."""

import numpy as np
import pytest
from scipy.sparse.linalg import splu

from support.programs import FORMS, unreduced
from support.routes import BACKENDS, ROUTES, run


def reference(K, b):
    lu, z = splu(K.tocsc()), np.zeros(b.size)
    for _ in range(4):
        z += lu.solve((b - K.astype(np.longdouble) @ z).astype(float))
    return z


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", BACKENDS)
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mu", [1e-1, 1e-9])
def test_each_form_is_condensed_to_a_symmetric_system(route, form, mu):
    K, b = unreduced(form, mu, size=450)
    z, result, *_ = run(route, K, b, rtol=1e-11, schur="condensed")
    assert np.linalg.norm(z - reference(K, b)) < 1e-6 * np.linalg.norm(z)
    inner = next(choice for choice in result.choices if choice.name == "condensed system").value
    assert "n = 300, m = 150" in inner and "form: symmetric" in inner


@pytest.mark.parallel([1, 2])
@pytest.mark.parametrize("route", ROUTES)
def test_auto_finds_the_multipliers_of_bounds(route):
    K, b = unreduced("3x3", 1e-4, size=2100)
    z, result, *_ = run(route, K, b)
    assert np.linalg.norm(z - reference(K, b)) < 1e-5 * np.linalg.norm(z)
    assert route == "pc" or (result.options["schur"], result.abandoned) == ("condensed", [])
