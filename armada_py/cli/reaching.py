"""`exec`, `cp`, `restart` and `resize`: the commands that reach into a live job."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from armada_py.cli.inspecting import JobId
from armada_py.cli.options import Cpu, Data, Format, Gpu, JobMemory, Output, Resources, Url, pairs
from armada_py.cli.steering import report
from armada_py.errors import InvalidInputError
from armada_py.text import printable

if TYPE_CHECKING:
    from armada_py.api.calls import Api


def execute(
    job_id: JobId,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    stdin: Annotated[bool, typer.Option("--stdin", "-i", help="Read all of standard input, and hand it on.")] = False,
    data: Data = None,
    url: Url = None,
) -> None:
    """Run a command in a running job's environment and working folder, and pass its exit code on."""
    import contextlib
    import io

    from armada_py.api.blob_calls import MAX_BLOB_BYTES
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import remark
    from armada_py.cli.screen import write_output
    from armada_py.client import errands
    from armada_py.spec.values import as_command

    words = as_command(command, ("command",))
    given = io.BytesIO(sys.stdin.buffer.read(MAX_BLOB_BYTES + 1)) if stdin and sys.stdin else None

    async def relay(api: "Api") -> int:
        exit_code = 0
        async with contextlib.aclosing(errands.pages(api, job_id.lower(), words, given)) as pages:
            async for page in pages:
                for stream, chunk in page.frames:
                    write_output(sys.stdout if stream == 1 else sys.stderr, chunk)
                exit_code = page.exit_code or 0
                if page.problem:
                    remark(f"error: {errands.unfinished(job_id.lower(), page)}")
                    return exit_code or 1
        return exit_code

    raise typer.Exit(with_api(url, data, relay))


def cp(
    source: Annotated[str, typer.Argument(metavar="SOURCE")],
    destination: Annotated[str, typer.Argument(metavar="DESTINATION")],
    data: Data = None,
    url: Url = None,
) -> None:
    """Copy a file or a folder into or out of a running job.

    Write one of the two as JOB:PATH, where a relative path starts in the job's working folder.
    """
    from armada_py.cli.connecting import with_api
    from armada_py.client import errands
    from armada_py.events.ids import is_job_id

    if "-" in (source, destination):
        raise InvalidInputError('"-" is no file here. For a stream, use `armada exec JOB -i -- cat`')
    sides = [word.partition(":") for word in (source, destination)]
    match [job_id.lower() if colon and is_job_id(job_id.lower()) else None for job_id, colon, _ in sides]:
        case [None, str(job_id)]:
            with_api(url, data, lambda api: errands.upload(api, job_id, source, sides[1][2]))
        case [str(job_id), None]:
            with_api(url, data, lambda api: errands.download(api, job_id, sides[0][2], destination))
        case _:
            raise InvalidInputError("write exactly one of the two paths as JOB:PATH, with a job's id")


def restart(
    job_ids: Annotated[list[str], typer.Argument(metavar="JOB...")],
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Start running jobs' processes again, in the room that they have.

    Exits 1 if a job could not be restarted.
    """
    from armada_py.api.workload_calls import Restart
    from armada_py.cli.connecting import call

    report("a restart", outcome := call(url, data, Restart([job_id.lower() for job_id in job_ids])), output)
    raise typer.Exit(int(bool(outcome.skipped)))


def resize(
    job_id: JobId,
    cpu: Cpu = None,
    memory: JobMemory = None,
    gpu: Gpu = None,
    resource: Resources = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Change what a queued job asks for. It keeps its id and its place in line."""
    from armada_py.api.workload_calls import Resize
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json
    from armada_py.client.arguments import quantities_of

    given = {name: text for name, text in {"cpu": cpu, "memory": memory, "gpu": gpu}.items() if text is not None}
    request = Resize(job_id.lower(), quantities_of(given | pairs("--resource", resource)))
    call(url, data, request)
    print_json(request) if output is Format.JSON else print(f"Resized job {printable(request.job_id)}")
