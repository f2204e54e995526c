"""What one server takes from its callers: how large a request, how many jobs and how fast, how many open streams."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated

import msgspec

from armada_py.errors import LimitError
from armada_py.events import EventSequence
from armada_py.events.message import Cursor
from armada_py.log.follower import Follower
from armada_py.policy.config import RateLimit
from armada_py.spec import values
from armada_py.state.fold import Folded, states_before
from armada_py.state.states import JobState
from armada_py.text import counted, quoted, span

Count = Annotated[int, msgspec.Meta(ge=0)]

_REQUEST_BYTES = range(8 << 20, (1 << 30) + 1)
"""The least is twice what our clients and executors put in one request."""


class Limits(msgspec.Struct, frozen=True):
    request_size: str = "64Mi"
    queued_jobs: Count = 5_000_000
    """In each queue that `queued_jobs_by_queue` does not name."""
    queued_jobs_by_queue: dict[str, Count] = {}
    submit_rate: RateLimit | None = None
    """For each user."""
    open_streams: Count = 10_000
    open_streams_per_user: Count = 2_000

    def __post_init__(self) -> None:
        if self.request_bytes not in _REQUEST_BYTES:
            raise values.wrong_type(self.request_size, ("request_size",), "a size from 8Mi to 1Gi")

    @property
    def request_bytes(self) -> int:
        return values.as_milli(self.request_size, ("request_size",)) // 1000


class Admitted:
    """Submits that hold their places in their queues until the fold counts them."""

    def __init__(self, sequences: Sequence[EventSequence]) -> None:
        self.sequences = sequences
        self.count = sum(len(sequence.events) for sequence in sequences)
        self.cursors: Mapping[int, Cursor] | None = None
        """Set this once they are on the log."""


class Limiter:
    def __init__(self, limits: Limits, follower: Follower) -> None:
        """Make `on_batch` listen to the follower."""
        self.limits = limits
        self._state = follower.state
        self._admitted: set[Admitted] = set()
        self._queued: Counter[str] | None = None
        """Counted only from the first time that a limit is near, so that most servers never pay for it."""
        self._full_at_s: dict[str, float] = {}
        """Each user's token bucket, as the time when it will be full again."""
        self._streams: Counter[str] = Counter()

    @contextlib.contextmanager
    def stream(self, user: str) -> Iterator[None]:
        if self._streams[user] >= (most := self.limits.open_streams_per_user):
            raise LimitError(
                f"{quoted(user)} has {counted(most, 'stream')} open, the most that limits.openStreamsPerUser allows"
            )
        if self._streams.total() >= (most := self.limits.open_streams):
            raise LimitError(f"the server has {counted(most, 'stream')} open, the most that limits.openStreams allows")
        self._streams[user] += 1
        try:
            yield
        finally:
            self._streams[user] -= 1
            if not self._streams[user]:
                del self._streams[user]

    def pace(self, user: str, jobs: int) -> None:
        """More jobs than the burst are let through when the bucket is full, and leave it in debt."""
        if (rate := self.limits.submit_rate) is None or not jobs:
            return
        now_s = time.monotonic()
        full_at_s = max(self._full_at_s.get(user, now_s), now_s)
        if (wait_s := full_at_s - now_s - max(0, rate.burst - jobs) / rate.jobs_per_s) > 0:
            raise LimitError(
                f"{quoted(user)} is submitting faster than the {rate.jobs_per_s:g} jobs a second of limits.submitRate;"
                f" try again in {span(math.ceil(wait_s))}",
                retry_after_s=wait_s,
            )
        self._full_at_s = {each: at_s for each, at_s in self._full_at_s.items() if at_s > now_s}
        self._full_at_s[user] = full_at_s + jobs / rate.jobs_per_s

    @contextlib.contextmanager
    def admitting(self, sequences: Sequence[EventSequence]) -> Iterator[Admitted]:
        """Refuses them all unless every queue has places for its jobs."""
        admitted = Admitted(sequences)
        live = sum(len(partition.jobs) for partition in self._state.partitions)
        at_most = live + admitted.count + sum(each.count for each in self._admitted)
        for queue in dict.fromkeys(sequence.queue for sequence in sequences):
            if at_most > (most := self.limits.queued_jobs_by_queue.get(queue, self.limits.queued_jobs)):
                self._check_places(queue, most, admitted)
        self._admitted.add(admitted)
        try:
            yield admitted
        finally:
            if admitted.cursors is None or self._is_folded(admitted):
                self._admitted.discard(admitted)

    def on_batch(self, batch: list[Folded]) -> None:
        if self._admitted:
            self._admitted = {each for each in self._admitted if not self._is_folded(each)}
        if self._queued is None:
            return
        for job, state in states_before(batch).items():
            if change := (job.state is JobState.QUEUED) - (state is JobState.QUEUED):
                self._queued[job.job_set.queue] += change

    def _check_places(self, queue: str, most: int, asking: Admitted) -> None:
        if self._queued is None:
            jobs = (job for partition in self._state.partitions for job in partition.jobs.values())
            self._queued = Counter(job.job_set.queue for job in jobs if job.state is JobState.QUEUED)
        coming = {job_id for each in self._admitted for job_id in self._unfolded(queue, each)}
        queued, new = self._queued[queue] + len(coming), len(set(self._unfolded(queue, asking)) - coming)
        if new and queued + new > most:
            setting = "queuedJobsByQueue" if queue in self.limits.queued_jobs_by_queue else "queuedJobs"
            raise LimitError(
                f"queue {quoted(queue)} has {counted(queued, 'queued job')}, and {new:,} more would pass"
                f" the {most:,} that limits.{setting} allows"
            )

    def _unfolded(self, queue: str, admitted: Admitted) -> Iterator[str]:
        """A submit that is repeated because its answer was lost takes no second place."""
        events = (event for sequence in admitted.sequences if sequence.queue == queue for event in sequence.events)
        return (job_id for event in events if self._state.find(job_id := event.submitJob.job_id) is None)

    def _is_folded(self, admitted: Admitted) -> bool:
        partitions, cursors = self._state.partitions, admitted.cursors
        return cursors is not None and all(partitions[index].cursor >= cursor for index, cursor in cursors.items())
