"""A matrix-free H on scipy: a LinearOperator, with a sparse approximation P to set up from."""

import numpy as np
from scipy.sparse.linalg import LinearOperator

import saddlekit
from saddlekit import gallery

p = gallery.build("stokes_mac", 5000)
w = p.f / np.linalg.norm(p.f)
H = LinearOperator(p.H.shape, lambda x: p.H @ x + p.H.max() * (w @ x) * w)  # dense if formed

r = saddlekit.solve(H, p.A, p.f, p.g, P=p.H, rtol=1e-9)
missed = np.concatenate([H @ r.x + p.A.T @ r.y, p.A @ r.x]) - p.b
print(f"residual {np.linalg.norm(missed) / np.linalg.norm(p.b):.1e}")
