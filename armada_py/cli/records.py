"""The commands on stored data: the log's own, `replay`, and the views'."""

from typing import Annotated

import typer

from armada_py.cli.options import Config, Data, Db, Format, Log, Output, PulsarAdmin, Url
from armada_py.text import counted

File = Annotated[str, typer.Argument(metavar="FILE")]
Recorded = Annotated[
    str | None,
    typer.Argument(metavar="[FILE]", help="An export, a stream of varint-delimited sequences, or a data folder."),
]
Age = Annotated[str, typer.Option("--older-than", metavar="AGE", help="Such as 12h or 30d.", show_default=False)]


def cat(
    file: Recorded = None,
    _output: Output = Format.JSON,
    data: Data = None,
    url: Url = None,
    log: Log = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
) -> None:
    """Print the log as JSON Lines, one message to a line."""
    import asyncio

    from armada_py.cli.printing import print_json
    from armada_py.cli.sources import Source
    from armada_py.replay.readable import readable

    async def show() -> None:
        async with Source(url, data, config, log=log, pulsar_admin=pulsar_admin).recorded(file) as recorded:
            async for batch in recorded.batches:
                for message in batch:
                    print_json(readable(message))

    asyncio.run(show())


def export(
    file: File,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
    log: Log = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
) -> None:
    """Write the whole log to one portable file.

    It holds every job's command and environment, so only you can read it. Jobs' output is not in it.
    """
    import asyncio
    from pathlib import Path

    from armada_py.cli.sources import Source
    from armada_py.log import recording

    async def write() -> int:
        async with Source(url, data, config, log=log, pulsar_admin=pulsar_admin).recorded() as recorded:
            with recording.replacing(Path(file)) as target:
                return await recording.export(recorded, target)

    _report(asyncio.run(write()), "message", "Exported {}", output)


def load(
    file: File,
    output: Output = Format.TEXT,
    data: Data = None,
    log: Log = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
) -> None:
    """Make an export the log of a new data folder or topic.

    Jobs that were unfinished in it run when a scheduler starts there, so import only what you trust.
    """
    import asyncio
    from pathlib import Path

    from armada_py.api.folder import DataFolder
    from armada_py.cli.settings import settings_from
    from armada_py.server.backends import Backends
    from armada_py.server.upkeep import import_log

    backends = Backends(DataFolder(data), settings_from(config, {"log": log, "pulsar_admin": pulsar_admin}))
    _report(asyncio.run(import_log(backends, Path(file))), "message", "Imported {}", output)


def trim(
    older_than: Age,
    output: Output = Format.TEXT,
    data: Data = None,
    log: Log = None,
    db: Db = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
) -> None:
    """Replace the log's old messages with a snapshot.

    Live jobs are unaffected, and the cluster may be running. Jobs that finished before the cut can no longer be
    replayed, and leave the views at the next rebuild. This cannot be undone: export first to keep them.
    """
    import asyncio

    from armada_py.cli.sources import Source
    from armada_py.server.upkeep import trim_log

    before_ns = _ago_ns(older_than)
    backends = Source(None, data, config, log=log, db=db, pulsar_admin=pulsar_admin).own_backends
    _report(asyncio.run(trim_log(backends, before_ns)), "message", "Trimmed {}", output)


def replay(
    file: Recorded = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
    log: Log = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
) -> None:
    """Fold a recorded log, and list its jobs.

    This runs nothing and changes nothing.
    """
    import asyncio

    from armada_py.cli.printing import print_jobs, print_json, remark
    from armada_py.cli.sources import Source
    from armada_py.replay import jobs

    async def fold() -> jobs.Replayed:
        async with Source(url, data, config, log=log, pulsar_admin=pulsar_admin).recorded(file) as recorded:
            if recorded.base:
                remark("note: the log is trimmed, so jobs that finished before its start are not listed")
            return await jobs.replay(recorded)

    replayed = asyncio.run(fold())
    if output is Format.JSON:
        return print_json(replayed)
    print_jobs(replayed.jobs)
    passed_over = f", of which {replayed.undecodable:,} did not decode" if replayed.undecodable else ""
    return remark(f"{counted(len(replayed.jobs), 'job')} from {counted(replayed.messages, 'message')}{passed_over}")


def rebuild(
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
    log: Log = None,
    db: Db = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
) -> None:
    """Make the views again from the log.

    The cluster may be running: queries see the old rows until the new ones are complete.
    """
    import asyncio

    from armada_py.api import calls
    from armada_py.cli.connecting import call
    from armada_py.cli.sources import Source
    from armada_py.server.upkeep import rebuild_views

    source = Source(url, data, config, log=log, db=db, pulsar_admin=pulsar_admin)
    is_served = source.is_served and not db
    count = call(url, data, calls.RebuildViews()) if is_served else asyncio.run(rebuild_views(source.backends))
    _report(count, "job", "Rebuilt the views: {}", output)


def prune(
    older_than: Age,
    output: Output = Format.TEXT,
    data: Data = None,
    log: Log = None,
    db: Db = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
) -> None:
    """Delete long-finished jobs from the views.

    The log keeps them, so replay still lists them and a rebuild brings them back. Their output is gone for good.
    """
    import asyncio

    from armada_py.cli.sources import Source
    from armada_py.server.upkeep import prune_views

    before_ns = _ago_ns(older_than)
    backends = Source(None, data, config, log=log, db=db, pulsar_admin=pulsar_admin).own_backends
    _report(asyncio.run(prune_views(backends, before_ns)), "job", "Pruned {}", output)


def _ago_ns(age: str) -> int:
    import time

    from armada_py.events.build import NS_PER_S
    from armada_py.spec.quantities import parse_seconds

    return max(0, time.time_ns() - int(parse_seconds(age) * NS_PER_S))


def _report(count: int, noun: str, sentence: str, output: Format) -> None:
    from armada_py.cli.printing import print_json

    print_json({f"{noun}s": count}) if output is Format.JSON else print(sentence.format(counted(count, noun)))
