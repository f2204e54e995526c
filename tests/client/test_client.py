import asyncio
import fractions
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from armada_py import AsyncClient, Client, InvalidInputError, JobSpec, LocalCluster, NotFoundError, Outcome, Submitter
from armada_py.events import ids
from tests.client.rig import running, until_exists

UNKNOWN = next(ids.new_job_ids())
LIFE = ["submitted", "queued", "leased", "pending", "running", "succeeded"]


def test_a_job_runs_and_its_result_and_output_come_back(client, name):
    job = client.submit("echo out; echo err >&2; exit 3", job_set=name, name="three")
    info = job.wait()
    assert (info.job_id, info.name, info.state, info.exit_code, info.runs) == (job.job_id, "three", "failed", 3, 1)
    assert job.info() == info == client.handle(job.job_id.upper()).info()
    assert [(run.attempt, run.exit_code) for run in job.runs()] == [(1, 3)]
    assert (job.output(stream="stdout"), job.output(stream="stderr")) == ("out\n", "err\n")
    assert sorted(job.output().split()) == ["err", "out"]


def test_a_command_can_be_given_by_keyword(client):
    assert client.submit(command=["true"]).wait().succeeded


def test_a_query_sees_the_callers_own_submit_every_time(client, name):
    for count in range(1, 16):
        job = client.submit("true", queue="held", job_set=name)
        assert job.info().state == "queued"
        assert len(client.jobs(job_set=name)) == count


def test_a_new_queue_takes_a_submit_at_once(client, name):
    with pytest.raises(NotFoundError, match=f'queue "{name}" does not exist'):
        client.submit("true", queue=name)
    client.create_queue(name)
    assert client.submit("true", queue=name).wait().succeeded


def test_queues_are_created_changed_and_deleted(client, name):
    def settings():
        return [(each.priority_factor, each.cordoned, each.labels) for each in client.queues() if each.name == name]

    with pytest.raises(NotFoundError):
        client.update_queue(name, cordoned=True)
    client.create_queue(name, priority_factor=fractions.Fraction(5, 2), labels=types.MappingProxyType({"team": "ml"}))
    client.update_queue(name, cordoned=True)
    assert settings() == [(2.5, True, {"team": "ml"})]
    client.delete_queue(name)
    client.delete_queue(name)
    assert settings() == []


def test_nodes_say_what_they_offer(client):
    assert [(node.status, node.capacity["cpu"]) for node in client.nodes()] == [("ready", "4")]


def test_jobs_are_listed_in_order_and_filtered(client, name):
    first, second, third = client.submit_many([JobSpec("true", array=3)], queue="held", job_set=name)
    second.cancel()
    second.wait()
    assert [job.array_index for job in client.jobs(queue="held", job_set=name)] == [0, 1, 2]
    assert [job.job_id for job in client.jobs(job_set=name, state="queued")] == [first.job_id, third.job_id]
    assert [job.job_id for job in client.jobs(job_set=name, limit=1)] == [third.job_id]


def test_one_wrong_job_keeps_all_of_them_out(client, name):
    with pytest.raises(InvalidInputError, match=r"jobs\[1\]"):
        client.submit_many([JobSpec("true"), "true"], job_set=name)
    assert client.jobs(job_set=name) == []


def test_a_client_id_gives_one_job_within_a_request(client, name):
    jobs = client.submit_many([JobSpec("true", client_id=name)] * 3, queue="held", job_set=name)
    assert [job.job_id for job in client.jobs(job_set=name)] * 3 == [job.job_id for job in jobs]


def test_a_client_id_gives_one_job_across_threads_and_job_sets(client, name):
    client.create_queue(name)
    with ThreadPoolExecutor(8) as pool:
        jobs = set(pool.map(lambda n: client.submit("true", queue=name, job_set=f"set-{n}", client_id="x"), range(16)))
    assert [job.job_id for job in jobs] == [job.job_id for job in client.jobs(queue=name)]
    assert len(jobs) == 1


def test_a_client_id_is_per_queue(client, name):
    assert client.submit("true", client_id=name) != client.submit("true", queue="held", client_id=name)


def test_wait_keeps_the_order_and_as_completed_gives_the_first_to_end(client, tmp_path):
    slow, quick = client.submit(until_exists(tmp_path / "go")), client.submit("true")
    ending = client.as_completed([slow, quick, quick])
    assert next(ending).job_id == quick.job_id
    (tmp_path / "go").touch()
    assert [job.job_id for job in ending] == [slow.job_id]
    assert [job.job_id for job in client.wait([slow, quick, slow])] == [slow.job_id, quick.job_id, slow.job_id]
    assert client.wait([]) == []


@pytest.mark.parametrize("timeout", [0, 0.05])
def test_a_wait_times_out_and_says_what_is_left(client, name, timeout):
    done, held = client.submit("true").wait(), client.submit("true", queue="held", job_set=name)
    with pytest.raises(TimeoutError, match="1 of 2 jobs have not ended"):
        client.wait([done, held], timeout)
    with pytest.raises(TimeoutError, match=name):
        client.wait_for_job_set("held", name, timeout)


def test_a_wait_for_what_has_ended_needs_no_time(client, name):
    job = client.submit("true", job_set=name)
    assert job.wait() == job.wait(timeout=0)
    assert client.wait_for_job_set("default", name, timeout=0).succeeded


def test_waiting_for_a_job_set_gives_its_counts(client, name):
    client.submit_many([JobSpec("true", array=3), JobSpec("false")], job_set=name)
    counts = client.wait_for_job_set("default", name)
    assert (counts.counts["succeeded"], counts.counts["failed"], counts.live, counts.succeeded) == (3, 1, 0, False)


def test_output_is_followed_as_it_is_written_and_into_the_next_run(client, tmp_path):
    job = client.submit(f"echo $ARMADA_ATTEMPT; {until_exists(tmp_path / 'go')}; false", retries=1)
    chunks = job.follow_output()
    assert next(chunks) == b"1\n"
    (tmp_path / "go").touch()
    assert b"".join(chunks) == b"2\n"
    assert (job.output(), job.output(attempt=1)) == ("2\n", "1\n")
    with pytest.raises(NotFoundError, match="no attempt 3"):
        job.output(attempt=3)


def test_following_a_job_that_never_runs_ends_with_it(client):
    job = client.submit("true", queue="held")
    assert job.output() == ""
    with ThreadPoolExecutor(1) as pool:
        chunks = pool.submit(list, job.follow_output())
        job.cancel()
        assert chunks.result() == []


def test_events_resume_after_any_one(client, name):
    client.submit("true", job_set=name).wait()
    events = list(client.events("default", name))
    assert [event.event for event in events if event.event != "utilisation"] == LIFE
    for index, event in enumerate(events):
        assert list(client.events("default", name, after=event.id)) == events[index + 1 :]


def test_events_are_followed_as_they_happen(client, name):
    job = client.submit("true", queue="held", job_set=name)
    events = client.events("held", name, follow=True)
    assert [next(events).event, next(events).event] == ["submitted", "queued"]
    job.cancel("not needed")
    assert next(events).event == "cancelling"
    assert next(events).detail.endswith(": not needed")


def test_cancelling_says_which_jobs_had_ended(client):
    done, held = client.submit("true").wait(), client.submit("true", queue="held")
    outcome = client.cancel([done, held], "enough")
    assert outcome == Outcome([held.job_id], {done.job_id: "it has already ended, as succeeded"})
    assert (held.wait().state, held.wait().message) == ("cancelled", "enough")


@pytest.mark.parametrize(("verb", "more"), [("cancel", ()), ("reprioritize", (5,)), ("preempt", ())])
def test_an_unknown_id_is_named_and_nothing_is_changed(client, name, verb, more):
    job = client.submit("true", queue="held", job_set=name)
    with pytest.raises(NotFoundError, match=UNKNOWN):
        getattr(client, verb)([job, UNKNOWN], *more)
    with pytest.raises(InvalidInputError, match="at least one job"):
        getattr(client, verb)([], *more)
    assert [event.event for event in client.events("held", name)] == ["submitted", "queued"]


@pytest.mark.parametrize("method", ["info", "runs", "wait", "output"])
def test_a_handle_of_an_unknown_job_says_so(client, method):
    with pytest.raises(NotFoundError, match=UNKNOWN):
        getattr(client.handle(UNKNOWN), method)()


def test_a_long_error_keeps_its_kind(client):
    with pytest.raises(NotFoundError, match="unknown jobs"):
        client.cancel(["\N{ROCKET}" * 200 + str(n) for n in range(10)])


def test_a_job_set_is_steered_as_a_whole(client, name):
    first, second = client.submit_many([JobSpec("true", array=2)], queue="held", job_set=name)
    assert client.reprioritize_job_set("held", name, 7) == 2
    first.reprioritize(3)
    assert client.cancel_job_set("held", name, state="running") == 0
    assert client.cancel_job_set("held", name) == 2
    assert [(job.state, job.priority) for job in client.wait([first, second])] == [("cancelled", 3), ("cancelled", 7)]
    with pytest.raises(NotFoundError, match="has no job set"):
        client.cancel_job_set("default", name)


def test_only_a_running_job_of_a_preemptible_class_is_preempted(client):
    firm = running(client.submit(["sleep", "600"]))
    soft = running(client.submit(["sleep", "600"], priority_class="armada-preemptible"))
    outcome = client.preempt([firm, soft], "room")
    assert outcome.accepted == [soft.job_id]
    assert "not preemptible" in outcome.skipped[firm.job_id]
    assert (soft.wait().state, firm.info().state) == ("preempted", "running")
    firm.cancel()


WRONG = [
    ("command", lambda c: c.submit(5)),
    ("command", lambda c: c.submit("true", command="true")),
    ('Did you mean "cpu"', lambda c: c.submit("true", cpus=1)),
    ("cpu", lambda c: c.submit(JobSpec("true"), cpu=1)),
    ("submit_many", lambda c: c.submit("true", array=2)),
    ("queue", lambda c: c.submit("true", queue=None)),
    ("job_set", lambda c: c.submit("true", job_set=Path("set"))),
    ("jobs", lambda c: c.submit_many(JobSpec("true"))),
    ("queue", lambda c: c.jobs(queue=5)),
    ("job_set", lambda c: c.jobs(job_set="\ud800")),
    ("state", lambda c: c.jobs(state=5)),
    ("state", lambda c: c.jobs(state=[5])),
    ('Did you mean "running"', lambda c: c.jobs(state="runing")),
    ("limit", lambda c: c.jobs(limit="5")),
    ("limit", lambda c: c.jobs(limit=0)),
    ("limit", lambda c: c.jobs(limit=1 << 80)),
    ("an id or a handle", lambda c: c.wait([5])),
    ("timeout", lambda c: c.wait([UNKNOWN], "soon")),
    ("timeout", lambda c: c.wait_for_job_set("held", "x", float("nan"))),
    ("job_set", lambda c: c.wait_for_job_set("held", None)),
    ("after", lambda c: list(c.events("held", "x", after=5))),
    ("not the id of an event", lambda c: list(c.events("held", "x", follow=True, after="5"))),
    ("reason", lambda c: c.cancel(UNKNOWN, None)),
    ("reason", lambda c: c.cancel(UNKNOWN, "x" * 1025)),
    ("state", lambda c: c.cancel_job_set("held", "x", state=[])),
    ("cannot be cancelled", lambda c: c.cancel_job_set("held", "x", state="failed")),
    ("priority", lambda c: c.reprioritize(UNKNOWN, "high")),
    ("priority", lambda c: c.reprioritize(UNKNOWN, -1)),
    ("name", lambda c: c.create_queue(5)),
    ("priority_factor", lambda c: c.create_queue("x", priority_factor=0)),
    ("labels", lambda c: c.create_queue("x", labels=["a"])),
    ("labels", lambda c: c.update_queue("held", labels={"a": 1})),
    ("cordoned", lambda c: c.update_queue("held", cordoned="no")),
    ("always exists", lambda c: c.delete_queue("default")),
    ("stream", lambda c: c.handle(UNKNOWN).output(stream=[])),
    ("attempt", lambda c: c.handle(UNKNOWN).output(attempt=object())),
]


@pytest.mark.parametrize(("named", "call"), WRONG)
def test_a_wrong_argument_is_named_in_the_same_words_either_way(clients, named, call):
    messages = set()
    for client in clients.values():
        with pytest.raises(InvalidInputError, match=named) as caught:
            call(client)
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Client, {"url": 5}),
        (Client, {"url": "localhost"}),
        (Client, {"token": b"x"}),
        (AsyncClient, {"data": 5}),
        (Submitter, {"data": "a\0b"}),
        (LocalCluster, {"data": 5}),
        (LocalCluster, {"cpus": "many"}),
        (LocalCluster, {"gpus": -1}),
        (LocalCluster, {"resources": ["licence"]}),
    ],
)
def test_a_wrong_setting_is_refused_at_once(kind, options):
    with pytest.raises(InvalidInputError):
        kind(**options)


async def test_the_async_client_does_all_of_it_too(client, name):
    client = AsyncClient._over(client._do)
    await client.create_queue(name, cordoned=True)
    echo, spare = await client.submit_many([JobSpec("echo hi"), JobSpec("true")], queue=name)
    assert await client.reprioritize_job_set(name, "default", 2) == 2
    assert (await spare.reprioritize(4)).accepted == [spare.job_id]
    assert list((await spare.preempt()).skipped) == [spare.job_id]
    with pytest.raises(TimeoutError):
        await echo.wait(0)
    await spare.cancel()
    await client.update_queue(name, cordoned=False)
    assert [chunk async for chunk in echo.follow_output()] == [b"hi\n"]
    assert {job.state async for job in client.as_completed([echo, spare])} == {"succeeded", "cancelled"}
    assert (await client.wait_for_job_set(name, "default")).total == 2
    assert await client.cancel_job_set(name, "default") == 0
    assert await client.jobs(queue=name) == await asyncio.gather(echo.info(), client.handle(spare).wait())
    assert (await echo.output(), len(await echo.runs()), len(await client.nodes())) == ("hi\n", 1, 1)
    assert "succeeded" in [event.event async for event in client.events(name, "default")]
    await client.delete_queue(name)
    assert name not in [queue.name for queue in await client.queues()]


def test_one_async_client_serves_one_event_loop_after_another(client):
    client = AsyncClient._over(client._do)
    assert asyncio.run(asyncio.run(client.submit("true")).wait()).succeeded
