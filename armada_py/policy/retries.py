"""Whether a job whose run has ended without success runs again, and on what terms."""

from collections.abc import Iterator

from armada_py.events import Event, build, pb
from armada_py.events.build import NS_PER_S
from armada_py.policy.asks import NEVER
from armada_py.policy.index import Index
from armada_py.policy.shelves import nodes_in
from armada_py.policy.steps import next_version
from armada_py.spec.quantities import MAX_MILLI, MEMORY
from armada_py.spec.terms import Retries
from armada_py.state import gangs
from armada_py.state.failures import error_for
from armada_py.state.lifecycle import may_run_again
from armada_py.state.model import Job, Place, Reason, Run
from armada_py.state.states import Cause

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


def after_run(index: Index, job: Job, now_ns: int) -> Iterator[Event]:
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
        yield (
            _requeued(index, job, count, now_ns) if account == "failures" else build.requeued(job.id, next_version(job))
        )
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


def _requeued(index: Index, job: Job, failures: int, now_ns: int) -> Event:
    retries = job.shape.terms.retries
    delay_s = min(retries.delay_s << min(failures - 1, 32), max(retries.delay_s, _MAX_DELAY_S))
    not_before_ns = min(now_ns + delay_s * NS_PER_S, NEVER) if delay_s else 0
    grows = retries.memory_factor and _ending_of(job.runs[-1]).cause is Cause.OUT_OF_MEMORY
    return build.requeued(job.id, next_version(job), not_before_ns, _grown_memory(index, job) if grows else 0)


def _grown_memory(index: Index, job: Job) -> int:
    """No more than a node of its pools has, since it could then never start."""
    ask, nodes = index.asks.of(job, job.memory_milli), index.nodes
    memory = ask.amounts[MEMORY]
    grown = -(-int(memory * job.shape.terms.retries.memory_factor) // _MEBIBYTE_MILLI) * _MEBIBYTE_MILLI
    homes = index.homes(job.job_set.queue, ask)
    if any(index.pools[pool].autoscaling for pool in homes):
        return min(grown, MAX_MILLI)
    capable = nodes.capable(ask, sum(nodes.pools.get(pool, 0) for pool in homes))
    return min(grown, max((nodes.empty().amount(node, MEMORY) for node in nodes_in(capable)), default=memory))
