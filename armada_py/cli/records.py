"""The commands on the log itself: `log cat`, `log export`, `log import`, `replay` and `views rebuild`."""

from typing import Annotated

import typer

from armada_py.cli.options import Data, Format, Output, Url

Recorded = Annotated[
    str | None,
    typer.Argument(metavar="[FILE]", help="An export, a stream of varint-delimited sequences, or a data folder."),
]


def cat(file: Recorded = None, _output: Output = Format.JSON, data: Data = None, url: Url = None) -> None:
    """Print the log as JSON Lines, one message to a line."""
    import asyncio

    from armada_py.cli.printing import print_json
    from armada_py.cli.sources import messages_from
    from armada_py.replay.readable import readable

    async def show() -> None:
        async with messages_from(file, url, data) as (_, batches):
            async for batch in batches:
                for message in batch:
                    print_json(readable(message))

    asyncio.run(show())


def export(
    file: Annotated[str, typer.Argument(metavar="FILE")],
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Write the whole log to one portable file.

    It holds every job's command and environment, so only you can read it. Jobs' output is not in it.
    """
    import asyncio
    from pathlib import Path

    from armada_py.cli.sources import messages_from
    from armada_py.log import recording

    async def write() -> int:
        async with messages_from(None, url, data) as source:
            with recording.replacing(Path(file)) as target:
                return await recording.export(*source, target)

    _report(asyncio.run(write()), "message", "Exported {}", output)


def load(file: Annotated[str, typer.Argument(metavar="FILE")], output: Output = Format.TEXT, data: Data = None) -> None:
    """Make an export the log of a new data folder.

    Jobs that were unfinished in it run when a server starts there, so import only what you trust.
    """
    import asyncio
    from pathlib import Path

    from armada_py.api.folder import DataFolder
    from armada_py.log.recording import open_recording
    from armada_py.server.upkeep import import_log

    with open_recording(Path(file)) as recording:
        _report(asyncio.run(import_log(DataFolder(data), recording)), "message", "Imported {}", output)


def replay(file: Recorded = None, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Fold a recorded log from its start, and list its jobs. This runs nothing and changes nothing."""
    import asyncio

    from armada_py.cli.printing import counted, print_jobs, print_json, remark
    from armada_py.cli.sources import messages_from
    from armada_py.replay import jobs

    async def fold() -> jobs.Replayed:
        async with messages_from(file, url, data) as source:
            return await jobs.replay(*source)

    replayed = asyncio.run(fold())
    if output is Format.JSON:
        return print_json(replayed)
    print_jobs(replayed.jobs)
    passed_over = f", of which {replayed.undecodable:,} did not decode" if replayed.undecodable else ""
    return remark(f"{counted(len(replayed.jobs), 'job')} from {counted(replayed.messages, 'message')}{passed_over}")


def rebuild(output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Make the views again from the log, with or without a server running."""
    import asyncio

    from armada_py.api import calls
    from armada_py.cli.connecting import call
    from armada_py.client.remote import Target
    from armada_py.server.upkeep import rebuild_views

    target = Target(url, None, data)
    if target.address or target.folder.is_held():
        count = call(url, data, calls.RebuildViews())
    else:
        count = asyncio.run(rebuild_views(target.folder))
    _report(count, "job", "Rebuilt the views: {}", output)


def _report(count: int, noun: str, sentence: str, output: Format) -> None:
    from armada_py.cli.printing import counted, print_json

    print_json({f"{noun}s": count}) if output is Format.JSON else print(sentence.format(counted(count, noun)))
