"""`armada service`, `get services` and `delete service`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from armada_py.cli.options import Data, Format, Output, Queue, Timeout, Url, seconds_in
from armada_py.errors import InvalidInputError
from armada_py.text import printable

if TYPE_CHECKING:
    from armada_py.api.calls import Api
    from armada_py.views.workloads import Endpoint, ServiceInfo

_TIMED_OUT = 124

Name = Annotated[str, typer.Argument(metavar="NAME", help="The service.")]


def apply(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A service file, or - for standard input.")],
    queue: Queue = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Create a service, or roll it to what its file now says."""
    from msgspec.structs import replace

    from armada_py.cli.connecting import call
    from armada_py.cli.printing import remark
    from armada_py.client.workloads import applying
    from armada_py.spec.standing_files import load_service_file

    spec, warnings = load_service_file(file)
    for warning in warnings:
        remark(f"warning: {warning}")
    _say(call(url, data, applying(spec if queue is None else replace(spec, queue=queue))), output)


def scale(
    name: Name,
    counts: Annotated[list[str] | None, typer.Argument(metavar="[N | ROLE=N...]", show_default=False)] = None,
    latest_version_ratio: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="How far the rollout of the latest version goes.")
    ] = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Change how many replicas a service has, or how many are of its latest version."""
    from armada_py.cli.connecting import call
    from armada_py.client.workloads import scaling

    if not counts and latest_version_ratio is None:
        raise InvalidInputError("give a count, ROLE=N, or --latest-version-ratio")
    by_role = {word.rpartition("=")[0]: word.rpartition("=")[2] for word in counts or ()}
    _say(call(url, data, scaling(name, by_role, latest_version_ratio)), output)


def rollback(
    name: Name,
    to: Annotated[
        int | None, typer.Option(min=1, metavar="VERSION", help="By default, the last that was wholly healthy.")
    ] = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Go back to an earlier version. It gets a new number."""
    from armada_py.cli.connecting import with_api
    from armada_py.client.workloads import roll_back

    _say(with_api(url, data, lambda api: roll_back(api, name, to)), output)


def wait(name: Name, timeout: Timeout = None, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Wait until a service is ready.

    Exits 1 if its rollout has stalled, and 124 on a timeout.
    """
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import remark
    from armada_py.client.workloads import settled

    timeout_s = seconds_in("--timeout", timeout)
    try:
        info = with_api(url, data, lambda api: settled(api, name, timeout_s))
    except TimeoutError as error:
        remark(f"error: {error}")
        raise typer.Exit(_TIMED_OUT) from None
    _say(info, output)
    raise typer.Exit(int(info.status != "ready"))


def endpoints(
    name: Name,
    role: Annotated[str | None, typer.Option(metavar="NAME", help="Only this role's.")] = None,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Print them again each time that they change.")] = False,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """List a service's healthy replicas, with their addresses."""
    import contextlib

    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import print_json
    from armada_py.client import workloads

    async def show(api: "Api") -> None:
        async with contextlib.aclosing(workloads.endpoints(api, name, role)) as changes:
            async for found in changes:
                print_json(found) if output is Format.JSON else _print_endpoints(found)
                if not watch:
                    return
                sys.stdout.write("\n" * (output is Format.TEXT))
                sys.stdout.flush()

    with_api(url, data, show, only_reads=not watch)


def show(name: Name, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Show one service, with its roles and endpoints."""
    from armada_py.api.workload_calls import GetService
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_table

    _say(info := call(url, data, GetService(name), only_reads=True), output)
    if output is Format.TEXT:
        headings = ("count", "healthy", "latest", "starting", "unhealthy", "stopping")
        print_table(
            ("role", *headings),
            [(key, *(getattr(role, each) for each in headings)) for key, role in info.roles.items()],
        )
        if info.endpoints:
            print()
            _print_endpoints(info.endpoints)


def show_all(output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """List services."""
    from armada_py.api.workload_calls import ListServices
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json, print_table

    found = call(url, data, ListServices(), only_reads=True)
    rows = [(each.name, each.queue, each.version, each.status, _healthy(each), each.message) for each in found]
    headings = ("service", "queue", "version", "status", "healthy", "detail")
    print_json(found) if output is Format.JSON else print_table(headings, rows)


def delete(name: Name, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Delete a service, and cancel its replicas."""
    from armada_py.api.workload_calls import DeleteService
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json

    call(url, data, request := DeleteService(name))
    print_json(request) if output is Format.JSON else print(f"Deleted service {printable(name)}")


def _say(info: "ServiceInfo", output: Format) -> None:
    from armada_py.cli.printing import print_json

    if output is Format.JSON:
        return print_json(info)
    summary = f"service {info.name} is {info.status} at version {info.version}, with {_healthy(info)} healthy"
    return print(printable(summary + f": {info.message}" * bool(info.message)))


def _healthy(info: "ServiceInfo") -> str:
    return f"{sum(role.healthy for role in info.roles.values())}/{sum(role.count for role in info.roles.values())}"


def _print_endpoints(found: list["Endpoint"]) -> None:
    from armada_py.cli.printing import print_table

    def addresses(each: "Endpoint") -> str:
        return " ".join(f"{name}={each.host}:{port}" for name, port in each.ports.items()) or each.host

    rows = [(each.role, each.version, each.job_id, each.node, addresses(each)) for each in found]
    print_table(("role", "version", "job", "node", "addresses"), rows)
