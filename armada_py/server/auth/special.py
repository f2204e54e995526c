"""The needs that only one or two routes have."""

from collections.abc import Sequence
from typing import Any

import msgspec
from armada_client.armada import job_pb2, submit_pb2

from armada_py.api import calls
from armada_py.api.token_calls import CallerInfo
from armada_py.errors import InvalidInputError
from armada_py.events import EventSequence
from armada_py.server.auth.access import Access
from armada_py.server.auth.callers import Permission, Verb
from armada_py.server.auth.needs import WITHHELD, Need, require_jobs
from armada_py.server.submitting import received
from armada_py.text import quoted
from armada_py.views.answers import Preview
from armada_py.views.info import QueueInfo


async def _submitting(access: Access, request: calls.Submit | calls.DryRun) -> None:
    await require_submits(access, received(request.sequences, ""))


async def require_submits(access: Access, sequences: Sequence[EventSequence]) -> None:
    """Waiting for a job tells how it ended, so a parent in another queue must be one that the caller may watch."""
    for sequence in sequences:
        access.require_on(Verb.SUBMIT, sequence.queue)
    own = {event.submitJob.job_id: each.queue for each in sequences for event in each.events}
    parents: dict[str, set[str]] = {}
    for sequence in sequences:
        for event in sequence.events:
            for parent in event.submitJob.options.after:
                parents.setdefault(parent.job_id, set()).add(sequence.queue)
    # A job under another's id would be a way to read that one.
    for job_id, queues in (await access.queues_of(own, are_new=True)).items():
        if queues - {own[job_id]}:
            raise InvalidInputError(f"a job in another queue has the id {quoted(job_id)}; nothing was submitted")
    homes = await access.queues_of(parents.keys() - own.keys())
    foreign = [job_id for job_id, queues in homes.items() if len(queues | parents[job_id]) > 1 or not queues]
    await require_jobs(access, Verb.WATCH, foreign, "after: ")


async def _watched_victims(access: Access, previews: list[Preview]) -> list[Preview]:
    homes = await access.queues_of(job_id for each in previews for job_id in each.preempts)
    watched = {job_id for job_id, queues in homes.items() if all(access.may(Verb.WATCH, each) for each in queues)}
    return [
        msgspec.structs.replace(each, preempts=[job_id for job_id in each.preempts if job_id in watched])
        for each in previews
    ]


async def _checking_queue(access: Access, request: calls.CheckQueue) -> None:
    """Anyone may ask whether a class or a pool exists."""
    access.require_known(request.name)
    if not (request.priority_class or request.pool):
        access.require_on(Verb.SUBMIT, request.name)


async def _own_standing(access: Access, _answer: CallerInfo) -> CallerInfo:
    caller = access.caller
    verbs = {queue: sorted(access.verbs_on(queue)) for queue in sorted(access.core.state.control.queues)}
    return CallerInfo(
        user=caller.name,
        groups=sorted(caller.groups),
        permissions=sorted(each.value for each in caller.permissions),
        executor=caller.executor or None,
        queues={queue: granted for queue, granted in verbs.items() if granted},
    )


async def _rerunning(access: Access, request: calls.Rerun) -> None:
    if request.job_set:
        access.require_on(Verb.SUBMIT, request.job_set[0])
        access.require_on(Verb.WATCH, request.job_set[0])
    else:
        await require_jobs(access, Verb.WATCH, request.job_ids)
        await require_jobs(access, Verb.SUBMIT, request.job_ids)


async def _putting_queue(access: Access, request: calls.PutQueue) -> None:
    only_cordons = request == calls.PutQueue(request.name, cordoned=bool(request.cordoned), must_exist=True)
    if not (only_cordons and access.caller.has(Permission.CREATE_QUEUE)):
        access.require(Permission.CORDON_QUEUE if only_cordons else Permission.CREATE_QUEUE)


async def listing_jobs(access: Access, request: Any) -> Any:
    """For a request with `queue` and `among`."""
    if request.queue is not None:
        access.require_on(Verb.WATCH, request.queue)
    elif (watched := access.watched_queues()) is not None:
        among = tuple(queue for queue in watched if request.among is None or queue in request.among)
        for queue in among:
            access.require_on(Verb.WATCH, queue)
        return msgspec.structs.replace(request, among=among)
    return None


async def _seen_queues(access: Access, queues: list[QueueInfo]) -> list[QueueInfo]:
    return [queue for queue in queues if access.sees(queue.name)]


async def _counting_seen(access: Access, request: submit_pb2.StreamingQueueGetRequest) -> object:
    """Its limit is on the queues that are shown."""
    seen = [at for at, queue in enumerate(sorted(access.core.state.control.queues), 1) if access.sees(queue)]
    return submit_pb2.StreamingQueueGetRequest(num=seen[request.num - 1] if 0 < request.num <= len(seen) else 0)


async def _seen_definition(access: Access, message: submit_pb2.StreamingQueueMessage) -> object:
    return WITHHELD if message.HasField("queue") and not access.sees(message.queue.name) else None


async def _seen_active(access: Access, answer: job_pb2.GetActiveQueuesResponse) -> job_pb2.GetActiveQueuesResponse:
    shown = job_pb2.GetActiveQueuesResponse()
    for pool, active in answer.active_queues_by_pool.items():
        for queue in filter(access.sees, active.queues):
            shown.active_queues_by_pool[pool].queues.append(queue)
    return shown


def about_watched_jobs(field: str) -> Need:
    """For an answer that maps job ids, and passes over unknown ones. So it is the answer that is checked."""

    async def check(access: Access, answer: Any) -> None:
        await access.require_on_jobs(Verb.WATCH, getattr(answer, field))

    return Need(after=check)


async def _watched_runs(access: Access, answer: job_pb2.JobRunDetailsResponse) -> None:
    await access.require_on_jobs(Verb.WATCH, [run.job_id for run in answer.job_run_details.values()])


SUBMITTING = Need(_submitting)
DRY_RUNNING = Need(_submitting, _watched_victims)
CHECKING_QUEUE = Need(_checking_queue)
OWN_STANDING = Need(after=_own_standing, admits_executors=True, for_admins_too=True)
RERUNNING = Need(_rerunning)
PUTTING_QUEUE = Need(_putting_queue)
LISTING_JOBS = Need(listing_jobs)
SEEN_QUEUES = Need(after=_seen_queues)
SEEN_DEFINITIONS = Need(_counting_seen, _seen_definition)
SEEN_ACTIVE_QUEUES = Need(after=_seen_active)
WATCHED_RUNS = Need(after=_watched_runs)
