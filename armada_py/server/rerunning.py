"""Submitting again what has failed, with the rest of its gang and the jobs that were waiting for it.

A rerun's client id is made from the job that it repeats. So asking twice runs nothing twice, and a rerun that fails is
itself what the next rerun repeats.
"""

import functools
import time
from collections.abc import Container, Iterable

from armada_py.api import calls
from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.events import Event, build, ids, pb
from armada_py.server.core import Core
from armada_py.server.reading import known_job_set, unknown_jobs
from armada_py.server.submitting import publish_submits
from armada_py.spec import rules
from armada_py.spec.terms import terms_of
from armada_py.state.states import Cause, JobState
from armada_py.views.queries import JobFilter, ShapedJob

_FAILURES = (JobState.FAILED, JobState.PREEMPTED)
_JOBS_PER_APPEND = 10_000

_terms_for = functools.lru_cache(maxsize=256)(terms_of)


async def rerun(core: Core, request: calls.Rerun, user: str) -> dict[str, str]:
    if live := [state for state in request.states if not state.ended]:
        raise InvalidInputError(f"a job that is {live[0]} cannot be run again, since it has not ended")
    if request.job_set:
        await known_job_set(core, *request.job_set)
        found = await _listed(core, *request.job_set, request.states or _FAILURES)
        found = [job for job in found if not _terms_for(job[1]).replica]
        chosen = {request.job_set: [job for job in found if not _rerun_of(core, job[0].queue, job[0].job_id)]}
    else:
        chosen = await _named(core, request.job_ids)
    core.limiter.pace(user, sum(map(len, chosen.values())))  # Once, so that waiting never cuts a rerun in two.
    reruns: dict[str, str] = {}
    for (queue, job_set), jobs in chosen.items():
        everything = await _with_followers(core, queue, job_set, jobs)
        reruns |= await _submit_again(core, queue, request.into or job_set, everything, user)
    return reruns


async def _named(core: Core, job_ids: list[str]) -> dict[tuple[str, str], list[ShapedJob]]:
    if not job_ids:
        raise InvalidInputError("name at least one job")
    await core.fresh_views()
    found = await core.queries.jobs(job_ids)
    if unknown := [job_id for job_id in job_ids if job_id not in found]:
        raise NotFoundError(f"{unknown_jobs(unknown)}; nothing was submitted")
    by_set: dict[tuple[str, str], list[ShapedJob]] = {}
    for row, shape in found.values():
        if not JobState(row.state).ended:
            raise InvalidInputError(f"job {row.job_id} is {row.state}, and has not ended; nothing was submitted")
        if _terms_for(shape).replica:
            raise InvalidInputError(f"job {row.job_id} is a replica, which its service replaces; nothing was submitted")
        by_set.setdefault((row.queue, row.job_set), []).append((row, shape))
    return by_set


async def _listed(core: Core, queue: str, job_set: str, states: tuple[JobState, ...]) -> list[ShapedJob]:
    return [job async for page in core.queries.list_jobs(JobFilter(queue, job_set, states)) for job in page]


async def _with_followers(core: Core, queue: str, job_set: str, jobs: list[ShapedJob]) -> list[ShapedJob]:
    """Adds the jobs that were cancelled because one of these did not succeed, and the other members of gangs."""
    chosen = {job[0].job_id: job for job in jobs}
    followers: dict[str, list[ShapedJob]] = {}
    stranded = [
        (row, shape)
        for row, shape in await _listed(core, queue, job_set, (JobState.CANCELLED,))
        if row.cause == Cause.DEPENDENCY and not _rerun_of(core, queue, row.job_id)
    ]
    for job in stranded:
        for parent in after.parents if (after := _terms_for(job[1]).after) else ():
            if parent.on == pb.Dependency.SUCCESS:
                followers.setdefault(parent.job_id, []).append(job)
    if any(_terms_for(shape).gang for _, shape in (*jobs, *stranded)):
        for members in _gangs(await _listed(core, queue, job_set, ()), chosen):
            for member in members:
                followers.setdefault(member[0].job_id, []).extend(members if member is members[0] else members[:1])
    unread = [*chosen, *(parent for parent in followers if _rerun_of(core, queue, parent))]
    while unread:
        for job in followers.pop(unread.pop(), ()):
            if chosen.setdefault(job[0].job_id, job) is job:
                unread.append(job[0].job_id)
    return sorted(chosen.values(), key=lambda job: (job[0].submitted_ns, job[0].job_id))


def _gangs(jobs: Iterable[ShapedJob], chosen: Container[str]) -> Iterable[list[ShapedJob]]:
    """A name can be used by one gang after another."""
    forming: dict[str, list[ShapedJob]] = {}
    for row, shape in jobs:
        if (gang := _terms_for(shape).gang) and (row.state != JobState.REJECTED or row.job_id in chosen):
            forming.setdefault(gang.name, []).append((row, shape))
            if len(forming[gang.name]) == gang.size:
                yield forming.pop(gang.name)
    yield from forming.values()


async def _submit_again(core: Core, queue: str, job_set: str, jobs: list[ShapedJob], user: str) -> dict[str, str]:
    new_ids = ids.new_job_ids()
    reruns = {row.job_id: _rerun_of(core, queue, row.job_id) or next(new_ids) for row, _ in jobs}
    gang_names = {each[0].job_id: reruns[members[0][0].job_id] for members in _gangs(jobs, reruns) for each in members}
    expected, originals = set(reruns.values()), dict[str, str]()
    for start in range(0, len(jobs), _JOBS_PER_APPEND):
        events = []
        for row, shape in jobs[start : start + _JOBS_PER_APPEND]:
            body = pb.SubmitJob.FromString(shape)
            ids.set_job_id(body, reruns[row.job_id])
            body.deduplication_id, body.priority = _client_id(row.job_id), row.priority
            if row.array_index is not None:
                body.array_index = row.array_index
            if row.job_id in gang_names:
                body.objectMeta.annotations[rules.GANG_ID] = gang_names[row.job_id]
            for parent in body.options.after:
                if (latest := reruns.get(parent.job_id) or _latest(core, queue, parent.job_id)) != parent.job_id:
                    parent.job_id, parent.outcome = latest, ""
            events.append(Event(submitJob=body))
        originals |= await publish_submits(
            core, [build.sequence(queue, job_set, events, time.time_ns(), user)], expected, is_paced=False
        )
    return {old: originals.get(new, new) for old, new in reruns.items()}


def _client_id(job_id: str) -> str:
    return f"rerun:{job_id}"


def _rerun_of(core: Core, queue: str, job_id: str) -> str | None:
    return core.state.claimant(queue, _client_id(job_id))


def _latest(core: Core, queue: str, job_id: str) -> str:
    """Anyone can choose such a client id, so a chain may be a ring."""
    seen = {job_id}
    while (rerun_id := _rerun_of(core, queue, job_id)) and rerun_id not in seen:
        seen.add(job_id := rerun_id)
    return job_id
