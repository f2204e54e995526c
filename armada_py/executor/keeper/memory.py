"""One command's use of memory, against its limit."""

import math
import resource
from collections.abc import Sequence

from armada_py.executor.keeper.processes import LINUX, Process, read_proc_size_bytes
from armada_py.spec.quantities import MEMORY, format_milli

# The kernel's counts of resident pages are approximate.
_SLACK_BYTES = 2 << 20

_floor_bytes = 0


class Meter:
    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.peak_bytes = 0
        self._shared_bytes = 0
        self._seen: set[int] = set()

    @property
    def breached(self) -> bool:
        return 0 < self.limit_bytes < self.peak_bytes

    def sample(self, members: Sequence[Process]) -> None:
        by_pid = {process.pid: process for process in members}
        counted = [process for process in members if not self._may_borrow(process, by_pid.get(process.parent))]
        self._seen = set(by_pid)
        used_bytes = sum(process.resident_bytes for process in counted)
        # A sum of resident sizes counts shared pages many times, but the true figure is dear. It is read again before
        # a kill, since a process that exits during a reading has its share counted once more in the others.
        for _ in range(2):
            if 0 < self.limit_bytes < used_bytes:
                used_bytes = self._sum_shares(counted)
        self.peak_bytes = max(self.peak_bytes, used_bytes)

    def note_exit(self, usage: resource.struct_rusage) -> None:
        """Takes in the kernel's own peak of a process that has exited, which catches what fell between samples."""
        peak_bytes = usage.ru_maxrss * 1024 if LINUX else usage.ru_maxrss
        if not LINUX or _is_above_floor(peak_bytes):
            # Pages that the samples excused as shared must not fail the job now.
            self.peak_bytes = max(self.peak_bytes, peak_bytes - self._shared_bytes)

    def describe_breach(self) -> str:
        whole_mi_bytes = -(-self.peak_bytes >> 20) << 20
        used, limit = (format_milli(MEMORY, size * 1000) for size in (whole_mi_bytes, self.limit_bytes))
        return f"used {used} of memory; its limit is {limit}"

    def _may_borrow(self, process: Process, parent: Process | None) -> bool:
        """Between vfork and exec a child shows all of its parent's memory as its own, so it waits a sample to count."""
        if parent is None or process.pid in self._seen:
            return False
        return math.isclose(process.resident_bytes, parent.resident_bytes, rel_tol=0.1)

    def _sum_shares(self, members: Sequence[Process]) -> int:
        total_bytes = 0
        for process in members:
            share_bytes = _share_bytes(process)
            self._shared_bytes = max(self._shared_bytes, process.resident_bytes - share_bytes)
            total_bytes += share_bytes
        return total_bytes


def _share_bytes(process: Process) -> int:
    share_bytes = read_proc_size_bytes(f"{process.pid}/smaps_rollup", b"Pss")
    if share_bytes is not None:
        return share_bytes
    # A process that has exited since it was listed has left its part of the shared pages to the others.
    has_exited = LINUX and read_proc_size_bytes(f"{process.pid}/status", b"VmRSS") is None
    return 0 if has_exited else process.resident_bytes


def _is_above_floor(peak_bytes: int) -> bool:
    """Linux starts a child's peak at that of its spawner, so a figure up to our own says nothing about the job."""
    global _floor_bytes
    if peak_bytes > _floor_bytes:
        # Not our own ru_maxrss, which has the much larger executor as its floor in turn.
        _floor_bytes = max(_floor_bytes, (read_proc_size_bytes("self/status", b"VmHWM") or 0) + _SLACK_BYTES)
    return peak_bytes > _floor_bytes
