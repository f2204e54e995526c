"""From what `--log` says to an open log."""

import re
from pathlib import Path

from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.log.protocol import Log
from armada_py.log.pulsar_settings import PulsarSettings
from armada_py.log.sqlite import SqliteLog
from armada_py.log.sqlite_file import path_in
from armada_py.text import quoted


def file_of(url: str) -> Path | None:
    """The SQLite file that `url` names, or None if it names a Pulsar topic."""
    if url.lower().startswith(("pulsar://", "pulsar+ssl://")):
        return None
    if path := path_in(url):
        return path
    scheme = re.match(r"[\w.+-]+(?=:)", url)  # The rest may hold a secret.
    what = quoted(scheme[0]) if scheme else "this"
    raise InvalidInputError(f"log: {what} is no kind of log. Write pulsar://HOST:PORT/TOPIC or sqlite:PATH")


async def open_log(url: str, pulsar: PulsarSettings, partitions: int | None = None, *, create: bool = True) -> Log:
    """`partitions`, if given, must match a log that exists."""
    if path := file_of(url):
        if not create and not path.exists():
            raise NotFoundError(f"there is no log at {path}")
        return SqliteLog(path, partitions)
    from armada_py.log.pulsar.log import PulsarLog

    return await PulsarLog.open(url, pulsar, partitions, create)
