"""The queue verbs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from armada_py.cli.options import Data, Format, Output, Url, pairs, split_commas
from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.text import printable

if TYPE_CHECKING:
    from armada_py.api.calls import Api, PutQueue
    from armada_py.api.workload_calls import SetQuota
    from armada_py.views.info import QueueInfo

Name = Annotated[str, typer.Argument(metavar="NAME")]
Names = Annotated[list[str] | None, typer.Argument(metavar="[NAME...]", show_default=False)]
Factor = Annotated[
    float | None, typer.Option(metavar="F", help="From 1 up. With 2, a queue gets half the share of one with 1.")
]
Cordoned = Annotated[bool | None, typer.Option("--cordon/--uncordon", help="A cordoned queue starts no jobs.")]
Labels = Annotated[
    list[str] | None, typer.Option("--labels", "-l", metavar="KEY=VALUE,...", help="They replace the queue's labels.")
]
Parent = Annotated[str | None, typer.Option(metavar="QUEUE", help='The queue whose share it has a part of, or "".')]
Pool = Annotated[str | None, typer.Option(metavar="NAME", help='Where its jobs run, or "" for any pool.')]
Limits = Annotated[
    list[str] | None,
    typer.Option("--limit", metavar="RESOURCE=Q,...", help='The most that it may hold, such as gpu=8,cpu=25%, or "".'),
]
Owners = Annotated[
    list[str] | None, typer.Option(metavar="USER,...", help="The users with every verb. A new queue's is its creator.")
]
GroupOwners = Annotated[list[str] | None, typer.Option(metavar="GROUP,...", help='The groups with every verb, or "".')]
MatchLabels = Annotated[
    list[str] | None,
    typer.Option("--match-labels", "-l", metavar="KEY=VALUE,...", help="The queues with these labels."),
]
OnlyCordoned = Annotated[bool, typer.Option("--only-cordoned", help="Only cordoned queues.")]
Inverse = Annotated[bool, typer.Option("--inverse", help="The queues that would otherwise be left out.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would be changed, and change nothing.")]


class QueueChoice(NamedTuple):
    names: list[str] | None
    match_labels: list[str] | None = None
    inverse: bool = False
    only_cordoned: bool = False

    async def queues(self, api: "Api") -> list["QueueInfo"]:
        from armada_py.api import calls
        from armada_py.spec.names import no_such_queue

        wanted = pairs("--match-labels", split_commas(self.match_labels)).items()
        known = {queue.name: queue for queue in await api.call(calls.ListQueues())}
        for name in (name for name in self.names or () if name not in known):
            await api.call(calls.CheckQueue(name))  # It may exist, and not be the caller's to see.
            raise NotFoundError(no_such_queue(name, known))

        def matches(queue: "QueueInfo") -> bool:
            is_named = not self.names or queue.name in self.names
            return is_named and wanted <= queue.labels.items() and (queue.cordoned or not self.only_cordoned)

        return [queue for queue in known.values() if matches(queue) != self.inverse]

    async def required(self, api: "Api") -> list[str]:
        """For a change, which must never apply to every queue because a shell variable was empty."""
        if not self.names and not self.match_labels:
            raise InvalidInputError("name queues, or choose them with --match-labels")
        return [queue.name for queue in await self.queues(api)]


def create(
    name: Name,
    priority_factor: Factor = None,
    cordon: Cordoned = None,
    labels: Labels = None,
    owners: Owners = None,
    group_owners: GroupOwners = None,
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
        name,
        priority_factor,
        cordon,
        _pairs("--labels", labels),
        None,
        False,
        parent,
        pool,
        _pairs("--limit", limit),
        _words(owners),
        _words(group_owners),
    )
    _put([request], "Created", output, data, url)


def create_from_file(
    context: typer.Context,
    file: Annotated[str | None, typer.Option("--file", "-f", metavar="FILE", help="An armadactl queue file.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check the file.")] = False,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    if context.invoked_subcommand:
        if file or dry_run or data or url:
            raise InvalidInputError("use `create -f FILE [OPTIONS]` or `create queue NAME [OPTIONS]`")
        return None
    if file is None:
        raise InvalidInputError("name what to create: `create queue NAME` or `create -f FILE`")
    import msgspec

    from armada_py.api.armada_queues import put_request
    from armada_py.api.workload_calls import SetQuota
    from armada_py.cli.printing import remark
    from armada_py.spec.queue_files import load_queue_file

    queues, warnings = load_queue_file(file)
    for warning in warnings:
        remark(f"warning: {warning}")
    if dry_run:
        return _say("Would create", [each.queue.name for each in queues], output)
    requests = [
        msgspec.structs.replace(
            put_request(each.queue), parent=each.parent, pool=each.pool, limits=each.limits, owned_by_default=True
        )
        for each in queues
    ]
    quotas = [SetQuota(each.queue.name, dict(each.quota)) for each in queues if each.quota is not None]
    return _put(requests, "Created", output, data, url, quotas)


def update(
    name: Name,
    priority_factor: Factor = None,
    cordon: Cordoned = None,
    labels: Labels = None,
    owners: Owners = None,
    group_owners: GroupOwners = None,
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
        name,
        priority_factor,
        cordon,
        _pairs("--labels", labels),
        None,
        True,
        parent,
        pool,
        _pairs("--limit", limit),
        _words(owners),
        _words(group_owners),
    )
    _put([request], "Updated", output, data, url)


def cordon(
    names: Names = None,
    match_labels: MatchLabels = None,
    inverse: Inverse = False,
    dry_run: DryRun = False,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """They accept jobs, and start none."""
    _cordon(QueueChoice(names, match_labels, inverse), "cordon", dry_run, output, data, url)


def uncordon(
    names: Names = None,
    match_labels: MatchLabels = None,
    inverse: Inverse = False,
    dry_run: DryRun = False,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """They start jobs again."""
    _cordon(QueueChoice(names, match_labels, inverse), "uncordon", dry_run, output, data, url)


def _cordon(choice: QueueChoice, verb: str, dry_run: bool, output: Format, data: str | None, url: str | None) -> None:
    from armada_py.api.calls import PutQueue
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import remark

    if not (names := with_api(url, data, choice.required)):
        remark("no queue matches")
    if dry_run:
        return _say(f"Would {verb}", names, output)
    requests = [PutQueue(name, cordoned=verb == "cordon", must_exist=True) for name in names]
    return _put(requests, f"{verb.capitalize()}ed", output, data, url)


def _say(verb: str, names: list[str], output: Format) -> None:
    from armada_py.cli.printing import print_json

    if output is Format.JSON:
        print_json([{"name": name} for name in names])
    for name in names if output is Format.TEXT else ():
        print(f"{verb} queue {printable(name)}")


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
    names: Names = None,
    match_labels: MatchLabels = None,
    inverse: Inverse = False,
    only_cordoned: OnlyCordoned = False,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """List queues, with their jobs, fair share, actual share and demand."""
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import print_json, print_queues

    queues = with_api(url, data, QueueChoice(names, match_labels, inverse, only_cordoned).queues, only_reads=True)
    print_json(queues) if output is Format.JSON else print_queues(queues)


def show(name: Name, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Show one queue, and who may use it."""
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import print_json, print_queues

    [queue] = with_api(url, data, QueueChoice([name]).queues, only_reads=True)
    if output is Format.JSON:
        return print_json(queue)
    print_queues([queue])
    for subject, verbs in queue.permissions.items():
        print(printable(f"{subject} may {', '.join(verbs) or 'do nothing'}"))
    return None


def _put(
    requests: list["PutQueue"],
    verb: str,
    output: Format,
    data: str | None,
    url: str | None,
    quotas: Sequence["SetQuota"] = (),
) -> None:
    from armada_py.api import calls
    from armada_py.api.operator_calls import CheckPuts
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import print_json

    async def put(api: calls.Api) -> None:
        if any(request.parent or request.pool for request in requests[1:]):  # A file is taken whole or not at all.
            await api.call(CheckPuts(requests))
        for request in requests:
            await api.call(request)
            if output is Format.TEXT:
                print(f"{verb} queue {printable(request.name)}")
        for quota in quotas:
            await api.call(quota)
        if output is Format.JSON:
            names = {request.name for request in requests}
            print_json([queue for queue in await api.call(calls.ListQueues()) if queue.name in names])

    with_api(url, data, put)


def _words(values: list[str] | None) -> list[str] | None:
    return None if values is None else [word for word in split_commas(values) if word]


def _pairs(flag: str, values: list[str] | None) -> dict[str, str] | None:
    return None if values is None else pairs(flag, _words(values))
