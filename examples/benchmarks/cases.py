"""Assemble each system of a race once, and keep it on disk for all entrants."""

import hashlib
import json
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import traces
import wide
from wide import Structure, System
from wide.draw import Draw
from wide.system import is_symmetric

from saddlekit import gallery


class Case(NamedTuple):
    """The file of a pickled System, and what a table says of it."""

    path: str
    unknowns: int
    description: str


def case(family: str, size: float, seed: int, shift: int = 0, **coefficients: float) -> Case:
    """Return a system, which is built unless the same sources have built it before.

    ``shift`` rotates the load f of a gallery family.
    """
    build = lambda: [_build(family, round(size), seed, shift, coefficients)]
    return _kept(family, (round(size), seed, shift, coefficients), build)[0]


def trace(name: str, size: float, seed: int) -> list[Case]:
    """Return the systems of a trace, likewise."""
    request = round(size), seed, Path(traces.__file__).read_bytes()
    return _kept(name, request, lambda: traces.TRACES[name][0](size, Draw(name, seed, {})))


def _kept(name: str, request: tuple, build: Callable[[], Iterable[System]]) -> list[Case]:
    cache = Path(tempfile.gettempdir(), f"saddlekit-benchmarks-{os.getuid()}")
    cache.mkdir(mode=0o700, exist_ok=True)
    if cache.lstat().st_uid != os.getuid():
        raise SystemExit(f"{cache} belongs to another user; set TMPDIR to a folder of your own")
    folders = Path(gallery.__file__).parent, Path(wide.__file__).parent
    files = [Path(__file__), *(path for folder in folders for path in sorted(folder.rglob("*.py")))]
    digest = hashlib.sha256(repr((request, [path.read_bytes() for path in files])).encode())
    label = cache / f"{name}-{digest.hexdigest()[:16]}.json"  # appears last, and vouches for all
    found = [Case(*entry) for entry in json.loads(label.read_text())] if label.exists() else []
    if not (found and all(Path(one.path).exists() for one in found)):
        found = []
        for k, system in enumerate(build()):
            _publish(path := label.with_name(f"{label.stem}-{k}.pkl"), pickle.dumps(system))
            found.append(Case(str(path), system.b.size, system.description))
        _publish(label, json.dumps(found).encode())
    return found


def _publish(path: Path, content: bytes) -> None:
    """Write a file so that no other race can read half of it."""
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(path)


def _build(family: str, size: int, seed: int, shift: int, coefficients: dict) -> System:
    if family in gallery.FAMILIES:
        return from_gallery(gallery.build(family, size, seed, **coefficients), shift)
    if family in wide.KINDS:
        return wide.build(family, size, seed, **coefficients)
    from wide import unseen

    return unseen.build(family, size, seed, **coefficients)


def from_gallery(p: gallery.Problem, shift: int = 0) -> System:
    """Restate a gallery problem as a System, which a worker can read without the gallery."""
    n, m, K = p.f.size, p.g.size, p.K
    nodes = n // p.block_size
    places = np.arange(m) / m if p.places is None else p.places / nodes
    return System(
        K,
        np.concatenate([np.roll(p.f, shift), p.g]),
        fields={"x": slice(0, n), "y": slice(n, n + m)},
        structure={"x": Structure(p.block_size, p.near_nullspace), "y": Structure()},
        dual=("y",),
        places={"x": np.arange(nodes) / nodes, "y": places},
        symmetric=is_symmetric(K),
        mass=p.mass,
    )
