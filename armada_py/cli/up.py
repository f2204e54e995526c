"""`armada up`."""

from typing import TYPE_CHECKING, Annotated

import typer

from armada_py.cli.options import Config, Cpus, Data, Gpus, pairs

if TYPE_CHECKING:
    from armada_py.api.folder import DataFolder
    from armada_py.server.settings import Settings


def up(
    data: Data = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="P", help="For gRPC. By default 50051, or any free one.")
    ] = None,
    http_port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="P", help="For /health. By default 8080, or any free one.")
    ] = None,
    cpus: Cpus = None,
    memory: Annotated[str | None, typer.Option(metavar="Q", help="Memory to offer. By default, all.")] = None,
    gpus: Gpus = None,
    resource: Annotated[list[str] | None, typer.Option(metavar="NAME=Q", help="Any other resource to offer.")] = None,
    config: Config = None,
    allow_anonymous: Annotated[
        bool, typer.Option("--allow-anonymous", help="Let anyone on this machine run programs as you, with no token.")
    ] = False,
) -> None:
    """Run every role in one process, on loopback.

    Ctrl-C or TERM stops the running jobs and queues them again. HUP leaves them running, for a server that starts
    within the lease timeout to adopt. With --cpus 0, no job runs here.
    """
    import asyncio

    from armada_py import logs
    from armada_py.api.folder import DataFolder
    from armada_py.cli.settings import settings_from

    logs.set_level("info")
    settings = settings_from(
        config,
        {"port": port, "http_port": http_port, "allow_anonymous": allow_anonymous or None},
        {"cpus": cpus, "memory": memory, "gpus": gpus, "resources": pairs("--resource", resource) or None},
    )
    asyncio.run(_serve(DataFolder(data), settings))


async def _serve(folder: "DataFolder", settings: "Settings") -> None:
    import signal

    from armada_py import logs
    from armada_py.cli.printing import amounts
    from armada_py.cli.signals import catching_signals
    from armada_py.server.health import serve_health
    from armada_py.server.roles import Parting, run_roles
    from armada_py.spec.quantities import format_milli
    from armada_py.text import printable

    with catching_signals() as stop:
        async with run_roles(folder, settings) as running, serve_health(settings.http_port) as http_url:
            offered = amounts({name: format_milli(name, milli) for name, milli in running.offer.capacity_milli.items()})
            logs.info("offering", **offered) if offered else logs.info("no job runs on this machine")
            if settings.allow_anonymous:
                logs.warning("anyone who can reach the port can run programs as this user")
            print(f"ready at {running.url} (HTTP: {http_url}), with data in {printable(str(folder))}", flush=True)
            if await stop == signal.SIGHUP:
                running.parting = Parting.LEAVE_RUNNING
            logs.info("stopping", running_jobs="go on" if running.parting is Parting.LEAVE_RUNNING else "are requeued")
