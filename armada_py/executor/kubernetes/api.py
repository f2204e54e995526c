"""Requests to the API server. They wait out an outage or a 429 together, and only a few are under way at once."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from http import HTTPStatus
from typing import Any

import aiohttp
from armada_client.k8s.io.apimachinery.pkg.apis.meta.v1 import generated_pb2 as meta
from google.protobuf.message import DecodeError
from yarl import URL

from armada_py import logs
from armada_py.errors import ArmadaError, InvalidInputError, UnavailableError
from armada_py.executor.kubernetes import wire
from armada_py.executor.kubernetes.access import Access, find_access
from armada_py.executor.kubernetes.wire import Kind

REQUESTS_AT_ONCE = 32

_REQUEST = aiohttp.ClientTimeout(total=70, sock_connect=10)
"""The API server itself gives up after 60 s."""
_WATCH_S = 120
_WATCH = aiohttp.ClientTimeout(total=_WATCH_S + 15, sock_connect=10)
_LOG = aiohttp.ClientTimeout(sock_connect=10, sock_read=300)
_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 3
_LONGEST_RETRY_AFTER_S = 300
_ACCESS_LASTS_S = 600
_OUTAGES = (HTTPStatus.UNAUTHORIZED, HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE)
_BROKEN = (aiohttp.ClientError, OSError, EOFError, DecodeError)

Query = Mapping[str, str | int]


class RefusedError(ArmadaError):
    """The API server has answered, and not with what was asked for."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class WithdrawnError(Exception):
    """A request was no longer wanted when its turn came."""


class Api:
    def __init__(self, access: Access, context: str | None) -> None:
        self.url = access.url
        self.problem = ""
        """Why the last request got no answer, if it got none."""
        self.is_unauthorized = False
        self._access = access
        self._context = context
        self._access_ends_s = time.monotonic() + _ACCESS_LASTS_S
        self._session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        self._turns = asyncio.Semaphore(REQUESTS_AT_ONCE)
        self._resume_s = 0.0
        self._pause_s = _FIRST_PAUSE_S

    async def aclose(self) -> None:
        await self._session.close()

    async def get(self, kind: Kind, namespace: str, name: str) -> Any:
        """None if there is no such object."""
        try:
            return await self._call("GET", kind.path(namespace, name), kind.one)
        except RefusedError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        return None

    async def list(self, kind: Kind, namespace: str, query: Query) -> Any:
        return await self._call("GET", kind.path(namespace), kind.many, query)

    async def events(self, namespace: str, selector: str) -> Any:
        """Those that match, or none if they cannot be read. They cost the API server dearly."""
        try:
            return (await self.list(wire.EVENT, namespace, {"fieldSelector": selector})).items
        except RefusedError:
            return []

    async def create(
        self, kind: Kind, value: Any, *, dry_run: bool = False, is_wanted: Callable[[], bool] | None = None
    ) -> Any:
        """`is_wanted` is asked just before each attempt."""
        body, query = wire.encode(kind.version, kind.name, value), {"dryRun": "All"} if dry_run else None
        return await self._call("POST", kind.path(value.metadata.namespace), kind.one, query, body, is_wanted)

    async def delete(self, kind: Kind, which: Any) -> bool:
        """The object with this metadata, and no later one of its name. Returns whether it was still there."""
        options = meta.DeleteOptions(preconditions=meta.Preconditions(uid=which.uid))
        body = wire.encode(kind.version, "DeleteOptions", options)
        try:
            await self._call("DELETE", kind.path(which.namespace, which.name), None, None, body)
        except RefusedError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise
            return False
        return True

    async def watch(self, kind: Kind, version: str) -> AsyncGenerator[tuple[str, Any]]:
        """What has happened to each object since `version`, for a while. A break raises UnavailableError."""
        query: Query = {"watch": 1, "resourceVersion": version, "allowWatchBookmarks": 1, "timeoutSeconds": _WATCH_S}
        await self._ready()
        async with self._sent("GET", kind.path(), query, None, _WATCH) as response:
            while head := await response.content.read(4):
                head += await response.content.readexactly(4 - len(head))
                event = meta.WatchEvent.FromString(await response.content.readexactly(int.from_bytes(head)))
                if event.type == "ERROR":
                    status = wire.decode(meta.Status, event.object.raw)
                    raise RefusedError(status.code, status.message)
                yield event.type, wire.decode(kind.one, event.object.raw)

    async def log(self, pod: Any, query: Query) -> AsyncGenerator[bytes]:
        """It begins with an empty piece, as soon as the kubelet has answered. A break raises UnavailableError."""
        path = f"{wire.POD.path(pod.metadata.namespace, pod.metadata.name)}/log"
        async with contextlib.AsyncExitStack() as stack:
            async with self._turns:
                await self._ready()
                response = await stack.enter_async_context(self._sent("GET", path, query, None, _LOG, may_break=True))
            yield b""
            async for data in response.content.iter_any():
                yield data

    async def _call(
        self,
        method: str,
        path: str,
        answer: Any,
        query: Query | None = None,
        body: bytes | None = None,
        is_wanted: Callable[[], bool] | None = None,
    ) -> Any:
        """Tries until there is an answer."""
        async with self._turns:
            while True:
                await self._ready()
                if is_wanted and not is_wanted():
                    raise WithdrawnError
                with contextlib.suppress(UnavailableError):
                    async with self._sent(method, path, query, body, _REQUEST) as response:
                        data = await response.read()
                        return answer and wire.decode(answer, data)

    async def _ready(self) -> None:
        while (left_s := self._resume_s - time.monotonic()) > 0:  # noqa: ASYNC110 - it waits for a time, which can move
            await asyncio.sleep(left_s)
        if time.monotonic() >= self._access_ends_s:
            self._access_ends_s = time.monotonic() + _ACCESS_LASTS_S
            try:
                self._access = await find_access(self._context)
            except InvalidInputError as error:
                logs.warning("going on with the credentials that it had", cause=str(error))

    @contextlib.asynccontextmanager
    async def _sent(
        self,
        method: str,
        path: str,
        query: Query | None,
        body: bytes | None,
        timeout: aiohttp.ClientTimeout,
        *,
        may_break: bool = False,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """One attempt. With `may_break`, a failure may be one kubelet's, and holds up no other request."""
        access = self._access
        headers = {"Accept": f"{wire.MEDIA_TYPE}, */*", "Content-Type": wire.MEDIA_TYPE, "User-Agent": "armada-py"}
        if access.authorization:
            headers["Authorization"] = access.authorization
        try:
            async with self._session.request(
                method,
                URL(access.url + path, encoded=True),
                params=query,
                data=body,
                headers=headers,
                timeout=timeout,
                ssl=access.tls,
                server_hostname=access.server_name,
                proxy=access.proxy,
                allow_redirects=False,
            ) as response:
                if response.status >= HTTPStatus.MULTIPLE_CHOICES:
                    raise self._error_for(response, await response.read(), may_break)
                self._note_answer()
                yield response
        except _BROKEN as error:
            cause = str(error) or "it does not answer"
            raise (UnavailableError(cause) if may_break else self._outage(cause)) from None

    def _error_for(self, response: aiohttp.ClientResponse, data: bytes, may_break: bool) -> ArmadaError:
        status = response.status
        try:
            message = wire.decode(meta.Status, data).message
        except DecodeError:
            message = f"HTTP {status}: {data[:200].decode(errors='replace').strip()}"
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            asked = response.headers.get("Retry-After", "")
            pause_s = min(int(asked), _LONGEST_RETRY_AFTER_S) if asked.isdecimal() else 1
            if time.monotonic() >= self._resume_s:
                logs.info("the API server asks for a pause", seconds=pause_s)
            self._resume_s = max(self._resume_s, time.monotonic() + max(pause_s, _FIRST_PAUSE_S))
            return UnavailableError(message)
        if status == HTTPStatus.UNAUTHORIZED:
            self.is_unauthorized = True
            self._access_ends_s = min(self._access_ends_s, time.monotonic() + _FIRST_PAUSE_S)
        if status in _OUTAGES and not may_break:
            return self._outage(message)
        return RefusedError(status, message)

    def _outage(self, cause: str) -> UnavailableError:
        if not self.problem:
            logs.warning("cannot reach the Kubernetes API server; trying until it works", cause=cause)
        self.problem = f"cannot reach the Kubernetes API server at {self.url}: {cause}"
        if time.monotonic() >= self._resume_s:
            self._resume_s = time.monotonic() + self._pause_s
            self._pause_s = min(self._pause_s * 2, _LONGEST_PAUSE_S)
        return UnavailableError(self.problem)

    def _note_answer(self) -> None:
        if self.problem:
            logs.info("the Kubernetes API server answers again")
            self.problem, self._pause_s, self.is_unauthorized = "", _FIRST_PAUSE_S, False
