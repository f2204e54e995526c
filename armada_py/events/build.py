"""Builders for events. Each writes its ids in both generations' forms; `sequence` dates those that are undated."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from armada_py.events import Event, EventSequence, ids, pb

NS_PER_S = 1_000_000_000
SCHEDULER = "armada-scheduler"

StopCause = pb.JobRunStopRequested.Cause


def sequence(queue: str, job_set: str, events: Iterable[Event], at_ns: int, user: str = "") -> EventSequence:
    return all_dated(EventSequence(queue=queue, job_set_name=job_set, user_id=user, events=events), at_ns)


def all_dated(built: EventSequence, at_ns: int) -> EventSequence:
    seconds, nanos = divmod(at_ns, NS_PER_S)
    for event in built.events[:]:  # A slice iterates faster than the field.
        created = event.created
        if not created.seconds:
            created.seconds, created.nanos = seconds, nanos
    return built


def add_for_each(built: EventSequence, event: Event, job_ids: Sequence[str]) -> None:
    """Adds `event`, which is about the first job, and a copy for each other. A copy differs in its text id alone."""
    built.events.append(event)
    if len(job_ids) > 1:
        head, _, tail = EventSequence(events=[event]).SerializeToString().rpartition(job_ids[0].encode())
        built.MergeFromString(head + (tail + head).join(map(str.encode, job_ids[1:])) + tail)


def control(events: Iterable[Event], at_ns: int, user: str = "") -> EventSequence:
    return sequence("", "", events, at_ns, user)


def dated(event: Event, at_ns: int) -> Event:
    event.created.seconds, event.created.nanos = divmod(at_ns, NS_PER_S)
    return event


def marker(partition: int, epoch: pb.Epoch, at_ns: int) -> EventSequence:
    event = Event(partitionMarker=pb.PartitionMarker(partition=partition, group_id=epoch.leader))
    if ids.is_run_id(epoch.leader):
        event.partitionMarker.group_uuid.CopyFrom(ids.to_message(ids.uuid_number(epoch.leader)))
    built = sequence(SCHEDULER, SCHEDULER, [event], at_ns)
    built.epoch.CopyFrom(epoch)
    return built


# What users ask for.


def submit(job_id: str, template: pb.SubmitJob) -> Event:
    event = Event(submitJob=template)
    ids.set_job_id(event.submitJob, job_id)
    return event


def cancel(job_id: str, reason: str = "", *, hurry: bool = False) -> Event:
    return _about("cancelJob", job_id, reason=reason, hurry=hurry)


def cancel_set(states: Iterable[pb.JobState] = (), reason: str = "", *, hurry: bool = False) -> Event:
    return Event(cancelJobSet=pb.CancelJobSet(states=states, reason=reason, hurry=hurry))


def reprioritise(job_id: str, priority: int) -> Event:
    return _about("reprioritiseJob", job_id, priority=priority)


def reprioritise_set(priority: int) -> Event:
    return Event(reprioritiseJobSet=pb.ReprioritiseJobSet(priority=priority))


def preempt(job_id: str, reason: str = "") -> Event:
    return _about("jobPreemptionRequested", job_id, reason=reason)


def restart(job_id: str, run_id: str, number: int) -> Event:
    return _about("jobRunRestartRequested", job_id, run_id, number=number)


def resize(job_id: str, version: int, resized: pb.SubmitJob) -> Event:
    return _about("jobResized", job_id, update_sequence_number=version, resized=resized)


# What the scheduler decides.


def validated(job_id: str, pools: Iterable[str] = ()) -> Event:
    event = Event()
    body = event.jobValidated
    body.job_id = job_id
    if pools:
        body.pools.extend(pools)
    return event


def rejected(job_id: str, message: str) -> Event:
    return failed(job_id, pb.Error(terminal=True, jobRejected=pb.JobRejected(message=message)))


def duplicate(job_id: str, original_id: str) -> Event:
    event = Event()
    ids.set_job_id(event.jobDuplicateDetected, job_id, "new_")
    ids.set_job_id(event.jobDuplicateDetected, original_id, "old_")
    return event


def leased(job_id: str, run_id: str, executor: str, node: str, pool: str, version: int) -> Event:
    event = Event()
    write_lease(event.jobRunLeased, job_id, executor, node, pool, version)
    ids.set_run_id(event.jobRunLeased, run_id)
    return event


def write_lease(body: pb.JobRunLeased, job_id: str, executor: str, node: str, pool: str, version: int) -> None:
    """All but the run's id. Filling an event in place is twice as fast as building one and copying it."""
    body.executor_id, body.node_id, body.pool, body.update_sequence_number = executor, node, pool, version
    ids.set_job_id(body, job_id)


def requeued(job_id: str, version: int, not_before_ns: int = 0, memory_milli: int = 0) -> Event:
    return _about(
        "jobRequeued", job_id, update_sequence_number=version, not_before_ns=not_before_ns, memory_milli=memory_milli
    )


def released(job_id: str, not_before_ns: int) -> Event:
    return _about("jobReleased", job_id, not_before_ns=not_before_ns)


def stop_requested(job_id: str, run_id: str, cause: StopCause, reason: str = "", requestor: str = "") -> Event:
    return _about("jobRunStopRequested", job_id, run_id, cause=cause, reason=reason, requestor=requestor)


def reprioritised(job_id: str, priority: int, requestor: str = "") -> Event:
    return _about("reprioritisedJob", job_id, priority=priority, requestor=requestor)


def succeeded(job_id: str) -> Event:
    return _about("jobSucceeded", job_id)


def failed(job_id: str, error: pb.Error) -> Event:
    return _about("jobErrors", job_id, errors=[error])


def cancelled(job_id: str, reason: str = "", requestor: str = "") -> Event:
    return _about("cancelledJob", job_id, reason=reason, requestor=requestor)


def stranded(job_id: str, reason: str) -> Event:
    return _about("cancelledJob", job_id, reason=reason, unmet_dependency=True)


# What executors report.


def run_assigned(job_id: str, run_id: str, executor: str = "", node: str = "", pool: str = "") -> Event:
    return _about("jobRunAssigned", job_id, run_id, resourceInfos=[_place(executor, node)], pool=pool)


def run_running(job_id: str, run_id: str, executor: str = "", node: str = "", pool: str = "") -> Event:
    return _about("jobRunRunning", job_id, run_id, resourceInfos=[_place(executor, node)], pool=pool)


def run_succeeded(job_id: str, run_id: str, result: pb.RunResult | None = None) -> Event:
    return _about("jobRunSucceeded", job_id, run_id, result=result)


def run_failed(job_id: str, run_id: str, error: pb.Error, result: pb.RunResult | None = None) -> Event:
    return _about("jobRunErrors", job_id, run_id, errors=[error], result=result)


def run_cancelled(
    job_id: str, run_id: str, reason: str = "", requestor: str = "", result: pb.RunResult | None = None
) -> Event:
    return _about("jobRunCancelled", job_id, run_id, reason=reason, requestor=requestor, result=result)


def run_preempted(
    job_id: str, run_id: str, reason: str = "", requestor: str = "", result: pb.RunResult | None = None
) -> Event:
    event = Event(jobRunPreempted=pb.JobRunPreempted(reason=reason, requestor=requestor, result=result))
    ids.set_job_id(event.jobRunPreempted, job_id, "preempted_")
    ids.set_run_id(event.jobRunPreempted, run_id, "preempted_")
    return event


# Control events.


def executor_registered(executor: str, pool: str, nodes: Mapping[str, Mapping[str, int]], instance: str = "") -> Event:
    """`nodes` gives each node's capacity in thousandths."""
    described = [pb.ExecutorRegistered.Node(name=name, capacity_milli=nodes[name]) for name in sorted(nodes)]
    registered = pb.ExecutorRegistered(executor_id=executor, pool=pool, nodes=described, instance=instance)
    return Event(executorRegistered=registered)


def executor_status(executor: str, status: pb.ExecutorStatus) -> Event:
    return Event(executorStatusChanged=pb.ExecutorStatusChanged(executor_id=executor, status=status))


def _about(kind: str, job_id: str, run_id: str = "", **fields: Any) -> Event:
    event = Event(**{kind: fields})
    body = getattr(event, kind)
    ids.set_job_id(body, job_id)
    if run_id:
        ids.set_run_id(body, run_id)
    return event


def _place(executor: str, node: str) -> dict[str, Any]:
    return {"objectMeta": {"executor_id": executor}, "podInfo": {"node_name": node}}
