import asyncio
import contextlib
import random
from collections import Counter

import msgspec
import pytest

from armada_py.errors import StorageError
from armada_py.events import Event, EventSequence, build
from armada_py.log import protocol
from armada_py.log.protocol import Base, whole
from armada_py.state import snapshot
from armada_py.state.fold import fold
from armada_py.state.model import MAX_INT, State
from armada_py.views import backlog as backlog_module
from armada_py.views.info import job_info, with_progress
from armada_py.views.ingester import rebuild
from armada_py.views.projection import installed_projections
from armada_py.views.queries import JobFilter, Queries
from armada_py.views.store import ForeignViewsError, OvertakenError
from tests.histories import (
    PARTITIONS,
    Cluster,
    absurd,
    in_random_batches,
    interleaved,
    job_id,
    plausible,
    records,
    run_id,
    state_after,
    submit,
)
from tests.replay.tapes import replay
from tests.views.ingesting import (
    FIRST,
    SIZES,
    check_whole,
    ingested,
    ingesting,
    listed,
    log_of,
    on_postgres,
    on_sqlite,
    prune,
    ran,
    rebuilt,
    rows,
    sizes,
    written,
)

HISTORY = plausible(1)
each_history = pytest.mark.parametrize(("make", "seed"), [(make, n) for make in (plausible, absurd) for n in range(4)])


def as_stored(jobs):
    """The views keep no NUL."""
    return msgspec.json.decode(msgspec.json.encode(jobs).replace(b"\\u0000", b"\\u001a"))


@each_history
async def test_the_listed_jobs_equal_a_replay_and_the_counts_and_runs_agree(open_views, make, seed):
    log = await log_of(make(seed))
    views = await ingested(await open_views(log), log)
    replayed = (await replay(await whole(log))).jobs
    state, queries = state_after(make(seed)), Queries(views.database)
    jobs = [with_progress(job_info(row, shape), state.find(row.job_id)) for row, shape in await listed(views)]
    assert jobs
    assert as_stored(jobs) == as_stored(replayed)
    assert Counter(await queries.counts(JobFilter())) == Counter(job.state for job in jobs)
    standing = await queries.jobs([job.job_id for job in jobs])
    runs = await queries.runs_of(list(standing))
    assert Counter(run.job_id for run in runs) == Counter({key: row.runs for key, (row, _) in standing.items()})


@each_history
async def test_any_batching_interleaving_and_restarts_give_the_rows_of_a_rebuild(open_views, make, seed):
    rng, log = random.Random(seed), await log_of([])
    views = await open_views(log)
    for batch in in_random_batches(interleaved(make(seed), rng), rng):
        await log.append(records(batch))
        await ingested(views, log)
    live = await rows(views)
    assert live == await rebuilt(await log_of(make(seed)))
    await rebuild(views, log)
    assert await rows(views) == live


@pytest.mark.parametrize("rivals", [1, 3])
async def test_a_long_log_is_folded_while_it_is_written_and_little_of_it_is_held(open_views, monkeypatch, rivals):
    log, sizes_held, add = await log_of(HISTORY), [], backlog_module.Backlog.add
    expected = await rebuilt(log)

    def watched(backlog, batch):
        add(backlog, batch)
        sizes_held.append(len(backlog._folded))

    monkeypatch.setattr(backlog_module.Backlog, "add", watched)
    monkeypatch.setattr(backlog_module, "MAX_SIZE", 8)
    monkeypatch.setattr(protocol, "BATCH_MESSAGES", 2)
    everyone = [await open_views(log) for _ in range(rivals)]
    await asyncio.gather(*(ingested(views, log) for views in everyone))
    assert await rows(everyone[0]) == expected
    assert max(sizes_held) <= 2 * 8 + 2 < len(HISTORY) / 3


@pytest.mark.parametrize("mishap", [None, "the write fails", "the backlog is dropped", "a rival writes"])
async def test_rows_that_are_made_during_a_write_count_only_if_they_follow_on_from_it(open_views, monkeypatch, mishap):
    monkeypatch.setattr(backlog_module, "MAX_SIZE", 5)
    log, state = await log_of(HISTORY), State(PARTITIONS)
    views, messages = await open_views(log), [each async for batch in (await whole(log)).batches for each in batch]
    backlog, commit = backlog_module.Backlog(views, state, {}), views.commit

    def fold_in(some):
        backlog.add([fold(state, message) for message in some])

    async def fold_meanwhile(writes, moves, on_sent):
        views.commit = commit
        on_sent()
        fold_in(messages[20:21])
        if mishap == "the backlog is dropped":
            backlog.drop_all()
        fold_in(messages[21:60])
        if mishap == "the write fails":
            raise OvertakenError
        await commit(writes, moves)

    views.commit = fold_meanwhile
    fold_in(messages[:20])
    with contextlib.suppress(OvertakenError):
        await backlog.write(range(PARTITIONS))
    assert (backlog._ahead is not None) == (mishap in (None, "a rival writes"))
    if mishap == "a rival writes":
        await ingested(views, log)
    with contextlib.suppress(OvertakenError):
        assert backlog.has_gap or await backlog.write(range(PARTITIONS))
    assert await rows(await ingested(views, log)) == await rebuilt(log)


@pytest.mark.parametrize("max_backlog", [5, 20_000])
async def test_a_running_ingester_can_be_waited_for_and_carries_on_after_a_rebuild(
    open_views, monkeypatch, max_backlog
):
    monkeypatch.setattr(backlog_module, "MAX_SIZE", max_backlog)
    log = await log_of([])
    views, operators = await open_views(log), await open_views(log)
    async with ingesting(views, log):
        await log.append(records(HISTORY[:30]))
        await written(views, log)
        assert await rows(views) == await rebuilt(log)
        await log.append(records(HISTORY[30:50]))
        await asyncio.gather(rebuild(operators, log), log.append(records(HISTORY[50:70])))
        await log.append(records(HISTORY[70:]))
        await written(views, log)
    assert await rows(views) == await rebuilt(log)


async def test_views_that_lose_their_rows_under_a_running_ingester_are_filled_again(open_views):
    log = await log_of(HISTORY)
    views = await open_views(log)
    async with ingesting(views, log):
        await views.clear()
        await written(views, log)
    assert await rows(views) == await rebuilt(log)


async def test_a_rebuild_removes_rows_that_the_log_does_not_account_for(open_views):
    log = await log_of(HISTORY)
    views = await ingested(await open_views(log, projections=[sizes(FIRST)]), log)
    before = await rows(views)
    await views.commit([(SIZES, [(9, 9, 9)])], {})
    assert await rows(views) != before
    await rebuild(views, log)
    assert await rows(views) == before


async def test_readers_keep_the_old_rows_during_a_rebuild_and_after_one_that_fails(open_views, monkeypatch):
    monkeypatch.setattr(backlog_module, "MAX_SIZE", 5)
    log = await log_of(HISTORY)
    views = await ingested(await open_views(log), log)
    before, read = (await rows(views), await views.positions()), log.read

    async def read_and_fail(after):
        yield (await anext(read(after)))[:20]
        assert (await rows(views), await views.positions()) == before
        raise InterruptedError

    log.read = read_and_fail
    with pytest.raises(InterruptedError):
        await rebuild(views, log)
    await views.commit([], {})  # It would commit a transaction that had been left open.
    assert (await rows(views), await views.positions()) == before


async def test_rows_and_positions_are_committed_together_or_not_at_all(open_views):
    log = await log_of(HISTORY[:30])
    strict = sizes([FIRST[0].replace("size BIGINT", "size BIGINT NOT NULL")], size=lambda _: None)
    views = await ingested(await open_views(log), log)
    before = await rows(views), await views.positions()
    assert {index: before[1]["jobs", index] for index in range(3)} == state_after(HISTORY[:30]).positions
    await log.append(records(HISTORY[30:]))
    with pytest.raises(StorageError, match=r"(?i)not.null"):  # The last table of the transaction refuses its rows.
        await ingested(await open_views(log, projections=[*installed_projections(), strict]), log)
    assert (await rows(views), await views.positions()) == before
    assert await rows(await ingested(views, log)) == await rebuilt(log)


@pytest.mark.parametrize("believed", [0, 1, 99])
async def test_a_writer_that_is_wrong_about_one_position_writes_nothing(open_views, believed):
    log = await log_of(HISTORY)
    views = await ingested(await open_views(log, projections=[sizes(FIRST)]), log)
    before = await rows(views), await views.positions()
    far = msgspec.structs.replace(before[1]["sizes", 0], ordinal=999)
    moves = {("sizes", 0): (before[1]["sizes", 0].ordinal, far), ("sizes", 1): (believed, far)}
    with pytest.raises(OvertakenError):
        await views.commit([(SIZES, [(9, number, 9) for number in range(100)])], moves)
    await views.commit([(SIZES, before[0]["sizes"])], {})  # It would bring along rows that had been left staged.
    assert (await rows(views), await views.positions()) == before


async def test_a_projection_that_is_added_later_catches_up_alone(open_views):
    log, projections = await log_of(HISTORY), [*installed_projections(), sizes(FIRST)]
    await ingested(await open_views(log), log)
    views = await open_views(log, projections=projections)
    assert await rows(await ingested(views, log)) == await rebuilt(log, projections)


async def test_an_id_that_is_submitted_again_once_forgotten_is_a_job_of_its_own(open_views):
    cluster = Cluster()
    cluster.publish(submit(1), *ran(1))
    log = await log_of(cluster.messages)
    views = await ingested(await open_views(log), log)
    cluster.publish(Event(tombstonesExpired={"horizon_ns": cluster.now_ns + 1}))
    cluster.publish(submit(1))
    await log.append(records(cluster.messages[1:]))
    queries = Queries((await ingested(views, log)).database)
    assert [row.state for row, _ in await listed(views)] == ["succeeded", "queued"]
    assert [job_info(*job) for job in await listed(views)] == (await replay(await whole(log))).jobs
    assert +Counter(await queries.counts(JobFilter())) == {"succeeded": 1, "queued": 1}
    assert (await queries.jobs([job_id(1)]))[job_id(1)][0].state == "queued"
    assert await queries.runs_of([job_id(1)]) == []
    assert len(await queries.runs([run_id(11)])) == 1
    assert await rows(views) == await rebuilt(log)


@pytest.mark.parametrize("is_pruned", [False, True])
async def test_a_submit_that_is_sent_again_once_forgotten_counts_once(open_views, is_pruned):
    cluster = Cluster()
    cluster.publish(submit(1))
    cluster.publish(*ran(1))
    cluster.publish(Event(tombstonesExpired={"horizon_ns": cluster.now_ns + 1}))
    assert cluster.state.find(job_id(1)) is None
    log = await log_of(cluster.messages)
    views = await ingested(await open_views(log), log)
    if is_pruned:
        await prune(views, log)
    before = await rows(views)
    await log.append(records(cluster.messages))
    after = await rows(await ingested(views, log))
    assert after == before
    assert sum((await Queries(views.database).counts(JobFilter())).values()) == (0 if is_pruned else 1)


async def test_a_message_that_ends_forgets_and_submits_one_id_again_leaves_counts_that_agree(open_views):
    cluster = Cluster()
    cluster.publish(submit(1), *ran(1), Event(tombstonesExpired={"horizon_ns": MAX_INT}))
    sequence = EventSequence.FromString(cluster.messages[0].payload)
    sequence.events.append(submit(1))  # With no date, so it is not too old.
    log = await log_of([msgspec.structs.replace(cluster.messages[0], payload=sequence.SerializeToString())])
    views = await ingested(await open_views(log), log)
    assert [job_info(*job) for job in await listed(views)] == (await replay(await whole(log))).jobs
    await check_whole(views)


async def trimmed_log():
    """Job 1 ended before its base, job 2 is live at it, and job 3 comes after."""
    cluster = Cluster()
    cluster.publish(submit(1), *ran(1), submit(2))
    base = Base(cluster.state.positions, snapshot.encode(cluster.state, ""))
    cluster.publish(build.cancelled(job_id(2)), submit(3))
    log = await log_of(cluster.messages)
    await log.trim(base)
    return log


async def test_new_views_of_a_trimmed_log_begin_with_the_jobs_that_were_live(open_views):
    log = await trimmed_log()
    views = await ingested(await open_views(log), log)
    assert [(row.job_id, row.state) for row, _ in await listed(views)] == [
        (job_id(2), "cancelled"),
        (job_id(3), "queued"),
    ]
    assert +Counter(await Queries(views.database).counts(JobFilter())) == {"cancelled": 1, "queued": 1}


async def test_views_that_the_log_was_trimmed_past_say_how_to_mend_them(open_views):
    log, state = await log_of(HISTORY[:30]), state_after(HISTORY)
    views = await ingested(await open_views(log), log)
    await log.append(records(HISTORY[30:]))
    await log.trim(Base(state.positions, snapshot.encode(state, "")))
    with pytest.raises(StorageError, match=r"trimmed past .* `armada views rebuild`"):
        await ingested(views, log)
    await rebuild(views, log)
    assert await rows(await ingested(views, log)) == await rebuilt(log)


async def views_and_another_log(open_views, same_id):
    old, new = await log_of(HISTORY), await log_of(plausible(2)[:20])
    await ingested(await open_views(old), old)
    new.id = old.id if same_id else new.id
    return await open_views(new), new


@on_sqlite
@pytest.mark.parametrize("same_id", [False, True])
async def test_a_files_views_of_another_or_a_longer_log_are_dropped(open_views, capsys, same_id):
    views, log = await views_and_another_log(open_views, same_id)
    assert await rows(await ingested(views, log)) == await rebuilt(log)
    assert "another log" in capsys.readouterr().err


@on_postgres
@pytest.mark.parametrize(("same_id", "cause"), [(False, "views of another log"), (True, "ahead of the log")])
async def test_a_clusters_views_of_another_log_are_kept_until_a_rebuild_is_asked_for(open_views, same_id, cause):
    views, log = await views_and_another_log(open_views, same_id)
    before = await rows(views)
    with pytest.raises(ForeignViewsError, match=cause):
        await ingested(views, log)
    assert await rows(views) == before
    await rebuild(views, log)
    assert await rows(await ingested(views, log)) == await rebuilt(log)
