"""The server's side of `exec` and `cp`: it leaves an errand for the executor, and hands on what comes back."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncGenerator

import msgspec

from armada_py import logs
from armada_py.api import errand_calls
from armada_py.api.errand_calls import OFFER_EVERY_S, Errand, ErrandPage
from armada_py.errors import ArmadaError, InvalidInputError, NotFoundError
from armada_py.log.signals import ErrandOffered, OutputGrew
from armada_py.server.core import Core
from armada_py.server.reaching import running_processes
from armada_py.spec.values import check_text
from armada_py.state.model import Job
from armada_py.text import quoted

_TAKEN_WITHIN_S = 15
_PARTS = ("ask", "in", "out", "lost")
_FromExecutor = errand_calls.TakeErrand | errand_calls.GetErrandInput | errand_calls.PutErrandOutput


class _Box:
    """One errand's blobs. Their owner is a name that no user can have."""

    def __init__(self, core: Core, job_id: str, errand_id: str) -> None:
        self._blobs, self._owner, self._id = core.blobs, f"\x1f{job_id}", errand_id

    async def put(self, part: str, number: int, data: bytes) -> None:
        await self._blobs.put(self._owner, [(f"{self._id}.{part}", number, 0, data)])

    async def get(self, part: str, number: int = 0) -> bytes | None:
        found = await self._blobs.get(self._owner, f"{self._id}.{part}", number)
        return found and found[1]

    async def empty(self) -> None:
        with contextlib.suppress(ArmadaError):  # Pruning the views takes what is left.
            await self._blobs.delete(self._owner, [f"{self._id}.{part}" for part in _PARTS])


async def put_input(core: Core, request: errand_calls.PutErrandInput, _user: str) -> None:
    await running_processes(core, request.job_id)
    await _Box(core, request.job_id, request.errand_id).put("in", request.piece.number, request.piece.data)


async def run(core: Core, request: errand_calls.RunErrand, user: str) -> AsyncGenerator[ErrandPage]:
    box, loop = _Box(core, request.job_id, request.errand_id), asyncio.get_running_loop()
    try:
        for index, word in enumerate(request.errand.words):
            check_text(word, ("command", index))
        job, live = await running_processes(core, request.job_id)
        logs.info("running a command in a job", user=user, job=job.id, program=request.errand.words[0][:200])
        await box.put("ask", 0, msgspec.msgpack.encode(request.errand))
        offer, given_up_at = ErrandOffered(live.executor, live.id, request.errand_id), loop.time() + _TAKEN_WITHIN_S
        offering = asyncio.create_task(_keep_offering(core, offer))
        try:
            with core.watchers.watching([request.errand_id, job.id]) as watcher:
                for number in itertools.count():
                    while True:
                        is_live = live.live  # Its last page is stored before its end, so ask first and read second.
                        if (stored := await box.get("out", number)) is not None:
                            break
                        if not is_live or await box.get("lost") is not None:
                            cause = "its executor was restarted" if is_live else "the job's run has ended"
                            raise InvalidInputError(f"the command was cut off, as {cause}")
                        if not number and loop.time() > given_up_at:
                            raise NotFoundError(f"executor {quoted(live.executor)} does not answer")
                        with contextlib.suppress(TimeoutError):
                            await asyncio.wait_for(watcher.changes(), OFFER_EVERY_S)
                    yield (page := msgspec.msgpack.decode(stored, type=ErrandPage))
                    if page.exit_code is not None:
                        return
        finally:
            offering.cancel()
    finally:
        await asyncio.shield(box.empty())


async def take(core: Core, request: errand_calls.TakeErrand, _user: str) -> Errand | None:
    box = await _box_of(core, request)
    if (asked := await box.get("ask")) is None:
        return None
    is_first = await box.get("out") is None
    await box.put("out" if is_first else "lost", 0, msgspec.msgpack.encode(ErrandPage()))
    core.signals.send(OutputGrew(request.errand_id))
    return msgspec.msgpack.decode(asked, type=Errand) if is_first else None


async def get_input(core: Core, request: errand_calls.GetErrandInput, _user: str) -> bytes | None:
    return await (await _box_of(core, request)).get("in", request.number)


async def put_output(core: Core, request: errand_calls.PutErrandOutput, _user: str) -> bool:
    box = await _box_of(core, request)
    if await box.get("ask") is None:
        return False
    await box.put("out", request.number, msgspec.msgpack.encode(request.page))
    core.signals.send(OutputGrew(request.errand_id))
    return True


async def _keep_offering(core: Core, offer: ErrandOffered) -> None:
    while True:
        core.signals.send(offer)
        await asyncio.sleep(OFFER_EVERY_S)


async def _box_of(core: Core, request: _FromExecutor) -> _Box:
    job = core.state.find(request.job_id)
    run = job.run(request.run_id) if isinstance(job, Job) else None
    if not run or run.executor != request.who.name:
        raise NotFoundError(f"executor {quoted(request.who.name)} has no live run {quoted(request.run_id)}")
    return _Box(core, request.job_id, request.errand_id)
