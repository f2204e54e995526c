"""The keeper's files in the executor's folder."""

import contextlib
import os
from pathlib import Path

from armada_py.executor.output import file_name

LOCK = "keeper.lock"
SOCKET = "keeper.socket"
JOURNAL = "keeper.journal"
RESULTS = "keeper.results"
ERRORS = "keeper.log"
SPARE = "keeper.spare"
WORK = "work"


def make_workdir(folder: Path, run_id: str) -> Path:
    path = _workdir(folder, run_id)
    try:
        path.mkdir(mode=0o700, exist_ok=True)
    except FileNotFoundError:
        path.parent.mkdir(mode=0o700)
        path.mkdir(mode=0o700)
    return path


def remove_workdir_if_empty(folder: Path, run_id: str) -> None:
    with contextlib.suppress(OSError):
        _workdir(folder, run_id).rmdir()


def _workdir(folder: Path, run_id: str) -> Path:
    return folder / f"{WORK}/{file_name(run_id)}"


def open_private(path: Path, flags: int) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | flags, 0o600)


def replace(path: Path, content: bytes) -> None:
    """Gives `path` new content in one step, so that a kill leaves the old or the new."""
    draft = path.with_name(f"{path.name}.new")
    with os.fdopen(open_private(draft, os.O_TRUNC), "wb") as file:
        file.write(content)
    draft.replace(path)


def complain(message: str) -> None:
    """Writes a line to the keeper's standard error, which is the file `ERRORS`."""
    with contextlib.suppress(OSError):
        os.write(2, f"{message}\n".encode(errors="backslashreplace"))
