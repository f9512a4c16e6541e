"""Systems as optimisers pose them."""

import numpy as np
import scipy.sparse as sp

from saddlekit import gallery
from support import disguises as d


def dense_inertia(K):
    """By LAPACK, for a K in sound units; None if an eigenvalue is neither zero nor far from it."""
    values = np.linalg.eigvalsh(K.toarray())
    if ((abs(values) > 1e-14) & (abs(values) < 1e-9)).any():
        return None
    return (values > 1e-10).sum(), (values < -1e-10).sum(), (abs(values) < 1e-10).sum()


def nonconvex(seed):
    """H and A with any signs, ranks and gaps, and the C of a third of the seeds."""
    rng = np.random.default_rng(seed)
    n = int(rng.integers(2, 90))
    m = int(rng.integers(1, n + 1))

    def sparse(rows):
        return rng.standard_normal((rows, n)) * (rng.random((rows, n)) < rng.uniform(1, 6) / n)

    H, A = sparse(n), sparse(m) + np.eye(m, n)
    kind = rng.integers(4)
    if kind == 0:  # of low rank
        H = H[: n // 2].T @ (rng.choice([-1, 1], (n // 2, 1)) * H[: n // 2])
    else:
        diagonal = rng.standard_normal(n) + 3 * (kind == 1)
        H = H + H.T + np.diag(diagonal * (rng.random(n) < (0.6 if kind == 2 else 1)))
    for row in rng.integers(m, size=rng.integers(4) * (m > 2)):
        A[row] = rng.standard_normal(2) @ A[rng.integers(m, size=2)]
    C = np.diag(rng.random(m) * (rng.random(m) < 0.5)) if seed % 3 == 0 else None
    return d.posed(H, A, C)


def in_any_units(case, seed):
    rng = np.random.default_rng([seed, 1])
    units = 10 ** (rng.choice([0, 2, 6]) * rng.uniform(-1, 1, case.b.size))
    return d.scaled(case, units, units)


def unreduced(form, mu, size=3000, seed=0):
    """K and b of a barrier step for x ≥ 0, a third of whose bounds are active at a small `mu`.

    The unknowns are x, y and the bounds' multipliers z. The forms of four fields also have slacks
    s for half of the constraints, and then it is s that is bounded.
    """
    p, rng = gallery.build("cvxqp", size, spread=0), np.random.default_rng(seed)
    H, A = sp.csr_array(p.H), sp.csr_array(p.A)
    m, n = A.shape
    count = m // 2 if form.startswith("4") else n
    active = rng.random(count) < 1 / 3
    gaps = np.where(active, mu, 1.0) * rng.uniform(0.5, 2, count)
    X, Z = sp.diags_array(gaps), sp.diags_array(mu / gaps)
    I, J, root = sp.eye_array(count), sp.eye_array(m, count), sp.diags_array((mu / gaps) ** 0.5)
    grid = {
        "3x3": [[H, A.T, -I], [A, None, None], [Z, None, X]],
        "3x3 symmetric": [[H, A.T, -I], [A, None, None], [-I, None, -X @ X / mu]],
        "3x3 by roots": [[H, A.T, -root], [A, None, None], [-root, None, -X]],
        "4x4": [
            [H, None, A.T, None],
            [None, None, -J.T, -I],
            [A, -J, None, None],
            [None, Z, None, X],
        ],
        "4x4 symmetric": [
            [H, None, A.T, None],
            [None, None, -J.T, -I],
            [A, -J, None, None],
            [None, -I, None, -X @ X / mu],
        ],
    }[form]
    K = sp.block_array(grid, format="csr")
    return K, K @ rng.standard_normal(K.shape[0])


FORMS = ["3x3", "3x3 symmetric", "3x3 by roots", "4x4", "4x4 symmetric"]
