"""What the HTTP port serves: probes and `/metrics` in every role, and in a server the REST API and its description."""

import contextlib
import ssl
from collections.abc import AsyncIterator

import msgspec
from grpc import StatusCode
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from armada_py.api.folder import DataFolder
from armada_py.server.ports import address_of
from armada_py.server.roles import Role
from armada_py.server.settings import Settings
from armada_py.server.tls import certificate_for
from armada_py.server.vitals import Vitals
from armada_py.server.web.guard import Guard
from armada_py.server.web.listener import Listener, listen
from armada_py.server.web.metrics import MetricsPage
from armada_py.server.web.openapi import document
from armada_py.server.web.refusals import Refusal
from armada_py.server.web.rest import RestApi
from armada_py.text import quoted

PROBES = ("/health", "/ready")
"""These take no credentials, and no TLS either."""
DOCUMENTS = ("/openapi.json", "/swagger.json")


class HttpPort:
    def __init__(self, settings: Settings, vitals: Vitals) -> None:
        self.url = ""
        self._settings = settings
        self._vitals = vitals
        self._is_server = Role.SERVER in vitals.roles
        self._uses_tls = self._is_server and settings.uses_tls
        self._rest = RestApi(settings.limits.request_bytes)
        self._listener: Listener | None = None
        self.metrics = MetricsPage(vitals, allows_anonymous=settings.allow_anonymous)

    def routes(self) -> list[Route]:
        routes = [Route("/health", self._health), Route("/ready", self._ready), Route("/metrics", self.metrics.answer)]
        if self._is_server:
            routes += [Route("/v1/{rest:path}", self._rest), *(Route(path, self._document) for path in DOCUMENTS)]
        return routes

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """From before the roles start until after they have stopped."""
        app = Starlette(routes=self.routes(), exception_handlers={HTTPException: self._not_served})
        app.router.redirect_slashes = False
        guarded = Guard(app, PROBES, needs_tls=self._uses_tls, is_loopback=self._settings.is_loopback)
        host = self._settings.host
        async with listen(guarded, host, self._settings.http_port) as self._listener:
            self.url = f"{'https' if self._uses_tls else 'http'}://{address_of(host, self._listener.port)}"
            yield

    def serving_api(self, folder: DataFolder) -> contextlib.AbstractAsyncContextManager[None]:
        """While the roles run."""
        if self._vitals.gate is None or self._listener is None:
            return contextlib.nullcontext()
        if self._uses_tls:
            certificate = certificate_for(folder, self._settings)
            self._listener.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            self._listener.tls.load_cert_chain(*certificate.files)
        return self._rest.serving(self._vitals.gate)

    async def _health(self, _request: Request) -> Response:
        return Response(status_code=204)

    async def _ready(self, _request: Request) -> Response:
        status = await self._vitals.status()
        return Response(msgspec.json.encode(status) + b"\n", 200 if status.ready else 503, None, "application/json")

    async def _document(self, _request: Request) -> Response:
        return Response(document(), media_type="application/json")

    async def _not_served(self, request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        served = f"{DOCUMENTS[0]} lists the routes" if self._is_server else "only a server has the REST API"
        cause = f"there is no {request.method} {quoted(request.scope['path'])} here; {served}"
        return Refusal(StatusCode.NOT_FOUND, cause, error.status_code, error.headers).as_response()
