"""The server's side of an executor's calls, and an operator's cordon, drain and removal."""

from collections.abc import AsyncGenerator, Iterable

from google.protobuf.message import DecodeError

from armada_py import logs
from armada_py.api import calls, executor_calls
from armada_py.api.executor_calls import Identity, Lease, Orders
from armada_py.errors import InvalidInputError, NotFoundError, StorageError, UnavailableError
from armada_py.events import Event, build, ids, pb
from armada_py.executor.output import MARK
from armada_py.log.signals import ErrandOffered, OutputGrew
from armada_py.scheduler import waves
from armada_py.scheduler.candidate import renew as ask_leader
from armada_py.scheduler.candidate import until_decided
from armada_py.server.core import Core, within_bound
from armada_py.server.steering import ask_across_sets, checked_reason
from armada_py.state.model import Executor, Job, Run, Tombstone
from armada_py.state.states import RunState
from armada_py.text import quoted, suggestion

_NO_LEADER = "no scheduler has answered"
_REPORTS = frozenset(
    {"jobRunAssigned", "jobRunRunning", "jobRunSucceeded", "jobRunErrors", "jobRunCancelled", "jobRunPreempted"}
) | {"jobRunHeldUp", "jobRunProgressed", "standaloneIngressInfo"}


async def renew(core: Core, request: executor_calls.Renew, _user: str) -> float:
    await core.fresh_state()
    if (await _member(core, request.who)).removed and not request.leaving:
        raise NotFoundError(f"executor {quoted(request.who.name)} has been removed")
    async with within_bound(_NO_LEADER):
        return await ask_leader(core.signals, request.who.name, request.leaving)


async def follow_leases(core: Core, request: executor_calls.FollowLeases, _user: str) -> AsyncGenerator[Orders]:
    name = request.who.name
    await core.fresh_state()
    await _member(core, request.who)
    errands: dict[tuple[str, str], None] = {}

    def hear(offer: ErrandOffered) -> None:
        if offer.executor == name:
            errands[offer.run_id, offer.errand_id] = None
            watcher.tell()

    with core.watchers.watching([(name,)]) as watcher, core.signals.hearing(ErrandOffered, hear):
        runs = core.index.runs.get(name, {})
        told = {run: _gist(job, run) for run, job in runs.items()}
        yield Orders(leases_of(core, name, runs.items()), is_complete=True)
        ended: list[str] = []
        hold = waves.Hold(core.state, waves.ENDS_S, watcher.tell)
        while True:
            news = []
            for job in await watcher.changes():
                for run in job.leases:
                    if run.live and run.executor == name and told.get(run) != (gist := _gist(job, run)):
                        told[run] = gist
                        news.append((run, job))
                    elif not run.live and run in told:
                        del told[run]
                        ended.append(run.id)
            if news or errands or (ended and hold.is_over()):
                hold.reset()
                offered = [errands.popitem()[0] for _ in range(len(errands))]
                await _member(core, request.who)
                yield Orders(leases_of(core, name, news), ended, errands=offered)
                ended = []


async def report(core: Core, request: executor_calls.Report, _user: str) -> None:
    await _member(core, request.who)
    try:
        events = [Event.FromString(data) for data in request.events]
    except DecodeError as error:
        raise InvalidInputError(f"a report does not decode: {error}") from None
    name = request.who.name
    if not all(runs := [_reported_run(core, name, event) for event in events]):
        await core.fresh_state()  # The executor may have had the lease from a server that is further on.
        runs = [_reported_run(core, name, event) for event in events]
    accepted = []
    for event, found in zip(events, runs, strict=True):
        if found:
            run, job = found
            if run.live:
                accepted.append((job.job_set, event))
        elif not isinstance(core.state.find(job_id := ids.job_id_of(event)), Tombstone):  # Or it is only late.
            logs.warning("refused a report on no run of its own", executor=name, job=job_id, run=_run_id_of(event))
    await ask_across_sets(core, accepted, "")


async def put_output(core: Core, request: executor_calls.PutOutput, _user: str) -> int | None:
    await _member(core, request.who)
    try:
        async with within_bound("output has not been stored"):
            if not await has_had(core, request.who.name, request.run_id):
                logs.warning("refused output of no run of its own", executor=request.who.name, run=request.run_id[:80])
                return request.next_offset
            end = await core.outputs.put(request.run_id, request.offset, request.next_offset, request.frames)
    except (StorageError, UnavailableError) as error:
        logs.debug("cannot store output", cause=str(error))
        return None
    core.signals.send(OutputGrew(request.run_id))
    return end


async def output_mark(core: Core, request: executor_calls.GetOutputMark, _user: str) -> tuple[int, bytes]:
    async with within_bound("output cannot be read"):
        frames, end = await core.outputs.last_piece(request.run_id)
    return end, next((data for stream, data in frames if stream == MARK), b"")


async def cordon(core: Core, request: calls.CordonExecutor, user: str) -> None:
    await _known(core, request.name)
    settings = pb.ExecutorSettingsUpserted(
        executor_id=request.name, cordoned=request.cordoned, reason=checked_reason(request.reason)
    )
    await core.publish_control(Event(executorSettingsUpserted=settings), user)


async def drain(core: Core, request: calls.DrainExecutor, user: str) -> AsyncGenerator[int]:
    await cordon(core, calls.CordonExecutor(request.name, True, request.reason or "draining"), user)
    async with within_bound(_NO_LEADER):
        await until_decided(core.signals)  # A round that began before the cordon may still be leasing to it.
    await core.fresh_state()
    why = f"its executor was drained{': ' if request.reason else ''}{request.reason}"
    with core.watchers.watching([(request.name,)]) as watcher:
        while runs := core.index.runs.get(request.name):
            movable = [(run, job) for run, job in runs.items() if not run.stop and _could_run_again(job)]
            replicas = set(core.index.services.may_move(job for _, job in movable if job.shape.terms.replica))
            movable = [(run, job) for run, job in movable if job in replicas or not job.shape.terms.replica]
            stops = [
                (job.job_set, build.stop_requested(job.id, run.id, pb.JobRunStopRequested.DRAINED, why, user))
                for run, job in (movable if request.requeue else ())
            ]
            yield len(runs)
            await ask_across_sets(core, stops, user)
            await core.fresh_state()
            sets = {(job.job_set.queue, job.job_set.name) for job in runs.values() if job.shape.terms.replica}
            with core.watchers.watching(sets, watcher):
                await watcher.changes()
    yield 0


async def remove(core: Core, request: calls.RemoveExecutor, user: str) -> None:
    await core.fresh_state()
    executor = core.state.control.executors.get(request.name) or await _known(core, request.name)
    runs = core.index.runs.get(request.name)
    if runs and not request.force and not executor.removed:
        raise InvalidInputError(
            f"executor {quoted(request.name)} has {len(runs):,} live runs. Drain it first, or give them up with --force"
        )
    await core.publish_control(Event(executorDeleted=pb.ExecutorDeleted(executor_id=request.name)), user)


async def _known(core: Core, name: str) -> Executor:
    await core.fresh_state()
    executors = {key: executor for key, executor in core.state.control.executors.items() if not executor.removed}
    if name not in executors:
        advice = suggestion(name, executors) or " `armada nodes` lists them."
        raise NotFoundError(f"executor {quoted(name)} does not exist.{advice}")
    return executors[name]


async def _member(core: Core, who: Identity) -> Executor:
    for is_fresh in (False, True):
        executor = core.state.control.executors.get(who.name)
        if executor and executor.instance == who.instance:
            return executor
        if not is_fresh:
            await core.fresh_state()
    raise NotFoundError(f"this cluster no longer knows this machine as executor {quoted(who.name)}")


async def has_had(core: Core, executor: str, run_id: str) -> bool:
    """Whether the run is or was this executor's."""
    if any(run.id == run_id for run in core.index.runs.get(executor, ())):
        return True
    await core.fresh_views()
    return any(run.executor == executor for run in await core.queries.runs([run_id]))


def _reported_run(core: Core, executor: str, event: Event) -> tuple[Run, Job] | None:
    """If the event is a report on a run of this executor, and the job is live."""
    job = core.state.find(ids.job_id_of(event))
    if isinstance(job, Job) and (run := job.run(_run_id_of(event))) and run.executor == executor:
        return run, job
    return None


def _run_id_of(event: Event) -> str:
    """Empty for an event that is not an executor's to write. No run has that id."""
    if (kind := event.WhichOneof("event")) not in _REPORTS:
        return ""
    body = getattr(event, kind)
    return str(body.preempted_run_id if kind == "jobRunPreempted" else body.run_id)


def _could_run_again(job: Job) -> bool:
    return not job.shape.at_most_once and not job.shape.terms.fail_fast


def _gist(job: Job, run: Run) -> tuple[object, ...]:
    """What can change about a run that its executor must hear of."""
    return run.stop, run.restarts, job.shape.at_most_once and run.state is not RunState.LEASED


def leases_of(core: Core, executor: str, runs: Iterable[tuple[Run, Job]]) -> list[Lease]:
    known, asks = core.state.control.executors.get(executor), core.index.asks
    for_pods = bool(known and known.kubernetes)
    return [
        Lease(
            run.id,
            job.id,
            job.job_set.queue,
            job.job_set.name,
            run.executor,
            run.node,
            run.pool,
            job.runs.index(run) + 1,
            job.array_index or 0,
            job.shape.data,
            job.shape.at_most_once,
            job.shape.outlives_lease,
            run.state is not RunState.LEASED,
            run.stop,
            run.memory_milli,
            job.seat,
            run.rendezvous,
            follows=run.follows,
            owner=job.owner if for_pods else "",
            preemptible=for_pods and (run.borrowed or asks.of(job, run.memory_milli).preemptible),
            progress=run.progress,
            restarts=run.restarts,
        )
        for run, job in runs
    ]
