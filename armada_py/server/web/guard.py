"""What every request must pass, whichever page or route it is for."""

import asyncio
import contextlib
import ipaddress
from collections.abc import Container
from urllib.parse import urlsplit

from grpc import StatusCode
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from armada_py.server.web.refusals import Refusal
from armada_py.text import quoted

_LINGER_S = 5


class Guard:
    """A browser can reach ports that the page in it must not, and may add credentials that the page never saw."""

    def __init__(self, app: ASGIApp, probes: Container[str], *, needs_tls: bool, is_loopback: bool) -> None:
        self._app = app
        self._probes = probes
        self._needs_tls = needs_tls
        self._is_loopback = is_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["path"] in self._probes else self._refusal(scope)
        await (refusal.as_response() if refusal else self._app)(scope, *_lingering(scope, receive, send))

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if self._needs_tls and scope["scheme"] != "https":
            return Refusal(StatusCode.INVALID_ARGUMENT, "this server uses TLS, so begin the URL with https://")
        if self._is_loopback and host and not _names_loopback(host):
            cause = f"this server listens on loopback, and does not answer to the name {quoted(host)}"
            return Refusal(StatusCode.PERMISSION_DENIED, cause)
        if origin is not None and origin.lower().partition("://")[2] != host.lower():
            return Refusal(StatusCode.PERMISSION_DENIED, f"a page from {quoted(origin)} may not call this server")
        return None


def _names_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or name.endswith(".localhost") or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _lingering(scope: Scope, receive: Receive, send: Send) -> tuple[Receive, Send]:
    """To hang up on a client that is still sending would show it a broken pipe in place of our answer."""
    headers = Headers(scope=scope)
    is_sending = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"

    async def receive_more() -> Message:
        nonlocal is_sending
        message = await receive()
        is_sending = message.get("more_body", False)
        return message

    async def send_more(message: Message) -> None:
        if not is_sending or message["type"] != "http.response.body" or message.get("more_body"):
            return await send(message)
        await send({**message, "more_body": True})
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_S):
                while is_sending:
                    await receive_more()
        return await send({"type": "http.response.body"})

    return receive_more, send_more
