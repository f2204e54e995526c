"""The one way from a port to a handler, for gRPC and HTTP alike: who is calling, and whether they may."""

import contextlib
import functools
from collections.abc import AsyncGenerator, Callable, Iterator
from typing import Any, Literal

import msgspec

from armada_py import logs
from armada_py.api.executor_calls import FollowLeases
from armada_py.errors import AuthenticationError, PermissionDeniedError
from armada_py.scheduler.waves import Waves
from armada_py.server.auth.access import Access
from armada_py.server.auth.callers import Caller
from armada_py.server.auth.identities import Identities
from armada_py.server.auth.needs import WITHHELD, Need
from armada_py.server.core import Core
from armada_py.server.metrics.traffic import Traffic
from armada_py.server.settings import Settings


class Route(msgspec.Struct, frozen=True):
    handler: Callable[[Core, Any, str], Any]
    """Takes the core, the request and the name of the caller. A coroutine function, or an async generator."""
    need: Need
    wave_s: float = 0
    """For a call that every executor makes, the period of the `Waves` in which it is let in."""


class Gate:
    def __init__(self, core: Core, settings: Settings) -> None:
        self._core = core
        self._identities = Identities(core, settings)
        self._waves = functools.cache(functools.partial(Waves, core.state))
        self.traffic = Traffic()

    async def identify(self, authorization: str) -> Caller:
        """Takes the header's value, or "". Call it before a request's body is read or decoded."""
        try:
            with _noting_refusals():
                return await self._identities.identify(authorization)
        except AuthenticationError:
            self.traffic.wrong_credentials += 1
            raise

    async def call(self, route: Route, request: object, caller: Caller) -> Any:
        with self.traffic.counting(request):
            if route.wave_s:
                await self._waves(route.wave_s).join()
            access, request = await self._admit(route.need, request, caller)
            return await _checked(route.need, "after", access, await route.handler(self._core, request, caller.name))

    async def stream(self, route: Route, request: object, caller: Caller) -> AsyncGenerator[Any]:
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(self.traffic.counting(request, is_stream=True))
            access, request = await self._admit(route.need, request, caller)
            if not (caller.executor or isinstance(request, FollowLeases)):  # Watchers must not crowd executors out.
                stack.enter_context(self._core.limiter.stream(caller.name))
            answers = route.handler(self._core, request, caller.name)
            stack.push_async_callback(answers.aclose)
            async for answer in answers:
                with _noting_refusals():
                    self._identities.confirm(caller)
                    access.recheck()
                if (shown := await _checked(route.need, "after", access, answer)) is not WITHHELD:
                    yield shown

    async def _admit(self, need: Need, request: object, caller: Caller) -> tuple[Access, object]:
        access = Access(self._core, caller)
        if caller.token_digest or not caller.is_admin:
            await self._core.fresh_state()  # A revocation, or a queue's new definition, counts on every server at once.
        with _noting_refusals():
            self._identities.confirm(caller)
            if caller.executor and not need.admits_executors:
                raise access.refusal("can only act as that executor")
        return access, await _checked(need, "before", access, request)


@contextlib.contextmanager
def _noting_refusals() -> Iterator[None]:
    try:
        yield
    except (AuthenticationError, PermissionDeniedError) as error:
        logs.info("refused a call", cause=str(error))
        raise


async def _checked(need: Need, when: Literal["before", "after"], access: Access, value: object) -> object:
    check = need.before if when == "before" else need.after
    if check is None or (access.caller.is_admin and not need.for_admins_too):
        return value
    with _noting_refusals():
        replaced = await check(access, value)
    return value if replaced is None else replaced
