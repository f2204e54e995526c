"""Every job of a recorded log, as the fold leaves it."""

from collections.abc import AsyncIterable

import msgspec

from armada_py.events.message import Message
from armada_py.log.follower import fold_and_report
from armada_py.state.model import Job, State
from armada_py.views.info import JobInfo, describe


class Replayed(msgspec.Struct, frozen=True):
    jobs: list[JobInfo]
    """Finished ones too, in the order of submission: what `armada jobs` lists from the same log."""
    messages: int
    undecodable: int


async def replay(partitions: int, batches: AsyncIterable[list[Message]]) -> Replayed:
    state = State(partitions)
    jobs: dict[tuple[str, int], Job] = {}
    async for messages in batches:
        for folded in fold_and_report(state, messages):
            jobs.update(((job.id, job.job_set.partition), job) for job, was in folded.changes.items() if was is None)
    in_order = sorted(jobs.values(), key=lambda job: (job.submitted_ns, job.id, job.job_set.partition))
    return Replayed(
        [describe(job) for job in in_order if not job.duplicate_of],
        messages=sum(partition.ordinal for partition in state.partitions),
        undecodable=sum(partition.undecodable for partition in state.partitions),
    )
