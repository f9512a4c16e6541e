"""How much memory a rank can count on."""

import math
import os
import resource
from pathlib import Path

from saddlekit.linalg.comm import Comm

_USABLE = 0.7  # the share of the memory that one matrix or factor may take


def memory_share(comm: Comm) -> float:
    """The megabytes that every rank can count on. Collective.

    The ranks of a machine share its memory, or their control group's, equally. A process may be
    held to less by its resource limits.
    """
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    shared = min(physical, cgroup_limit()) / _ranks_on_this_machine(comm)
    megabytes = _USABLE * min(shared, process_limit()) / 1e6
    return comm.min(megabytes)


def process_limit() -> float:
    """The least of this process's limits on address space and on data, in bytes."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((n for n in limits if n != resource.RLIM_INFINITY and n > 0), default=math.inf)


def cgroup_limit(root: Path = Path("/")) -> float:
    """The least memory limit of this process's Linux control groups and their ancestors, in bytes.

    Containers and batch systems limit a job in this way. Versions 1 and 2 are both read.
    """
    files = []
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount, name = root / "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = root / "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        group = Path(path.lstrip("/"))
        files += [mount / level / name for level in (group, *group.parents)]
    return min((int(text) for text in map(_text, files) if text.isdigit()), default=math.inf)


def _text(file: Path) -> str:
    try:
        return file.read_text().strip()
    except OSError:
        return ""


def _ranks_on_this_machine(comm: Comm) -> int:
    if comm.size == 1:
        return 1
    from mpi4py import MPI

    machine = comm.mpi.Split_type(MPI.COMM_TYPE_SHARED)
    size: int = machine.size
    machine.Free()
    return size
