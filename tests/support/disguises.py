"""Saddle-point systems with known answers, and the ways in which users' matrices hide them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp


@dataclass(frozen=True)
class Case:
    """K z = b. `units` turn z into a vector of size 1, and `unique` marks what b determines."""

    K: Any
    b: Any
    z: Any
    multipliers: Any
    units: Any
    unique: Any

    def error(self, z):
        """The relative error of `z`, free of units."""
        exact = (self.z * self.units)[self.unique]
        return np.linalg.norm((z * self.units)[self.unique] - exact) / np.linalg.norm(exact)

    def residual(self, z):
        """The relative residual of `z`, in extended precision."""
        r = self.b - self.K @ z.astype(np.result_type(z, np.longdouble))
        return float(np.linalg.norm(r) / np.linalg.norm(self.b))

    def with_matrix(self, K):
        """The same answer for another matrix."""
        K = sp.csr_array(K)
        return replace(self, K=K, b=K @ self.z)


def posed(H, A, C=None, B=None, seed=0):
    """[H B; A −C] with a random answer."""
    H, A = sp.csr_array(H), sp.csr_array(A)
    m, n = A.shape
    B, D = sp.csr_array(A.T if B is None else B), None if C is None else -sp.csr_array(C)
    K = sp.block_array([[H, B], [A, D]], format="csr", dtype=float)
    z = np.random.default_rng(seed).standard_normal(n + m)
    return Case(K, K @ z, z, np.arange(n + m) >= n, np.ones(n + m), np.ones(n + m, dtype=bool))


def laplacian(size, ends=2.0):
    """Second differences; singular if `ends` is 1."""
    middle = np.r_[ends, np.full(size - 2, 2.0), ends]
    return sp.diags_array([-np.ones(size - 1), middle, -np.ones(size - 1)], offsets=[-1, 0, 1])


def cavity(cells):
    """H and A of Stokes flow on a staggered grid in a closed box; Aᵀ annihilates a constant."""
    inner, every = sp.eye_array(cells - 1), sp.eye_array(cells)
    along, across = laplacian(cells - 1), laplacian(cells, ends=3.0)
    u = sp.kron(every, along) + sp.kron(across, inner)
    v = sp.kron(along, every) + sp.kron(inner, across)
    difference = (sp.eye_array(cells, cells - 1) - sp.eye_array(cells, cells - 1, k=-1)) / cells
    A = sp.hstack([sp.kron(every, difference), sp.kron(difference, every)], format="csr")
    H = sp.block_diag([u, v], format="csr")
    H.eliminate_zeros()
    A.eliminate_zeros()
    return H, A


def channel(cells):
    """The same with an open side, so that K is regular."""
    H, A = cavity(cells)
    return H, A[:-cells]


def scaled(case, rows, columns):
    """diag(rows) K diag(columns)."""
    K = sp.csr_array(sp.diags_array(rows * 1.0) @ case.K @ sp.diags_array(columns * 1.0))
    return replace(case, K=K, b=rows * case.b, z=case.z / columns, units=case.units * columns)


def by_block(case, top, bottom, left=1.0, right=1.0):
    """The block rows and block columns, each times a number."""
    y = case.multipliers
    return scaled(case, np.where(y, bottom, top), np.where(y, right, left))


def permuted(case, order):
    fields = (getattr(case, name)[order] for name in ("b", "z", "multipliers", "units", "unique"))
    return Case(case.K[order][:, order], *fields)


def fixed(case, rows, diagonal=1.0):
    """These rows replaced by rows of the identity; their columns stay."""
    mask = np.isin(np.arange(case.b.size), rows)
    K = sp.diags_array(1.0 * ~mask) @ case.K + sp.diags_array(diagonal * mask)
    return case.with_matrix(K)


def penalised(case, rows, penalty=1e30):
    """A huge number added to these diagonal entries."""
    mask = np.isin(np.arange(case.b.size), rows)
    return case.with_matrix(case.K + sp.diags_array(penalty * mask))


def dependent(case, combinations):
    """More constraints, which are these combinations of the present ones."""
    y, count = np.flatnonzero(case.multipliers), len(combinations)
    identity = sp.eye_array(case.b.size, format="csr")
    T = sp.vstack([identity, sp.csr_array(np.array(combinations)) @ identity[y]], format="csr")
    more = np.ones(count, dtype=bool)
    return Case(
        sp.csr_array(T @ case.K @ T.T),
        T @ case.b,
        np.r_[case.z, np.zeros(count)],
        np.r_[case.multipliers, more],
        np.r_[case.units, more],
        np.r_[case.unique & ~case.multipliers, ~more],
    )


def mass_penalised(case, rows, penalty):
    """A huge multiple of a mass matrix added on these rows, which couples them."""
    pick = sp.eye_array(case.b.size, format="csr")[rows]
    mass = (4 * np.eye(len(rows)) + np.eye(len(rows), k=1) + np.eye(len(rows), k=-1)) / 6
    return case.with_matrix(case.K + pick.T @ sp.csr_array(penalty * mass) @ pick)


def with_noise(case, rng, lowest, highest, per_row=3):
    """Symmetric entries between these powers of ten, scattered where K has none."""
    size = case.b.size
    rows, columns = rng.integers(size, size=(2, per_row * size))
    values = rng.choice([-1, 1], rows.size) * 10 ** rng.uniform(lowest, highest, rows.size)
    noise = sp.csr_array((values, (rows, columns)), shape=case.K.shape)
    return replace(case, K=sp.csr_array(case.K + noise + noise.T))
