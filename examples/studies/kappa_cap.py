"""What does the cap κ(H_γ) <= c κ(H) cost in work and buy in digits? Is it needed?"""

from typing import NamedTuple

import numpy as np
from eliminations import error
from presenting import panels, save, table
from rational import exact_solution, x_error
from sweep import TARGET, Sweep, median_and_worst, systems, work

import saddlekit
from saddlekit.gallery import Problem


class Outcome(NamedTuple):
    """The rule under a cap, on one system."""

    growth: float  # κ(H_γ) / κ(H)
    gamma: float
    unrefined: float
    refined: float


def capped(p: Problem, cap: float | None) -> Outcome:
    options = {"nu": TARGET, "weight": "identity", "kappa_cap": cap}
    gamma = saddlekit.solve(p.H, p.A, p.f, p.g, **options).gamma
    H, H_gamma = p.H.toarray(), (p.H + gamma * p.A.T @ p.A).toarray()
    return Outcome(
        np.linalg.cond(H_gamma) / np.linalg.cond(H),
        gamma,
        x_error(work(p, gamma)[1], exact_solution(p), p.f.size),
        error(p, rtol=1e-14, **options),
    )


def main() -> None:
    caps, sweeps, rows = [10.0, 100.0, 1e3, 1e4, None], [Sweep(p) for p in systems()], []
    for cap in caps:
        growth, gammas, *errors = np.transpose([capped(s.problem, cap) for s in sweeps])
        rows.append([growth, [s.score(g) for s, g in zip(sweeps, gammas, strict=True)], *errors])
    names = [f"{cap:g}" if cap else "none" for cap in caps]
    print("Median / worst of the 24 systems:")
    table(
        ["cap", "κ(H_γ) / κ(H)", "work / least", "error, unrefined", "error, rtol = 1e-14"],
        [[name, *map(median_and_worst, row)] for name, row in zip(names, rows, strict=True)],
    )
    axes = left, right = panels(2)
    worst = np.max(rows, axis=2)
    left.plot(names, worst[:, 1], "o-", label="worst")
    left.plot(names, np.median(rows, axis=2)[:, 1], "o-", label="median")
    left.set(xlabel="kappa_cap", ylabel="work / least work")
    right.semilogy(names, worst[:, 2], "o-", label="unrefined")
    right.semilogy(names, worst[:, 3], "o-", label="refined, rtol = 1e-14")
    right.set(xlabel="kappa_cap", ylabel="worst error in x")
    save(axes, "kappa-cap")


if __name__ == "__main__":
    main()
