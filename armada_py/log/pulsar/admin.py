"""Requests to Pulsar's admin API, for which its Python client has nothing."""

import asyncio
import http.client
import json
import ssl
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Container
from typing import Any

from armada_py.errors import ArmadaError, AuthenticationError, InvalidInputError, StorageError, UnavailableError
from armada_py.log.pulsar import credentials
from armada_py.log.pulsar_settings import PulsarSettings

NOT_FOUND = 404
CONFLICT = 409
_TIMEOUT_S = 8
_DELAYS_S = (0, 0.05, 0.2, 0.5, 1)
_MOST_REDIRECTS = 5
_MOST_REPLY_BYTES = 16 << 20


class Admin:
    def __init__(self, url: str, settings: PulsarSettings) -> None:
        self._url = _checked(url)
        self._where = f"Pulsar's admin API at {self._url}"
        self._settings = settings
        self._context: ssl.SSLContext | None = None

    async def get(self, path: str) -> Any:
        """None for what does not exist or is not set."""
        return await self.request("GET", path, tolerate=[NOT_FOUND])

    async def request(self, method: str, path: str, body: object = None, tolerate: Container[int] = ()) -> Any:
        """Each of ours may be repeated. Of two that create the same thing at once, one can be answered with 500."""
        for delay_s in _DELAYS_S:
            await asyncio.sleep(delay_s)
            status, reply = await asyncio.to_thread(self._exchange, method, path, body)
            if status < 500:
                break
        if status in tolerate:
            return None
        if status >= 300:
            raise self._error(f"{method} {path}", status, reply)
        try:
            return json.loads(reply) if reply else None
        except ValueError:
            raise self.not_pulsar() from None

    def not_pulsar(self) -> InvalidInputError:
        return InvalidInputError(f"{self._url} does not answer as Pulsar's admin API does")

    def _exchange(self, method: str, path: str, body: object) -> tuple[int, bytes]:
        url = f"{self._url}/admin/v2/{path}"
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        if token := credentials.read_token(self._settings):
            headers["Authorization"] = f"Bearer {token}"
        data = None if body is None else json.dumps(body).encode()
        try:
            # A broker redirects to the one that owns the topic, which urllib would follow only for GET.
            for _ in range(_MOST_REDIRECTS):
                request = urllib.request.Request(url, data, headers, method=method)
                with self._opener().open(request, timeout=_TIMEOUT_S) as response:
                    url = urllib.parse.urljoin(url, response.headers.get("Location", ""))
                    if response.status != 307 or url.partition(":")[0] != self._url.partition(":")[0]:
                        return response.status, response.read(_MOST_REPLY_BYTES)
        except (OSError, http.client.HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            raise credentials.connection_failure(self._where, cause) from None
        raise UnavailableError(f"{self._where} redirects without end")

    def _opener(self) -> urllib.request.OpenerDirector:
        """Without the usual handlers, so it uses no proxy and raises for no status."""
        opener = urllib.request.OpenerDirector()
        if self._url.startswith("https:"):
            self._context = self._context or credentials.tls_context(self._settings)
            opener.add_handler(urllib.request.HTTPSHandler(context=self._context))
        else:
            opener.add_handler(urllib.request.HTTPHandler())
        return opener

    def _error(self, request: str, status: int, reply: bytes) -> ArmadaError:
        reason = _reason(reply)
        if status == 401 and not reason:
            return credentials.refusal(self._where, self._settings)
        if status in (401, 403):
            return AuthenticationError(f"{self._where} does not let the token's role {request}")
        kind = UnavailableError if status >= 500 else StorageError
        return kind(f"{self._where} answered {request} with {status} {reason}".rstrip())


def path_of(topic: str) -> str:
    return topic.replace("://", "/")


def _reason(reply: bytes) -> str:
    try:
        return " ".join(json.loads(reply)["reason"].partition("Stacktrace:")[0].split())[:200]
    except (ValueError, LookupError, TypeError, AttributeError):
        return ""


def _checked(url: str) -> str:
    try:
        parts = urllib.parse.urlsplit(url)
        is_right = parts.scheme in ("http", "https") and bool((parts.hostname or "").encode("idna")) and parts.port != 0
    except ValueError:
        is_right = False
    if not is_right or not url.isascii() or any(mark in url for mark in "@?# "):
        raise InvalidInputError("Pulsar's admin URL must be http://HOST:PORT or https://HOST:PORT, with no password")
    return parts.geturl().rstrip("/").removesuffix("/admin/v2")
