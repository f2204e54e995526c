"""Which pids belong to which run, on disk, for the day the keeper itself is killed.

It is never synced: it only has to outlive the keeper, and no process outlives the machine.
"""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from armada_py.executor.keeper import files
from armada_py.executor.keeper.processes import read_proc
from armada_py.executor.output import file_name

_VERSION = 1
_ENTRIES_BETWEEN_COMPACTIONS = 4096


class Entry(NamedTuple):
    pid: int
    seen_s: float
    """A time at which the pid was the run's."""
    run_name: str


class Journal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._fd: int | None = None
        self._appends_left = 0

    def append(self, run_id: str, pid: int, seen_s: float) -> None:
        # On a full disk the runs go on, and a sweep still has their environments to find them by.
        with contextlib.suppress(OSError):
            if self._fd is None or not self._appends_left:
                self._fd = self._compact()
            self._appends_left -= 1
            os.write(self._fd, _line(Entry(pid, seen_s, file_name(run_id))))

    def _compact(self) -> int:
        """Keeps the pids that exist, those of an earlier keeper too: they may not have been swept yet."""
        path = self._folder / files.JOURNAL
        latest = {entry.pid: entry for entry in read_journal(self._folder)}
        files.replace(path, _header() + b"".join(_line(entry) for entry in latest.values() if _exists(entry.pid)))
        fd = files.open_private(path, os.O_APPEND)
        if self._fd is not None:
            os.close(self._fd)
        self._appends_left = _ENTRIES_BETWEEN_COMPACTIONS
        return fd


def read_journal(folder: Path) -> list[Entry]:
    """The entries, or none if they are from before a reboot or from another container."""
    try:
        header, *lines = (folder / files.JOURNAL).read_bytes().split(b"\n")
    except OSError:
        return []
    if header != _header():
        return []
    entries = []
    for line in lines:
        with contextlib.suppress(ValueError):
            pid, seen_s, run_name, _end = line.decode().split()
            entries.append(Entry(int(pid), float(seen_s), run_name))
    return entries


def _line(entry: Entry) -> bytes:
    # Delimited at both ends, so that a torn line neither spoils the next one nor passes for a whole one.
    return f"\n{entry.pid} {entry.seen_s!r} {entry.run_name} .".encode()


def _header() -> bytes:
    # macOS has neither, and needs neither: its times of birth are on the wall clock.
    boot_id = read_proc("sys/kernel/random/boot_id").strip()
    pid_namespace = 0
    with contextlib.suppress(OSError):
        pid_namespace = Path("/proc/self/ns/pid").stat().st_ino
    return b"armada-journal %d %s %d" % (_VERSION, boot_id, pid_namespace)


def _exists(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
