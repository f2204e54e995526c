"""What an executor must know of a run's steps after it has been restarted, in a small file for each run."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from armada_py.executor.keeper import files
from armada_py.executor.output import file_name

_VERSION = 1


class Note(msgspec.Struct):
    run_id: str
    ports: dict[str, int] = {}
    making: list[str] = []
    """The stores that it has made, which go again unless it succeeds."""
    restarts: int = 0
    hooked: int = -1
    """The count of restarts at which `after_start` last succeeded."""
    failure: str = ""
    aside: str = ""
    """What went wrong in the staging out of a run that had not succeeded anyway."""
    is_staged_out: bool = False
    needs_teardown: bool = False
    version: int = _VERSION


class Notes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "steps"

    def all(self) -> Iterator[Note]:
        for path in sorted(self._folder.glob("*.json")):
            with contextlib.suppress(OSError, msgspec.DecodeError):
                if (note := msgspec.json.decode(path.read_bytes(), type=Note)).version == _VERSION:
                    yield note

    def save(self, note: Note) -> None:
        """On a full disk a step may be done again after a restart, which is better than to fail the run."""
        with contextlib.suppress(OSError):
            self._folder.mkdir(mode=0o700, exist_ok=True)
            files.replace(self._path(note.run_id, "json"), msgspec.json.encode(note))

    def notice_path(self, run_id: str) -> Path:
        return self._path(run_id, "notice")

    def drop(self, run_id: str) -> None:
        for kind in ("json", "notice"):
            with contextlib.suppress(OSError):
                self._path(run_id, kind).unlink()

    def _path(self, run_id: str, kind: str) -> Path:
        return self._folder / f"{file_name(run_id)}.{kind}"
