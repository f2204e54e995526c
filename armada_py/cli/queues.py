"""The queue verbs."""

from typing import TYPE_CHECKING, Annotated

import typer

from armada_py.cli.options import Data, Format, Output, Url, pairs, split_commas
from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.text import printable

if TYPE_CHECKING:
    from armada_py.api.calls import PutQueue

Name = Annotated[str, typer.Argument(metavar="NAME")]
Names = Annotated[list[str], typer.Argument(metavar="NAME...")]
Factor = Annotated[
    float | None, typer.Option(metavar="F", help="From 1 up. With 2, a queue gets half the share of one with 1.")
]
Cordoned = Annotated[bool | None, typer.Option("--cordon/--uncordon", help="A cordoned queue starts no jobs.")]
Labels = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE,...", help="They replace the queue's labels.")]
Parent = Annotated[str | None, typer.Option(metavar="QUEUE", help='The queue whose share it has a part of, or "".')]
Pool = Annotated[str | None, typer.Option(metavar="NAME", help='Where its jobs run, or "" for any pool.')]
Limits = Annotated[
    list[str] | None,
    typer.Option("--limit", metavar="RESOURCE=Q,...", help='The most that it may hold, such as gpu=8,cpu=25%, or "".'),
]


def create(
    name: Name,
    priority_factor: Factor = None,
    cordon: Cordoned = None,
    labels: Labels = None,
    parent: Parent = None,
    pool: Pool = None,
    limit: Limits = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Create a queue. If it exists, it gets the settings that are given."""
    from armada_py.api.calls import PutQueue

    request = PutQueue(
        name, priority_factor, cordon, _pairs("--labels", labels), None, False, parent, pool, _pairs("--limit", limit)
    )
    _put([request], "Created", output, data, url)


def create_from_file(
    context: typer.Context,
    file: Annotated[str | None, typer.Option("--file", "-f", metavar="FILE", help="An armadactl queue file.")] = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    if context.invoked_subcommand:
        if file or data or url:
            raise InvalidInputError("use `create -f FILE [OPTIONS]` or `create queue NAME [OPTIONS]`")
        return
    if file is None:
        raise InvalidInputError("name what to create: `create queue NAME` or `create -f FILE`")
    import msgspec

    from armada_py.api.armada_queues import put_request
    from armada_py.cli.printing import remark
    from armada_py.spec.queue_files import load_queue_file

    queues, warnings = load_queue_file(file)
    for warning in warnings:
        remark(f"warning: {warning}")
    requests = [
        msgspec.structs.replace(put_request(each.queue), parent=each.parent, pool=each.pool, limits=each.limits)
        for each in queues
    ]
    _put(requests, "Created", output, data, url)


def update(
    name: Name,
    priority_factor: Factor = None,
    cordon: Cordoned = None,
    labels: Labels = None,
    parent: Parent = None,
    pool: Pool = None,
    limit: Limits = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Change the settings that are given."""
    from armada_py.api.calls import PutQueue

    request = PutQueue(
        name, priority_factor, cordon, _pairs("--labels", labels), None, True, parent, pool, _pairs("--limit", limit)
    )
    _put([request], "Updated", output, data, url)


def cordon(names: Names, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """They accept jobs, and start none."""
    from armada_py.api.calls import PutQueue

    _put([PutQueue(name, cordoned=True, must_exist=True) for name in names], "Cordoned", output, data, url)


def uncordon(names: Names, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """They start jobs again."""
    from armada_py.api.calls import PutQueue

    _put([PutQueue(name, cordoned=False, must_exist=True) for name in names], "Uncordoned", output, data, url)


def delete(name: Name, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Delete a queue. The jobs that it has still run."""
    from armada_py.api import calls
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json

    existed = call(url, data, calls.DeleteQueue(name))
    if output is Format.JSON:
        return print_json({"name": name, "existed": existed})
    return print(f"Deleted queue {printable(name)}" if existed else f"There is no queue {printable(name)}")


def show_all(
    match_labels: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE,...", help="Only with these.")] = None,
    only_cordoned: Annotated[bool, typer.Option("--only-cordoned", help="Only cordoned queues.")] = False,
    inverse: Annotated[bool, typer.Option("--inverse", help="The queues that those two leave out.")] = False,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """List queues, with their jobs, fair share, actual share and demand."""
    from armada_py.api import calls
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json, print_queues

    wanted = pairs("--match-labels", split_commas(match_labels)).items()
    queues = [
        queue
        for queue in call(url, data, calls.ListQueues(), only_reads=True)
        if (wanted <= queue.labels.items() and (queue.cordoned or not only_cordoned)) != inverse
    ]
    print_json(queues) if output is Format.JSON else print_queues(queues)


def show(name: Name, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Show one queue."""
    from armada_py.api import calls
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json, print_queues
    from armada_py.spec.names import no_such_queue

    queues = {queue.name: queue for queue in call(url, data, calls.ListQueues(), only_reads=True)}
    if name not in queues:
        raise NotFoundError(no_such_queue(name, queues))
    print_json(queues[name]) if output is Format.JSON else print_queues([queues[name]])


def _put(requests: list["PutQueue"], verb: str, output: Format, data: str | None, url: str | None) -> None:
    from armada_py.api import calls
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import print_json
    from armada_py.state.model import DEFAULT_QUEUE

    async def put(api: calls.Api) -> None:
        for number, request in enumerate(requests):
            if request.must_exist:
                await api.call(calls.CheckQueue(request.name))
            if request.parent and request.parent not in (each.name for each in requests[:number]):
                await api.call(calls.CheckQueue(request.parent))
            if request.pool:
                await api.call(calls.CheckQueue(DEFAULT_QUEUE, pool=request.pool))
        for request in requests:
            await api.call(request)
            if output is Format.TEXT:
                print(f"{verb} queue {printable(request.name)}")
        if output is Format.JSON:
            names = {request.name for request in requests}
            print_json([queue for queue in await api.call(calls.ListQueues()) if queue.name in names])

    with_api(url, data, put)


def _pairs(flag: str, words: list[str] | None) -> dict[str, str] | None:
    return None if words is None else pairs(flag, [word for word in split_commas(words) if word])
