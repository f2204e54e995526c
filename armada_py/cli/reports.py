"""armadactl's scheduling reports."""

from typing import Annotated

import typer

from armada_py.cli import why
from armada_py.cli.inspecting import JobId, QueueName
from armada_py.cli.options import Data, Format, Output, Url
from armada_py.errors import InvalidInputError

Verbose = Annotated[int, typer.Option("--verbose", "-v", count=True, hidden=True)]


def scheduling(
    queue: Annotated[str, typer.Option(metavar="NAME", help="Only this queue.", show_default=False)] = "",
    job: Annotated[str, typer.Option(metavar="JOB", help="This job's report instead.", show_default=False)] = "",
    verbose: Annotated[int, typer.Option("--verbose", "-v", count=True, help="Idle queues too.", metavar="")] = 0,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Show each pool's use, and the shares of the queues in it."""
    from armada_py.api.operator_calls import ReportScheduling
    from armada_py.cli.connecting import call

    if queue and job:
        raise InvalidInputError("give --queue or --job, not both")
    if job:
        return why.why(job, output, data, url)
    return _show(call(url, data, ReportScheduling(queue, bool(verbose)), only_reads=True), output)


def queue(name: QueueName, _: Verbose = 0, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Show a queue's shares, and why the first of its jobs wait."""
    from armada_py.api.operator_calls import ReportQueue
    from armada_py.cli.connecting import call

    _show(call(url, data, ReportQueue(name), only_reads=True), output)


def job(job_id: JobId, _: Verbose = 0, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """The same as `armada why`."""
    why.why(job_id, output, data, url)


def _show(report: object, output: Format) -> None:
    from armada_py.cli.printing import print_json

    print_json(report) if output is Format.JSON else print(report)
