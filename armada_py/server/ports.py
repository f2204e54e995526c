"""Choosing a port, and writing an address."""

import socket

from armada_py.errors import InvalidInputError
from armada_py.text import printable


def usable_port(host: str, wanted: int | None, usual: int) -> int:
    """The port asked for, or by default the usual one if that is free and else 0, for any."""
    port = usual if wanted is None else wanted
    try:
        socket.create_server((host, port), family=family_of(host)).close()
    except (OSError, UnicodeError) as error:
        if wanted is None:
            return usable_port(host, 0, usual)
        cause = (getattr(error, "strerror", "") or "it is no host's name").partition(" (")[0]
        raise InvalidInputError(f"cannot listen on port {port} of {printable(host)}: {cause}") from None
    return port


def family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def address_of(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
