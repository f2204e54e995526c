"""Commands that run beside a run. Each is a small run of the keeper's, so none outlives its timeout or the lease."""

import asyncio
import contextlib
import secrets
import sys
from collections.abc import AsyncGenerator, Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from armada_py.api import copying
from armada_py.errors import StorageError
from armada_py.executor.keeper import files
from armada_py.executor.keeper.handle import Keeper
from armada_py.executor.keeper.messages import Cause, Ended, Report, Start
from armada_py.executor.output import STDERR, STDOUT, output_path, read_output

COPYING = (sys.executable, "-I", copying.__file__)

_PREFIX = "side-"
_GRACE_S = 1
_RETRY_S = 0.1
_KEPT_BYTES = 64 << 10
_QUOTED_BYTES = 500

Frames = list[tuple[int, bytes]]


def is_side(run_id: str) -> bool:
    return run_id.startswith(_PREFIX)


class _Side:
    def __init__(self) -> None:
        self.news = asyncio.Event()
        self.ended: Ended | None = None


class Sides:
    def __init__(self, folder: Path, keeper: Callable[[], Keeper | None], may_launch: Callable[[], bool]) -> None:
        self._may_launch = may_launch
        self._folder = folder
        self._keeper = keeper
        self._live: dict[str, _Side] = {}

    def drop_leftovers(self) -> None:
        for path in output_path(self._folder, "any").parent.glob(f"{_PREFIX}*"):
            path.unlink(missing_ok=True)

    def on_report(self, report: Report) -> None:
        side = self._live.get(report.run_id)
        if isinstance(report, Ended) and (keeper := self._keeper()):
            keeper.forget(report.run_id)
        if side:
            side.ended = report if isinstance(report, Ended) else side.ended
            side.news.set()
        elif isinstance(report, Ended):
            output_path(self._folder, report.run_id).unlink(missing_ok=True)

    def on_keeper_lost(self) -> None:
        for side_id in list(self._live):
            self.on_report(_lost(side_id))

    async def problem_of(self, beside: Start, argv: Sequence[str], timeout_s: float = 0) -> str:
        """Runs it to its end. Says how it failed, with the last that it wrote, or nothing if it succeeded."""
        written, ended = b"", None
        while not ended or ended.cause is Cause.LEASE_EXPIRED:  # That is no fault of the command's.
            await asyncio.sleep(_RETRY_S if ended else 0)
            async with contextlib.aclosing(self.follow(beside, argv, timeout_s, _KEPT_BYTES)) as course:
                async for news in course:
                    if isinstance(news, Ended):
                        ended = news
                    else:
                        written = (written + b"".join(data for _, data in news))[-_QUOTED_BYTES:]
        last = written.decode(errors="replace").strip().rpartition("\n")[2]
        if ended.cause is Cause.SUCCEEDED:
            return ""
        return last if last and tuple(argv[: len(COPYING)]) == COPYING else ended.message + f": {last}" * bool(last)

    async def follow(
        self, beside: Start, argv: Sequence[str], timeout_s: float, limit_bytes: int
    ) -> AsyncGenerator[Frames | Ended]:
        """Its output and then its end, in the run's environment and working folder. Closing this stops it."""
        side_id, side, offset = _PREFIX + secrets.token_hex(12), _Side(), 0
        while not ((keeper := self._keeper()) and (beside.outlives_lease or self._may_launch())):  # noqa: ASYNC110
            await asyncio.sleep(_RETRY_S)
        main = beside.main[0]
        with contextlib.suppress(OSError):  # The keeper then says what is wrong with the folder.
            main = replace(main, workdir=main.workdir or str(files.make_workdir(self._folder, beside.run_id)))
        command = replace(main, argv=list(argv), memory_limit_bytes=0)
        self._live[side_id] = side
        keeper.start(Start(side_id, [], [command], timeout_s, _GRACE_S, beside.outlives_lease, [], limit_bytes))
        try:
            while True:
                side.news.clear()
                ended, frames = side.ended, Frames()
                with contextlib.suppress(StorageError):
                    frames, offset = read_output(self._folder, side_id, offset)
                if frames:
                    yield [frame for frame in frames if frame[0] in (STDOUT, STDERR)]
                elif ended:
                    yield ended
                    return
                else:
                    await side.news.wait()
        finally:
            del self._live[side_id]
            if side.ended:
                output_path(self._folder, side_id).unlink(missing_ok=True)
            else:
                keeper.stop(side_id)


def _lost(side_id: str) -> Ended:
    return Ended(side_id, 0, 0, Cause.LEASE_EXPIRED, "", None, 0, "the executor's keeper process has died", 0, 0, 0)
