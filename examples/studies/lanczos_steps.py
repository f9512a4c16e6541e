"""How many Lanczos steps bring the rule's worst score within a tenth of that with exact s_min?"""

import numpy as np
from presenting import panels, save, table
from sweep import Sweep, median_and_worst, rule, systems

import saddlekit
from saddlekit.gallery.problem import Array


def estimates(sweeps: list[Sweep], form: str, steps: int) -> Array:
    """Each system's estimate after this many steps."""
    settings = {"form": form, "rtol": 0.0, "max_steps": steps}
    return np.array(
        [saddlekit.estimate_smin(s.problem.H, s.problem.A, **settings).value for s in sweeps]
    )


def steps_needed(sweeps: list[Sweep], by_steps: list[Array]) -> int:
    """The count from which the worst score stays within a tenth of that with the exact s_min."""
    allowed = 1.1 * max(s.rule_score() for s in sweeps)
    worst = [max(s.score(rule(v)) for s, v in zip(sweeps, row, strict=True)) for row in by_steps]
    return 1 + max((k for k, score in enumerate(worst, 1) if score > allowed), default=0)


def main() -> None:
    axes, rows = panels(2), []
    for ax, (n, m) in zip(axes, [(12, 5), (100, 40)], strict=True):
        sweeps = [Sweep(p) for p in systems(n, m)]
        truth, counts = [s.smin for s in sweeps], range(1, m + 1)
        for form in ("plain", "shifted"):
            by_steps = [estimates(sweeps, form, k) for k in counts]
            ratios = np.divide(by_steps, truth)
            own = [saddlekit.estimate_smin(s.problem.H, s.problem.A, form=form) for s in sweeps]
            rows.append(
                [
                    *(n, form, steps_needed(sweeps, by_steps)),
                    *map(median_and_worst, (ratios[2], ratios[3], [e.steps for e in own])),
                    max(e.value / s for e, s in zip(own, truth, strict=True)),
                ]
            )
            (line,) = ax.semilogy(counts, ratios.max(axis=1), ".-", label=f"{form}, worst")
            ax.semilogy(counts, np.median(ratios, 1), "--", c=line.get_c(), label=f"{form}, median")
        ax.set(title=f"n = {n}, m = {m}", xlabel="Lanczos steps", ylabel="estimate / s_min")
        ax.locator_params(axis="x", integer=True)
    ratio = "estimate / s_min"
    header = ["n", "form", "steps needed", f"{ratio}, 3 steps", "4 steps", "steps it takes"]
    table([*header, f"worst {ratio} then"], rows)
    save(axes, "lanczos-steps")


if __name__ == "__main__":
    main()
