"""`replay --serve`: the dashboard on a recording, until a signal stops it."""

import asyncio
import contextlib

from armada_py.cli.serving import cancelled_by
from armada_py.cli.signals import catching_signals
from armada_py.replay.cuts import cut_at
from armada_py.replay.tape import Tape
from armada_py.server.web.app import showing
from armada_py.server.web.dashboard.recording import Recording
from armada_py.text import printable


def show(tape: Tape, name: str, until: str | None, http_port: int | None) -> None:
    first_ns = None if until is None else cut_at(tape, until).at_ns

    async def main() -> None:
        with catching_signals() as stop:
            async with contextlib.AsyncExitStack() as stack:
                with cancelled_by(stop):
                    recording = await stack.enter_async_context(Recording.of(tape, name))
                dashboard, url = await stack.enter_async_context(showing(recording, http_port))
                link = dashboard.link(url, recording.token, "" if first_ns is None else recording.path_to(first_ns))
                print(printable(f"ready at {link}"), flush=True)
                await stop

    with contextlib.suppress(asyncio.CancelledError):
        asyncio.run(main())
