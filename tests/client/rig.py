"""Jobs that run until a test lets them end, and a log that fails on cue."""

import shlex

from armada_py.log.sqlite import SqliteLog
from tests.waiting import until


def until_exists(path):
    return f"until [ -e {shlex.quote(str(path))} ]; do sleep 0.02; done"


def running(job):
    until(lambda: job.info().state == "running")
    return job


def fail_appends(monkeypatch, marker, errors, *, stored):
    """Appends that hold `marker` raise `errors` one by one; None lets one through."""
    append = SqliteLog.append

    async def failing(log, records):
        error = errors.pop(0) if errors and any(marker.encode() in each.payload for each in records) else None
        cursors = await append(log, records) if stored or not error else None
        if error:
            raise error
        return cursors

    monkeypatch.setattr(SqliteLog, "append", failing)
