"""One command's use of memory, against its limit."""

import resource
from collections.abc import Sequence

from armada_py.executor.keeper.processes import LINUX, Process, read_proc_size_bytes

# The kernel's counts of resident pages are approximate.
_SLACK_BYTES = 2 << 20

_floor_bytes = 0


class Meter:
    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self.peak_bytes = 0
        self._shared_bytes = 0

    @property
    def breached(self) -> bool:
        return 0 < self.limit_bytes < self.peak_bytes

    def sample(self, members: Sequence[Process]) -> None:
        used_bytes = sum(process.resident_bytes for process in members)
        if 0 < self.limit_bytes < used_bytes:
            # A sum of resident sizes counts shared pages many times. The true figure is too dear to read every time.
            shares = [_share_bytes(process) for process in members]
            shared = [process.resident_bytes - share for process, share in zip(members, shares, strict=True)]
            self._shared_bytes = max(self._shared_bytes, *shared)
            used_bytes = sum(shares)
        self.peak_bytes = max(self.peak_bytes, used_bytes)

    def note_exit(self, usage: resource.struct_rusage) -> None:
        """Takes in the kernel's own peak of a process that has exited, which catches what fell between samples."""
        peak_bytes = usage.ru_maxrss * 1024 if LINUX else usage.ru_maxrss
        if not LINUX or _is_above_floor(peak_bytes):
            # Pages that the samples excused as shared must not fail the job now.
            self.peak_bytes = max(self.peak_bytes, peak_bytes - self._shared_bytes)

    def describe_breach(self) -> str:
        return f"used {_size(self.peak_bytes)} of memory; its limit is {_size(self.limit_bytes)}"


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


def _size(size_bytes: int) -> str:
    """Rounded up to whole units, in the largest unit that is exact or leaves two digits."""
    for unit, suffix in ((1 << 30, "Gi"), (1 << 20, "Mi"), (1 << 10, "Ki")):
        if size_bytes % unit == 0 or size_bytes >= 10 * unit:
            return f"{-(-size_bytes // unit)}{suffix}"
    return f"{size_bytes} bytes"
