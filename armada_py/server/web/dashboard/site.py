"""The dashboard's routes, and what every one of them goes through: the browser's checks, signing in and errors."""

import asyncio
import base64
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from http import HTTPStatus

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from armada_py.errors import AuthenticationError, NotFoundError, PermissionDeniedError, UnavailableError
from armada_py.server.web.dashboard import actions, cluster, job, listing, output, overview, sessions, spreadsheet
from armada_py.server.web.dashboard.forms import read_form
from armada_py.server.web.dashboard.rendering import ASSETS, asset, render
from armada_py.server.web.dashboard.stages import Stage
from armada_py.server.web.dashboard.visits import Visit, link, local_path
from armada_py.server.web.refusals import Refusal
from armada_py.server.web.streaming import STOPPING
from armada_py.text import quoted

Page = Callable[[Visit], Awaitable[Response]]
_Handler = Callable[[Request, Stage, contextlib.AsyncExitStack], Awaitable[Response]]

PAGES: dict[tuple[str, str], Page] = {
    ("GET", "/"): overview.page,
    ("GET", "/jobs"): listing.page,
    ("GET", "/jobs.csv"): spreadsheet.download,
    ("GET", "/jobs/{job_id:path}"): job.page,
    ("GET", "/output/{job_id:path}"): output.answer,
    ("GET", "/nodes"): cluster.nodes_page,
    ("GET", "/queues"): cluster.queues_page,
    ("POST", "/confirm"): actions.confirm,
    ("POST", "/act"): actions.carry_out,
}
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_SIGN_IN_BYTES = 1 << 14
_STOP_GRACE_S = 0.5


class Dashboard:
    def __init__(self) -> None:
        self._sessions = sessions.Sessions()
        self._stage: Stage | None = None
        self._has_stopped = False
        self._answers: set[asyncio.Task[None]] = set()

    def routes(self) -> list[Route]:
        handlers: dict[tuple[str, str], _Handler] = {key: self._signed_in(page) for key, page in PAGES.items()}
        handlers |= {("GET", "/sign-in"): self._follow_link, ("POST", "/sign-in"): self._sign_in}
        handlers |= {("POST", "/sign-out"): self._sign_out}
        routes = [Route(path, _Endpoint(self, each), methods=[verb]) for (verb, path), each in handlers.items()]
        return [*routes, Route("/static/{name}", _static)]

    def link(self, url: str, token: str, then: str = "") -> str:
        """Whoever opens it is signed in with this token, which it does not hold."""
        return link(f"{url}/sign-in", {"code": self._sessions.invite(f"Bearer {token}"), "next": then})

    @contextlib.asynccontextmanager
    async def showing(self, stage: Stage) -> AsyncIterator[None]:
        self._stage = stage
        try:
            yield
        finally:
            self._stage, self._has_stopped = None, True
            for _ in range(2):
                if self._answers:
                    await asyncio.wait(self._answers, timeout=_STOP_GRACE_S)
                for answer in self._answers:
                    answer.cancel()

    async def answer(self, handler: _Handler, request: Request, send: Send) -> None:
        has_begun = False

        async def send_guarded(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        async def respond() -> None:
            _check_origin(request)
            if self._stage is None:
                raise UnavailableError(STOPPING if self._has_stopped else "the server is starting")
            async with contextlib.AsyncExitStack() as stack:
                await (await handler(request, self._stage, stack))(request.scope, request.receive, send_guarded)

        self._answers.add(task := asyncio.create_task(respond()))
        task.add_done_callback(self._answers.discard)
        await asyncio.wait([task])
        error = UnavailableError(STOPPING) if task.cancelled() else task.exception()
        if isinstance(error, Exception) and not isinstance(error, ClientDisconnect):
            refusal = Refusal.of(error)
            if not has_begun:  # Or else the connection is cut, so that half a download does not pass for a whole one.
                await self._refused(request, refusal)(request.scope, request.receive, send_guarded)

    async def not_found(self, request: Request, _error: Exception) -> Response:
        response = self._refused(
            request, Refusal.of(NotFoundError(f"there is no page {quoted(request.scope['path'])}"))
        )
        response.headers.update(HEADERS)
        return response

    def _refused(self, request: Request, refusal: Refusal) -> Response:
        if refusal.status is not HTTPStatus.UNAUTHORIZED:
            visit: Visit | None = request.scope.get("visit")
            return render("error", request, refusal.status, visit=visit, clock=visit and visit.clock, refusal=refusal)
        here = f"{request.scope['raw_path'].decode('latin-1')}?{request.url.query}".rstrip("?")
        cause = refusal.message if self._authorization(request) else ""
        return self._form(request, here if request.method == "GET" else "/", cause)

    def _form(self, request: Request, then: str, cause: str, status: int = HTTPStatus.UNAUTHORIZED) -> Response:
        recording = self._stage and self._stage.recording
        cause = cause.partition(": set ARMADA_TOKEN")[0]  # That advice is for programs.
        response = render("sign_in", request, status, visit=None, then=then, cause=cause, is_replay=bool(recording))
        if status == HTTPStatus.UNAUTHORIZED:  # For Basic, a browser would show its own dialog.
            response.headers["WWW-Authenticate"] = 'Bearer realm="armada"'
        return response

    def _signed_in(self, page: Page) -> _Handler:
        async def handler(request: Request, stage: Stage, stack: contextlib.AsyncExitStack) -> Response:
            caller = await stage.identify(self._authorization(request))
            scene = await stack.enter_async_context(stage.scene(request.query_params.get("at", "")))
            visit = request.scope["visit"] = await Visit.admitted(request, scene, caller, stage.recording)
            return await page(visit)

        return handler

    def _authorization(self, request: Request) -> str:
        session = request.cookies.get(_cookie_name(request), "")
        return request.headers.get("authorization") or self._sessions.authorization_of(session)

    async def _follow_link(self, request: Request, _stage: Stage, _stack: contextlib.AsyncExitStack) -> Response:
        then = local_path(request.query_params.get("next", ""))
        if "code" not in request.query_params:
            return self._form(request, then, "", HTTPStatus.OK)
        if (authorization := self._sessions.invited_by(request.query_params["code"])) is None:
            return self._form(request, then, "this link is cut short, or was printed before the server last started")
        return self._begin_session(request, authorization, then)

    async def _sign_in(self, request: Request, stage: Stage, _stack: contextlib.AsyncExitStack) -> Response:
        form = await read_form(request, _SIGN_IN_BYTES)
        user, secret, then = form.one("user").strip(), form.one("secret"), local_path(form.one("next"))
        authorization = (
            f"Basic {base64.b64encode(f'{user}:{secret}'.encode()).decode()}" if user else f"Bearer {secret}"
        )
        try:
            if (await stage.identify(authorization)).executor:
                raise AuthenticationError("that is an executor's token, which can do nothing else")
        except AuthenticationError as error:
            return self._form(request, then, str(error))
        return self._begin_session(request, authorization, then)

    async def _sign_out(self, request: Request, _stage: Stage, _stack: contextlib.AsyncExitStack) -> Response:
        self._sessions.end(request.cookies.get(_cookie_name(request), ""))
        response = RedirectResponse("/sign-in", HTTPStatus.SEE_OTHER)
        response.delete_cookie(_cookie_name(request))
        return response

    def _begin_session(self, request: Request, authorization: str, then: str) -> Response:
        self._sessions.end(request.cookies.get(name := _cookie_name(request), ""))
        response, is_secure = RedirectResponse(then, HTTPStatus.SEE_OTHER), request.scope["scheme"] == "https"
        response.set_cookie(name, self._sessions.begin(authorization), sessions.LIFE_S, secure=is_secure, httponly=True)
        return response


class _Endpoint:
    """Starlette hands an object the connection itself, where it would take a response from a function."""

    def __init__(self, dashboard: Dashboard, handler: _Handler) -> None:
        self._dashboard = dashboard
        self._handler = handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._dashboard.answer(self._handler, Request(scope, receive), send)


def _cookie_name(request: Request) -> str:
    """Two servers on one host must not sign each other's users out."""
    return f"armada-session-{request.scope['server'][1]}"


def _check_origin(request: Request) -> None:
    """Another site may link to a page, and do nothing else. The guard has refused any `Origin` but our own."""
    headers = request.headers
    is_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    if headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link:
        raise PermissionDeniedError("a page of another site may not use this server")
    if request.method == "POST" and "origin" not in headers and "cookie" in headers:
        raise PermissionDeniedError("the browser did not say which page sent this form")


async def _static(request: Request) -> Response:
    if (name := request.path_params["name"]) not in ASSETS:
        raise HTTPException(HTTPStatus.NOT_FOUND)
    return Response(asset(name)[0], 200, HEADERS | {"Cache-Control": "max-age=31536000, immutable"}, ASSETS[name])
