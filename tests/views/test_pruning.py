import asyncio
import random

import pytest

from armada_py.events import build
from armada_py.state.model import MAX_INT
from armada_py.state.states import JobState
from armada_py.views import pruning
from armada_py.views.ingester import rebuild
from armada_py.views.projection import installed_projections
from tests.histories import Cluster, absurd, in_random_batches, job_id, plausible, records, run_id, state_after, submit
from tests.views.ingesting import check_whole, ingested, ingesting, listed, log_of, prune, ran, rebuilt, rows, written


@pytest.fixture(autouse=True)
def _small_transactions(monkeypatch):
    monkeypatch.setattr(pruning, "_JOBS_PER_TRANSACTION", 2)


async def test_only_jobs_that_ended_before_the_time_go_and_a_rebuild_brings_them_back(open_views):
    cluster, deleted = Cluster(), []
    cluster.publish(submit(1, cpu=7), *ran(1), submit(2), build.duplicate(job_id(2), job_id(1)), job_set="t")
    cluster.publish(submit(3), *ran(3), submit(4), submit(5), submit(6), ran(6)[0])
    cluster.publish(*ran(4))
    log = await log_of(cluster.messages)
    views = await open_views(log)
    assert await prune(views, log, cluster.now_ns, deleted) == 3
    assert sorted(deleted) == [run_id(11), run_id(31)]
    assert [row.job_id for row, _ in await listed(views)] == [job_id(4), job_id(5), job_id(6)]
    left = await rows(views)
    assert [row[:2] for row in left["job_sets"] + left["events"]] == [("default", "s")] * 3
    assert len(left["shapes"]) == 1
    await check_whole(views)
    assert await prune(views, log, cluster.now_ns) == 0
    assert await rows(await ingested(views, log)) == left
    await rebuild(views, log)
    assert await rows(views) == await rebuilt(log)


async def test_pruning_that_is_cut_short_leaves_whole_jobs_and_can_be_done_again(open_views):
    log = await log_of(plausible(1))
    views, calls = await ingested(await open_views(log), log), []
    before = len((await rows(views))["jobs"])

    async def fail_the_second_time(run_ids):
        calls.append(run_ids)
        if len(calls) == 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        await pruning.prune(views, log, None, MAX_INT, fail_the_second_time)
    assert before - 2 <= len((await rows(views))["jobs"]) < before
    await check_whole(views)
    deleted = []
    await prune(views, log, deleted=deleted)
    assert set(calls[1]) <= set(deleted)
    assert not [row for row, _ in await listed(views) if JobState(row.state).ended]


async def test_a_projection_that_gets_ahead_meanwhile_leaves_nothing_behind(open_views, monkeypatch):
    cluster = Cluster()
    cluster.publish(submit(1), submit(2))
    cluster.publish(*ran(1))
    log, catch_up = await log_of(cluster.messages[:1]), pruning.catch_up
    views, only_jobs = await open_views(log), await open_views(log, projections=installed_projections(["jobs"]))

    async def overtaken(*arguments):
        caught_up = await catch_up(*arguments)
        await log.append(records(cluster.messages[1:]))
        await ingested(only_jobs, log)
        return caught_up

    monkeypatch.setattr(pruning, "catch_up", overtaken)
    assert await prune(views, log) == 1
    await check_whole(await ingested(views, log))


@pytest.mark.parametrize("make", [plausible, absurd])
async def test_pruning_beside_a_running_ingester_keeps_every_live_job(open_views, make):
    history = next(
        each for each in map(make, range(99)) if any(part.tombstones for part in state_after(each).partitions)
    )
    log = await log_of([])
    views, operators = await open_views(log), await open_views(log)
    async with ingesting(views, log):
        for batch in in_random_batches(history, random.Random(0)):
            await asyncio.gather(prune(operators, log), log.append(records(batch)))
        await written(views, log)
    await prune(operators, log)
    await check_whole(views)
    everything = await listed(await ingested(await open_views(log, "unpruned"), log))
    assert [] != await listed(views) == [job for job in everything if not JobState(job[0].state).ended] != everything
