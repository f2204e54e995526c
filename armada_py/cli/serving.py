"""A daemon's life: start its roles, say that it is ready, and stop on a signal."""

import asyncio
import contextlib
import signal
from collections.abc import Iterator
from typing import Any

from armada_py import logs
from armada_py.api.folder import DataFolder
from armada_py.cli.printing import amounts, remark
from armada_py.cli.signals import catching_signals
from armada_py.client.remote import RemoteApi, Target
from armada_py.errors import InvalidInputError
from armada_py.log.opening import file_of
from armada_py.server.backends import Backends
from armada_py.server.roles import Parting, Role, Running, run_remote_executor, run_roles
from armada_py.server.settings import Settings
from armada_py.server.vitals import Vitals
from armada_py.server.web.app import HttpPort
from armada_py.spec.quantities import STORAGE, format_milli
from armada_py.supervision import collect_garbage_rarely
from armada_py.text import printable


def serve(role_names: list[str], settings: Settings, data: str | None, url: str | None, projections: list[str]) -> None:
    logs.set_level("info")
    collect_garbage_rarely()
    roles, folder = [Role(name) for name in role_names], DataFolder(data)
    vitals = Vitals(role_names)
    is_lone_executor = roles == [Role.EXECUTOR]
    if is_lone_executor and not (url or settings.log or Target(None, None, data).is_named or folder.log.exists()):
        raise InvalidInputError("name the cluster to join: --url with ARMADA_TOKEN, or --log and --db")
    if not url:
        _warn_if_apart(roles, Backends(folder, settings))

    async def start(stack: contextlib.AsyncExitStack) -> Running:
        if url:
            target = Target(url, None, data, is_executor=True)
            api = await stack.enter_async_context(contextlib.aclosing(RemoteApi(target)))
            return await stack.enter_async_context(run_remote_executor(api, folder, settings, vitals))
        return await stack.enter_async_context(run_roles(folder, settings, roles, projections, vitals))

    async def main() -> None:
        with catching_signals() as stop:
            async with contextlib.AsyncExitStack() as stack:
                http = HttpPort(settings, vitals)
                await stack.enter_async_context(http.listening())
                with cancelled_by(stop):  # Reading a long log must not make a daemon deaf to TERM.
                    running = await start(stack)
                stack.enter_context(http.metrics.counting())
                await stack.enter_async_context(http.serving_api(folder))
                if Role.SERVER in roles:
                    _invite(http, folder, signs_in=len(roles) > 1)
                _announce(running, settings, folder, http.url)
                dismissed = asyncio.ensure_future(running.dismissed.wait())
                stack.callback(dismissed.cancel)
                ends: list[asyncio.Future[Any]] = [stop, dismissed] if is_lone_executor else [stop]
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
                if stop.done() and stop.result() == signal.SIGHUP:
                    running.parting = Parting.LEAVE_RUNNING
                logs.info("stopping")

    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(main())


def _warn_if_apart(roles: list[Role], backends: Backends) -> None:
    """A role that was given one flag too few starts well, and then never hears from the others."""
    if not backends.settings.log and (theirs := backends.folder.backends().log):
        logs.warning("this folder's last server had another log; is --log missing?", its_log=theirs)
    if len(roles) == 1 and Role.SCHEDULER not in roles and not (backends.settings.db or file_of(backends.log_url)):
        logs.warning("without --db, only roles on this data folder share the views and jobs' output")


@contextlib.contextmanager
def cancelled_by(stop: asyncio.Future[int]) -> Iterator[None]:
    task = asyncio.current_task()

    def cancel(_: object) -> None:
        logs.info("stopping")
        if task:
            task.cancel()

    stop.add_done_callback(cancel)
    try:
        yield
    finally:
        stop.remove_done_callback(cancel)


def _invite(http: HttpPort, folder: DataFolder, *, signs_in: bool) -> None:
    """The link is a secret, for a person. It is left out of logs that are written for a machine to collect."""
    url = http.url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")  # Browsers refuse those.
    if signs_in and not logs.are_json():
        with contextlib.suppress(OSError):
            remark(f"Open the dashboard: {http.dashboard.link(url, folder.token())}")
    else:
        logs.info("serving the dashboard", url=url)


def _announce(running: Running, settings: Settings, folder: DataFolder, http_url: str) -> None:
    agent = running.vitals.agent
    if agent and agent.offer.capacity_milli:
        offered = amounts(
            {
                name: format_milli(name, milli)
                for name, milli in agent.offer.capacity_milli.items()
                if not name.startswith(STORAGE)
            }
        )
        logs.info("offering", executor=agent.who.name, resources=offered)
    if running.url and settings.allow_anonymous:
        if settings.auth.anonymous is None:
            logs.warning("anyone who can reach the port can run programs on every executor")
        else:
            logs.info("anonymous callers are let in", permissions=", ".join(settings.auth.anonymous) or "none")
    if running.url and not settings.is_loopback:
        logs.info(f"other hosts join with: armada executor --url {running.url}", token_in=str(folder.token_file))
        if not settings.uses_tls:
            logs.warning("without TLS, the token and every job cross the network in the clear")
    where = f"at {running.url}" if running.url else f"as {agent.who.name if agent else running.vitals.roles[0]}"
    print(printable(f"ready {where} (HTTP: {http_url}), with data in {folder}"), flush=True)
