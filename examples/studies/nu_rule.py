"""The ν-target rule on 24 systems of 12 unknowns: the work of each target, and the digits lost."""

import numpy as np
from eliminations import error
from presenting import panels, save, table
from rational import exact_solution, x_error
from sweep import GRID, TARGET, Sweep, best_single, median_and_worst, nearest, rule, systems

PUBLISHED = {
    0.003: "1.31 / 1.91",
    0.01: "1.10 / 1.55",
    0.03: "1.07 / 1.29",
    0.06: "1.15 / 1.35",
    0.3: "1.27 / 1.60",
}


def errors(sweep: Sweep) -> list[float]:
    """The unrefined error in x at each γ of the grid."""
    exact = exact_solution(sweep.problem)
    return [x_error(z, exact, sweep.problem.f.size) for z in sweep.answers]


def main() -> None:
    sweeps = [Sweep(p) for p in systems()]
    print("Work over each system's least work, median / worst:")
    rows = [["best single γ", median_and_worst(best_single(sweeps)), "1.36 / 1.61"]]
    for nu, published in PUBLISHED.items():
        rows.append([f"ν = {nu}", median_and_worst([s.rule_score(nu) for s in sweeps]), published])
    table(["rule", "here", "published"], rows)

    best = np.array([GRID[s.scores.argmin()] for s in sweeps])
    gamma_s = best * [s.smin for s in sweeps]
    span = lambda values: f"{values.min():.2g} to {values.max():.2g}"
    curves = np.array([errors(s) for s in sweeps])
    at_rule = curves[range(len(sweeps)), [nearest(rule(s.smin)) for s in sweeps]]
    refined = [error(s.problem, nu=TARGET, weight="identity", rtol=1e-14) for s in sweeps]
    table(
        ["", "here", "published"],
        [
            ["the best γ", span(best), "0.032 to 3.2e5"],
            ["ν there", span(gamma_s / (1 + gamma_s)), "0.002 to 0.059"],
            [
                "error over the grid's least",
                median_and_worst(at_rule / curves.min(1)),
                "11.6 / 4561",
            ],
            ["error, unrefined", median_and_worst(at_rule), "worst case 4.4e-10"],
            ["error, saddlekit at rtol = 1e-14", median_and_worst(refined), ""],
        ],
    )

    axes = left, middle, right = panels(3)
    for i, (s, curve) in enumerate(zip(sweeps, curves, strict=True)):
        style = {"color": f"C{i // 6}", "lw": 0.8}
        left.semilogx(GRID, s.scores, **style, label=f"κ(A) = 1e{1 + i // 6}" * (i % 6 == 0))
        middle.semilogx(GRID * s.smin, s.scores, **style)
        right.loglog(GRID * s.smin, curve, **style)
    left.set(xlabel="γ", ylabel="work / least work")
    middle.set(xlabel="γ s_min", ylabel="work / least work")
    right.set(xlabel="γ s_min", ylabel="error in x, unrefined")
    for ax in (middle, right):
        ax.axvline(rule(1.0), color="k", ls=":", label=f"ν = {TARGET}")
    save(axes, "nu-rule")


if __name__ == "__main__":
    main()
