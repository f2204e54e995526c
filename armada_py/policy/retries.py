"""Whether a job whose run has ended without success runs again, and on what terms."""

from bisect import bisect_left
from collections.abc import Iterator

from armada_py.events import Event, build, pb
from armada_py.events.build import NS_PER_S
from armada_py.policy.asks import NEVER
from armada_py.policy.feasibility import Feasibility
from armada_py.policy.index import Index
from armada_py.policy.shelves import nodes_in
from armada_py.policy.steps import next_version
from armada_py.spec.quantities import MAX_MILLI, MEMORY
from armada_py.spec.terms import Retries
from armada_py.state import gangs
from armada_py.state.failures import error_for
from armada_py.state.lifecycle import may_run_again
from armada_py.state.model import Job, Place, Reason, Run
from armada_py.state.states import Cause, JobState

# Text from the log is cut before it is written again, so that no decision can outgrow a message.
MAX_TEXT = 2048
_MAX_ERROR_BYTES = 64 << 10
_MAX_DELAY_S = 86400
"""Doubling stops here."""
_MEBIBYTE_MILLI = 1000 << 20

_LOST = (Cause.LOST, Cause.LEASE_EXPIRED)
_NOT_THE_JOBS_FAULT = (*_LOST, Cause.RETURNED, Cause.SUPERSEDED)
_NAMES = {Cause.LEASE_EXPIRED: "lost_node", Cause.INFRASTRUCTURE: "evicted", Cause.UNSCHEDULABLE: "evicted"}
"""As `retry_on` has them, where that differs."""

Growths = dict[object, int]
"""The grown amounts of memory that a round has worked out. A whole array or gang can run out at once."""


def after_run(index: Index, job: Job, now_ns: int, growths: Growths) -> Iterator[Event]:
    run = job.runs[-1]
    ending, account = _ending_of(run), _account_of(job, run)
    count = sum(_account_of(job, each) == account for each in job.runs if each.ending)
    allowed = {
        "failures": job.shape.terms.retries.count,
        "returns": index.config.max_returned_runs,
        "interruptions": index.config.max_lost_runs,
        "restarts of its gang": count,
    }
    if account and count <= allowed[account] and may_run_again(job) and gangs.is_whole(job):
        not_before_ns = _retry_at_ns(job, count, now_ns) if account == "failures" else 0
        memory_milli = _grown_memory(index, job, growths) if _grows(job) else 0
        yield build.requeued(job.id, next_version(job), not_before_ns, memory_milli)
    elif ending.cause in _NOT_THE_JOBS_FAULT and account and count > allowed[account]:
        message = f"gave up after {len(job.runs)} runs; the last: {ending.message[:MAX_TEXT]}"
        yield build.failed(job.id, error_for(Cause.TOO_MANY_RUNS, message))
    else:
        yield from end_for(job, ending)


def end_for(job: Job, ending: Reason) -> Iterator[Event]:
    message = ending.message[:MAX_TEXT]
    if ending.cause is Cause.CANCELLED:
        yield build.cancelled(job.id, message, ending.by[:MAX_TEXT])
    elif ending.cause is Cause.DEPENDENCY:
        yield build.stranded(job.id, message)
    elif ending.cause is Cause.PREEMPTED:
        error = error_for(Cause.PREEMPTED, message)
        if job.runs:
            yield build.run_failed(job.id, job.runs[-1].id, error)  # Armada's readers expect this before the next.
        yield build.failed(job.id, error)
    elif 0 < len(ending.error) <= _MAX_ERROR_BYTES:
        yield build.failed(job.id, pb.Error.FromString(ending.error))
    else:
        yield build.failed(job.id, error_for(ending.cause, message))


def places_to_avoid(job: Job) -> set[Place]:
    """Where it, or a member of its gang, has failed."""
    runs = (run for member in gangs.members_of(job) for run in member.runs)
    return {
        (run.executor, run.node)
        for run in runs
        if not run.ending or _ending_of(run).cause not in (Cause.PREEMPTED, Cause.GANG)
    }


def _ending_of(run: Run) -> Reason:
    """A run that was told to stop ended for that reason, even if it was lost before it could say so."""
    assert run.ending
    return run.stop if run.stop and run.stop.cause not in _NOT_THE_JOBS_FAULT else run.ending


def _account_of(job: Job, run: Run) -> str:
    """Which allowance a retry after this run comes out of, or "" if there can be none."""
    cause, retries = _ending_of(run).cause, job.shape.terms.retries
    if cause is Cause.PREEMPTED and (retries.if_preempted or (run.borrowed and not run.preemption)):
        return "interruptions"
    if job.shape.terms.fail_fast or cause in (Cause.CANCELLED, Cause.LIFETIME):
        return ""
    if cause is Cause.GANG:
        return "restarts of its gang"
    if cause is Cause.LOST or (cause is Cause.LEASE_EXPIRED and _is_retried(retries, cause, run)):
        return "interruptions"
    if cause in (Cause.RETURNED, Cause.SUPERSEDED):
        return "returns"
    return "failures" if _is_retried(retries, cause, run) else ""


def _is_retried(retries: Retries, cause: Cause, run: Run) -> bool:
    if not retries.causes and not retries.exit_codes:
        return cause is not Cause.PREEMPTED
    return _NAMES.get(cause, cause) in retries.causes or (
        cause is Cause.ERROR and run.result.exit_code in retries.exit_codes
    )


def _retry_at_ns(job: Job, failures: int, now_ns: int) -> int:
    first_s = job.shape.terms.retries.delay_s
    delay_s = min(first_s << min(failures - 1, 32), max(first_s, _MAX_DELAY_S))
    return min(now_ns + delay_s * NS_PER_S, NEVER) if delay_s else 0


def _grown_memory(index: Index, job: Job, growths: Growths) -> int:
    ask, factor = index.asks.of(job, job.memory_milli), job.shape.terms.retries.memory_factor
    key = (job.job_set, job.seat and job.seat.gang, ask, factor, job.runs[-1].borrowed)
    if key not in growths:
        growths[key] = _most_memory(index, job)
    return growths[key]


def _most_memory(index: Index, job: Job) -> int:
    """No more than its nodes, its limits and the rest of its gang leave it, since it could then never start."""
    queue, ask, nodes = job.job_set.queue, index.asks.of(job, job.memory_milli), index.nodes
    memory = ask.amounts[MEMORY]
    grown = -(-int(memory * job.shape.terms.retries.memory_factor) // _MEBIBYTE_MILLI) * _MEBIBYTE_MILLI
    homes = index.homes(queue, ask)
    pools = homes + index.lenders(queue, ask) if job.runs[-1].borrowed else homes
    if not any(index.pools[pool].autoscaling for pool in homes):
        capable = nodes.capable(ask, sum(nodes.pools.get(pool, 0) for pool in set(pools)))
        grown = min(grown, max((nodes.empty().amount(node, MEMORY) for node in nodes_in(capable)), default=memory))
    feasibility, members = Feasibility(index), gangs.members_of(job)
    # Members that ran out together grow in the same round, and none sees the others' new sizes.
    growing = {each: index.asks.of(each, each.memory_milli).amounts[MEMORY] for each in members if _grows(each)}

    def is_too_much(extra: int) -> bool:
        larger = index.asks.of_all(members, {each: old + extra for each, old in growing.items()})
        return not any(feasibility.can_hold(queue, larger, pool) for pool in pools)

    if is_too_much(extra := min(grown, MAX_MILLI) - memory):
        steps = range(_MEBIBYTE_MILLI, extra, _MEBIBYTE_MILLI)
        extra = bisect_left(steps, True, key=is_too_much) * _MEBIBYTE_MILLI
    return memory + extra


def _grows(job: Job) -> bool:
    """Whether its memory is about to."""
    if job.state is JobState.QUEUED or not job.runs or not job.runs[-1].ending:
        return False
    return bool(job.shape.terms.retries.memory_factor) and _ending_of(job.runs[-1]).cause is Cause.OUT_OF_MEMORY
