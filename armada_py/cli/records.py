"""The commands on stored data: the log's own, and the views'."""

from typing import Annotated

import typer

from armada_py.cli.options import (
    Config,
    Data,
    Db,
    Format,
    JobSet,
    Log,
    Output,
    PulsarAdmin,
    Queue,
    Url,
    seconds_in,
    split_commas,
)
from armada_py.errors import InvalidInputError
from armada_py.text import counted

File = Annotated[str, typer.Argument(metavar="FILE")]
Recorded = Annotated[
    str | None,
    typer.Argument(metavar="[FILE]", help="An export, a stream of varint-delimited sequences, or a data folder."),
]
Salvage = Annotated[bool, typer.Option("--salvage", help="Read a damaged file as far as it is intact.")]
Age = Annotated[str, typer.Option("--older-than", metavar="AGE", help="Such as 12h or 30d.", show_default=False)]


def cat(
    file: Recorded = None,
    queue: Queue = None,
    job_set: JobSet = None,
    job: Annotated[list[str] | None, typer.Option(metavar="JOB,...", help="Only events about these jobs.")] = None,
    kind: Annotated[list[str] | None, typer.Option(metavar="KIND,...", help="Such as jobRunLeased.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 2027-03-01T22:00, or -5m from now.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="The same.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on with new messages as they come.")] = False,
    salvage: Salvage = False,
    _output: Output = Format.JSON,
    data: Data = None,
    url: Url = None,
    log: Log = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
) -> None:
    """Print the log as JSON Lines, one message to a line.

    With filters, a message shows only the events that match them all.
    """
    import asyncio
    import sys

    from armada_py.cli.printing import print_json
    from armada_py.cli.sources import on_damage, source_of
    from armada_py.replay.cuts import absolute_ns
    from armada_py.replay.readable import Filter, kind_named, readable

    if follow and until is not None:
        raise InvalidInputError("--follow and --until do not go together")
    times = {"since": since, "until": until}
    example = "2027-03-01T22:00, or -5m from now"
    bounds = {
        f"{key}_ns": _ago_ns(f"--{key}", text[1:]) if text.startswith("-") else absolute_ns(text, example)
        for key, text in times.items()
        if text is not None
    }
    if since and not since.startswith("-"):
        bounds["since_ns"] -= bounds["since_ns"] % 1000
    chosen = Filter(
        queue,
        job_set,
        frozenset(map(str.lower, split_commas(job))),
        frozenset(map(kind_named, split_commas(kind))),
        **bounds,
    )
    source = source_of(url, data, config, log=log, pulsar_admin=pulsar_admin)

    async def show() -> None:
        async with source.recorded(file, on_damage(salvage), follow=follow) as recorded:
            async for batch in recorded.batches:
                for message in filter(None, (readable(each, chosen) for each in batch)):
                    print_json(message)
                sys.stdout.flush()

    asyncio.run(show())


def export(
    file: File,
    redact: Annotated[
        bool, typer.Option("--redact", help="Remove commands, environments, names and free text.")
    ] = False,
    origin: Annotated[
        str | None, typer.Option("--from", metavar="FILE", help="Another export, or a data folder.")
    ] = None,
    salvage: Salvage = False,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
    log: Log = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
) -> None:
    """Write the whole log to one portable file.

    It holds every job's command and environment unless it is redacted, so only you can read it. Jobs' output is not
    in it.
    """
    import asyncio
    from pathlib import Path

    from armada_py.cli.sources import on_damage, source_of

    tape = asyncio.run(
        source_of(url, data, config, log=log, pulsar_admin=pulsar_admin).tape(origin, on_damage(salvage))
    )
    if redact:
        from armada_py.replay.redacted import redacted

        tape = redacted(tape)
    _report(tape.export(Path(file)), "message", "Exported {}", output)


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

    from armada_py.cli.sources import source_of
    from armada_py.server.upkeep import trim_log

    before_ns = _ago_ns("--older-than", older_than)
    backends = source_of(None, data, config, log=log, db=db, pulsar_admin=pulsar_admin).own_backends
    _report(asyncio.run(trim_log(backends, before_ns)), "message", "Trimmed {}", output)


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
    from armada_py.cli.sources import source_of
    from armada_py.server.upkeep import rebuild_views

    source = source_of(url, data, config, log=log, db=db, pulsar_admin=pulsar_admin)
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

    from armada_py.cli.sources import source_of
    from armada_py.server.upkeep import prune_views

    before_ns = _ago_ns("--older-than", older_than)
    backends = source_of(None, data, config, log=log, db=db, pulsar_admin=pulsar_admin).own_backends
    _report(asyncio.run(prune_views(backends, before_ns)), "job", "Pruned {}", output)


def _ago_ns(flag: str, age: str) -> int:
    import time

    from armada_py.events.build import NS_PER_S

    return max(0, time.time_ns() - int((seconds_in(flag, age) or 0) * NS_PER_S))


def _report(count: int, noun: str, sentence: str, output: Format) -> None:
    from armada_py.cli.printing import print_json

    print_json({f"{noun}s": count}) if output is Format.JSON else print(sentence.format(counted(count, noun)))
