"""Each limit, as our client, Armada's client and a REST caller meet it."""

import asyncio
import contextlib
import json
import random
import time
import types

import grpc
import pytest

from armada_py import AsyncClient, Client, InvalidInputError, JobSpec, LimitError
from armada_py.api import calls
from armada_py.cli.settings import settings_from
from armada_py.client.remote import RemoteApi, Target
from armada_py.client.submitting import Submission, requests_for
from armada_py.events.batching import records_of
from armada_py.log.follower import Follower
from armada_py.log.memory import MemoryLog
from armada_py.policy.config import RateLimit
from armada_py.server import limits
from armada_py.server.limits import Limiter, Limits
from armada_py.spec.fields import camel_case
from tests.cli.daemons import Daemon
from tests.commands import ROOT, serving
from tests.docs import run_page
from tests.server import stock
from tests.server.rest import Rest, item, submission
from tests.waiting import until

MOST_BYTES = 8 << 20
SETTINGS = {
    "requestSize": "8Mi",
    "queuedJobs": 1000,
    "queuedJobsByQueue": {"small": 3, "raced": 10, "repeated": 2},
    "openStreamsPerUser": 2,
}


@contextlib.contextmanager
def limited(folder, settings, *flags):
    (folder / "config.json").write_text(json.dumps({"limits": settings}))
    with serving(folder / "data", "--config", folder / "config.json", *flags) as server:
        yield server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its named queues are cordoned, so their jobs stay queued."""
    with limited(tmp_path_factory.mktemp("limited"), SETTINGS, "--cpus", 2) as server:
        for name in [*SETTINGS["queuedJobsByQueue"], "plain"]:
            Rest(server).ok("POST", "/v1/queue", {"name": name, "priorityFactor": 1, "cordoned": True})
        yield server


def refusal_of(call, *arguments):
    with pytest.raises(grpc.RpcError) as raised:
        next(answer) if hasattr(answer := call(*arguments), "__next__") else None
    assert raised.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
    return raised.value


def test_a_large_request_is_refused_on_both_ports_and_one_at_the_limit_is_not(server):
    rest, said = Rest(server), "larger than the 8,388,608 bytes that limits.requestSize allows"
    assert rest.ok("POST", "/v1/job/status", b"{}".ljust(MOST_BYTES)) == {}
    large = b"{}".ljust(MOST_BYTES + 1)
    for body, headers in [(large, {}), (large, {"Connection": "close"}), (iter([large, large]), {})]:
        answer = rest.send("POST", "/v1/job/status", body, **headers)
        assert (answer.status, answer.json["code"], said in answer.json["message"]) == (413, 8, True)
    assert rest.send("POST", "/v1/job/status", None, Content_Length=str(1 << 40)).status == 413
    with stock.stock_client(server, compression=grpc.Compression.Gzip) as client:
        refusal_of(client.get_job_status, ["x" * MOST_BYTES])
    with Client(data=server.data) as client, pytest.raises(LimitError, match=said):
        client.handle("x" * MOST_BYTES).info()


def test_our_client_splits_a_submit_to_fit_the_least_request_size(server):
    with Client(data=server.data) as client:
        jobs = client.submit_many([JobSpec("true", annotations={"ballast": "x" * 200_000}, array=50)], queue="plain")
        assert len(jobs) == 50


def test_a_full_queue_refuses_a_whole_request_and_takes_jobs_again_once_some_have_left(server):
    rest, said = Rest(server), 'queue "small" has 2 queued jobs, and 2 more would pass the 3 that limits.queuedJobsByQ'
    with Client(data=server.data) as client, stock.stock_client(server) as theirs:
        first, _ = rest.submit("small", item(clientId="first"), item("sleep 600"))
        answer = rest.send("POST", "/v1/job/submit", submission("small", item(), item()))
        assert (answer.status, said in answer.json["message"], answer.headers["Retry-After"]) == (429, True, None)
        assert said in refusal_of(stock.submit, theirs, "small", stock.item(), stock.item()).details()
        with pytest.raises(LimitError, match=said):
            client.submit_many([JobSpec("true", array=2)], queue="small")
        with pytest.raises(LimitError, match=r"1,001 more would pass the 1,000 that limits\.queuedJobs allows"):
            client.submit_many([JobSpec("true", array=1001)], queue="plain")
        assert len(client.jobs(queue="small")) == 2

        assert rest.submit("small", item(clientId="first"), item())[0] == first
        assert rest.submit("small", item(clientId="first")) == [first]
        client.handle(first).cancel()
        client.handle(first).wait()
        rest.submit("small", item())
        with pytest.raises(LimitError, match="has 3 queued jobs"):
            client.rerun([first])

        rest.ok("PUT", "/v1/queue/small", {"priorityFactor": 1})
        until(lambda: sorted(job.state for job in client.jobs(queue="small"))[1:] == ["running", *["succeeded"] * 2])
        assert len(rest.submit("small", item(), item(), item())) == 3


async def test_submits_that_race_never_pass_the_limit_together(server):
    async with AsyncClient(data=server.data) as client:
        submits = (client.submit("true", queue="raced", job_set=f"set-{number}") for number in range(40))
        answers = await asyncio.gather(*submits, return_exceptions=True)
        assert sum(isinstance(each, LimitError) for each in answers) == 30
        assert len(await client.jobs(queue="raced")) == 10


async def test_a_submit_that_filled_the_queue_can_be_repeated(server):
    [built] = requests_for([Submission("repeated", "set", [JobSpec("true", array=2)])])
    request = calls.Submit(built.serialised)
    async with contextlib.aclosing(RemoteApi(Target(None, None, server.data))) as api:
        assert [await api.call(request), await api.call(request)] == [{}, {}]


def test_streams_of_both_protocols_count_together_and_a_closed_one_frees_its_place(server):
    rest, said = Rest(server), "has 2 streams open, the most that limits.openStreamsPerUser allows"
    rest.submit("plain", item(), job_set="watched")

    def over_rest():
        return rest.open("POST", "/v1/job-set/plain/watched", {"watch": True})

    def has_room():
        return rest.send("GET", "/v1/batched/queues").status == 200

    with stock.stock_client(server) as theirs, Client(data=server.data) as client:
        stream = theirs.get_job_events_stream("plain", "watched")
        next(stream)
        with over_rest() as second:
            assert second.status == 200
            with over_rest() as third:
                assert (third.status, said in json.load(third)["message"]) == (429, True)
            assert said in refusal_of(theirs.get_job_events_stream, "plain", "watched").details()
            with pytest.raises(LimitError, match=said):
                client.wait_for_job_set("plain", "watched")
        until(has_room)
        with over_rest() as second:
            assert (second.status, has_room()) == (200, False)
            theirs.unwatch_events(stream)
            until(has_room)


def test_an_executor_needs_no_place_among_the_streams(tmp_path):
    with limited(tmp_path, {"openStreams": 0}, "--cpus", 0) as server:
        rest, env = Rest(server), {"ARMADA_TOKEN": server.token}
        assert "limits.openStreams allows" in rest.send("GET", "/v1/batched/queues").json["message"]
        executor = Daemon("executor", "--url", server.url, "--data", tmp_path / "executor", env=env)
        try:
            [job_id] = rest.submit("default", item())
            until(lambda: rest.ok("POST", "/v1/job/status", {"jobIds": [job_id]}) == {"jobStates": {job_id: 3}})
        finally:
            executor.stop()


def test_a_fast_submitter_is_told_when_to_come_back_and_our_client_does(tmp_path):
    settings = {"submitRate": {"jobsPerS": 100, "burst": 10}}
    with limited(tmp_path, settings, "--cpus", 0) as server, Client(data=server.data) as client:
        began_s = time.monotonic()
        for _ in range(4):
            client.submit_many([JobSpec("true", array=20)])
        assert time.monotonic() - began_s >= 3 * 20 / 100
        client.submit_many([JobSpec("true", array=6000)])  # A minute's worth.
        answer = Rest(server).send("POST", "/v1/job/submit", submission("default", item()))
        assert (answer.status, "the 100 jobs a second of limits.submitRate" in answer.json["message"]) == (429, True)
        assert 1 <= int(answer.headers["Retry-After"]) <= 60
        with stock.stock_client(server) as theirs:
            refusal = refusal_of(stock.submit, theirs, "default", stock.item())
        assert 1 <= int(dict(refusal.trailing_metadata())["retry-after-ms"]) <= 60_000
        assert len(client.jobs()) == 6080


@pytest.mark.parametrize(("jobs", "said"), [(19, "2s"), (20, "2s"), (601, "1m1s")])
async def test_a_refusal_rounds_up_the_wait_that_it_spells_out(monkeypatch, jobs, said):
    monkeypatch.setattr(limits, "time", types.SimpleNamespace(monotonic=lambda: 0.0))
    limiter = Limiter(Limits(submit_rate=RateLimit(jobs_per_s=10, burst=1)), Follower(MemoryLog(1)))
    limiter.pace("eager", jobs)
    with pytest.raises(LimitError, match=f"try again in {said}$"):
        limiter.pace("eager", 1)


async def test_the_rate_holds_for_each_user_over_any_stretch_and_the_wait_that_it_names_is_enough(monkeypatch):
    clock, choices = types.SimpleNamespace(now_s=0.0), random.Random(5)
    monkeypatch.setattr(limits, "time", types.SimpleNamespace(monotonic=lambda: clock.now_s))
    limiter = Limiter(Limits(submit_rate=RateLimit(jobs_per_s=8, burst=16)), Follower(MemoryLog(1)))
    taken, waits = [], 0
    for number in range(200):
        jobs = choices.choice([1, 1, 5, 16, 40])
        clock.now_s += choices.choice([0, 0, 0.25, 8])
        try:
            limiter.pace("eager", jobs)
        except LimitError as error:
            limiter.pace(f"other-{number}", 16)
            clock.now_s, waits = clock.now_s + error.retry_after_s - 1 / 64, waits + 1
            with pytest.raises(LimitError):
                limiter.pace("eager", jobs)
            clock.now_s += 1 / 64
            limiter.pace("eager", jobs)
        taken.append((clock.now_s, jobs))
    assert waits > 50
    for first, (since_s, _) in enumerate(taken):
        total = 0
        for at_s, jobs in taken[first:]:
            assert total + min(jobs, 16) <= 16 + 8 * (at_s - since_s)
            total += jobs


async def test_a_submit_holds_its_places_from_its_check_until_the_fold_counts_it_or_it_fails():
    follower = Follower(MemoryLog(2))
    limiter = Limiter(Limits(queued_jobs=5), follower)

    def jobs(count):
        return next(iter(requests_for([Submission("default", "set", [JobSpec("true", array=count)])]))).sequences()

    def has_places_for(count):
        with contextlib.suppress(LimitError), limiter.admitting(jobs(count)):
            return True
        return False

    def places():
        return max(count for count in range(6) if not count or has_places_for(count))

    with follower.listening(limiter.on_batch):
        with limiter.admitting(jobs(4)):
            assert places() == 1
        assert places() == 5
        with limiter.admitting(sequences := jobs(2)) as admitted:
            admitted.cursors = await follower.log.append(records_of(sequences, 2))
        assert places() == 3
        with limiter.admitting(more := jobs(1)) as admitted:
            cursors = await follower.log.append(records_of(more, 2))
            await follower.read_to_end()
            assert places() == 2
            admitted.cursors = cursors
        assert places() == 2
        assert all(follower.state.find(event.submitJob.job_id) for each in sequences + more for event in each.events)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("requestSize: 1Mi", ':2: limits.requestSize: expected a size from 8Mi to 1Gi, found "1Mi"'),
        ("requestSize: 64MB", ":2: limits.requestSize: .*not a quantity"),
        ("queuedJobsByQueue: {a: -1}", ":2: limits.queuedJobsByQueue.a: "),
        ("submitRate: {jobsPerS: 0}", ":2: limits.submitRate.jobsPerS: "),
    ],
)
def test_a_wrong_limit_is_named_with_its_line(tmp_path, text, said):
    (tmp_path / "config.yaml").write_text(f"limits:\n  {text}\n")
    with pytest.raises(InvalidInputError, match=said):
        settings_from(str(tmp_path / "config.yaml"), {})


def test_the_manual_states_every_limit_with_its_default_and_runs(tmp_path):
    rows = [line.split(" | ") for line in (ROOT / "docs/limits.md").read_text().splitlines() if "| `limits." in line]
    stated = {key.strip("| `"): default.strip("`").replace(",", "") for key, default, *_ in rows}
    defaults = {f"limits.{camel_case(name)}": getattr(Limits(), name) for name in Limits.__struct_fields__}
    assert stated == {key: str(default or "none") for key, default in defaults.items()}
    assert "Traceback" not in run_page("docs/limits.md", tmp_path)
