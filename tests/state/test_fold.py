import sys

import pytest

from armada_py.events import Event, EventSequence, build, pb
from armada_py.log.follower import fold_and_report
from armada_py.state.model import Control, Executor, Node, Queue, State
from tests.histories import START_NS, configured, job_id, numbered, registered, state_after, submit

JOB = job_id(1)
MARKER = Event(partitionMarker={})


def expired(horizon_ns):
    return Event(tombstonesExpired={"horizon_ns": horizon_ns})


def again(cluster, folded):
    return cluster.append(folded.message.partition, folded.message.payload)


def test_equal_jobs_share_one_shape(cluster):
    members = [submit(number, client_id=f"c{number}") for number in (1, 2)]
    members[1].submitJob.array_index = 0
    cluster.publish(*members, submit(3, cpu=2))
    first, second, third = cluster.jobs.values()
    assert first.shape is second.shape is not third.shape
    assert (first.array_index, second.array_index, second.client_id) == (None, 0, "c2")


def test_a_submit_is_passed_over_if_its_id_is_known_or_armada_marked_it_as_a_duplicate(cluster):
    marked = submit(3)
    marked.submitJob.isDuplicate = True
    cluster.publish(submit(1), submit(2), build.cancelled(job_id(2)))
    assert cluster.publish(submit(1), submit(2), marked).passed_over == [0, 1, 2]


@pytest.mark.parametrize("name", ["", "x" * 70_000], ids=["empty", "long"])
def test_a_submit_that_could_not_be_answered_is_reported(cluster, name):
    assert "no id" in cluster.publish(Event(submitJob={"job_id": name})).problem
    assert not cluster.jobs


def test_an_event_reaches_a_job_only_through_its_own_queue_and_set(cluster):
    cluster.publish(submit(1))
    cluster.publish(build.cancel(JOB), build.cancelled(JOB), queue="another")
    cluster.publish(build.cancel(JOB), build.cancelled(JOB), job_set="v")
    assert (cluster.jobs[JOB].state, cluster.jobs[JOB].cancel) == ("queued", None)


def test_an_unknown_event_is_passed_over_and_the_rest_of_its_message_counts(cluster):
    folded = cluster.publish(Event.FromString(b"\xfa\x7f\x01x"), submit(1))
    assert (folded.passed_over, folded.problem, list(cluster.jobs)) == ([0], "", [JOB])
    assert [event.WhichOneof("event") for event in folded.sequence().events] == ["submitJob"]


def test_a_message_that_does_not_decode_is_counted_and_reported_with_its_position(cluster, capsys):
    state = State(3)
    batch = fold_and_report(state, numbered([cluster.append(2, payload).message for payload in (b"", b"\xff")]))
    assert [folded.void for folded in batch] == [False, True]
    assert (state.partitions[2].undecodable, state.partitions[2].ordinal) == (1, 2)
    assert "ordinal=1 partition=2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("epoch", "void"), [((1, "z"), True), ((2, "a"), True), ((2, "b"), False), ((3, "a"), False), (None, False)]
)
def test_a_marker_voids_lower_epochs_in_its_own_partition(cluster, epoch, void):
    cluster.publish(MARKER, epoch=(2, "b"))
    cluster.publish(MARKER, epoch=(1, "a"))
    folded = cluster.publish(submit(1), epoch=epoch)
    assert (folded.void, JOB not in cluster.jobs, folded.sequence() == EventSequence()) == (void, void, void)
    assert not cluster.publish(submit(2), job_set="t", epoch=epoch).void


def test_a_late_repeat_of_a_set_request_spares_later_jobs_but_a_new_request_does_not(cluster):
    request = cluster.publish(build.cancel_set())
    cluster.publish(submit(1))
    assert again(cluster, request).passed_over == [0]
    assert not cluster.jobs[JOB].cancel
    cluster.publish(build.cancel_set())
    assert cluster.jobs[JOB].cancel


def test_a_request_is_remembered_until_the_horizon_has_passed_all_of_its_message(cluster):
    request = cluster.publish(build.dated(build.reprioritise_set(1), START_NS - 100), build.cancel_set())
    cluster.publish(expired(START_NS - 50), submit(1))
    assert again(cluster, request).passed_over == [0, 1]


def test_the_horizon_forgets_finished_jobs_and_frees_their_client_ids(cluster):
    cluster.publish(submit(1, client_id="x"), build.validated(JOB), build.succeeded(JOB), submit(2), submit(3))
    cluster.publish(build.succeeded(job_id(2)))
    cluster.publish(expired(cluster.now_ns))
    assert [bool(cluster.state.find(job_id(number))) for number in (1, 2, 3)] == [False, True, True]
    assert cluster.state.claimant("default", "x") is None


def test_a_submit_older_than_the_horizon_is_reported_and_passed_over(cluster):
    first = cluster.publish(submit(1), build.succeeded(JOB))
    cluster.publish(expired(cluster.now_ns + 1), expired(1))
    assert "older than the tombstones" in again(cluster, first).problem
    assert cluster.state.find(JOB) is None


def test_control_events_make_and_remove_queues_executors_and_settings(cluster):
    control = cluster.state.control
    cluster.control(
        Event(queueUpserted={"name": "q", "priority_factor": 2, "cordoned": True, "labels": {"a": "b"}}),
        Event(executorSettingsUpserted={"executor_id": "n", "cordoned": True, "reason": "repair"}),
        registered("n", cpu=2),
        build.executor_status("n", pb.EXECUTOR_LOST),
        build.executor_status("unknown", pb.EXECUTOR_LOST),
        configured(max_lost_runs=1),
    )
    assert control.queues["q"] == Queue("q", 2, True, {"a": "b"})
    assert control.executors == {"n": Executor("n", "default", (Node("n", {"cpu": 2000}),), pb.EXECUTOR_LOST)}
    assert (control.cordons, control.config_json) == ({"n": "repair"}, '{"max_lost_runs":1}')
    cluster.control(
        *(Event(queueDeleted={"name": name}) for name in ("q", "default")),
        *(Event(**{kind: {"executor_id": "n"}}) for kind in ("executorDeleted", "executorSettingsDeleted")),
        configured(),
    )
    assert control == Control(executors={"n": Executor("n", "default", (), pb.EXECUTOR_LOST, removed=True)})


@pytest.mark.parametrize("factor", [0, 0.5, -1, float("inf"), float("nan")])
def test_an_absurd_priority_factor_counts_as_1(cluster, factor):
    cluster.control(Event(queueUpserted={"name": "q", "priority_factor": factor}))
    assert cluster.state.control.queues["q"].priority_factor == 1


def test_an_executor_with_a_name_too_long_for_a_lease_is_reported_and_passed_over(cluster):
    folded = cluster.control(registered("n" * 255), registered("é" * 128))
    assert (folded.passed_over, len(cluster.state.control.executors)) == ([1], 1)
    assert "more than 255 bytes" in folded.problem


def test_a_state_that_is_dropped_frees_its_live_jobs(cluster):
    state = state_after([cluster.publish(submit(1)).message])
    shape = state.find(JOB).shape
    del state
    assert sys.getrefcount(shape) == 2  # This name, and the call's argument.


def test_a_control_event_counts_only_on_partition_0_and_only_once(cluster):
    assert cluster.publish(Event(queueUpserted={"name": "q"})).passed_over == [0]
    created = cluster.control(Event(queueUpserted={"name": "q"}))
    cluster.control(Event(queueDeleted={"name": "q"}))
    again(cluster, created)
    assert list(cluster.state.control.queues) == ["default"]
