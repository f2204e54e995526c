"""Snapshots on disk. They are caches: one that cannot be used is passed over with a warning."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from armada_py import logs
from armada_py.errors import StorageError
from armada_py.events.message import Cursor
from armada_py.state import snapshot
from armada_py.state.model import State

KEPT = 2
_ABANDONED_S = 600


class SnapshotFolder:
    def __init__(self, path: Path, log_id: str) -> None:
        self._path = path
        self._log_id = log_id

    def load(self, ends: Mapping[int, Cursor], usable: Callable[[State], bool]) -> State | None:
        """The newest intact snapshot that is `usable`, of this log with these `ends`."""
        for path in self._newest_first():
            try:
                state, log_id = snapshot.decode(path.read_bytes())
                if log_id != self._log_id or len(state.partitions) != len(ends):
                    raise StorageError("it was taken from another log")
            except FileNotFoundError:
                continue  # A running server has just replaced it.
            except (StorageError, OSError) as error:
                logs.warning("passing over a damaged snapshot", file=str(path), cause=str(error))
                continue
            if any(partition.cursor > ends[partition.index] for partition in state.partitions):
                # The log may have been restored from a backup. Once it has grown, this would look right and be wrong.
                path.unlink(missing_ok=True)
            elif usable(state):
                return state
        return None

    def encode(self, state: State) -> tuple[str, bytes]:
        """A name and content for `save`, which can then run while the state moves on."""
        messages = sum(partition.ordinal for partition in state.partitions)
        return f"{messages:016d}.snapshot", snapshot.encode(state, self._log_id)

    def save(self, name: str, content: bytes) -> None:
        partial = self._path / f"{os.getpid()}.partial"  # Several roles may share the folder.
        try:
            self._path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._path / name)
            for path in self._newest_first()[KEPT:]:
                path.unlink(missing_ok=True)
            for path in self._path.glob("*.partial"):
                if path.stat().st_mtime < time.time() - _ABANDONED_S:
                    path.unlink(missing_ok=True)
        except OSError as error:
            with contextlib.suppress(OSError):
                partial.unlink()
            logs.warning("could not write a snapshot; the next start will read more of the log", cause=str(error))

    def _newest_first(self) -> list[Path]:
        return sorted(self._path.glob("*.snapshot"), reverse=True)
