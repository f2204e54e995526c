"""The machine's process table. On Linux it is read from /proc directly, several times cheaper than through psutil."""

import contextlib
import os
import sys
import time
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from armada_py.executor.keeper.messages import RUN_ID_VARIABLE

LINUX = sys.platform == "linux"
TICK_S = 1 / os.sysconf("SC_CLK_TCK")
"""Linux rounds a process's time of birth down to this."""

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_Owner = TypeVar("_Owner")


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    born_s: float
    resident_bytes: int
    dead: bool


Table = dict[int, Process]


def clock_s() -> float:
    """Now, on the clock of `Process.born_s`."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.time()


def is_reused(table: Table, pid: int, seen_s: float) -> bool:
    """Whether `pid` has passed to another process than the one that had it at `seen_s`."""
    return pid in table and table[pid].born_s > seen_s


def list_pids() -> list[int]:
    if LINUX:
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]  # noqa: PTH208 - Path objects are slow
    import psutil

    return psutil.pids()


def read_table() -> Table:
    return {process.pid: process for process in map(from_proc if LINUX else from_psutil, list_pids()) if process}


def from_proc(pid: int) -> Process | None:
    # The name, in brackets, can hold anything. The fields after it are those of proc(5) from the third on.
    fields = read_proc(f"{pid}/stat").rpartition(b")")[2].split(maxsplit=22)
    if not fields:
        return None
    # A process whose first thread has exited shows as a zombie while the others run on.
    dead = fields[0] in b"ZX" and int(fields[17]) <= 1
    parent, group, session = map(int, fields[1:4])
    return Process(pid, parent, group, session, int(fields[19]) * TICK_S, int(fields[21]) * _PAGE_BYTES, dead)


def from_psutil(pid: int) -> Process | None:
    import psutil

    try:
        process = psutil.Process(pid)
        with process.oneshot():
            resident_bytes = 0
            with contextlib.suppress(psutil.AccessDenied):
                resident_bytes = process.memory_info().rss
            dead = process.status() == psutil.STATUS_ZOMBIE
            born_s = process.create_time()
            return Process(pid, process.ppid(), os.getpgid(pid), os.getsid(pid), born_s, resident_bytes, dead)
    except (psutil.Error, OSError):
        return None


def read_proc(name: str) -> bytes:
    """The first page of a file under /proc, or nothing if it is gone or not ours to read."""
    try:
        fd = os.open(f"/proc/{name}", os.O_RDONLY)
        try:
            return os.read(fd, 4096)
        finally:
            os.close(fd)
    except OSError:
        return b""


def read_proc_size_bytes(name: str, key: bytes) -> int | None:
    """A line such as `Pss: 12 kB` from a file under /proc."""
    words = read_proc(name).partition(b"\n" + key + b":")[2].split(maxsplit=1)
    return int(words[0]) * 1024 if words else None


def run_id_of(pid: int) -> str | None:
    """The run that a process of our own user names in its environment."""
    import psutil

    try:
        process = psutil.Process(pid)
        return process.environ().get(RUN_ID_VARIABLE) if process.uids().real == os.getuid() else None
    except (psutil.Error, OSError):
        return None


def families(table: Table, roots: Mapping[int, _Owner]) -> dict[int, _Owner]:
    """The owner of each process that is a root, is in the session that a root leads or led, or descends from those."""
    owners = {}
    children: dict[int, list[int]] = {}
    for process in table.values():
        if process.pid in roots:
            owners[process.pid] = roots[process.pid]
        elif process.session in roots:
            owners[process.pid] = roots[process.session]
        else:
            children.setdefault(process.parent, []).append(process.pid)
    parents = list(owners)
    while parents:
        parent = parents.pop()
        for child in children.pop(parent, ()):
            owners[child] = owners[parent]
            parents.append(child)
    return owners
