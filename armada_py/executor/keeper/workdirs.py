"""Fresh working folders. An empty one that a brief run leaves is kept for the next run.

Removing a folder can wait on the disk for longer than such a run takes, and renaming one does not.
"""

# ruff: noqa: PTH104, PTH208 - this runs for every job, and Path objects cost more than the system calls

import contextlib
import os
from pathlib import Path

from armada_py.executor.keeper import files
from armada_py.executor.output import file_name

_MAX_SPARES = 64


class Workdirs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._work = f"{folder / files.WORK}/"
        self._spare = f"{folder / files.SPARE}-"
        self._spares = 0
        self._fresh: object = None
        """What a folder is like when it has just been made."""
        self._own: set[str] = set()
        """The runs whose folders nobody had made before us."""

    def make(self, run_id: str) -> str:
        path = self._work + file_name(run_id)
        if os.access(path, os.F_OK):
            return str(files.make_workdir(self._folder, run_id))
        if not self._take_spare(path):
            files.make_workdir(self._folder, run_id)
            self._fresh = _traits(path)
        self._own.add(run_id)
        return path

    def give_up(self, run_id: str, *, was_brief: bool) -> None:
        """Leaves the folder only if there is something in it."""
        is_own = run_id in self._own
        self._own.discard(run_id)
        if not (was_brief and is_own and self._keep_spare(self._work + file_name(run_id))):
            files.remove_workdir_if_empty(self._folder, run_id)

    def remove_spares(self) -> None:
        """Those of a keeper that was killed too."""
        for path in self._folder.glob(f"{files.SPARE}-*"):
            with contextlib.suppress(OSError):
                path.rmdir()

    def _take_spare(self, path: str) -> bool:
        if not self._spares:
            return False
        self._spares -= 1
        try:
            os.rename(f"{self._spare}{self._spares}", path)
        except OSError:
            return False
        return True

    def _keep_spare(self, path: str) -> bool:
        try:
            if self._spares == _MAX_SPARES or _traits(path) != self._fresh or os.listdir(path):
                return False
            os.rename(path, f"{self._spare}{self._spares}")
        except OSError:
            return False
        self._spares += 1
        return True


def _traits(path: str) -> object:
    """What a job could change about an empty folder, and the next would notice."""
    found = os.lstat(path)
    try:
        attributes = os.listxattr(path)
    except (AttributeError, OSError):  # Neither macOS nor every file system has the call.
        attributes = []
    return found.st_mode, found.st_uid, found.st_gid, attributes
