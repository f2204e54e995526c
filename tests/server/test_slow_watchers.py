"""Watchers that stop reading, on both ports, while far more happens than any socket could buffer."""

import contextlib
import itertools
import json

import grpc
import psutil
from armada_client.armada import event_pb2, event_pb2_grpc

from armada_py import Client, JobSpec
from tests.commands import serving
from tests.server.rest import Rest

STALLED = 8
JOBS, JOB_BYTES = 20, 50_000
ROUNDS = 16
FILLING_ROUNDS = 6
"""These put more in each stream than the kernel and gRPC hold for a reader."""


def over_rest(stack, server):
    response = stack.enter_context(Rest(server).open("POST", "/v1/job-set/default/set", {"watch": True}))
    events = (json.loads(line)["result"]["message"] for line in response)
    return (event["submitted"]["jobId"] for event in events if "submitted" in event)


def over_grpc(stack, server):
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1), ("grpc.http2.bdp_probe", 0)]
    stub = event_pb2_grpc.EventStub(stack.enter_context(grpc.insecure_channel(server.url, options)))
    request = event_pb2.JobSetRequest(queue="default", id="set", watch=True)
    stream = stub.GetJobSetEvents(request, metadata=[("authorization", f"Bearer {server.token}")])
    stream.initial_metadata()
    return (each.message.submitted.job_id for each in stream if each.message.HasField("submitted"))


def test_they_hold_up_nobody_cost_no_more_as_they_fall_behind_and_miss_nothing(tmp_path):
    spec = JobSpec("true", annotations={"ballast": "x" * JOB_BYTES}, array=JOBS)
    with serving(tmp_path, "--cpus", 0) as server, Client(data=tmp_path) as client, contextlib.ExitStack() as stack:
        process, submitted = psutil.Process(server.process.pid), []
        stalled = [watch(stack, server) for watch in (over_rest, over_grpc) for _ in range(STALLED)]
        eager = [over_rest(stack, server), over_grpc(stack, server)]

        def memory_after(rounds):
            for _ in range(rounds):
                job_ids = [job.job_id for job in client.submit_many([spec], job_set="set")]
                assert [list(itertools.islice(watcher, JOBS)) for watcher in eager] == [job_ids] * 2
                submitted.extend(job_ids)
            return process.memory_info().rss

        before = memory_after(FILLING_ROUNDS)
        grown = memory_after(ROUNDS) - before
        # Had the watchers of either port alone been kept their news, it would have grown by three times this.
        most = STALLED * ROUNDS * JOBS * JOB_BYTES / 3
        assert grown < most

        before = process.memory_info().rss
        late = [watch(stack, server) for watch in (over_rest, over_grpc) for _ in range(STALLED)]
        assert {next(watcher) for watcher in late} == {submitted[0]}
        grown = memory_after(1) - before
        assert grown < 2 * STALLED * 8 * JOBS * JOB_BYTES, "one that begins far behind holds only a message or so"

        for watcher in (stalled[0], stalled[-1]):
            assert list(itertools.islice(watcher, len(submitted))) == submitted
        assert server.stop() == 0
