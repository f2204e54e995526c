import asyncio
import random
from collections import Counter

import pytest

from armada_py.errors import StorageError
from armada_py.log.follower import Follower
from armada_py.log.protocol import start_of
from armada_py.replay.jobs import replay
from armada_py.supervision import supervising
from armada_py.views import ingester as ingester_module
from armada_py.views.info import job_info
from armada_py.views.ingester import Ingester
from armada_py.views.projection import Projection, Table, installed_projections
from armada_py.views.queries import JobFilter, Queries
from tests.histories import PARTITIONS, absurd, in_random_batches, interleaved, plausible, records, state_after
from tests.views.ingesting import ingested, listed, log_of, rows

HISTORY = plausible(1)
each_history = pytest.mark.parametrize(("make", "seed"), [(make, n) for make in (plausible, absurd) for n in range(6)])

SIZES = Table("sizes", ("log_partition", "ordinal", "size"), key=("log_partition", "ordinal"))
FIRST = ("CREATE TABLE sizes (log_partition INT, ordinal INT, size INT, PRIMARY KEY (log_partition, ordinal))",)
SECOND = ("ALTER TABLE sizes ADD COLUMN unit TEXT NOT NULL DEFAULT 'bytes'",)


def sizes(*migrations):
    def project(batch):
        yield SIZES, [(each.message.partition, each.message.ordinal, len(each.message.payload)) for each in batch]

    return Projection("sizes", (SIZES,), migrations, project)


@pytest.fixture
def rebuilt(open_views):
    async def rebuilt(log, projections=None):
        return await rows(await ingested(open_views(log, "fresh", projections), log))

    return rebuilt


@each_history
async def test_the_listed_jobs_equal_a_replay(open_views, make, seed):
    log = await log_of(make(seed))
    views = await ingested(open_views(log), log)
    replayed = (await replay(PARTITIONS, log.read(start_of(log)))).jobs
    assert replayed
    assert [job_info(*job) for job in await listed(views)] == replayed


@pytest.mark.parametrize("seed", range(4))
async def test_counts_and_runs_agree_with_the_jobs(open_views, seed):
    log = await log_of(plausible(seed))
    views = await ingested(open_views(log), log)
    jobs, queries = [row for row, _ in await listed(views)], Queries(views)
    assert Counter(await queries.counts(JobFilter())) == Counter(job.state for job in jobs)
    runs = await queries.runs_of([job.job_id for job in jobs])
    assert Counter(run.job_id for run in runs) == Counter({job.job_id: job.runs for job in jobs})


@each_history
async def test_any_batching_interleaving_and_restarts_give_the_rows_of_a_rebuild(open_views, rebuilt, make, seed):
    rng, log = random.Random(seed), await log_of([])
    views = open_views(log)
    for batch in in_random_batches(interleaved(make(seed), rng), rng):
        await log.append(records(batch))
        await ingested(views, log)
    assert await rows(views) == await rebuilt(await log_of(make(seed)))


@pytest.mark.parametrize("max_backlog", [5, 20_000])
async def test_a_running_ingester_can_be_waited_for_and_rebuilt(open_views, rebuilt, monkeypatch, max_backlog):
    monkeypatch.setattr(ingester_module, "_MAX_BACKLOG", max_backlog)
    log = await log_of([])
    views, follower = open_views(log), Follower(log)
    ingester = await Ingester.open(views, log)
    with follower.listening(ingester.take):
        async with supervising() as start:
            start(follower.run())
            start(ingester.run())
            await ingester.reach(await log.append(records(HISTORY[:30])))
            assert await rows(views) == await rebuilt(log)
            await log.append(records(HISTORY[30:50]))
            await asyncio.gather(ingester.rebuild(log), log.append(records(HISTORY[50:70])))
            await ingester.reach(await log.append(records(HISTORY[70:])))
    assert await rows(views) == await rebuilt(log)


async def test_a_rebuild_removes_rows_that_the_log_does_not_account_for(open_views):
    log = await log_of(HISTORY)
    views = await ingested(open_views(log, projections=[sizes(FIRST)]), log)
    before = await rows(views)
    await views.commit([(SIZES, [(9, 9, 9)])], {})
    await (await Ingester.open(views, log)).rebuild(log)
    assert await rows(views) == before


async def test_readers_keep_the_old_rows_during_a_rebuild_and_after_one_that_fails(open_views):
    log = await log_of(HISTORY)
    views = await ingested(open_views(log), log)
    before = await rows(views), await views.positions()

    async def fail_halfway():
        async with views.replacing():
            assert await rows(views) == before[0]
            raise InterruptedError

    with pytest.raises(InterruptedError):
        await fail_halfway()
    assert (await rows(views), await views.positions()) == before


async def test_rows_and_positions_are_committed_together_or_not_at_all(open_views, rebuilt):
    log = await log_of(HISTORY[:30])
    views = await ingested(open_views(log), log)
    before = await rows(views), await views.positions()
    assert before[1]["jobs"] == state_after(HISTORY[:30]).positions
    await log.append(records(HISTORY[30:]))
    with pytest.raises(StorageError):
        await ingested(open_views(log, projections=[*installed_projections(), sizes(())]), log)  # It has no table.
    assert (await rows(views), await views.positions()) == before
    assert await rows(await ingested(views, log)) == await rebuilt(log)


async def test_a_projection_that_is_added_later_catches_up_alone(open_views, rebuilt):
    log, projections = await log_of(HISTORY), [*installed_projections(), sizes(FIRST)]
    await ingested(open_views(log), log)
    views = open_views(log, projections=projections)
    assert (await Ingester.open(views, log)).needed_from == {0: 0, 1: 0, 2: 0}
    assert await rows(await ingested(views, log)) == await rebuilt(log, projections)


async def test_a_migrated_database_equals_a_fresh_one(open_views):
    log, everything = await log_of(HISTORY), "SELECT * FROM sizes ORDER BY log_partition, ordinal"
    await ingested(open_views(log, projections=[sizes(FIRST)]), log)
    fresh = await ingested(open_views(log, "fresh", [sizes(FIRST, SECOND)]), log)
    for _ in range(2):
        migrated = await open_views(log, projections=[sizes(FIRST, SECOND)]).query(everything)
        assert migrated == await fresh.query(everything)
    assert migrated[0][-1] == "bytes"


async def test_a_migration_that_fails_changes_nothing(open_views):
    log = await log_of([])
    open_views(log, projections=[sizes(FIRST)])
    with pytest.raises(StorageError):
        open_views(log, projections=[sizes(FIRST, (*SECOND, "NOT SQL"))])
    assert await open_views(log, projections=[sizes(FIRST, SECOND)]).query("SELECT unit FROM sizes") == []


async def test_a_view_from_a_newer_release_is_refused(open_views):
    log = await log_of([])
    open_views(log, projections=[sizes(FIRST, SECOND)])
    with pytest.raises(StorageError, match="the sizes view has version 2, from a newer release"):
        open_views(log, projections=[sizes(FIRST)])


@pytest.mark.parametrize(("same_id", "warning"), [(False, "another log"), (True, "ahead of the log")])
async def test_views_of_another_or_a_longer_log_are_dropped(open_views, rebuilt, capsys, same_id, warning):
    old, new = await log_of(HISTORY), await log_of(plausible(2)[:20])
    await ingested(open_views(old), old)
    new.id = old.id if same_id else new.id
    assert await rows(await ingested(open_views(new), new)) == await rebuilt(new)
    assert warning in capsys.readouterr().err
