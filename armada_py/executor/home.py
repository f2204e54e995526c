"""An executor's own folder, and the identity that it keeps there."""

import contextlib
import fcntl
import itertools
import os
import secrets
import socket
from collections.abc import Iterator
from pathlib import Path

import msgspec

from armada_py.api.executor_calls import Identity
from armada_py.errors import StorageError

_VERSION = 1


class _Stored(msgspec.Struct):
    who: Identity
    version: int = _VERSION


@contextlib.contextmanager
def claim(parent: Path, name: str | None) -> Iterator[tuple[Path, Identity]]:
    """The first folder under `parent` that no executor holds, of those made for `name`, or else a new one.

    An executor that is started again therefore gets its old folder and name back, and adopts its runs.
    """
    try:
        with contextlib.ExitStack() as stack:
            found = next(filter(None, (_try(parent / str(number), name, stack) for number in itertools.count(1))))
            held = stack.pop_all()
    except (OSError, msgspec.DecodeError) as error:
        raise StorageError(f"cannot use {parent} for an executor: {error}") from error
    with held:
        yield found


def _try(folder: Path, name: str | None, stack: contextlib.ExitStack) -> tuple[Path, Identity] | None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    file = stack.enter_context(os.fdopen(os.open(folder / "identity.json", os.O_RDWR | os.O_CREAT, 0o600), "r+b"))
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return None
    if content := file.read():
        stored = msgspec.json.decode(content, type=_Stored)
        if stored.version != _VERSION:
            raise StorageError(f"{folder} belongs to an executor of a newer release")
        who = stored.who
    else:
        instance = secrets.token_hex(8)
        who = Identity(name or f"{socket.gethostname().partition('.')[0]}-{instance[:4]}", instance)
        file.write(msgspec.json.encode(_Stored(who)))
        file.flush()
        os.fsync(file.fileno())
    if name == who.name or (name is None and who.name.endswith(f"-{who.instance[:4]}")):
        return folder, who
    file.close()
    return None
