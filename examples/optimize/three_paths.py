"""Gradient descent, Newton's method and BFGS as one update of a Gaussian belief.

Draws each path with the 2σ ellipses of its beliefs, and the three rates of convergence.

    python examples/optimize/three_paths.py [--output three_paths.png]
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import saddlekit

D, BETA, ALPHA, START = np.array([1.0, 12.0]), 0.3, 0.08, np.array([-1.7, 1.35])
TITLES = {"gradient": "gradient: B = I/α", "newton": "newton: B = ∇²f", "bfgs": "bfgs: B learnt"}


def fun(x):
    return x**2 @ D / 2 + BETA / 4 * np.sum(x**2, axis=-1) ** 2


def jac(x):
    return (D + BETA * (x @ x)) * x


def hess(x):
    return np.diag(D + BETA * (x @ x)) + 2 * BETA * np.outer(x, x)


def beliefs(curvature):
    """The mean and the covariance after each plain step."""
    seen = []

    def record(intermediate_result):
        seen.append((intermediate_result.x, intermediate_result.covariance @ np.eye(2)))

    options = {"curvature": curvature, "alpha": ALPHA, "safeguard": False}
    saddlekit.minimize(fun, START, jac=jac, hess=hess, tol=1e-12, callback=record, options=options)
    return seen


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--output", default="three_paths.png")
    output = parser.parse_args().output

    figure, (*panels, rates) = plt.subplots(1, 4, figsize=(15, 3.9), layout="constrained")
    grid = np.stack(np.meshgrid(np.linspace(-2.6, 2.3, 150), np.linspace(-2, 2, 150)), axis=-1)
    angles = np.linspace(0, 2 * np.pi, 100)
    circle = np.array([np.cos(angles), np.sin(angles)])
    for k, (panel, (curvature, title)) in enumerate(zip(panels, TITLES.items(), strict=True)):
        seen, colour = beliefs(curvature), f"C{k}"
        path = np.array([START, *(mean for mean, _ in seen)])
        panel.contour(*grid.T, fun(grid).T, np.geomspace(0.1, 40, 9), colors="0.85")
        for mean, P in [*seen[:4], seen[-1]]:
            panel.plot(*(mean[:, None] + 2 * np.linalg.cholesky(P) @ circle), colour, lw=0.8)
        panel.plot(*path.T, ".-", color="k", lw=1)
        panel.set(title=title, aspect="equal", xlabel="x₁", ylabel="x₂")
        rates.semilogy(np.linalg.norm(path[:25], axis=1), ".-", color=colour, label=curvature)
        print(f"{curvature:8} {len(seen):3d} steps, tr P = {np.trace(seen[-1][1]):.4f}")
    rates.set(title="distance to the minimiser", xlabel="step")
    rates.legend()
    figure.suptitle("Paths, with the 2σ ellipses after the first four steps and the last")
    figure.savefig(output, dpi=100)


if __name__ == "__main__":
    main()
