"""Armada's own asyncio client, unchanged, against `armada up`."""

import asyncio
import inspect

import grpc
import pytest
from armada_client.armada import health_pb2
from armada_client.armada import submit_pb2 as api
from armada_client.asyncio_client import ArmadaAsyncIOClient
from armada_client.typings import JobState

from tests.server.stock import LIFE, item


class _Unary(grpc.aio.UnaryUnaryClientInterceptor):
    def __init__(self, token):
        self.metadata = grpc.aio.Metadata(("authorization", f"Bearer {token}"))

    async def intercept_unary_unary(self, continuation, details, request):
        return await continuation(details._replace(metadata=self.metadata), request)


class _Stream(grpc.aio.UnaryStreamClientInterceptor):
    __init__, intercept_unary_stream = _Unary.__init__, _Unary.intercept_unary_unary


class Recording:
    def __init__(self, client):
        self._client, self.used = client, set()

    def __getattr__(self, name):
        self.used.add(name)
        return getattr(self._client, name)


@pytest.fixture
async def client(server):
    interceptors, options = [_Unary(server.token), _Stream(server.token)], [("grpc.enable_http_proxy", 0)]
    async with grpc.aio.insecure_channel(server.url, options, grpc.Compression.Gzip, interceptors) as channel:
        yield Recording(ArmadaAsyncIOClient(channel))


async def submit(client, queue, *items, job_set="set"):
    return [each.job_id for each in (await client.submit_jobs(queue, job_set, items)).job_response_items]


async def watch(client, queue, kind, count=1, after=None, job_set="set"):
    stream, events = await client.get_job_events_stream(queue, job_set, after), []
    async for message in stream:
        events.append(client.unmarshal_event_response(message))
        if not (count := count - (events[-1].type.value == kind)):
            break
    client.unwatch_events(stream)
    return events


async def test_every_call_that_it_offers(client):
    for health in (await client.submit_health(), await client.event_health()):
        assert health.status == health_pb2.HealthCheckResponse.SERVING
    await client.create_queue(client.create_queue_request("a", 1))
    await client.update_queue(client.create_queue_request("a", 2))
    assert not (await client.create_queues([client.create_queue_request("b", 1)])).failed_queues
    assert not (await client.update_queues([client.create_queue_request("b", 3)])).failed_queues
    assert [(await client.get_queue(name)).priority_factor for name in "ab"] == [2, 3]
    await client.delete_queue("b")
    assert {each.name for each in await client.get_queues()} & {"a", "b"} == {"a"}

    pod, uri = item("exec sleep 600", "armada-preemptible").pod_spec, {"armadaproject.io/externalJobUri": "u"}
    job_ids = await submit(client, "a", *[client.create_job_request_item(pod_spec=pod, annotations=uri)] * 3)
    last = (await watch(client, "a", "running", 3))[-1].id
    await client.reprioritize_jobs(7, job_ids[:1], "set", "a")
    assert (await watch(client, "a", "reprioritized", after=last))[-1].message.new_priority == 7
    await client.preempt_jobs("a", "set", job_ids[0])
    await client.cancel_jobs("a", "set", job_ids[1])
    await watch(client, "a", "failed")
    await watch(client, "a", "cancelled")
    states = dict(zip(job_ids, [api.PREEMPTED, api.CANCELLED, api.RUNNING], strict=True))
    assert dict((await client.get_job_status(job_ids)).job_states) == states
    assert dict((await client.get_job_status_by_external_job_uri("a", "set", "u")).job_states) == states
    assert "preempt" in (await client.get_job_errors(job_ids)).job_errors[job_ids[0]]
    run_id = (await client.get_job_details(job_ids)).job_details[job_ids[2]].latest_run_id
    assert (await client.get_job_run_details([run_id])).job_run_details[run_id].job_id == job_ids[2]
    await client.cancel_jobset("a", "set", [JobState.PENDING, JobState.RUNNING])
    assert (await watch(client, "a", "cancelled", 2))[-1].message.job_id == job_ids[2]

    assert client.used == {name for name, _ in inspect.getmembers(ArmadaAsyncIOClient) if not name.startswith("_")}


async def test_each_of_many_jobs_tells_its_life_in_order(client):
    job_ids, lives = await submit(client, "default", *[item(cpu="1")] * 40), {}
    for event in await watch(client, "default", "succeeded", 40):
        lives.setdefault(event.message.job_id, []).append(event.type.value)
    assert lives == dict.fromkeys(job_ids, LIFE)


async def test_concurrent_requests_in_many_job_sets_give_one_job_for_a_client_id(client, server):
    await client.create_queue(api.Queue(name="once", priority_factor=1, cordoned=True))
    items = [item(client_id=name) for name in "aba"]
    answers = await asyncio.gather(*(submit(client, "once", *items, job_set=f"set-{n % 5}") for n in range(20)))
    first, second, _ = answers[0]
    assert answers == [[first, second, first]] * 20
    assert sorted(job["job_id"] for job in server.json("jobs", "--queue", "once")) == sorted([first, second])
