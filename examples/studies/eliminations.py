"""Schur against null space against direct: which condition number does each inherit?"""

from typing import Any

import numpy as np
import scipy.linalg
from presenting import panels, save, table
from rational import exact_solution, x_error

import saddlekit
from saddlekit.gallery import Problem, model

ROUTES: dict[str, dict[str, Any]] = {
    "Schur": {"schur": "explicit", "fact_type": "full"},
    "null space, orthonormal": {"basis": "orthonormal"},
    "null space, reduction": {"basis": "reduction"},
    "null space, projected": {"basis": "projected"},
    "projected, normal equations": {"basis": "projected", "projection": "normal"},
    "direct": {"method": "direct"},
}
UNREFINED = {"outer": "preonly", "rtol": 0.0}


def draws(kappa_H: float, kappa_A: float, count: int = 15) -> list[Problem]:
    """The same orthogonal factors serve for all condition numbers."""
    return [model(12, 5, kappa_H, kappa_A, seed) for seed in range(count)]


def error(p: Problem, **options: Any) -> float:
    """The error in x, whether or not the answer was verified."""
    try:
        result = saddlekit.solve(p.H, p.A, p.f, p.g, **options)
    except saddlekit.ConvergenceError as failure:
        result = failure.result
    return x_error(result.z, exact_solution(p), p.f.size)


def median_error(systems: list[Problem], **options: Any) -> float:
    return float(np.median([error(p, **options) for p in systems]))


def conditions(systems: list[Problem]) -> list[float]:
    """The medians of κ(S), and of κ(ZᵀHZ) for an orthonormal Z."""
    found = []
    for p in systems:
        H, A, Z = p.H.toarray(), p.A.toarray(), skewed_basis(p, 1)
        found.append([np.linalg.cond(A @ np.linalg.solve(H, A.T)), np.linalg.cond(Z.T @ H @ Z)])
    return list(np.median(found, axis=0))


def skewed_basis(p: Problem, kappa_Z: float) -> Any:
    """A basis of null(A) with this condition number."""
    Z = scipy.linalg.null_space(p.A.toarray())
    return Z @ model(Z.shape[1], 1, kappa_Z).H


def main() -> None:
    kappas = np.geomspace(1, 1e6, 7)
    by_A = [draws(100, kappa) for kappa in kappas]
    kappa_S, kappa_reduced = np.transpose([conditions(systems) for systems in by_A])
    errors = {
        name: [median_error(systems, **options, **UNREFINED) for systems in by_A]
        for name, options in ROUTES.items()
    }
    print("Medians of 15 draws. Without refinement, κ(H) = 100:")
    rows = {"κ(S)": kappa_S, "κ(ZᵀHZ)": kappa_reduced} | errors
    table(["κ(A)", *(f"{k:g}" for k in kappas[::2])], [[k, *v[::2]] for k, v in rows.items()])
    print(
        f"slope of κ(S) from κ(A) = 100: {np.polyfit(*np.log([kappas, kappa_S])[:, 2:], 1)[0]:.3f}"
    )

    print("\nWithout refinement, κ(A) = 1e4:")
    by_H = [draws(kappa, 1e4) for kappa in kappas[::2]]
    table(
        ["κ(H)", *(f"{k:g}" for k in kappas[::2])],
        [[k, *(median_error(s, **v, **UNREFINED) for s in by_H)] for k, v in ROUTES.items()],
    )

    print("With refinement, κ(H) = 100 and κ(A) = 1e4:")
    table(
        ["rtol", "1e-8 (default)", "1e-14"],
        [
            [k, *(median_error(by_A[4], **v, rtol=r) for r in (1e-8, 1e-14))]
            for k, v in ROUTES.items()
        ],
    )

    print("The caller's Z, κ(H) = κ(A) = 100:")
    by_Z = {
        name: [
            np.median([error(p, Z=skewed_basis(p, kappa), **options) for p in by_A[2]])
            for kappa in kappas
        ]
        for name, options in {"unrefined": UNREFINED, "default refinement": {}}.items()
    }
    table(["κ(Z)", *(f"{k:g}" for k in kappas[::2])], [[k, *v[::2]] for k, v in by_Z.items()])

    axes = left, middle, right = panels(3)
    left.loglog(kappas, kappa_S, "o-", label="κ(S)")
    left.loglog(kappas, kappa_reduced, "s-", label="κ(ZᵀHZ)")
    left.loglog(kappas, 100 * kappas**2, "k:", label="κ(H) κ(A)²")
    left.set(xlabel="κ(A)", ylabel="condition number")
    for name, values in errors.items():
        middle.loglog(kappas, values, ".-", label=name)
    middle.set(xlabel="κ(A)", ylabel="error in x, unrefined")
    for name, values in by_Z.items():
        right.loglog(kappas, values, ".-", label=name)
    right.set(xlabel="κ(Z) of the caller's basis", ylabel="error in x")
    save(axes, "eliminations")


if __name__ == "__main__":
    main()
