"""Whether a job left anything behind, found without reading the process table. Linux only."""

import os
import sys
from collections.abc import Container, Iterable

from armada_py.executor.keeper.processes import list_pids, read_proc

_PR_SET_CHILD_SUBREAPER = 36
# Pids cannot go all the way round in this time.
_MAX_RECENT_S = 0.5
_MAX_RECENT_PIDS = 256


def adopt_orphans() -> bool:
    """Makes this process the parent of any descendant whose own parent exits, and says whether that worked."""
    if sys.platform != "linux":
        return False
    try:
        import ctypes

        return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0)
    except (ImportError, OSError):
        return False


def has_orphans(since_pid: int, age_s: float, leaders: Container[int]) -> bool:
    """Whether we have a child other than `leaders`, looking at least at all that were born after `since_pid`.

    Whatever survives a command descends from such a child, which stays visible until we reap it: there is no race.
    """
    return any(pid not in leaders and _is_child(pid) for pid in _pids_after(since_pid, age_s))


def _pids_after(pid: int, age_s: float) -> Iterable[int]:
    if age_s < _MAX_RECENT_S:
        # Pids are given out in order, and this file ends with the latest. Many kernels have no list of children.
        latest_pid = int(read_proc("loadavg").rpartition(b" ")[2] or 0)
        if 0 <= latest_pid - pid <= _MAX_RECENT_PIDS:
            return range(pid + 1, latest_pid + 1)
    return list_pids()


def _is_child(pid: int) -> bool:
    if sys.platform == "linux":
        try:
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
    return True
