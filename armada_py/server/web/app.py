"""What the HTTP port serves: probes and `/metrics` in every role, and in a server the API and the dashboard."""

import contextlib
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable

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
from armada_py.server.settings import LOOPBACK, Settings
from armada_py.server.tls import certificate_for
from armada_py.server.vitals import Vitals
from armada_py.server.web.dashboard.site import Dashboard
from armada_py.server.web.dashboard.stages import Live, Stage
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
        self.dashboard = Dashboard()
        self.metrics = MetricsPage(vitals, allows_anonymous=settings.allow_anonymous)

    def routes(self) -> list[Route]:
        routes = [Route("/health", self._health), Route("/ready", self._ready), Route("/metrics", self.metrics.answer)]
        if self._is_server:
            routes += [Route("/v1/{rest:path}", self._rest), *(Route(path, self._document) for path in DOCUMENTS)]
            routes += self.dashboard.routes()
        return routes

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """From before the roles start until after they have stopped."""
        app = _application(self.routes(), self._not_served)
        guarded = Guard(app, PROBES, needs_tls=self._uses_tls, is_loopback=self._settings.is_loopback)
        host = self._settings.host
        async with listen(guarded, host, self._settings.http_port) as self._listener:
            self.url = f"{'https' if self._uses_tls else 'http'}://{address_of(host, self._listener.port)}"
            yield

    @contextlib.asynccontextmanager
    async def serving_api(self, folder: DataFolder) -> AsyncIterator[None]:
        """While the roles run."""
        if self._vitals.gate is None or self._listener is None:
            yield
            return
        if self._uses_tls:
            certificate = certificate_for(folder, self._settings)
            self._listener.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            self._listener.tls.load_cert_chain(*certificate.files)
        async with self._rest.serving(self._vitals.gate), self.dashboard.showing(Live(self._vitals.gate)):
            yield

    async def _health(self, _request: Request) -> Response:
        return Response(status_code=204)

    async def _ready(self, _request: Request) -> Response:
        status = await self._vitals.status()
        return Response(msgspec.json.encode(status) + b"\n", 200 if status.ready else 503, None, "application/json")

    async def _document(self, _request: Request) -> Response:
        return Response(document(), media_type="application/json")

    async def _not_served(self, request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        if self._is_server and "text/html" in request.headers.get("accept", ""):
            return await self.dashboard.not_found(request, error)
        served = f"{DOCUMENTS[0]} lists the routes" if self._is_server else "only a server has the REST API"
        cause = f"there is no {request.method} {quoted(request.scope['path'])} here; {served}"
        return Refusal(StatusCode.NOT_FOUND, cause, error.status_code, error.headers).as_response()


@contextlib.asynccontextmanager
async def showing(stage: Stage, port: int | None) -> AsyncIterator[tuple[Dashboard, str]]:
    """A port on loopback with nothing but the dashboard, and its URL."""
    dashboard = Dashboard()
    app = Guard(_application(dashboard.routes(), dashboard.not_found), (), needs_tls=False, is_loopback=True)
    async with listen(app, LOOPBACK, port) as listener, dashboard.showing(stage):
        yield dashboard, f"http://{address_of(LOOPBACK, listener.port)}"


def _application(routes: list[Route], not_served: Callable[[Request, Exception], Awaitable[Response]]) -> Starlette:
    app = Starlette(routes=routes, exception_handlers={HTTPException: not_served})
    app.router.redirect_slashes = False
    return app
