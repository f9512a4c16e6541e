"""Does the floor of the work curve stay wide at 100 unknowns, and for the triangular form?"""

import numpy as np
from presenting import panels, save, table
from sweep import GRID, Sweep, best_single, floor, median_and_worst, systems

TARGETS = (0.003, 0.03, 0.3, 0.9)


def decades(sweep: Sweep) -> float:
    low, high = floor(GRID, sweep.scores)
    return float(np.log10(high / low))


def main() -> None:
    axes, rows = panels(2), []
    for ax, form in zip(axes, ("diag", "lower"), strict=True):
        for n, m in [(12, 5), (100, 40)]:
            sweeps = [Sweep(p, form) for p in systems(n, m)]
            widths = [decades(s) for s in sweeps]
            scores = [best_single(sweeps), *([s.rule_score(nu) for s in sweeps] for nu in TARGETS)]
            width = f"{np.median(widths):.3g} / {min(widths):.3g}"
            rows.append([form, n, width, *map(median_and_worst, scores)])
        for i, s in enumerate(sweeps):
            label = f"κ(A) = 1e{1 + i // 6}" * (i % 6 == 0)
            ax.loglog(GRID * s.smin, s.scores, color=f"C{i // 6}", lw=0.8, label=label)
        ax.set(title=f"{form}, n = 100", xlabel="γ s_min", ylabel="work / least work")
    print("The floor in decades of γ, median / narrowest; then scores, median / worst:")
    table(["form", "n", "floor", "best single γ", *(f"ν = {nu}" for nu in TARGETS)], rows)
    save(axes, "floors")


if __name__ == "__main__":
    main()
