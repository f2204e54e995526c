"""Every job of a recorded log, as the fold leaves it."""

import msgspec

from armada_py.log.follower import fold_and_report, state_at
from armada_py.log.protocol import Recorded
from armada_py.state.model import Job
from armada_py.views.info import JobInfo, describe


class Replayed(msgspec.Struct, frozen=True):
    jobs: list[JobInfo]
    """Finished ones too, in the order of submission: what `armada jobs` lists from the same log."""
    messages: int
    undecodable: int


async def replay(log: Recorded) -> Replayed:
    """Of a trimmed log, the jobs that were live where it begins and those that came after."""
    state = state_at(log.base, log.partitions)
    jobs = {_identity(job): job for each in state.partitions for job in each.jobs.values()}
    async for messages in log.batches:
        for folded in fold_and_report(state, messages):
            jobs.update((_identity(job), job) for job, was in folded.changes.items() if was is None)
    in_order = sorted(jobs.values(), key=lambda job: (job.submitted_ns, _identity(job)))
    return Replayed(
        [describe(job) for job in in_order if not job.duplicate_of],
        messages=sum(partition.ordinal for partition in state.partitions),
        undecodable=sum(partition.undecodable for partition in state.partitions),
    )


def _identity(job: Job) -> tuple[str, int, int]:
    """An id can be submitted in two partitions, and again once its tombstone has expired."""
    return job.id, job.job_set.partition, job.ordinal
