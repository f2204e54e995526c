"""`/metrics`. Like `/ready` it takes no credentials, but whatever names a queue or a pool comes through the gate."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from armada_py.errors import ArmadaError, StorageError, UnavailableError
from armada_py.server.auth.callers import Permission
from armada_py.server.auth.needs import permission
from armada_py.server.core import Core
from armada_py.server.gate import Gate, Route
from armada_py.server.metrics.tally import Tally
from armada_py.server.vitals import Vitals
from armada_py.server.web.refusals import Refusal

_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_GATE_BOUND_S = 3
"""With the probes of `/ready`, a scrape then stays within the 10 s that Prometheus gives it."""


class ReadMetrics:
    """The request."""


class MetricsPage:
    def __init__(self, vitals: Vitals, *, allows_anonymous: bool) -> None:
        self._vitals = vitals
        self._allows_anonymous = allows_anonymous
        self._tally: Tally | None = None

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        """While the roles run."""
        vitals, candidate = self._vitals, self._vitals.candidate
        with contextlib.ExitStack() as stack:
            if vitals.follower and (candidate or vitals.gate):
                self._tally = Tally(vitals.follower.state, lambda: bool(candidate and candidate.leader))
                stack.enter_context(vitals.follower.listening(self._tally.on_batch))
                stack.callback(setattr, self, "_tally", None)
            yield

    async def answer(self, request: Request) -> Response:
        from armada_py.server.metrics import families

        named: list[Any] = []
        if (gate := self._vitals.gate) and self._tally:
            try:
                async with asyncio.timeout(_GATE_BOUND_S):
                    named = await self._through(gate, request.headers.get("authorization", ""))
            except (TimeoutError, UnavailableError, StorageError):
                pass  # No token can be checked while the log is away, which is when the rest matters most.
            except ArmadaError as error:
                return Refusal.of(error).as_response()
        unnamed = families.unnamed(self._vitals, await self._vitals.status(), self._tally)
        return Response(families.as_text([*unnamed, *named]), media_type=_MEDIA_TYPE)

    async def _through(self, gate: Gate, authorization: str) -> Any:
        """Credentials that do not serve are refused, so that a scraper's mistake does not go unseen."""
        if not authorization and not self._allows_anonymous:
            return []
        caller = await gate.identify(authorization)
        if not authorization and not caller.has(Permission.READ_METRICS):
            return []
        return await gate.call(Route(self._named, permission(Permission.READ_METRICS)), ReadMetrics(), caller)

    async def _named(self, core: Core, _request: ReadMetrics, _user: str) -> list[Any]:
        from armada_py.server.metrics import families

        return list(families.named(core.index, self._tally)) if self._tally else []
