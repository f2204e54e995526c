"""How a process is doing: whether it is ready, whether it leads, and how far behind each partition it is."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from armada_py.api.calls import PartitionStatus, Status
from armada_py.errors import ArmadaError
from armada_py.events.message import Cursor, Position
from armada_py.executor.agent import Agent
from armada_py.log.follower import Follower
from armada_py.scheduler.candidate import Candidate
from armada_py.server.gate import Gate
from armada_py.views.ingester import Ingester
from armada_py.views.store import Positions, Views

_PROBE_BOUND_S = 2
_CATCH_UP_S = 0.5
_READY_WITHIN_S = 10


class Vitals:
    """Each role fills in its part as it starts."""

    def __init__(self, roles: list[str]) -> None:
        self.roles = roles
        self.phase = "starting"
        """Empty while it serves."""
        self.follower: Follower | None = None
        self.views: Views | None = None
        self.ingester: Ingester | None = None
        self.candidate: Candidate | None = None
        self.agent: Agent | None = None
        self.gate: Gate | None = None
        self._unread: dict[int, tuple[Cursor, float]] = {}
        """For each partition that is behind, an end that it has not reached, and when we first saw that."""

    async def status(self) -> Status:
        problems = [self.phase]
        partitions: list[PartitionStatus] = []
        if self.follower and not self.phase:
            partitions = await self._partitions(self.follower, problems)
        problems += [part.problem for part in (self.ingester, self.agent) if part]
        problems = list(dict.fromkeys(filter(None, problems)))
        return Status(
            ready=not problems,
            problems=problems,
            roles=self.roles,
            leading=bool(self.candidate.leader) if self.candidate else None,
            epoch=self.follower.state.epoch[0] if self.follower else None,
            writes=list(self.ingester.crew.share) if self.ingester else None,
            partitions=partitions,
        )

    async def _partitions(self, follower: Follower, problems: list[str]) -> list[PartitionStatus]:
        positions: Positions | None = None
        async with _probing("the log", problems):
            await self._look_at_ends(follower)
        if self.views:
            async with _probing("the database", problems):
                positions = await self.views.positions()
        statuses = []
        for partition in follower.state.partitions:
            end, since_s = self._unread.get(partition.index, (b"", 0))
            behind_s = round(time.monotonic() - since_s, 1) if partition.cursor < end else 0
            if behind_s > _READY_WITHIN_S:
                problems.append("it is behind the log")
            lags = {
                projection.name: max(
                    0, partition.ordinal - positions.get((projection.name, partition.index), Position()).ordinal
                )
                for projection in (self.views.projections if self.views else ())
                if positions is not None
            }
            statuses.append(PartitionStatus(partition.index, partition.ordinal, behind_s, lags))
        return statuses

    async def _look_at_ends(self, follower: Follower) -> None:
        """A log's cursors cannot be subtracted, so the fold's own lag is known as a time and not as a count."""
        asked_s, ends = time.monotonic(), await follower.log.ends()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(follower.reach(ends), _CATCH_UP_S)
        for partition in follower.state.partitions:
            if partition.cursor >= self._unread.get(partition.index, (b"", 0))[0]:
                self._unread[partition.index] = (ends[partition.index], asked_s)


@contextlib.asynccontextmanager
async def _probing(what: str, problems: list[str]) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_PROBE_BOUND_S):
            yield
    except TimeoutError:
        problems.append(f"{what} does not answer")
    except ArmadaError as error:
        problems.append(str(error))
