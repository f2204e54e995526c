import pytest

from armada_py.events import Event, build, ids, pb
from armada_py.state.failures import error_for, reason_of
from armada_py.state.model import Reason, Result
from armada_py.state.states import Cause
from tests.histories import job_id, run_id, submit

JOB, RUN, NEXT_RUN = job_id(1), run_id(1), run_id(2)


def lease(run=RUN, version=1, job=JOB):
    return build.leased(job, run, "executor", "node", "pool", version)


def running(cluster, **spec):
    cluster.publish(submit(1, **spec), build.validated(JOB), lease(), build.run_running(JOB, RUN))
    return cluster.jobs[JOB]


def returned(*, attempted):
    return build.run_failed(JOB, RUN, pb.Error(terminal=True, podLeaseReturned={"run_attempted": attempted}))


def test_a_job_goes_from_queued_to_succeeded(cluster):
    result = pb.RunResult(exit_code=0, peak_memory_bytes=5, cpu_ms=6, output_bytes=7)
    steps = [
        (submit(1, priority=3), "queued", []),
        (build.validated(JOB), "queued", []),
        (lease(), "leased", ["leased"]),
        (build.run_assigned(JOB, RUN), "pending", ["pending"]),
        (build.run_running(JOB, RUN), "running", ["running"]),
        (build.run_succeeded(JOB, RUN, result), "running", ["succeeded"]),
        (build.succeeded(JOB), "succeeded", ["succeeded"]),
    ]
    times = []
    for event, state, runs in steps:
        assert not cluster.publish(event).passed_over
        job = cluster.jobs[JOB]
        assert (job.state, [run.state for run in job.runs]) == (state, runs)
        times.append(cluster.now_ns)
    [run] = job.runs
    assert (job.owner, job.priority, job.submitted_ns, job.changed_ns) == ("ann", 3, times[0], times[6])
    assert [run.leased_ns, run.pending_ns, run.started_ns, run.ended_ns] == times[2:6]
    assert (run.executor, run.node, run.pool, run.result) == ("executor", "node", "pool", Result(0, 0, 5, 6, 7))
    assert cluster.state.find(JOB).outcome == "succeeded"


def test_a_late_report_does_not_take_a_run_back(cluster):
    job = running(cluster)
    assert cluster.publish(build.run_assigned(JOB, RUN)).passed_over == [0]
    assert job.state == job.runs[0].state == "running"


@pytest.mark.parametrize("run", ["", NEXT_RUN])
def test_a_report_on_an_empty_or_unknown_run_is_passed_over(cluster, run):
    job = running(cluster)
    reports = [each(JOB, run) for each in (build.run_succeeded, build.run_cancelled, build.run_preempted)]
    assert cluster.publish(*reports, build.run_failed(JOB, run, error_for(Cause.ERROR))).passed_over == [0, 1, 2, 3]
    assert job.runs[0].live


ERRORS = [
    ({}, "error", "failed", "failed"),
    ({"kubernetesError": {}}, "infrastructure", "failed", "failed"),
    ({"containerError": {}}, "error", "failed", "failed"),
    ({"containerError": {"kubernetes_reason": pb.OOM}}, "out_of_memory", "failed", "failed"),
    ({"executorError": {}}, "infrastructure", "failed", "failed"),
    ({"podUnschedulable": {}}, "unschedulable", "failed", "failed"),
    ({"leaseExpired": {}}, "lease_expired", "expired", "failed"),
    ({"maxRunsExceeded": {}}, "too_many_runs", "failed", "failed"),
    ({"podError": {}}, "error", "failed", "failed"),
    ({"podError": {"kubernetes_reason": pb.Evicted}}, "evicted", "failed", "failed"),
    ({"podError": {"kubernetes_reason": pb.DeadlineExceeded}}, "timeout", "failed", "failed"),
    ({"podError": {"containerErrors": [{"kubernetes_reason": pb.OOM}]}}, "out_of_memory", "failed", "failed"),
    ({"podLeaseReturned": {}}, "returned", "returned", "failed"),
    ({"podTerminated": {}}, "infrastructure", "failed", "failed"),
    ({"jobRunPreemptedError": {}}, "preempted", "preempted", "preempted"),
    ({"gangJobUnschedulable": {}}, "unschedulable", "failed", "failed"),
    ({"jobRejected": {}}, "rejected", "failed", "rejected"),
    ({"reconciliationError": {}}, "infrastructure", "failed", "failed"),
]


@pytest.mark.parametrize(("reason", "cause", "run_state", "job_state"), ERRORS)
def test_an_error_ends_a_run_and_then_its_job_only_if_it_is_terminal(cluster, reason, cause, run_state, job_state):
    job = running(cluster)
    passing, terminal = pb.Error(**reason), pb.Error(terminal=True, **reason)
    assert cluster.publish(build.run_failed(JOB, RUN, passing), build.failed(JOB, passing)).changes == {}
    cluster.publish(build.run_failed(JOB, RUN, terminal))
    assert (job.state, job.runs[0].state, job.runs[0].ending.cause) == ("running", run_state, cause)
    cluster.publish(build.failed(JOB, terminal))
    assert (job.state, job.ending.cause) == (job_state, cause)
    assert job.ending.message


def test_every_reason_in_the_schema_is_tested():
    reasons = {field.name for field in pb.Error.DESCRIPTOR.oneofs_by_name["reason"].fields}
    assert {name for reason, *_ in ERRORS for name in reason} == reasons


@pytest.mark.parametrize(
    "cause", ["error", "start_failed", "out_of_memory", "timeout", "lifetime", "returned", "lost", "preempted"]
)
def test_our_causes_survive_the_trip_through_armadas_errors(cause):
    reason = reason_of(error_for(Cause(cause), "why", exit_code=2))
    assert (reason.cause, reason.message) == (cause, "why")


def test_the_exit_code_of_a_foreign_executor_is_that_of_its_failed_container(cluster):
    job = running(cluster)
    error = pb.Error(terminal=True, podError={"containerErrors": [{}, {"exit_code": 7, "message": "no disk"}]})
    cluster.publish(build.run_failed(JOB, RUN, error))
    assert (job.runs[0].result.exit_code, job.runs[0].ending.message) == (7, "no disk")


def test_a_cancel_tells_runs_to_stop_and_the_job_ends_with_who_asked(cluster):
    job = running(cluster)
    cluster.publish(build.cancel(JOB, "typo"), user="bob")
    assert (job.state, job.runs[0].stop) == ("running", Reason(Cause.CANCELLED, "typo", "bob"))
    cluster.publish(build.run_cancelled(JOB, RUN), build.cancelled(JOB))
    assert (job.state, job.runs[0].state, job.ending.by) == ("cancelled", "cancelled", "bob")


def test_a_lease_that_a_cancel_overtook_is_stopped_from_the_start(cluster):
    cluster.publish(submit(1), build.cancel(JOB), lease())
    assert cluster.jobs[JOB].runs[0].stop.cause == "cancelled"


@pytest.mark.parametrize(
    ("states", "cancelled"),
    [([], [1, 2, 3, 4]), ([pb.QUEUED], [1]), ([pb.PENDING], [2, 3]), ([pb.RUNNING], [4]), ([0, 2], [1, 4]), ([9], [])],
)
def test_a_set_cancel_takes_the_jobs_now_in_the_given_states_of_that_set(cluster, states, cancelled):
    cluster.publish(*map(submit, [1, 2, 3, 4]), *(lease(job=job_id(number)) for number in (2, 3, 4)))
    cluster.publish(build.run_assigned(job_id(3), RUN), build.run_running(job_id(4), RUN))
    cluster.publish(submit(5), queue="another")
    cluster.publish(submit(6), job_set="v")
    cluster.publish(build.cancel_set(states), submit(7))
    assert [job.id for job in cluster.jobs.values() if job.cancel] == list(map(job_id, cancelled))


def test_a_set_reprioritise_takes_the_jobs_now_in_that_set(cluster):
    cluster.publish(submit(1), job_set="v")
    cluster.publish(submit(2), submit(3), build.reprioritise_set(9), submit(4))
    assert [job.priority for job in cluster.jobs.values()] == [0, 9, 9, 0]


def test_the_confirmation_of_an_older_priority_does_not_undo_a_newer_one(cluster):
    job = running(cluster)
    cluster.publish(build.reprioritise(JOB, 5), build.reprioritise(JOB, 3), build.reprioritised(JOB, 5))
    assert (job.priority, job.reprioritised_by) == (3, "ann")
    cluster.publish(build.reprioritised(JOB, 3))
    assert (job.priority, job.reprioritised_by) == (3, None)


@pytest.mark.parametrize(
    "ask", [build.preempt(JOB), Event(jobRunPreemptionRequested={"job_id": JOB, "run_id": RUN})], ids=["job", "run"]
)
def test_a_preemption_is_requested_then_ordered_then_reported(cluster, ask):
    job = running(cluster)
    [run] = job.runs
    cluster.publish(ask, user="bob")
    assert (run.preemption.by, run.stop) == ("bob", None)
    cluster.publish(build.stop_requested(JOB, RUN, pb.JobRunStopRequested.PREEMPTED))
    assert (run.live, run.stop.cause) == (True, "preempted")
    cluster.publish(build.run_preempted(JOB, RUN, "room", "bob"), build.failed(JOB, error_for(Cause.PREEMPTED)))
    assert (job.state, run.state, job.ending) == ("preempted", "preempted", Reason(Cause.PREEMPTED, "room", "bob"))


def test_a_duplicate_ends_and_names_the_job_that_holds_its_client_id(cluster):
    cluster.publish(submit(1, client_id="x"), submit(2, client_id="x"))
    assert cluster.state.claimant("default", "x") is None
    cluster.publish(build.validated(JOB), build.duplicate(job_id(2), JOB), build.duplicate(JOB, job_id(2)))
    assert cluster.state.claimant("default", "x") == cluster.state.find(job_id(2)).duplicate_of == JOB
    assert cluster.jobs[JOB].state == "queued"


def test_an_ordinary_job_gets_a_second_run_only_once_the_first_has_ended(cluster):
    job = running(cluster)
    assert cluster.publish(build.requeued(JOB, 2), lease(NEXT_RUN, 3)).passed_over == [0, 1]
    cluster.publish(returned(attempted=True), build.requeued(JOB, 2))
    assert job.state == "queued"
    cluster.publish(lease(NEXT_RUN, 3))
    assert [run.state for run in job.runs] == ["returned", "leased"]


def test_a_stale_lease_or_requeue_is_passed_over(cluster):
    running(cluster, concurrency_safe=True)
    cluster.publish(build.requeued(JOB, 2), lease(NEXT_RUN, 3))
    assert cluster.publish(build.requeued(JOB, 2), lease(run_id(3), 3)).passed_over == [0, 1]


def test_a_concurrency_safe_job_may_have_two_live_runs_but_none_after_a_success(cluster):
    job = running(cluster, concurrency_safe=True)
    cluster.publish(build.requeued(JOB, 2), lease(NEXT_RUN, 3))
    assert len(job.live_runs) == 2
    assert cluster.publish(build.run_succeeded(JOB, RUN), lease(run_id(3), 4)).passed_over == [1]


def test_the_success_of_a_job_is_not_credited_to_a_run_that_lost_the_race(cluster):
    job = running(cluster, concurrency_safe=True)
    cluster.publish(lease(NEXT_RUN, 2), build.run_succeeded(JOB, RUN), build.succeeded(JOB))
    assert [run.state for run in job.runs] == ["succeeded", "cancelled"]


@pytest.mark.parametrize(
    ("reports", "runs"),
    [
        ([returned(attempted=False)], 2),
        ([returned(attempted=True)], 1),
        ([build.run_assigned(JOB, RUN), returned(attempted=False)], 1),
        ([build.run_failed(JOB, RUN, error_for(Cause.LEASE_EXPIRED))], 1),
    ],
)
def test_an_at_most_once_job_is_leased_again_only_if_it_cannot_have_started(cluster, reports, runs):
    cluster.publish(submit(1, at_most_once=True), lease(), *reports, build.requeued(JOB, 2), lease(NEXT_RUN, 3))
    assert len(cluster.jobs[JOB].runs) == runs


@pytest.mark.parametrize(
    ("cause", "state"), [(Cause.RETURNED, "queued"), (Cause.LEASE_EXPIRED, "queued"), (Cause.ERROR, "running")]
)
def test_in_2023_a_returned_or_expired_lease_requeues_by_itself(cluster, cause, state):
    job = running(cluster)
    old = {"job_uuid": ids.to_message(ids.ulid_number(JOB)), "run_uuid": ids.to_message(ids.uuid_number(RUN))}
    cluster.publish(Event(jobRunErrors={**old, "errors": [error_for(cause)]}))
    assert (job.state, job.live_runs) == (state, [])


@pytest.mark.parametrize("kind", ["resourceUtilisation", "standaloneIngressInfo", "jobRunTerminatedDebugInfo"])
def test_a_note_counts_for_a_live_job_and_changes_nothing(cluster, kind):
    running(cluster)
    folded = cluster.publish(Event(**{kind: {"job_id": JOB}}), Event(**{kind: {"job_id": job_id(2)}}))
    assert (folded.changes, folded.passed_over) == ({}, [1])
