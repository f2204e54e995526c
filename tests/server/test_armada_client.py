"""Armada's own Python client, unchanged, against `armada up`."""

import itertools

import grpc
import pytest
from armada_client.armada import event_pb2, health_pb2, job_pb2
from armada_client.armada import submit_pb2 as api
from armada_client.permissions import Permissions, Subject
from armada_client.typings import JobState

from armada_py.api.folder import owner_name
from tests.server.stock import LIFE, item, kinds, status_of, stock_client, stored_kinds, submit, watch
from tests.waiting import until

UNKNOWN_ID = "01k75ksyay3mg9xcsvyk5zgmkj"
_numbers = itertools.count()


@pytest.fixture(scope="module")
def client(server):
    with stock_client(server) as client:
        yield client


@pytest.fixture
def queue(client):
    name = f"queue-{next(_numbers)}"
    client.create_queue(client.create_queue_request(name, 1))
    yield name
    client.queue_stub.CancelOnQueue(api.QueueCancelRequest(name=name))


@pytest.fixture
def held(client, queue):
    client.queue_stub.CordonQueue(api.QueueCordonRequest(name=queue))
    return queue


def states(client, job_ids):
    found = client.get_job_status(job_ids).job_states
    return [api.JobState.Name(found[job_id]) for job_id in job_ids]


def reach(client, job_ids, *wanted):
    until(lambda: states(client, job_ids) == list(wanted))


def test_both_health_checks_say_serving(client):
    assert client.submit_health().status == client.event_health().status == health_pb2.HealthCheckResponse.SERVING


def test_a_watch_right_after_a_first_submit_sees_the_whole_life(client, queue):
    [job_id] = submit(client, queue, item(priority=2.6, labels={"id": "{JobId}"}))
    events = watch(client, queue, until="succeeded")
    assert kinds(events) == LIFE
    assert {(e.message.job_id, e.message.queue, e.message.job_set_id) for e in events} == {(job_id, queue, "set")}
    times = [event.message.created.ToNanoseconds() for event in events]
    assert times == sorted(times)
    job = events[0].message.job
    assert (job.id, job.priority, job.namespace, dict(job.labels)) == (job_id, 3, "team", {"id": job_id})
    assert job.pod_spec.containers[0].image == "busybox"
    assert (events[2].message.cluster_id, events[4].message.node_name) == ("local", "local")


def test_a_watch_resumes_after_any_event(client, queue):
    submit(client, queue, item())
    events = watch(client, queue, until="succeeded")
    for index, event in enumerate(events[:-1]):
        assert kinds(watch(client, queue, until="succeeded", after=event.id)) == LIFE[index + 1 :]
    stream = client.event_stub.Watch(event_pb2.WatchRequest(queue=queue, job_set_id="set", from_id=events[0].id))
    assert next(stream).id == events[1].id
    stream.cancel()


def test_a_stream_says_what_is_missing(client, queue):
    def status(**fields):
        return status_of(client.event_stub.GetJobSetEvents, event_pb2.JobSetRequest(id="set", **fields))

    assert status(queue="nowhere") == "NOT_FOUND"
    assert status(queue=queue, errorIfMissing=True, watch=True) == "NOT_FOUND"
    assert status(queue=queue, from_message_id="nonsense") == "INVALID_ARGUMENT"
    assert stored_kinds(client, queue) == []


def test_a_failure_carries_its_exit_code(client, queue):
    [job_id] = submit(client, queue, item("exit 7"))
    failed = watch(client, queue, until="failed")[-1].message
    assert (failed.cause, failed.retryable) == (event_pb2.Error, False)
    assert [(each.name, each.exitCode) for each in failed.container_statuses] == [("main", 7)]
    assert "7" in client.get_job_errors([job_id]).job_errors[job_id]
    assert states(client, [job_id]) == ["FAILED"]


def test_a_job_that_fits_no_node_is_rejected_later(client, queue):
    [job_id] = submit(client, queue, item(cpu="64"))
    assert watch(client, queue, until="failed")[-1].message.cause == event_pb2.Rejected
    assert states(client, [job_id]) == ["REJECTED"]
    assert client.get_job_errors([job_id]).job_errors[job_id] == "it needs 64 cpu, and the largest node has 4"


@pytest.mark.parametrize(
    "wrong",
    [api.JobSubmitRequestItem(), item(client_id="x" * 101), item(priority_class="gold"), item(cpu="lots")],
    ids=["no pod", "client id", "class", "quantity"],
)
def test_one_wrong_job_refuses_the_batch(client, queue, wrong):
    with pytest.raises(grpc.RpcError) as caught:
        submit(client, queue, item(), wrong)
    assert (caught.value.code().name, caught.value.details()[:6]) == ("INVALID_ARGUMENT", "job 1:")
    assert stored_kinds(client, queue) == []


def test_a_submit_needs_a_queue_and_a_job_set(client, queue):
    assert status_of(submit, client, "nowhere", item()) == "NOT_FOUND"
    assert status_of(submit, client, queue, item(), job_set="") == "INVALID_ARGUMENT"


def test_a_repeated_client_id_returns_the_original_and_emits_nothing(client, held):
    first, same = submit(client, held, item(client_id="a"), item(client_id="a"))
    assert [first] == [same] == submit(client, held, item(client_id="a"), job_set="other")
    assert stored_kinds(client, held) == ["submitted", "queued"]


def test_gzip_is_accepted(server, queue):
    with stock_client(server, compression=grpc.Compression.Gzip) as zipping:
        submit(zipping, queue, item(annotations={"text": "squeeze " * 5000}))
        assert kinds(watch(zipping, queue, until="succeeded")) == LIFE


def test_cancelling_a_running_job(client, queue):
    [job_id] = submit(client, queue, item("exec sleep 600"))
    reach(client, [job_id], "RUNNING")
    request = api.JobCancelRequest(queue=queue, job_set_id="set", job_id=job_id, job_ids=[job_id], reason="enough")
    assert client.submit_stub.CancelJobs(request).cancelled_ids == [job_id]
    assert kinds(watch(client, queue, until="cancelled")) == [*LIFE[:-1], "cancelling", "cancelled"]
    details = client.get_job_details([job_id]).job_details[job_id]
    assert (details.cancel_reason, details.job_runs[0].state) == ("enough", job_pb2.RUN_STATE_CANCELLED)


def test_no_ids_means_the_whole_set(client, held):
    ours, [other] = submit(client, held, item(), item()), submit(client, held, item(), job_set="other")
    assert dict(client.reprioritize_jobs(9, None, "set", held).reprioritization_results) == {
        "all jobs in job set set": ""
    }
    assert watch(client, held, until="reprioritized")[-1].message.new_priority == 9
    assert client.submit_stub.CancelJobs(api.JobCancelRequest(queue=held, job_set_id="set")).cancelled_ids == [""]
    reach(client, [*ours, other], "CANCELLED", "CANCELLED", "QUEUED")
    until(lambda: stored_kinds(client, held).count("cancelled") == 2)
    assert stored_kinds(client, held).count("cancelling") == 2


@pytest.mark.parametrize("job_id", [UNKNOWN_ID, "not an id"])
def test_unknown_and_foreign_ids_succeed_and_change_nothing(client, held, job_id):
    [foreign] = submit(client, held, item(), job_set="other")
    for each in (job_id, foreign):
        assert client.cancel_jobs(held, "set", each).cancelled_ids == [each]
        assert dict(client.reprioritize_jobs(1, [each], "set", held).reprioritization_results) == {each: ""}
        assert dict(client.preempt_jobs(held, "set", each).preemption_results) == {each: ""}
    assert states(client, [job_id, foreign]) == ["UNKNOWN", "QUEUED"]
    assert status_of(client.cancel_jobs, "nowhere", "set", job_id) == "NOT_FOUND"


@pytest.mark.parametrize("state", [JobState.QUEUED, JobState.SUBMITTED])
def test_a_set_is_cancelled_by_state(client, queue, state):
    job_ids = submit(client, queue, item("exec sleep 600", cpu="3"), item(cpu="3", priority=1))
    reach(client, job_ids, "RUNNING", "QUEUED")
    assert status_of(client.cancel_jobset, queue, "set", [JobState.RUNNING]) == "INVALID_ARGUMENT"
    client.cancel_jobset(queue, "set", [state])
    reach(client, job_ids, "RUNNING", "CANCELLED")
    client.cancel_jobset(queue, "set", [JobState.PENDING, JobState.RUNNING])
    reach(client, job_ids, "CANCELLED", "CANCELLED")


def test_reprioritising_is_told_only_if_it_changes_something(client, held):
    [job_id] = submit(client, held, item(priority=1))
    client.reprioritize_jobs(1, [job_id], "set", held)
    client.reprioritize_jobs(5, [job_id], "set", held)
    events = watch(client, held, until="reprioritized")
    assert kinds(events)[2:] == ["reprioritizing", "reprioritizing", "reprioritized"]
    request = job_pb2.JobDetailsRequest(job_ids=[job_id], expand_job_spec=True)
    assert client.job_stub.GetJobDetails(request).job_details[job_id].job_spec.priority == 5


def test_preemption_is_told_as_preempted_and_then_failed(client, queue):
    [job_id] = submit(client, queue, item("exec sleep 600", "armada-preemptible"))
    reach(client, [job_id], "RUNNING")
    client.preempt_jobs(queue, "set", job_id)
    assert kinds(watch(client, queue, until="failed")) == [*LIFE[:-1], "preempting", "preempted", "failed"]
    assert states(client, [job_id]) == ["PREEMPTED"]


def test_a_queue_is_preempted_and_cancelled_by_class(client, queue):
    classes = ["armada-preemptible", "armada-default", "armada-resilient"]
    job_ids = submit(client, queue, *(item("exec sleep 600", each) for each in classes))
    reach(client, job_ids, "RUNNING", "RUNNING", "RUNNING")
    active = client.job_stub.GetActiveQueues(job_pb2.GetActiveQueuesRequest()).active_queues_by_pool
    assert queue in active["default"].queues
    client.queue_stub.CancelOnQueue(api.QueueCancelRequest(name=queue, jobStates=[api.QUEUED]))
    client.queue_stub.CancelOnQueue(api.QueueCancelRequest(name=queue, pools=["elsewhere"]))
    client.queue_stub.PreemptOnQueue(api.QueuePreemptRequest(name=queue))
    client.queue_stub.CancelOnQueue(api.QueueCancelRequest(name=queue, priorityClasses=["armada-default"]))
    reach(client, job_ids, "PREEMPTED", "CANCELLED", "RUNNING")


def test_a_waiting_job_is_cancelled_with_the_pool_that_it_could_run_in(client, held):
    job_ids = submit(client, held, item())
    request = api.QueueCancelRequest(name=held, jobStates=[api.FAILED])
    assert status_of(client.queue_stub.CancelOnQueue, request) == "INVALID_ARGUMENT"
    client.queue_stub.CancelOnQueue(api.QueueCancelRequest(name=held, jobStates=[api.QUEUED], pools=["default"]))
    reach(client, job_ids, "CANCELLED")


def test_a_job_is_found_as_airflow_looks_for_it(client, queue):
    [job_id] = submit(client, queue, item(annotations={"armadaproject.io/externalJobUri": "dag/1"}, client_id="c"))
    reach(client, [job_id], "SUCCEEDED")
    assert dict(client.get_job_status_by_external_job_uri(queue, "set", "dag/1").job_states) == {job_id: api.SUCCEEDED}
    assert not client.get_job_status_by_external_job_uri(queue, "set", "dag/2").job_states
    [details] = client.get_job_details([job_id, UNKNOWN_ID]).job_details.values()
    [run] = details.job_runs
    assert (details.queue, details.jobset, details.namespace) == (queue, "set", "team")
    assert (run.run_id, run.cluster, run.state) == (details.latest_run_id, "local", job_pb2.RUN_STATE_SUCCEEDED)
    steps = [details.submitted_ts, run.leased_ts, run.pending_ts, run.started_ts, run.finished_ts]
    times = [step.ToNanoseconds() for step in steps]
    assert [0, *times] == sorted([0, *filter(None, times)])
    assert dict(client.get_job_run_details([run.run_id, "unknown"]).job_run_details) == {run.run_id: run}
    assert not client.get_job_details([]).job_details
    assert not client.get_job_errors([UNKNOWN_ID]).job_errors


def test_a_query_takes_500_ids(client):
    assert status_of(client.get_job_status, [UNKNOWN_ID] * 500) == "OK"
    assert status_of(client.get_job_status, [UNKNOWN_ID] * 501) == "INVALID_ARGUMENT"


def test_a_cordoned_queue_starts_its_jobs_once_uncordoned(client, held):
    job_ids = submit(client, held, item())
    reach(client, submit(client, "default", item()), "SUCCEEDED")
    assert (states(client, job_ids), client.get_queue(held).cordoned) == (["QUEUED"], True)
    client.queue_stub.UncordonQueue(api.QueueUncordonRequest(name=held))
    reach(client, job_ids, "SUCCEEDED")


def test_owners_become_a_permission(client, queue):
    watchers = Permissions([Subject("Group", "all")], ["watch"])
    client.update_queue(client.create_queue_request(queue, 2, user_owners=["ann"], permissions=[watchers]))
    [found] = [each for each in client.get_queues() if each.name == queue]
    assert (found.priority_factor, found.user_owners) == (2, [])
    assert [(each.subjects[0].name, len(each.verbs)) for each in found.permissions] == [("all", 1), ("ann", 5)]


def test_the_clients_own_calls_make_and_delete_several_queues(client):
    for factor, put in enumerate([client.create_queues, client.update_queues], 2):
        assert not put([client.create_queue_request(name, factor) for name in ("one", "two")]).failed_queues
        assert client.get_queue("two").priority_factor == factor
    client.delete_queue("one")
    assert {each.name for each in client.get_queues()} & {"one", "two"} == {"two"}


@pytest.mark.parametrize("service", ["queue_stub", "submit_stub"])
def test_both_services_manage_queues(client, service):
    stub, name = getattr(client, service), api.QueueGetRequest(name=service)
    good, bad = api.Queue(name=service, priority_factor=3, labels={"a": "b"}), api.Queue(name="bad")
    assert status_of(stub.GetQueue, name) == "NOT_FOUND"
    assert status_of(stub.CreateQueue, bad) == "INVALID_ARGUMENT"
    for factor, put in enumerate([stub.UpdateQueue, stub.CreateQueue], 1):
        put(api.Queue(name=service, priority_factor=factor))
        assert stub.GetQueue(name).priority_factor == factor
    for put in (stub.CreateQueues, stub.UpdateQueues):
        stub.DeleteQueue(api.QueueDeleteRequest(name=service))
        assert [each.queue for each in put(api.QueueList(queues=[bad, good])).failed_queues] == [bad]
        found = stub.GetQueue(name)
        owners = [subject.name for entry in found.permissions for subject in entry.subjects]
        assert owners == ([owner_name()] if put is stub.CreateQueues else [])
        found.ClearField("permissions")
        assert found == good
    assert [each.WhichOneof("event") for each in stub.GetQueues(api.StreamingQueueGetRequest(num=1))] == [
        "queue",
        "end",
    ]
    for _ in range(2):
        stub.DeleteQueue(api.QueueDeleteRequest(name=service))
    assert status_of(stub.GetQueue, name) == "NOT_FOUND"


def test_a_gang_by_annotations_starts_once_its_last_member_has_arrived(client, queue):
    gang = {"armadaproject.io/gangId": "g", "armadaproject.io/gangCardinality": "2"}
    first = submit(client, queue, item('[ "$ARMADA_GANG_RANK $ARMADA_GANG_ID" = "0 g" ]', annotations=gang))
    reach(client, submit(client, queue, item(), job_set="other"), "SUCCEEDED")
    assert states(client, first) == ["QUEUED"]
    second = submit(client, queue, item('[ "$ARMADA_GANG_RANK" = 1 ]', annotations=gang))
    reach(client, first + second, "SUCCEEDED", "SUCCEEDED")


def test_a_queues_limit_for_a_class_is_enforced(client, queue):
    limits = {"armada-default": {"maximum_resource_fraction": {"cpu": 0.25}}}
    client.queue_stub.UpdateQueue(
        api.Queue(name=queue, priority_factor=1, resource_limits_by_priority_class_name=limits)
    )
    endless = [item("sleep 600", name, cpu="1") for name in (None, None, "armada-preemptible")]
    reach(client, submit(client, queue, *endless), "RUNNING", "QUEUED", "RUNNING")
