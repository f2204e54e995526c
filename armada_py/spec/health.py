"""How an executor tells whether a replica is healthy."""

import os
from collections.abc import Sequence

import msgspec

from armada_py.errors import InvalidInputError
from armada_py.events import pb
from armada_py.spec import values
from armada_py.spec.fields import FieldError, Where
from armada_py.spec.quantities import parse_seconds
from armada_py.text import quoted, suggestion

_TIMES = ("interval", "timeout", "patience")
_SECONDS = (0.05, 86400)


class HealthCheck(msgspec.Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    """One of a `command` that must exit 0, a `tcp` port that must accept, and an `http` path that must answer."""

    command: str | Sequence[str | os.PathLike[str]] | None = None
    # A name among the job's `ports`, or a number.
    tcp: str | int | None = None
    http: str | None = None
    # For `http`. By default, the job's first.
    port: str | int | None = None
    # Seconds, or text such as "5m".
    interval: float | str = 5
    timeout: float | str = 5
    # How many failures in a row make a healthy replica unhealthy.
    threshold: int = 3
    # How long a replica may take to become healthy, and how long an unhealthy one waits for its backup.
    patience: float | str = 300

    def __post_init__(self) -> None:
        _check_fields(_message(self))


def health_message(check: HealthCheck, ports: Sequence[str]) -> pb.HealthCheck:
    message = _message(check)
    if message.http and not message.port and ports:
        message.port = ports[0]
    return message


def check_health(message: pb.HealthCheck, ports: Sequence[str]) -> None:
    try:
        _check_fields(message)
    except FieldError as error:
        raise FieldError(("health", *error.where), error.cause) from None
    where, port = ("health", "port" if message.http else "tcp"), message.port
    if message.command or port in ports:
        return
    if not port:
        raise FieldError(("health",), 'there is no port to check. Give the role "ports", or the check a "port"')
    if not (port.isascii() and port.isdecimal() and 0 < int(port[:6]) < 65536):
        raise FieldError(where, f"{quoted(port)} is not a number or one of the role's ports.{suggestion(port, ports)}")


def _message(check: HealthCheck) -> pb.HealthCheck:
    if sum(kind is not None for kind in (check.command, check.tcp, check.http)) != 1:
        raise FieldError((), 'a health check has exactly one of "command", "tcp" and "http"')
    if check.port is not None and check.http is None:
        raise FieldError(("port",), "has no effect without http")
    field, port = ("port", check.port) if check.tcp is None else ("tcp", check.tcp)
    return pb.HealthCheck(
        command=() if check.command is None else values.argv_of(values.as_command(check.command, ("command",))),
        http="" if check.http is None else values.as_text(check.http, ("http",)) or "/",
        port="" if port is None else values.as_text(str(port) if type(port) is int else port, (field,)),
        threshold=values.as_int(check.threshold, ("threshold",), 1, 1000),
        **{f"{name}_ms": _milliseconds(getattr(check, name), (name,)) for name in _TIMES},
    )


def _check_fields(message: pb.HealthCheck) -> None:
    for index, word in enumerate(message.command):
        values.check_text(word, ("command", index))
    path = message.http
    if path and not (path.startswith("/") and path.isascii() and path.isprintable() and " " not in path):
        raise FieldError(("http",), f"{quoted(path)} is not a path such as /healthz, in ASCII and with no spaces")
    values.as_int(message.threshold, ("threshold",), 1, 1000)
    for name in _TIMES:
        _milliseconds(getattr(message, f"{name}_ms") / 1000, (name,))


def _milliseconds(value: object, where: Where) -> int:
    try:
        seconds = parse_seconds(value) if isinstance(value, str) else values.as_number(value, ())
    except InvalidInputError as error:
        raise FieldError(where, str(error)) from None
    if not _SECONDS[0] <= seconds <= _SECONDS[1]:
        raise values.wrong_type(value, where, "a time from 50ms to 1d")
    return round(seconds * 1000)
