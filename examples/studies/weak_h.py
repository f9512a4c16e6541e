"""Does the rule fail when H is weak outside range(Aᵀ), and does `auto` then go elsewhere?"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
from presenting import panels, save, table
from sweep import GRID, Sweep, median_and_worst

import saddlekit
from saddlekit import gallery


def weak(where: str, kappa_A: float, seed: int, n: int = 60, m: int = 20) -> gallery.Problem:
    """H has eigenvalues from 1 to 1e-4 on range(Aᵀ) or on null(A), and is 1 on the other."""
    p = gallery.model(n, m, 1, kappa_A, seed)
    V = np.linalg.svd(p.A.toarray())[2]
    U = V[:m] if where == "range(Aᵀ)" else V[m:]
    H = np.eye(n) + U.T @ (gallery.model(len(U), 1, 1e4, 1, seed).H - np.eye(len(U))) @ U
    return replace(p, H=sp.csr_array((H + H.T) / 2))


def steps(p: gallery.Problem, **options: object) -> tuple[str, int]:
    hints = {"block_size": p.block_size, "near_nullspace": p.near_nullspace}
    result = saddlekit.solve(p.H, p.A, p.f, p.g, **hints, **options)
    return result.method, result.iterations


def main() -> None:
    axes, rows = panels(2), []
    for ax, where in zip(axes, ("range(Aᵀ)", "null(A)"), strict=True):
        for i, kappa_A in enumerate((10, 1e3)):
            sweeps = [Sweep(weak(where, kappa_A, seed)) for seed in range(5)]
            scores = median_and_worst([s.rule_score() for s in sweeps])
            gain = np.median([s.scores[0] / s.rule_score() for s in sweeps])
            rows.append([where, f"{kappa_A:g}", scores, gain, steps(sweeps[0].problem)[0]])
            for k, s in enumerate(sweeps):
                label = f"κ(A) = {kappa_A:g}" * (k == 0)
                ax.loglog(GRID * s.smin, s.scores, color=f"C{i}", lw=0.8, label=label)
        ax.axvline(0.03, color="k", ls=":", label="the rule")
        ax.set(title=f"H weak on {where}", xlabel="γ s_min", ylabel="work / least work")
    table(["H weak on", "κ(A)", "the rule's score", "gain over γ = 0.01", "auto takes"], rows)

    print("Laplacians are weak on smooth vectors in null(A). Steps at 30,000 unknowns:")
    rows = []
    for name in ("stokes2d", "tied3d"):
        p = gallery.build(name, 30_000)
        sweep = [steps(p, gamma=gamma, h_solver="amg")[1] for gamma in (0.1, 1.0, 10.0)]
        rows.append([name, *sweep, "{}, {}".format(*steps(p))])
    table(["multigrid inside", "γ = 0.1", "γ = 1", "γ = 10", "auto"], rows)
    save(axes, "weak-h")


if __name__ == "__main__":
    main()
