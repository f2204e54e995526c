"""`armada submit`."""

from typing import Annotated

import typer

from armada_py.cli.options import Data, Format, JobSet, Output, Queue, Url


def submit(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A job file, or - for standard input.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the file. This needs no server.")] = False,
    queue: Queue = None,
    job_set: JobSet = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Submit the jobs of a file, and return once they are on the log."""
    from armada_py.api import calls
    from armada_py.cli import job_files
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import counted, print_json
    from armada_py.client import submitting
    from armada_py.text import printable

    work = job_files.read_work(file, queue, job_set, calls.DEFAULT_JOB_SET)
    requests = submitting.requests_for(work.submissions)
    if dry_run:
        if output is Format.JSON:
            return print_json({"job_ids": [], "valid_jobs": work.count})
        return print(f"{printable(file)} is valid: {counted(work.count, 'job')}")

    async def send(api: calls.Api) -> None:
        await job_files.check_queues(api, work)
        job_files.notice_what_is_not_used(work)
        job_sets = (each.job_set for each in work.submissions for job in each.jobs for _ in range(job.array or 1))
        submitted = []
        async for job_ids in submitting.submit(api, requests):
            submitted += job_ids
            for job_id in job_ids if output is Format.TEXT else ():
                print(f"Submitted job with id {printable(job_id)} to job set {printable(next(job_sets))}")
        if output is Format.JSON:
            print_json({"job_ids": submitted})

    return with_api(url, data, send)
