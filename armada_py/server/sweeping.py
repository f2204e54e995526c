"""Cancelling or preempting whatever is in some queues, or on an executor or a node."""

import itertools
from collections.abc import Callable, Iterable

from armada_py.api.calls import Outcome
from armada_py.api.operator_calls import CancelWhere, PreemptWhere, Selection
from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.events import Event, build
from armada_py.server.core import Core
from armada_py.server.steering import ask_across_sets, checked_reason, preemption_of
from armada_py.server.submitting import check_class_and_pool
from armada_py.state.model import Job
from armada_py.text import quoted, suggestion


async def cancel_where(core: Core, request: CancelWhere, user: str, *, checks_names: bool = True) -> Outcome:
    reason = checked_reason(request.reason) or f"its {_scope(request.jobs)} was cleared"
    jobs = await _selected(core, request.jobs, checks_names)
    return await _ask(core, jobs, lambda job: build.cancel(job.id, reason), user, request.dry_run)


async def preempt_where(core: Core, request: PreemptWhere, user: str, *, checks_names: bool = True) -> Outcome:
    reason = checked_reason(request.reason) or f"its {_scope(request.jobs)} was preempted"
    jobs = [job for job in await _selected(core, request.jobs, checks_names) if job.live_runs]
    return await _ask(core, jobs, lambda job: preemption_of(core, job, reason), user, request.dry_run)


def _scope(selection: Selection) -> str:
    return "node" if selection.node else "executor" if selection.executor else "queue"


async def _ask(
    core: Core, jobs: list[Job], event_for: Callable[[Job], Event | str], user: str, dry_run: bool
) -> Outcome:
    answers = {job: event_for(job) for job in jobs}
    events = {job: event for job, event in answers.items() if not isinstance(event, str)}
    if not dry_run:
        await ask_across_sets(core, ((job.job_set, event) for job, event in events.items()), user)
    return Outcome([job.id for job in events], {job.id: why for job, why in answers.items() if isinstance(why, str)})


async def _selected(core: Core, wanted: Selection, checks_names: bool) -> list[Job]:
    await core.fresh_state()
    _check(core, wanted)
    jobs = [
        job
        for job in _candidates(core, wanted)
        if (not wanted.queues or job.job_set.queue in wanted.queues)
        and (not wanted.states or job.state in wanted.states)
        and (not wanted.priority_classes or job.shape.terms.requirements.priority_class in wanted.priority_classes)
        and (not wanted.pools or not set(_pools_of(core, job)).isdisjoint(wanted.pools))
    ]
    if checks_names and not jobs:  # Jobs can outlast their class or pool, so a name that matches some is right.
        for priority_class, pool in itertools.zip_longest(wanted.priority_classes, wanted.pools, fillvalue=""):
            check_class_and_pool(core, priority_class, pool)
    return jobs


def _check(core: Core, wanted: Selection) -> None:
    if not wanted.executor and (wanted.node or not wanted.queues):
        raise InvalidInputError("name the node's executor" if wanted.node else "name a queue or an executor")
    if ended := [state for state in wanted.states if state.ended]:
        raise InvalidInputError(f"a job that is {ended[0]} has ended; choose from queued, leased, pending, running")
    for name in wanted.queues:
        core.queue(name)
    if not wanted.executor:
        return
    executors = core.state.control.executors
    if wanted.executor not in executors:
        advice = suggestion(wanted.executor, executors) or " `armada nodes` lists them."
        raise NotFoundError(f"executor {quoted(wanted.executor)} does not exist.{advice}")
    nodes = [node.name for node in executors[wanted.executor].nodes]
    if wanted.node and wanted.node not in nodes:
        advice = suggestion(wanted.node, nodes)
        raise NotFoundError(f"executor {quoted(wanted.executor)} has no node {quoted(wanted.node)}.{advice}")


def _candidates(core: Core, wanted: Selection) -> Iterable[Job]:
    if wanted.executor:
        runs = core.index.runs.get(wanted.executor, {})
        return dict.fromkeys(job for run, job in runs.items() if wanted.node in ("", run.node))
    job_sets = (each for partition in core.state.partitions for each in partition.job_sets.values())
    return (job for job_set in job_sets if job_set.queue in wanted.queues for job in job_set.jobs.values())


def _pools_of(core: Core, job: Job) -> list[str]:
    """Where it runs, or else where it could."""
    return [run.pool for run in job.live_runs] or core.index.homes(job.job_set.queue, core.index.asks.of(job, 0))
