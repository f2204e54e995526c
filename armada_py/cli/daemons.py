"""The commands that serve until they are stopped: `up`, and each role by itself. `serving` does the work."""

import os
from typing import Annotated, Any

import typer

from armada_py.cli.options import Config, Cpus, Data, Db, Gpus, Log, PulsarAdmin, Url, pairs
from armada_py.errors import InvalidInputError


def _port(help_text: str) -> Any:
    return typer.Option(min=0, max=65535, metavar="P", help=f"{help_text}, or any free one.")


Host = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Where to listen. By default, loopback only.")]
Port = Annotated[int | None, _port("For gRPC. By default 50051")]
HttpPort = Annotated[int | None, _port("For the dashboard, REST, /health, /ready and /metrics. By default 8080")]
Tls = Annotated[bool | None, typer.Option("--tls/--no-tls", help="By default it is on beyond loopback.")]
TlsCert = Annotated[str | None, typer.Option(metavar="FILE", help="By default the server makes its own.")]
TlsKey = Annotated[str | None, typer.Option(metavar="FILE", help="The certificate's key.")]
Anonymous = Annotated[
    bool | None,
    typer.Option(
        "--allow-anonymous", help="Let in callers with no token. Unless auth.anonymous narrows it, they may do all."
    ),
]
Memory = Annotated[str | None, typer.Option(metavar="Q", help="Memory to offer. By default, all.")]
Resource = Annotated[list[str] | None, typer.Option(metavar="NAME=Q", help="Any other resource to offer.")]
Pool = Annotated[str | None, typer.Option(metavar="NAME", help="The pool that this machine joins.")]
Label = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="For jobs' node selectors.")]
Taint = Annotated[list[str] | None, typer.Option(metavar="KEY[=VALUE]", help="Only jobs that tolerate it run here.")]
Address = Annotated[
    str | None, typer.Option(metavar="HOST", help="How gangs reach this machine. By default, its name.")
]
Name = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The executor's. By default, from the host's.")
]
Kubernetes = Annotated[
    bool | None, typer.Option("--kubernetes", help="Run jobs as pods of the cluster in KUBECONFIG, or of this pod's.")
]


def up(
    data: Data = None,
    log: Log = None,
    db: Db = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
    host: Host = None,
    port: Port = None,
    http_port: HttpPort = None,
    tls: Tls = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    allow_anonymous: Anonymous = None,
    cpus: Cpus = None,
    memory: Memory = None,
    gpus: Gpus = None,
    resource: Resource = None,
    name: Name = None,
    pool: Pool = None,
    label: Label = None,
    taint: Taint = None,
    address: Address = None,
    kubernetes: Kubernetes = None,
) -> None:
    """Run every role in one process.

    Ctrl-C or TERM stops the jobs that run here and queues them again. HUP leaves them running, for a server that
    starts within the lease timeout to adopt. With --cpus 0, no job runs here.
    """
    _serve(["server", "scheduler", "ingester", "executor"], locals())


def server(
    data: Data = None,
    log: Log = None,
    db: Db = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
    host: Host = None,
    port: Port = None,
    http_port: HttpPort = None,
    tls: Tls = None,
    tls_cert: TlsCert = None,
    tls_key: TlsKey = None,
    allow_anonymous: Anonymous = None,
) -> None:
    """Serve the API to clients and executors."""
    _serve(["server"], locals())


def scheduler(
    data: Data = None,
    log: Log = None,
    db: Db = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
    host: Host = None,
    http_port: HttpPort = None,
) -> None:
    """Decide which job runs where.

    One leads. Any other stands by, and takes over within seconds.
    """
    _serve(["scheduler"], locals())


def ingester(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME...]", help="Projections. By default, all.")
    ] = None,
    data: Data = None,
    log: Log = None,
    db: Db = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
    host: Host = None,
    http_port: HttpPort = None,
) -> None:
    """Write the log into the views.

    Several with the same projections split the partitions between them.
    """
    _serve(["ingester"], locals())


def executor(
    url: Url = None,
    data: Data = None,
    log: Log = None,
    db: Db = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
    host: Host = None,
    http_port: HttpPort = None,
    cpus: Cpus = None,
    memory: Memory = None,
    gpus: Gpus = None,
    resource: Resource = None,
    name: Name = None,
    pool: Pool = None,
    label: Label = None,
    taint: Taint = None,
    address: Address = None,
    kubernetes: Kubernetes = None,
) -> None:
    """Run jobs on this machine, or as the pods of a Kubernetes cluster.

    It joins through the server at --url, with ARMADA_TOKEN. Without --url it uses the log and the database itself.
    Ctrl-C or TERM stops its jobs and queues them again; HUP leaves them running, for the next start to adopt.
    Pods are always left running.
    """
    _serve(["executor"], locals())


def _serve(roles: list[str], arguments: dict[str, Any]) -> None:
    from armada_py.cli.signals import exit_on_signals

    exit_on_signals()
    from armada_py.cli.serving import serve
    from armada_py.cli.settings import settings_from

    flags: dict[str, Any] = arguments | {
        name: pairs(f"--{name}", arguments.get(name)) or None for name in ("resource", "label")
    }
    for name in ("cpus", "memory", "gpus", "resource", "address") if flags.get("kubernetes") else ():
        if flags[name] not in (None, "0"):
            raise InvalidInputError(f"--{name} has no effect with --kubernetes, where the nodes say what they have")
    flags["taint"] = flags.get("taint") or None
    data, names = flags.pop("data"), flags.pop("names", None)
    url = _server_to_join(flags.pop("url"), flags["log"], flags["db"]) if "url" in flags else None
    serve(roles, settings_from(flags.pop("config"), flags), data, url, names or [])


def _server_to_join(url: str | None, log: str | None, db: str | None) -> str | None:
    if url and (log or db):
        raise InvalidInputError("give --url to join through a server, or --log and --db to use those, but not both")
    return url or (None if log or db else os.environ.get("ARMADA_URL"))
