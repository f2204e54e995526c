"""What a route can need of its caller. Handlers check nothing: the gate applies a route's need around them."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from armada_py.errors import NotFoundError
from armada_py.server.auth.access import Access
from armada_py.server.auth.callers import Permission, Verb
from armada_py.server.executors import has_had
from armada_py.server.reading import unknown_jobs
from armada_py.text import quoted

Check = Callable[[Access, Any], Awaitable[Any]]
"""Raises, or returns what is to be used in place of its argument. None leaves that as it is."""
WITHHELD = object()
"""In place of one answer of a stream, which is then left out."""


class Need(msgspec.Struct, frozen=True):
    before: Check | None = None
    """Of the request."""
    after: Check | None = None
    """Of each answer."""
    admits_executors: bool = False
    """An executor's token is refused wherever this is not set."""
    for_admins_too: bool = False
    """Otherwise they are spared the checks, which they would pass."""


SIGNED_IN = Need()


def permission(wanted: Permission) -> Need:
    async def check(access: Access, _request: object) -> None:
        access.require(wanted)

    return Need(check)


def on_queue(verb: Verb, field: str = "queue") -> Need:
    async def check(access: Access, request: object) -> None:
        access.require_on(verb, getattr(request, field))

    return Need(check)


def on_jobs(verb: Verb, field: str) -> Need:
    """The field is one job id or several. An unknown one is refused here, or it could turn up before the handler."""

    async def check(access: Access, request: object) -> None:
        named = getattr(request, field)
        await require_jobs(access, verb, [named] if isinstance(named, str) else named)

    return Need(check)


async def require_jobs(access: Access, verb: Verb, job_ids: list[str], place: str = "") -> None:
    if unknown := await access.require_on_jobs(verb, job_ids):
        raise NotFoundError(place + unknown_jobs(unknown))


def seeing_queue(field: str = "name") -> Need:
    async def check(access: Access, request: object) -> None:
        queue = getattr(request, field)
        access.require_known(queue)
        if not access.sees(queue):
            raise access.refusal(f"has no verb on queue {quoted(queue)}")

    return Need(check)


async def _as_executor(access: Access, request: Any) -> None:
    access.require_executor(request.who.name)


async def _on_own_run(access: Access, request: Any) -> None:
    access.require_executor(request.who.name)
    if not await has_had(access.core, request.who.name, request.run_id):
        raise access.refusal(f"has no run {quoted(request.run_id)}")


AS_EXECUTOR = Need(_as_executor, admits_executors=True)
"""For a request with `who`."""
ON_OWN_RUN = Need(_on_own_run, admits_executors=True)
"""For a request with `who` and `run_id`. The run may have ended."""
