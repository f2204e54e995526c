"""One request for a page: who asks, for which moment, and the way to the gate."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlencode

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from armada_py.errors import InvalidInputError
from armada_py.server.auth.access import Access
from armada_py.server.auth.callers import Caller, Permission, Verb
from armada_py.server.auth.needs import Need
from armada_py.server.auth.special import listing_jobs
from armada_py.server.core import Core
from armada_py.server.gate import Route
from armada_py.server.web.dashboard.rendering import Clock, render
from armada_py.server.web.dashboard.stages import Extent, Scene
from armada_py.text import quoted

_FRESH_WITHIN_S = 2
_COLOURS = 8


class Admit(msgspec.Struct, frozen=True):
    pass


async def _nothing(_core: Core, _request: Admit, _user: str) -> None:
    return None


async def _own_access(access: Access, _answer: None) -> Access:
    return access


async def within_watched(access: Access, request: Any) -> Any:
    """Narrows a request's `search` to the queues that the caller may watch, as a listing is narrowed."""
    narrowed = await listing_jobs(access, request.search)
    return narrowed and msgspec.structs.replace(request, search=narrowed)


WATCHED = Need(within_watched)
_ADMIT = Route(_nothing, Need(after=_own_access, for_admins_too=True))


async def views_are_fresh(core: Core) -> bool:
    """A page that says how far behind the views are must not wait for them for long."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_FRESH_WITHIN_S):
            await core.fresh_views()
            return True
    return False


class Visit:
    def __init__(self, request: Request, scene: Scene, access: Access, recording: Extent | None) -> None:
        self.request = request
        self.scene = scene
        self.recording = recording
        self.caller = access.caller
        self.clock = Clock(scene.now_ns, request.cookies.get("armada-zone", ""))
        self.parameters = {name: value for name, value in request.query_params.items() if value}
        self.is_refresh = "x-refresh" in request.headers
        """Whether a page that is open asks, and so has the output that came before."""
        self._access = access
        self._colours = {name: at % _COLOURS for at, name in enumerate(access.core.state.control.queues)}

    @classmethod
    async def admitted(cls, request: Request, scene: Scene, caller: Caller, recording: Extent | None) -> "Visit":
        return cls(request, scene, await scene.gate.call(_ADMIT, Admit(), caller), recording)

    async def ask(self, route: Route, request: object) -> Any:
        return await self.scene.gate.call(route, request, self.caller)

    def may(self, verb: str, queue: str | None = None) -> bool:
        """On this queue, or on some. It decides which buttons are shown; the gate decides what they can do."""
        queues = [queue] if queue is not None else ["", *self._colours]
        return not self.recording and any(self._access.may(Verb(verb), each) for each in queues)

    def has(self, permission: str) -> bool:
        return not self.recording and self.caller.has(Permission(permission))

    @property
    def queues(self) -> list[str]:
        return sorted(filter(self.sees, self._colours))

    def sees(self, queue: str) -> bool:
        return self._access.sees(queue)

    def colour(self, queue: str | None) -> str:
        """A class of the style sheet's."""
        return f"queue-{self._colours[queue]}" if queue in self._colours else "other"

    def number(self, name: str, default: int) -> int:
        text = self.parameters.get(name, str(default))
        if not (text.isascii() and text.isdigit() and len(text) < 16 and int(text) >= min(default, 1)):
            raise InvalidInputError(f"{name}: {quoted(text)} is not a number from {min(default, 1)} up")
        return int(text)

    def url(self, path: str, **parameters: object) -> str:
        """It stays at this moment of a recording."""
        return link(path, {"at": self.parameters.get("at") if self.recording else None} | parameters)

    def job_url(self, job_id: str, prefix: str = "/jobs", **parameters: object) -> str:
        return self.url(f"{prefix}/{quote(job_id, safe='')}", **parameters)

    def here(self, path: str | None = None, **changes: object) -> str:
        """This page's URL, changed. A change starts from the first page again."""
        paging = dict.fromkeys(("after", "before", "page") if changes else ())
        return link(path or quote(self.request.scope["path"]), self.parameters | paging | changes)

    def page(self, template: str, status: int = 200, /, **values: object) -> Response:
        return render(template, self.request, status, visit=self, clock=self.clock, **values)


def link(path: str, parameters: Mapping[str, object]) -> str:
    query = urlencode({name: value for name, value in parameters.items() if value not in (None, "")}, safe=",:")
    return f"{path}?{query}" if query else path


def local_path(target: str) -> str:
    """Where a form may send the browser next: only to this server."""
    is_local = target.startswith("/") and target[1:2] not in ("/", "\\") and target.isascii() and target.isprintable()
    return target if is_local else "/"
