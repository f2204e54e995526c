"""Several ingesters on one log, each with a fold and connections of its own."""

import asyncio
import contextlib
import random

import pytest

from armada_py.views import backlog, crew, ingester
from armada_py.views.projection import installed_projections
from tests.histories import in_random_batches, plausible, records
from tests.views.ingesting import ingesting, log_of, rebuilt, rows, written
from tests.waiting import eventually

HISTORY = plausible(4)


@pytest.fixture(autouse=True)
def _quick_beats(monkeypatch):
    monkeypatch.setattr(crew, "_BEAT_S", 0.05)
    monkeypatch.setattr(ingester, "_LINGER_S", 0.02)


def shares(members):
    return sorted(list(member.crew.share) for member, _ in members)


async def trickle(log, messages, views):
    for batch in in_random_batches(messages, random.Random(1)):
        await log.append(records(batch))
        await written(views, log)


async def test_they_split_the_partitions_and_take_over_from_one_that_leaves(open_views):
    log = await log_of([])
    views = await open_views(log)
    async with ingesting(await open_views(log), log) as first:
        async with ingesting(await open_views(log), log) as second:
            await eventually(lambda: shares([first, second]) == [[0, 2], [1]])
            await trickle(log, HISTORY[:40], views)
        await eventually(lambda: shares([first]) == [[0, 1, 2]])
        await trickle(log, HISTORY[40:], views)
    assert await rows(views) == await rebuilt(log)


@pytest.mark.parametrize("max_backlog", [5, 20_000])
async def test_those_that_cannot_hear_each_other_race_and_count_nothing_twice(open_views, monkeypatch, max_backlog):
    monkeypatch.setattr(backlog, "MAX_SIZE", max_backlog)
    log = await log_of([])
    log.broadcast = lambda _: None
    views = await open_views(log)
    async with contextlib.AsyncExitStack() as stack:
        members = [await stack.enter_async_context(ingesting(await open_views(log), log)) for _ in range(3)]
        for message in HISTORY:
            await log.append(records([message]))
            await asyncio.sleep(0.003)  # Not a wait for anything: it spreads the messages over many writes.
        await written(views, log)
        assert shares(members) == [[0, 1, 2]] * 3
    assert await rows(views) == await rebuilt(log)


async def test_the_partitions_of_one_that_beats_but_is_stuck_are_written_all_the_same(open_views, monkeypatch):
    monkeypatch.setattr(ingester, "_PATIENCE_S", 0.2)
    log = await log_of([])
    views = await open_views(log)
    async with ingesting(views, log) as sound, ingesting(await open_views(log), log) as stuck:
        stuck[0]._write = asyncio.Event().wait
        await eventually(lambda: shares([sound, stuck]) == [[0, 2], [1]])
        await log.append(records(HISTORY))
        await written(views, log)
    assert await rows(views) == await rebuilt(log)


async def test_those_of_other_databases_or_other_projections_do_not_count_on_each_other(open_views):
    log = await log_of([])
    halves = [installed_projections()[first::2] for first in (0, 1)]
    everyone = [await open_views(log, name, half) for name in ("here", "there") for half in halves]
    for views in everyone:
        views.database.adapter.name = "the same address, as on two hosts"
    async with contextlib.AsyncExitStack() as stack:
        members = [await stack.enter_async_context(ingesting(views, log)) for views in [*everyone, everyone[0]]]
        await eventually(lambda: shares(members) == [[0, 1, 2]] * 3 + [[0, 2], [1]])
        await log.append(records(HISTORY))
        for name in ("here", "there"):
            await written(views := await open_views(log, name), log)
            assert await rows(views) == await rebuilt(log)
