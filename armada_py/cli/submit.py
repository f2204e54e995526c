"""`armada submit`."""

from typing import TYPE_CHECKING, Annotated

import typer

from armada_py.cli.options import Data, Format, JobSet, Output, Queue, Url
from armada_py.errors import LimitError
from armada_py.text import counted, listed, printable

if TYPE_CHECKING:
    from armada_py.cli.job_files import Work
    from armada_py.views.answers import Preview

_DRY_RUN = (
    "Submit nothing. Check the file and, if a server is running, show where jobs would go and what they would preempt."
)


def submit(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A job file, or - for standard input.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help=_DRY_RUN)] = False,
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
    from armada_py.cli.printing import print_json, remark
    from armada_py.client import submitting
    from armada_py.client.remote import Target
    from armada_py.spec.job import count_of

    work = job_files.read_work(file, queue, job_set, calls.DEFAULT_JOB_SET)
    requests = submitting.requests_for(work.submissions)

    async def preview(api: calls.Api) -> list["Preview"]:
        await job_files.check_queues(api, work)
        try:
            await submitting.check_whole(api, work.submissions)
        except LimitError as error:
            remark(f"warning: a submit would be refused as a whole: {error}")
        return await submitting.dry_run(api, requests)

    async def send(api: calls.Api) -> None:
        await job_files.check_queues(api, work)
        await job_files.notice_what_is_not_used(api, work)
        job_sets = (each.job_set for each in work.submissions for job in each.jobs for _ in range(count_of(job)))
        submitted = []
        async for job_ids in submitting.submit(api, requests):
            submitted += job_ids
            for job_id in job_ids if output is Format.TEXT else ():
                print(f"Submitted job with id {printable(job_id)} to job set {printable(next(job_sets))}")
        if output is Format.JSON:
            print_json({"job_ids": submitted})

    if not dry_run:
        return with_api(url, data, send)
    target = Target(url, None, data)
    previews = with_api(url, data, preview) if target.address or target.folder.address() else None
    _show(file, work, previews, output)
    raise typer.Exit(int(any(each.outcome == "rejected" for each in previews or ())))


def _show(file: str, work: "Work", previews: list["Preview"] | None, output: Format) -> None:
    from armada_py.cli.printing import print_json, print_table, remark

    if output is Format.JSON:
        print_json({"job_ids": [], "valid_jobs": work.count, "jobs": previews})
    else:
        print(f"{printable(file)} is valid: {counted(work.count, 'job')}")
    if previews is None:
        return remark("no server is running, so where they would go is not known")
    if len(previews) < work.count:
        remark(f"showing the first {len(previews):,} of {work.count:,} jobs")
    rows = [
        (
            *(
                number,
                each.name + ("" if each.array_index is None else f"[{each.array_index}]"),
                each.outcome,
                each.node,
            ),
            listed(each.preempts, "job") if each.preempts else each.message,
        )
        for number, each in enumerate(previews)
    ]
    return print_table(("job", "name", "outcome", "node", "detail"), rows) if output is Format.TEXT else None
