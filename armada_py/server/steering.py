"""Cancelling, reprioritising and preempting. Each only asks: the scheduler and the executors do the rest."""

import math
import time
from collections.abc import Callable, Iterable

from armada_py.api import calls
from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.events import Event, build
from armada_py.policy.config import config_from
from armada_py.policy.steps import is_preemptible
from armada_py.server.core import Core
from armada_py.server.reading import known_job_set, unknown_jobs
from armada_py.spec.job import rounded_priority
from armada_py.state.lifecycle import FILTER_STATES
from armada_py.state.model import Job, JobSet
from armada_py.text import quoted

MAX_REASON_BYTES = 1024


def checked_reason(reason: str) -> str:
    if (size := len(reason.encode())) > MAX_REASON_BYTES:
        raise InvalidInputError(f"reason: it has {size:,} bytes; the limit is {MAX_REASON_BYTES:,}")
    return reason


async def ask(core: Core, queue: str, job_set: str, events: Iterable[Event], user: str) -> None:
    await core.publish([build.sequence(queue, job_set, events, time.time_ns(), user)])


async def cancel(core: Core, request: calls.Cancel, user: str) -> calls.Outcome:
    reason = checked_reason(request.reason)
    return await ask_each(
        core, request.job_ids, request.within, user, lambda job: build.cancel(job.id, reason, hurry=request.hurry)
    )


async def reprioritize(core: Core, request: calls.Reprioritize, user: str) -> calls.Outcome:
    priority = _checked_priority(request.priority)
    return await ask_each(core, request.job_ids, request.within, user, lambda job: build.reprioritise(job.id, priority))


async def preempt(core: Core, request: calls.Preempt, user: str) -> calls.Outcome:
    reason = checked_reason(request.reason)
    return await ask_each(core, request.job_ids, request.within, user, lambda job: preemption_of(core, job, reason))


def preemption_of(core: Core, job: Job, reason: str) -> Event | str:
    if not is_preemptible(job, config_from(core.state.control.config_json)):
        return (
            f"its priority class, {job.shape.terms.requirements.priority_class}, is not preemptible; cancel it instead"
        )
    return build.preempt(job.id, reason) if job.live_runs else "it is not running"


async def cancel_job_set(core: Core, request: calls.CancelJobSet, user: str) -> int:
    reason = checked_reason(request.reason)
    if ended := [state for state in request.states if state.ended]:
        raise InvalidInputError(f"a job that is {ended[0]} cannot be cancelled; choose from {', '.join(FILTER_STATES)}")
    states = {FILTER_STATES[state] for state in request.states}
    jobs = await _live_jobs(core, request.queue, request.job_set)
    count = sum(not states or FILTER_STATES[job.state] in states for job in jobs)
    await ask(
        core, request.queue, request.job_set, [build.cancel_set(sorted(states), reason, hurry=request.hurry)], user
    )
    return count


async def reprioritize_job_set(core: Core, request: calls.ReprioritizeJobSet, user: str) -> int:
    event = build.reprioritise_set(_checked_priority(request.priority))
    count = len(await _live_jobs(core, request.queue, request.job_set))
    await ask(core, request.queue, request.job_set, [event], user)
    return count


async def ask_across_sets(core: Core, events: Iterable[tuple[JobSet, Event]], user: str) -> None:
    by_set: dict[JobSet, list[Event]] = {}
    for job_set, event in events:
        by_set.setdefault(job_set, []).append(event)
    now_ns = time.time_ns()
    await core.publish(build.sequence(each.queue, each.name, by_set[each], now_ns, user) for each in by_set)


async def ask_each(
    core: Core, job_ids: list[str], within: tuple[str, str] | None, user: str, event_for: Callable[[Job], Event | str]
) -> calls.Outcome:
    """If any id is unknown, nothing is asked for any."""
    if not job_ids:
        raise InvalidInputError("name at least one job")
    await core.fresh_state()
    live = {job_id: job for job_id in job_ids if isinstance(job := core.state.find(job_id), Job)}
    homes = {job.id: (job.job_set.queue, job.job_set.name) for job in live.values()}
    skipped = {}
    if others := [job_id for job_id in job_ids if job_id not in live]:
        await core.fresh_views()
        for row, _ in (await core.queries.jobs(others)).values():
            homes[row.job_id] = (row.queue, row.job_set)
            skipped[row.job_id] = f"it has already ended, as {row.state}"
    if unknown := [job_id for job_id in job_ids if job_id not in homes or within not in (None, homes[job_id])]:
        place = f" in job set {quoted(within[1])} of queue {quoted(within[0])}" if within else ""
        raise NotFoundError(f"{unknown_jobs(unknown)}{place}; nothing was changed")
    answers = {job: event_for(job) for job in live.values()}
    events = {job: event for job, event in answers.items() if not isinstance(event, str)}
    await ask_across_sets(core, ((job.job_set, event) for job, event in events.items()), user)
    skipped |= {job.id: why for job, why in answers.items() if isinstance(why, str)}
    return calls.Outcome([job.id for job in events], skipped)


async def _live_jobs(core: Core, queue: str, job_set: str) -> list[Job]:
    await core.fresh_state()
    if live := core.live_job_set(queue, job_set):
        return list(live.jobs.values())
    await known_job_set(core, queue, job_set)
    return []


def _checked_priority(priority: float) -> int:
    if not 0 <= priority < math.inf:
        raise InvalidInputError(f"priority: {priority:g} is not a number from 0 up. Lower runs first")
    return rounded_priority(priority)
