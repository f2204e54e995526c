"""What must hold once the faults have stopped and the work is done."""

import contextlib
from collections import Counter

from armada_py.api import calls
from armada_py.replay.tape import Tape
from armada_py.replay.verify import verify
from armada_py.state import snapshot
from armada_py.state.states import Cause, JobState
from armada_py.views.ingester import catch_up
from armada_py.views.rows import job_row, run_rows
from armada_py.views.store import Views
from tests.simulation.broker import SteadyLog
from tests.simulation.storage import Database


async def audit(world):
    await _check_copies(world)
    _check_decisions(world)
    _check_nothing_is_left(world)
    for job in world.referee.jobs.values():
        if not (job.shape.terms.replica or job.shape.terms.node):  # Those are the scheduler's own.
            _check_outcome(world, job)
    claims = Counter(job.claim for job in world.referee.jobs.values() if job.claim)
    is_unique = world.referee.has_forgotten or all(count == 1 for count in claims.values())
    world.referee.require(is_unique, "outcomes", "two jobs were accepted under one client id")


async def _check_copies(world):
    """Each role has read the partitions in another order, some from a snapshot. The views have had many writers."""
    referee, log = world.referee, SteadyLog(world.broker)
    fresh = Database()
    with contextlib.ExitStack() as stack:
        stack.callback(fresh.destroy)
        live = world.database.rows(world.projections)
        expected = snapshot.encode(referee.state, "")
        for host in world.hosts:
            if follower := host.vitals.follower:
                is_same = snapshot.encode(follower.state, "") == expected
                referee.require(is_same, "invariant 2", f"{host.name} has folded the log into another state")
        async with Views.open(fresh, log.id, world.projections) as views:
            await catch_up(views, log)
        for table, rows in fresh.rows(world.projections).items():
            referee.require(rows == live[table], "invariant 8", f"a rebuild changes {table}: {rows ^ live[table]}")
    attempts = sum(len(job.runs) for job in referee.jobs.values())
    referee.require(len(live["runs"]) == attempts, "invariant 3", "the views show runs that are no attempts")
    for job in referee.jobs.values():
        is_shown = job_row(job) in live["jobs"] and live["runs"].issuperset(run_rows(job))
        referee.require(is_shown, "invariant 3", f"the views differ from the fold on job {job.id}")


def _check_decisions(world):
    tape = Tape(len(world.broker.partitions))
    for message in world.broker.messages:
        tape.append(message.partition, message.payload)
    found = verify(tape)
    world.referee.require(found.ok, "invariant 4", f"the log does not verify: {found.findings}")
    world.seen["a round that was run again"] += found.rounds


def _check_nothing_is_left(world):
    for host in world.hosts:
        vitals = host.vitals
        left = {"results": host.keeper and host.keeper.holds, "runs": vitals.agent and vitals.agent._runs._runs}
        if vitals.follower:
            left["job sets"] = [key for each in vitals.follower.state.partitions for key in each.job_sets]
        if vitals.candidate:
            index = vitals.candidate._index
            left["lanes"] = index.lanes
            left["indexed jobs"] = [*index.due, *index.lines.entries, *filter(None, index.runs.values())]
        for what, kept in left.items():
            world.referee.require(not kept, "invariant 9", f"{host.name} still holds {what} with no job live: {kept}")


def _check_outcome(world, job):
    """Faults may delay a job. They may end one only where its spec allows it."""
    referee, spec = world.referee, world.referee.specs[job.id]
    cause, retries = job.ending and job.ending.cause, spec.get("retries", 0)
    failed = [run for run in job.runs if run.ending and run.ending.cause in (Cause.ERROR, Cause.TIMEOUT)]
    is_fragile = job.shape.at_most_once or "gang" in spec
    is_cancelled = any(isinstance(each, calls.Cancel | calls.CancelJobSet) for each in referee.requests)
    is_spent = len(failed) > retries or "gang" in spec
    is_right = {
        None: any(program.status == 0 for program in referee.programs[job]),
        Cause.ERROR: is_spent,
        Cause.TIMEOUT: is_spent and "timeout" in spec,
        Cause.LIFETIME: "lifetime" in spec,
        Cause.LOST: is_fragile,
        Cause.LEASE_EXPIRED: is_fragile,
        Cause.GANG: "gang" in spec,
        Cause.PREEMPTED: spec["priority_class"] == "low" and (is_fragile or not spec["requeue_if_preempted"]),
        Cause.CANCELLED: is_cancelled,
        Cause.DEPENDENCY: bool(job.shape.terms.after),
        Cause.DUPLICATE: "client_id" in spec,
        Cause.REJECTED: job.state is JobState.REJECTED and (referee.has_forgotten or not _is_for_absence(job)),
    }.get(cause)
    referee.require(is_right, "outcomes", f"job {job.id} is {job.state} for no good reason: {job.ending}, {spec}")
    if not job.shape.concurrency_safe and "gang" not in spec:
        referee.require(
            sum(not run.stop for run in failed) <= retries + 1, "outcomes", f"job {job.id} was retried too often"
        )
    world.note(f"a job's end: {cause or job.state}")
    for run in job.runs[:-1]:
        world.note(f"a run again after: {run.ending and run.ending.cause}")
    if "gang" in spec and not cause:
        world.note("a gang's success")


def _is_for_absence(job):
    """Users name only queues and parents that were acknowledged. A job may well be too large for the nodes so far."""
    return "does not exist" in job.ending.message or "is not known" in job.ending.message
