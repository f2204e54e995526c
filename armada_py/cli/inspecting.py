"""The commands that only read. They work on a data folder with no server, too."""

import sys
from typing import Annotated

import typer

from armada_py.cli.options import Data, Format, JobSet, Output, Queue, States, Timeout, Url, seconds_in, split_commas
from armada_py.cli.queues import QueueChoice
from armada_py.errors import NotFoundError
from armada_py.text import duration, printable, quoted, size

_TABLE_LIMIT = 1000
_NAMED_FAILURES = 10
_TIMED_OUT = 124

JobId = Annotated[str, typer.Argument(metavar="JOB", help="A job's id.")]
QueueName = Annotated[str, typer.Argument(metavar="QUEUE")]
JobSetName = Annotated[str, typer.Argument(metavar="JOB_SET")]


def jobs(
    queue: Queue = None,
    job_set: JobSet = None,
    state: States = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help=f"Only the last N. A table shows {_TABLE_LIMIT} by default.")
    ] = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """List jobs, in the order of submission."""
    from armada_py.api import calls
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import as_json, print_jobs, remark
    from armada_py.client.arguments import states_of

    is_table = output is Format.TEXT
    request = calls.ListJobs(
        queue, job_set, states_of(split_commas(state)), limit or (is_table and _TABLE_LIMIT) or None
    )

    async def show(api: calls.Api) -> None:
        rows, shown, total = [], 0, 0
        async for page in api.stream(request):
            if is_table:
                rows += page.jobs
            else:
                sys.stdout.write((",\n" if shown else "[") + ",\n".join(map(as_json, page.jobs)))
            shown, total = shown + len(page.jobs), page.total
        print_jobs(rows) if is_table else print("]" if shown else "[]")
        if shown == request.limit and total > shown:
            remark(f"showing the last {shown:,} of {total:,} jobs; raise --limit for more")

    with_api(url, data, show, only_reads=True)


def job(job_id: JobId, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Show one job, with each of its runs."""
    import shlex

    from armada_py.api import calls
    from armada_py.cli import printing
    from armada_py.cli.connecting import with_api
    from armada_py.views.info import fate

    async def show(api: calls.Api) -> None:
        info, runs = await api.call(calls.GetJob(job_id.lower())), await api.call(calls.GetRuns(job_id.lower()))
        if output is Format.JSON:
            return printing.print_json({"job": info, "runs": runs})
        print(printable(f"job {info.job_id} ({printing.label(info)}) {fate(info)}"))
        print(printable(f"queue {quoted(info.queue)}, job set {quoted(info.job_set)}, priority {info.priority}"))
        print(printable(f"submitted {printing.local_time(info.submitted)} by {info.owner}: {shlex.join(info.command)}"))
        if info.workflow_state:
            print(printable(f"workflow {info.workflow_state}"))
        if info.ports:
            print(printable("ports " + ", ".join(f"{name}={port}" for name, port in info.ports.items())))
        rows = [
            (
                *(run.attempt, run.state, run.node, run.exit_code, printing.local_time(run.started)),
                printing.time_between(run.started, run.finished),
                duration(run.cpu_seconds) if run.finished else "",
                size(run.peak_memory_bytes) if run.peak_memory_bytes else "",
                run.message,
            )
            for run in runs
        ]
        headings = ("run", "state", "node", "exit", "started", "time", "cpu", "peak memory", "cause")
        return printing.print_table(headings, rows) if rows else None

    with_api(url, data, show, only_reads=True)


def wait(
    queue: QueueName,
    job_set: JobSetName,
    timeout: Timeout = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Wait until a job set has no live job.

    Exits 0 only if all its jobs succeeded, and 124 on a timeout.
    """
    import asyncio

    from armada_py.api import calls
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import label, print_json, remark, tally
    from armada_py.cli.screen import Screen
    from armada_py.state.states import JobState
    from armada_py.supervision import supervising
    from armada_py.views.info import fate

    timeout_s = seconds_in("--timeout", timeout)
    failed = tuple(state for state in JobState if state.ended and state is not JobState.SUCCEEDED)

    async def follow(api: calls.Api) -> int:
        screen, updates = Screen(), api.stream(calls.FollowJobSet(queue, job_set))
        last = await anext(updates)
        screen.set_counts(last.counts)
        try:
            async with supervising() as start, asyncio.timeout(timeout_s if last.live else None):
                start(screen.show_progress())
                async for last in updates:
                    screen.set_counts(last.counts)
        except TimeoutError:
            remark(f"error: job set {quoted(job_set)} still has live jobs after {timeout_s:g} s")
        print_json(last) if output is Format.JSON else print(tally(last.counts))
        async for page in api.stream(calls.ListJobs(queue, job_set, failed, _NAMED_FAILURES)):
            for each in page.jobs:
                remark(f"job {each.job_id} ({label(each)}) {fate(each)}")
        return _TIMED_OUT if last.live else int(not last.succeeded)

    raise typer.Exit(with_api(url, data, follow, only_reads=True))


def watch(
    queue: QueueName,
    job_set: JobSetName,
    exit_if_inactive: Annotated[bool, typer.Option("--exit-if-inactive", help="Stop once no job is live.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="armadactl's spelling of -o json.")] = False,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Print a job set's events: those so far, then new ones as they happen."""
    import contextlib

    from armada_py.api import calls
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import as_json, local_time, remark
    from armada_py.client.remote import RemoteApi

    async def follow(api: calls.Api) -> None:
        has_server = isinstance(api, RemoteApi)
        try:
            async with contextlib.aclosing(api.stream(calls.FollowJobSet(queue, job_set))) as counts:
                await anext(counts)
        except NotFoundError as error:
            if not has_server:
                raise
            await QueueChoice([queue]).queues(api)
            remark(f"{error} yet; waiting for its first job")
        # With no server nothing more can happen, so waiting for a live job to end is an error.
        request = calls.ReadEvents(
            queue, job_set, follow=has_server or exit_if_inactive, until_inactive=exit_if_inactive
        )
        async for events in api.stream(request):
            for event in events:
                line = f"{local_time(event.time)}  {event.job_id}  {event.event:<14}  {event.detail}".rstrip()
                print(as_json(event) if raw or output is Format.JSON else printable(line))
            sys.stdout.flush()

    with_api(url, data, follow, only_reads=True)


def logs(
    job_id: JobId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
    attempt: Annotated[int | None, typer.Option(min=1, metavar="N", help="Which run. By default the last.")] = None,
    tail: Annotated[int | None, typer.Option(min=0, metavar="N", help="Only the last N lines so far.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Only from then on, such as 10m or 2027-03-01T22:00.")
    ] = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Print what a job wrote to its standard output and error."""
    import codecs

    from armada_py.api import calls
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import as_json
    from armada_py.cli.screen import write_output
    from armada_py.client.arguments import reading_output

    request = reading_output(job_id.lower(), attempt, tail, since, follow=follow)
    names = {1: "stdout", 2: "stderr"}
    decoders = {number: codecs.getincrementaldecoder("utf-8")("replace") for number in names}

    async def show(api: calls.Api) -> None:
        async for page in api.stream(request):
            if output is Format.TEXT:
                write_output(sys.stdout, b"".join(chunk for _, chunk in page.frames))
                continue
            for number, chunk in page.frames:
                text = decoders[number].decode(chunk)
                print(as_json({"attempt": page.attempt, "stream": names[number], "text": text}), flush=True)

    with_api(url, data, show, only_reads=True)


def nodes(output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """List nodes, with how much of each resource is taken."""
    from armada_py.api import calls
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json, print_nodes

    found = call(url, data, calls.ListNodes(), only_reads=True)
    print_json(found) if output is Format.JSON else print_nodes(found)
