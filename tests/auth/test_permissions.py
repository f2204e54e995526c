"""What one team can learn of another's jobs, and do to them."""

import json
import time
from types import SimpleNamespace

import pytest

from armada_py import Client, ClusterExecutor, InvalidInputError, JobSpec, NotFoundError, PermissionDeniedError
from armada_py.api import calls
from armada_py.events import Event, build
from armada_py.server.auth.access import Access
from armada_py.server.auth.callers import Caller
from armada_py.state.model import State
from tests.commands import armada
from tests.waiting import until

ALL = "submit cancel preempt reprioritize watch"
HELD = JobSpec("true", not_before="2200-01-01T00:00:00Z")


@pytest.fixture(scope="module")
def headers(door):
    door.queue("reds", ann=ALL, sam="submit", wes="watch")
    door.queue("blues", bob=ALL)
    return {name: door.token(name) for name in ("ann", "bob", "sam", "wes")}


@pytest.fixture(scope="module")
def ann(door, headers):
    with door.client(headers["ann"]) as client:
        yield client


@pytest.fixture(scope="module")
def bob(door, headers):
    with door.client(headers["bob"]) as client:
        yield client


@pytest.fixture(scope="module")
def anns(ann):
    """A job that has failed."""
    job = ann.submit("echo red secret; exit 1", queue="reds", job_set="both")
    job.wait()
    return job


def test_a_user_runs_and_reads_jobs_under_their_own_name(anns):
    assert (anns.info().owner, anns.output()) == ("ann", "red secret\n")


def test_listings_and_their_totals_hold_only_what_the_caller_may_watch(door, headers, ann, bob, anns):
    bobs = bob.submit("true", queue="blues", job_set="both")
    assert [job.job_id for job in ann.jobs(job_set="both")] == [anns.job_id]
    assert [queue.name for queue in bob.queues()] == ["blues"]
    [page] = door.answers(calls.ListJobs(job_set="both", limit=1), headers["wes"])
    assert ([job.job_id for job in page.jobs], page.total) == ([anns.job_id], 1)
    assert {job.queue for job in bob.jobs()} == {"blues"}
    assert bobs.job_id in [job.job_id for job in bob.jobs()]
    with door.http("GET", "/v1/batched/queues?num=1", headers["ann"]) as response:
        assert json.loads(response.readline())["result"]["queue"]["name"] == "reds"
    assert list(door.answers(calls.ListJobs(), headers["sam"])) == []
    assert list(door.answers(calls.ListJobs(among=("blues",)), headers["ann"])) == []


def test_a_listing_over_many_queues_is_narrowed_too(door, anns):
    header, names = door.token("many"), [f"many-{number}" for number in range(10)]
    with door.client(door.owner) as owner, door.client(header) as client:
        for name in names:
            door.queue(name, many="watch")
            owner.submit("true", queue=name, job_set="both")
        assert [job.queue for job in client.jobs()] == [job.queue for job in client.jobs(job_set="both")] == names
        assert [job.queue for job in client.jobs(limit=2)] == names[-2:]


def test_a_request_that_names_one_foreign_job_changes_none(ann, bob, anns):
    own = bob.submit(HELD, queue="blues")
    with pytest.raises(
        PermissionDeniedError, match=f'^user "bob" lacks the verb cancel on the queue of job "{anns.job_id}'
    ):
        bob.cancel([own, anns.job_id])
    assert own.info().state == "queued"
    with pytest.raises(PermissionDeniedError):
        ann.handle(own.job_id).why()
    assert own.cancel().accepted == [own.job_id]


def test_naming_ones_own_queue_does_not_reach_a_foreign_job_through_armadas_api(door, headers, ann):
    job = ann.submit(HELD, queue="reds", job_set="kept")
    body = f'{{"queue": "blues", "jobSetId": "kept", "jobIds": ["{job.job_id}"], "newPriority": 9}}'
    for path in ("/v1/job/reprioritize", "/v1/job/cancel"):
        with door.http("POST", path, headers["bob"], body) as response:
            assert response.status == 200
    assert job.reprioritize(3).accepted == [job.job_id]
    assert (until(lambda: (info := job.info()).priority and info).priority, job.info().state) == (3, "queued")
    job.cancel()


def test_a_missing_queue_is_not_found_and_no_hidden_one_is_suggested(ann, bob):
    with pytest.raises(NotFoundError, match='Did you mean "reds"'):
        ann.submit("true", queue="redz")
    with pytest.raises(NotFoundError) as error:
        bob.submit("true", queue="redz")
    assert "reds" not in str(error.value)


def test_a_job_can_wait_only_for_one_that_its_submitter_may_watch_or_that_is_in_its_queue(door, headers, bob, anns):
    follower = JobSpec("true", after=[anns.job_id])
    for attempt in (bob.submit, lambda job, queue: bob.dry_run([job], queue=queue)):
        with pytest.raises(PermissionDeniedError, match="lacks the verb watch"):
            attempt(follower, queue="blues")
    with door.client(headers["sam"]) as sam:
        sam.submit(follower, queue="reds")
    door.queue("greens", wes="submit")
    with door.client(headers["wes"]) as wes:
        wes.submit(follower, queue="greens")


def test_a_job_cannot_take_the_id_of_one_in_another_queue(door, headers, anns):
    def submit(queue):
        events = [Event(submitJob={"job_id": anns.job_id})]
        return calls.Submit([build.sequence(queue, "both", events, time.time_ns(), "").SerializeToString()])

    with pytest.raises(InvalidInputError, match="a job in another queue has the id"):
        door.ask(submit("blues"), headers["bob"])
    door.ask(submit("reds"), headers["ann"])  # As when a client repeats its call.
    assert anns.output() == "red secret\n"


async def test_the_id_of_a_job_that_the_state_has_forgotten_is_looked_up_and_a_new_one_is_not(anns):
    async def queues_of(job_ids):
        return [(job_id, "reds") for job_id in job_ids]

    core = SimpleNamespace(state=State(2), queries=SimpleNamespace(queues_of=queues_of))
    access, day_ns = Access(core, Caller("bob")), 86_400 * 10**9
    for horizon_ns, queues in ((0, set()), (time.time_ns() - day_ns, set()), (time.time_ns(), {"reds"})):
        core.state.partitions[1].horizon_ns = horizon_ns
        assert await access.queues_of([anns.job_id], are_new=True) == {anns.job_id: queues}
        assert await access.queues_of([anns.job_id]) == {anns.job_id: {"reds"}}


def test_a_rerun_needs_both_watch_and_submit_and_belongs_to_whoever_asks(door, headers, anns):
    for request in (calls.Rerun([anns.job_id]), calls.Rerun(job_set=("reds", "both"))):
        for user, verb in (("sam", "watch"), ("wes", "submit")):
            with pytest.raises(PermissionDeniedError, match=f"lacks the verb {verb}"):
                door.ask(request, headers[user])
    both = door.token("rerunner", user="wes", permissions=["submit_any_jobs"])
    rerun = door.ask(calls.Rerun([anns.job_id], into="again"), both)[anns.job_id]
    assert door.ask(calls.GetJob(rerun), both).owner == "wes"


def test_a_dry_run_does_not_name_victims_that_the_caller_may_not_watch(ann, bob):
    victim = ann.submit(JobSpec("sleep 600", cpu=2, priority_class="low"), queue="reds")
    try:
        until(lambda: victim.info().state == "running")
        urgent = [JobSpec("true", priority_class="urgent")]
        assert [(each.outcome, each.preempts) for each in bob.dry_run(urgent, queue="blues")] == [("preempts", [])]
        assert [each.preempts for each in ann.dry_run(urgent, queue="reds")] == [[victim.job_id]]
    finally:
        victim.cancel()
        victim.wait()


def test_a_stream_ends_when_its_verb_is_taken_away(door):
    header = door.token("lapsing")
    door.queue("lapsing", lapsing="watch")
    with door.client(door.owner) as owner:
        owner.submit("true", queue="lapsing", job_set="set").wait()
        events = door.answers(calls.ReadEvents("lapsing", "set", follow=True), header)
        until(lambda: next(events)[-1].event == "succeeded")
        door.queue("lapsing")
        owner.queues()
        owner.submit("true", queue="lapsing", job_set="set")
    with pytest.raises(PermissionDeniedError):
        next(events)


def test_support_staff_may_cancel_but_neither_submit_nor_read(door, ann, password, monkeypatch):
    job = ann.submit(HELD, queue="reds")
    for name, value in {"URL": door.server.url, "USER": "bea", "PASSWORD": password}.items():
        monkeypatch.setenv(f"ARMADA_{name}", value)
    refused = armada("run", "--queue", "reds", "--", "true", code=1)
    assert refused.stderr == (
        'error: user "bea" lacks the verb submit on queue "reds", and the permission submit_any_jobs\n'
    )
    armada("cancel", job.job_id)
    assert job.wait().state == "cancelled"
    assert "by bea" in [each.detail for each in ann.events("reds", "default") if each.event == "cancelling"]
    assert "lacks the verb watch" in armada("logs", job.job_id, code=1).stderr


def test_whoever_may_only_cordon_can_change_nothing_else(door):
    header = door.token("cordoner", permissions=["cordon_queue"])
    door.queue("fenced")
    door.ask(calls.PutQueue("fenced", cordoned=True, must_exist=True), header)
    for more in ({"must_exist": False}, {"owners": ["cordoner"]}, {"details": b""}, {"priority_factor": 2}):
        with pytest.raises(PermissionDeniedError, match="create_queue"):
            door.ask(calls.PutQueue("fenced", cordoned=True, **{"must_exist": True} | more), header)


def test_whoever_would_wait_for_a_job_and_may_not_watch_it_submits_nothing(door, monkeypatch):
    door.queue("unseen")
    token = door.token("blind", permissions=["submit_any_jobs"]).removeprefix("Bearer ")
    monkeypatch.setenv("ARMADA_TOKEN", token)
    assert (
        "lacks the verb watch"
        in armada("run", "--url", door.server.url, "--queue", "unseen", "--", "true", code=1).stderr
    )
    with (
        Client(door.server.url) as client,
        ClusterExecutor(client, queue="unseen") as pool,
        pytest.raises(PermissionDeniedError),
    ):
        pool.submit(int)
    assert door.server.json("jobs", "--queue", "unseen") == []
