"""An OpenID Connect issuer's signing keys, found through its discovery document and kept for a while."""

import asyncio
import http.client
import math
import time
import urllib.parse
import urllib.request
from typing import Any, TypeVar

import msgspec

from armada_py import logs
from armada_py.errors import UnavailableError
from armada_py.server.auth.settings import is_loopback, is_safe_url
from armada_py.text import printable, quoted

T = TypeVar("T")
Key = dict[str, Any]

REFRESH_AFTER_S = 300
RETRY_AFTER_S = 5
"""So that tokens with made-up key ids cannot make us flood the issuer."""
USABLE_FOR_S = 3600
"""While the issuer is away. After that, a key that it has withdrawn must not go on working."""
_PATIENCE_S = 5
_MAX_DOCUMENT_BYTES = 1 << 20


class _Discovery(msgspec.Struct):
    issuer: str
    jwks_uri: str


class _KeySet(msgspec.Struct):
    keys: list[Key]


class Issuer:
    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: list[Key] = []
        self._fetched_s = self._tried_s = -math.inf
        self._problem = ""
        self._fetching: asyncio.Task[None] | None = None

    async def keys(self, key_id: object) -> list[Key]:
        """Those that a token with this `kid`, or with none, may be signed with."""
        is_lacking = not self._usable(key_id)
        is_due = is_lacking or time.monotonic() - self._fetched_s > REFRESH_AFTER_S
        if is_due and not self._fetching and time.monotonic() - self._tried_s > RETRY_AFTER_S:
            self._fetching = asyncio.create_task(self._refresh())
        if is_lacking and self._fetching:
            await asyncio.shield(self._fetching)
        if not (keys := self._usable(key_id)) and self._problem:
            raise UnavailableError("the server cannot fetch the keys of its OIDC issuer; its log has the cause")
        return keys

    def _usable(self, key_id: object) -> list[Key]:
        if time.monotonic() - self._fetched_s > USABLE_FOR_S:
            return []
        return [key for key in self._keys if key.get("use", "sig") == "sig" and key_id in (None, key.get("kid"))]

    async def _refresh(self) -> None:
        try:
            self._keys = await asyncio.wait_for(asyncio.to_thread(self._fetch), 2 * _PATIENCE_S)
            self._fetched_s, self._problem = time.monotonic(), ""
        except (OSError, ValueError, msgspec.DecodeError, http.client.HTTPException) as error:
            self._problem = printable(str(error)) or "it does not answer"
            logs.warning("cannot fetch the OIDC issuer's keys", issuer=self._url, cause=self._problem)
        finally:
            self._tried_s, self._fetching = time.monotonic(), None

    def _fetch(self) -> list[Key]:
        found = _document(f"{self._url.rstrip('/')}/.well-known/openid-configuration", _Discovery)
        if found.issuer != self._url:
            raise ValueError(f"it calls itself {quoted(found.issuer, 200)}, and auth.oidc.issuer must be exactly that")
        if not is_safe_url(found.jwks_uri):
            raise ValueError(f"its keys are at {quoted(found.jwks_uri, 200)}, which is not https")
        return _document(found.jwks_uri, _KeySet).keys


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        """One could lead away from https."""


def _document(url: str, kind: type[T]) -> T:
    proxies = urllib.request.ProxyHandler({} if is_loopback(urllib.parse.urlsplit(url).hostname or "") else None)
    request = urllib.request.Request(url, headers={"Accept": "application/json", "User-Agent": "armada-py"})
    with urllib.request.build_opener(proxies, _NoRedirects).open(request, timeout=_PATIENCE_S) as response:
        return msgspec.json.decode(response.read(_MAX_DOCUMENT_BYTES), type=kind)
