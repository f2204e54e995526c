from datetime import UTC, datetime

import pytest

from armada_py import JobSpec, LimitError, Submitter
from tests.client.rig import running, until_exists
from tests.waiting import until


@pytest.fixture
def rate(client):
    yield client.set_spot_rate
    client.set_spot_rate(None)


def test_a_quota_refuses_a_whole_submit_and_counts_the_queues_below(client, server, name):
    client.create_queue(name, cordoned=True)
    client.create_queue(child := f"{name}-child", parent=name)
    client.set_quota(name, {"cpu": 3, "jobs": 30_000})
    first = client.submit("true", cpu=2, queue=child)
    too_much = [JobSpec("true"), JobSpec("true", cpu=0.5)]
    for call in (client.check_quota, client.submit_many):
        with pytest.raises(
            LimitError, match=f'queue "{name}" has a quota of 3 cpu, with 2 taken, and no room for 1500m more'
        ):
            call(too_much, queue=name)
    with pytest.raises(LimitError, match="no room for 30000 more"):  # It would take two requests.
        client.submit_many([JobSpec("true", cpu=0, array=30_000)], queue=name)
    preview = server.armada("submit", "-", "--dry-run", "-q", name, input="jobs: [{command: x, array: 2}]", code=1)
    assert "a submit would be refused as a whole" in preview.stderr
    assert client.jobs(queue=name) == []
    assert [(each.quota, each.used) for each in client.quotas()] == [
        ({"cpu": "3", "jobs": "30000"}, {"cpu": "2", "jobs": "1"})
    ]
    first.cancel()
    first.wait()
    assert len(client.submit_many(too_much, queue=name)) == 2
    client.set_quota(name, {})
    assert client.quotas() == []


def test_the_scheduler_applies_a_quota_to_jobs_that_came_past_the_server(client, server, name, tmp_path):
    (tmp_path / "queue.yaml").write_text(f"name: {name}\ncordoned: true\nquota: {{jobs: 2}}")
    server.armada("create", "-f", tmp_path / "queue.yaml")
    with Submitter(data=server.data) as submitter:
        *_, last = submitter.submit_many([JobSpec("true", array=3)], queue=name)
    assert "has a quota of 2 jobs, with 2 taken" in client.handle(last).wait().message
    assert [job.state for job in client.jobs(queue=name)] == ["queued", "queued", "rejected"]
    client.set_quota(name, {})


def test_spot_room_is_reclaimed_after_notice_unless_it_is_protected(client):
    tell = 'until [ -e "$ARMADA_SPOT_NOTICE" ]; do sleep 0.02; done; cat "$ARMADA_SPOT_NOTICE"; exec sleep 600'
    protected, exposed = (running(client.submit(tell, cpu=2, spot=True, spot_protection=each)) for each in (None, 0))
    assert client.submit("true", cpu=2).wait().succeeded
    info = exposed.wait()
    assert (info.state, info.message.partition(" for job")[0]) == ("preempted", "its spot capacity is reclaimed")
    assert datetime.fromisoformat(exposed.output().strip()) <= info.finished
    waiting = client.submit("true", cpu=3)
    assert waiting.why().state == "queued"
    assert "is protected for another 59m" in str(protected.why())


def test_the_end_of_the_protection_wakes_the_scheduler(client):
    spot = running(client.submit("sleep 600", cpu=4, spot="SpotAsPriceGo", spot_protection=2))
    assert client.submit("true").wait(60).succeeded
    [run] = spot.runs()
    assert (run.state, (run.finished - run.leased).total_seconds() >= 3) == ("preempted", True)


def test_a_bid_below_the_price_waits_and_one_that_the_price_passes_is_reclaimed(client, rate):
    job = client.submit("sleep 600", spot_price_limit=1000, spot_protection=0, requeue_if_preempted=True)
    why = job.why()
    assert (why.reason, why.message) == ("price", "its spot price is 1080 an hour, and its limit 1000")
    rate(0.25)
    running(job)
    as_it_goes = running(client.submit("sleep 600", spot=True, spot_protection=0))
    rate(1)
    until(lambda: job.info().state == "queued")
    assert as_it_goes.info().state == "running"
    rate(1.5)
    assert as_it_goes.wait().message.endswith("the spot price is 1.5 times the regular price")


def test_usage_counts_ended_and_live_runs_at_the_prices_of_their_leases(client, server, name, tmp_path, rate):
    client.create_queue(name)
    rate(0.5)
    command = until_exists(tmp_path / "go")
    jobs = [
        running(client.submit(command, cpu=2, memory="1Gi", queue=name)),
        running(client.submit(command, spot=True, queue=name)),
    ]
    rate(0.9)
    [live] = client.usage(queue=name)
    (tmp_path / "go").touch()
    regular, spot = ((run.finished - run.started).total_seconds() for job in jobs if job.wait() for run in job.runs())
    [ended] = client.usage(queue=name, until=datetime.now(UTC).date())
    assert 0 < live.cost < ended.cost == pytest.approx(regular * 2.01 + spot * 0.5, abs=1e-4)
    assert (ended.runs, ended.cpu_hours * 3600) == (2, pytest.approx(regular * 2 + spot, abs=0.01))
    assert ended.memory_gib_hours * 3600 == pytest.approx(regular, abs=0.01)
    assert client.usage(queue=name, until="2020-01-01") == client.usage(queue=name, owner="nobody") == []
    server.armada("views", "rebuild")
    assert client.usage(queue=name) == [ended]


def test_a_resize_changes_no_past_usage_and_a_parent_has_its_childs(client, name):
    client.create_queue(name)
    client.create_queue(child := f"{name}-child", parent=name)
    job = client.submit("sleep 0.1; exit 1", cpu=3, retries=1, retry_delay=600, queue=child)
    until(lambda: job.why().reason == "retry_delay")
    [before] = client.usage(queue=name)
    job.resize({"cpu": "1m"})
    assert (client.usage(queue=name), before.cpu_hours > 0) == ([before], True)
