"""An operator's commands on executors, and `status`."""

from typing import Annotated

import typer

from armada_py.cli.options import Data, Format, Output, Url, seconds_in
from armada_py.text import counted, printable, quoted

_TIMED_OUT = 124

Name = Annotated[str, typer.Argument(metavar="NAME", help="As `armada nodes` lists it.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. `armada nodes` shows it.", show_default=False)]


def cordon(
    name: Name,
    reason: Annotated[str, typer.Argument(metavar="[REASON]", show_default=False)] = "",
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """It gets no more jobs. Those that it has go on."""
    from armada_py.api import calls
    from armada_py.cli.connecting import call

    call(url, data, calls.CordonExecutor(name, True, reason))
    _report("Cordoned", name, output)


def uncordon(name: Name, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """It gets jobs again."""
    from armada_py.api import calls
    from armada_py.cli.connecting import call

    call(url, data, calls.CordonExecutor(name, False))
    _report("Uncordoned", name, output)


def drain(
    name: Name,
    requeue: Annotated[
        bool, typer.Option("--requeue", help="Stop and queue again those of its jobs that can run again.")
    ] = False,
    timeout: Annotated[
        str | None, typer.Option(metavar="S", help="Give up after this long, with exit code 124.")
    ] = None,
    reason: Reason = "",
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Cordon it, and wait until no job runs on it."""
    import asyncio

    from armada_py.api import calls
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import remark

    timeout_s = seconds_in("--timeout", timeout)

    async def until_empty(api: calls.Api) -> int:
        counts = api.stream(calls.DrainExecutor(name, requeue, reason))
        left = await anext(counts)
        try:
            async with asyncio.timeout(timeout_s):
                while left:
                    remark(f"waiting for {counted(left, 'run')}")
                    before = left
                    while left == before:
                        left = await anext(counts)
        except TimeoutError:
            remark(f"error: executor {quoted(name)} is cordoned, and still has {counted(left, 'run')}")
        return left

    if with_api(url, data, until_empty):
        raise typer.Exit(_TIMED_OUT)
    _report("Drained", name, output)


def delete(
    name: Name,
    force: Annotated[bool, typer.Option("--force", help="Even if it has live runs. They are given up.")] = False,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Remove an executor. If it is running, it exits."""
    from armada_py.api import calls
    from armada_py.cli.connecting import call

    call(url, data, calls.RemoveExecutor(name, force))
    _report("Removed", name, output)


def status(output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Show a server's readiness and lag.

    For each partition: the messages it has folded, how long it has been behind the log, and by how many messages each
    view is behind that. Exits 1 unless the server is ready.
    """
    from armada_py.api import calls
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json, print_table

    found = call(url, data, calls.GetStatus())
    if output is Format.JSON:
        print_json(found)
    else:
        verdict = "ready" if found.ready else f"not ready: {'; '.join(found.problems)}"
        print(printable(f"{', '.join(found.roles)}: {verdict} (epoch {found.epoch})"))
        views = list(found.partitions[0].view_lag) if found.partitions else []
        rows = [
            (each.partition, each.folded, f"{each.behind_s:g}s", *each.view_lag.values()) for each in found.partitions
        ]
        print_table(("partition", "folded", "behind", *(f"{view} lag" for view in views)), rows)
    raise typer.Exit(int(not found.ready))


def _report(verb: str, name: str, output: Format) -> None:
    from armada_py.cli.printing import print_json

    print_json({"executor": name}) if output is Format.JSON else print(f"{verb} executor {printable(name)}")
