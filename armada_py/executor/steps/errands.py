"""The executor's side of `exec` and `cp`."""

import asyncio
import contextlib
import functools
import itertools
import shutil
from collections.abc import Callable
from pathlib import Path

from armada_py import logs
from armada_py.api import calls
from armada_py.api.errand_calls import MAX_OUTPUT_BYTES, Errand, ErrandPage, GetErrandInput, PutErrandOutput, TakeErrand
from armada_py.api.executor_calls import Identity, Lease
from armada_py.errors import ArmadaError, NotFoundError, UnavailableError
from armada_py.executor.keeper.messages import Cause, Ended, Start
from armada_py.executor.output import file_name
from armada_py.executor.steps.sides import COPYING, Sides
from armada_py.log.retrying import persistently

_ABANDONED_AFTER_S = 5
_MAX_AT_ONCE = 64
_WITH_INPUT = ("/bin/sh", "-c", 'exec "$@" <"$0"')


class Errands:
    def __init__(self, api: calls.Api, who: Identity, folder: Path, sides: Sides) -> None:
        self._api = api
        self._who = who
        self._folder = folder / "errands"
        self._sides = sides
        self._known: dict[str, tuple[str, asyncio.Task[None], asyncio.TimerHandle]] = {}
        """With its run's id. One that is done stays while it is offered, so that it is not taken again."""

    def drop_leftovers(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def offered(self, errand_id: str, lease: Lease, start: Callable[[], Start]) -> None:
        if errand_id in self._known:
            _, task, timer = self._known[errand_id]
            timer.cancel()
        elif len(self._known) < _MAX_AT_ONCE:
            task = asyncio.create_task(self._run((self._who, lease.job_id, lease.run_id, errand_id), start))
        else:
            return
        timer = asyncio.get_running_loop().call_later(_ABANDONED_AFTER_S, self._abandon, errand_id)
        self._known[errand_id] = lease.run_id, task, timer

    def stop(self, run_id: str | None = None) -> None:
        """Those of one run, or all."""
        if not self._known:
            return
        for errand_id in [key for key, (of_run, _, _) in self._known.items() if run_id in (None, of_run)]:
            self._abandon(errand_id)

    def _abandon(self, errand_id: str) -> None:
        for each in self._known.pop(errand_id)[1:]:
            each.cancel()

    async def _run(self, which: tuple[Identity, str, str, str], start: Callable[[], Start]) -> None:
        path, numbers = self._folder / file_name(which[-1]), itertools.count(1)
        try:
            if not (errand := await self._call(TakeErrand(*which))):
                return
            try:
                argv = await self._argv(which, errand, path)
                async with contextlib.aclosing(self._sides.follow(start(), argv, 0, MAX_OUTPUT_BYTES)) as course:
                    async for news in course:
                        page = _last_page(news) if isinstance(news, Ended) else ErrandPage(news)
                        if not await self._call(PutErrandOutput(*which, next(numbers), page)):
                            return
            except (OSError, NotFoundError) as error:
                await self._call(PutErrandOutput(*which, next(numbers), ErrandPage([], 1, str(error))))
        except ArmadaError as error:
            logs.warning("a command in a job was cut off", job=which[1], cause=str(error))
        finally:
            path.unlink(missing_ok=True)

    async def _argv(self, which: tuple[Identity, str, str, str], errand: Errand, path: Path) -> list[str]:
        argv = [*COPYING, *errand.words] if errand.is_copying else errand.words
        if not errand.input_pieces:
            return argv
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with path.open("wb") as file:
            for number in range(errand.input_pieces):
                if (data := await self._call(GetErrandInput(*which, number))) is None:
                    raise NotFoundError("its input is no longer stored")
                file.write(data)
        return [*_WITH_INPUT, str(path), *argv]

    async def _call(self, request: calls.Call[calls.R]) -> calls.R:
        attempt = functools.partial(self._api.call, request)
        return await persistently("reach the caller of a command", attempt, despite=(UnavailableError,))


def _last_page(ended: Ended) -> ErrandPage:
    if ended.output_bytes > MAX_OUTPUT_BYTES:
        return ErrandPage([], 1, f"it wrote more than the limit of {MAX_OUTPUT_BYTES >> 20}Mi, so some is missing")
    if ended.cause in (Cause.SUCCEEDED, Cause.FAILED):
        return ErrandPage([], ended.exit_code or 0)
    return ErrandPage([], ended.exit_code or 1, ended.message)
