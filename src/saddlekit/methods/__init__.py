"""The methods: approximate inverses of K in standard form, written once for both back ends."""

from saddlekit.methods.augmented import augmented
from saddlekit.methods.direct import direct
from saddlekit.methods.nullspace import nullspace
from saddlekit.methods.schur import schur

METHODS = {"schur": schur, "nullspace": nullspace, "augmented": augmented, "direct": direct}
