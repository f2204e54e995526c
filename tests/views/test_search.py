"""What the dashboard asks of the views, against the same worked out in Python from every job."""

import itertools
import random
from collections import Counter

import msgspec
import pytest

from armada_py.events import build
from armada_py.events.build import NS_PER_S
from armada_py.state.failures import error_for
from armada_py.state.states import Cause, JobState
from armada_py.views import search as search_module
from armada_py.views.projection import installed_projections
from armada_py.views.search import GROUPINGS, PERIODS_S, SORTS, Finder, Order, Search, annotations_in
from armada_py.views.timeline import FAILURES, Timeline
from tests.histories import START_NS, Cluster, job_id, plausible, run_id, submit, submits
from tests.views.ingesting import ingested, listed, log_of, on_sqlite, prune, rebuilt, rows
from tests.views.test_cost import history as crowd

TEAMS = ("vision", "speech", "", "100% 'é\" ?")


def varied():
    rng, cluster = random.Random(0), Cluster()
    for number in range(1, 61):
        job, run = job_id(number), run_id(number)
        annotations = rng.choice([{}, *({"team": team} for team in TEAMS), {"teams": "vision"}])
        spec = {"name": f"step-{number % 7}", "priority": rng.randrange(3), "env": {"team": "vision"}}
        where = {"queue": rng.choice(["default", "other"]), "job_set": rng.choice("stu"), "user": rng.choice("ab")}
        end = rng.choice([build.succeeded(job), build.failed(job, error_for(Cause.TIMEOUT, "too slow"))])
        life = [submit(number, annotations=annotations, labels={"team": "speech"}, **spec)]
        life += [build.leased(job, run, "e", rng.choice(["n1", "n2"]), "p", 1), build.run_running(job, run), end]
        for event in life[: rng.choice([1, 2, 3, 4, 4])]:
            cluster.now_ns += rng.choice([0, 100, 2000]) * NS_PER_S
            cluster.publish(event, **where)
    return cluster


CLUSTER = varied()
NOW_NS, MIDDLE_NS = CLUSTER.now_ns + NS_PER_S, (START_NS + CLUSTER.now_ns) // 2
SEARCHES = [
    (Search(), lambda job, _: True),
    (Search(queue="other", job_set="t"), lambda job, _: (job.queue, job.job_set) == ("other", "t")),
    (Search(job_set="s", among=("other",)), lambda job, _: (job.queue, job.job_set) == ("other", "s")),
    (Search(among=("default", *"abcdefghij")), lambda job, _: job.queue == "default"),
    (Search(states=(JobState.FAILED, JobState.QUEUED)), lambda job, _: job.state in ("failed", "queued")),
    (Search(owner="a", node="n2"), lambda job, _: (job.owner, job.node) == ("a", "n2")),
    (Search(since_ns=MIDDLE_NS), lambda job, _: job.submitted_ns >= MIDDLE_NS),
    (Search(until_ns=MIDDLE_NS, cause="timeout"), lambda job, _: job.submitted_ns < MIDDLE_NS and job.cause),
    (Search(ended_since_ns=MIDDLE_NS), lambda job, _: JobState(job.state).ended and job.changed_ns >= MIDDLE_NS),
    *((Search(annotation=("team", team)), lambda _, has, team=team: has.get("team") == team) for team in TEAMS),
    (Search(words=("team=speech",)), lambda _, has: has.get("team") == "speech"),
    (Search(words=("slow", "step-1")), lambda job, _: job.cause and job.job_id in map(job_id, range(1, 61, 7))),
    (Search(words=(job_id(40)[-9:],)), lambda job, _: job.job_id == job_id(40)),
]


def value_of(job, annotations, by):
    has_ended = JobState(job.state).ended
    if by == "time":
        return (job.changed_ns if has_ended else NOW_NS) - job.started_ns if job.started_ns else -1
    others = {"submitted": job.submitted_ns, "ended": job.changed_ns * has_ended}
    others |= {name: (job.submitted_ns // NS_PER_S + 1800) // length for name, length in PERIODS_S.items()}
    return (job._asdict() | others | {"annotation:team": annotations.get("team", "")})[by]


@pytest.fixture
async def views(open_views):
    log = await log_of(CLUSTER.messages)
    return await ingested(await open_views(log), log)


async def everything(views):
    return [(job, annotations_in(shape)) for job, shape in await listed(views)]


async def paged(finder, order):
    found, after = [], None
    while page := await finder.page(order, after, 17):
        found, after = found + [job.job_id for _, (job, _) in page], page[-1][0]
    return found


async def test_each_filter_finds_and_counts_just_its_jobs(views):
    jobs = await everything(views)
    for search, holds in SEARCHES:
        expected, finder = [job for job, has in jobs if holds(job, has)], Finder(views.database, search, NOW_NS)
        assert expected, search
        assert await paged(finder, Order(descending=False)) == [job.job_id for job in expected], search
        counts = Counter(
            {state: n for state, n in (await finder.counts()).items() if state in (search.states or JobState)}
        )
        assert counts == Counter(job.state for job in expected), search
        queued = await finder.ids([JobState.QUEUED], 99)
        assert sorted(queued) == [job.job_id for job in expected if job.state == "queued"], search
    assert await paged(Finder(views.database, Search(among=()), NOW_NS), Order()) == []


async def test_a_name_with_an_index_finds_that_member_of_an_array(open_views):
    cluster = Cluster()
    cluster.publish(*submits(1, name="fit", array=3), *submits(4, name="score", array=3), submit(7, name="own[1]"))
    log = await log_of(cluster.messages)
    views = await ingested(await open_views(log), log)
    for word, numbers in (("fit[1]", [2]), ("own[1]", [7]), ("[1]", [7, 5, 2]), ("fit[3]", [])):
        found = await paged(Finder(views.database, Search(words=(word,)), NOW_NS), Order())
        assert found == [job_id(each) for each in numbers], word


async def test_pages_follow_every_order_with_no_job_twice_or_left_out(views):
    jobs, finder = await everything(views), Finder(views.database, Search(), NOW_NS)
    for by, descending in itertools.product((*SORTS, "annotation:team"), (False, True)):
        expected = sorted(jobs, key=lambda each: (value_of(*each, by), each[0].submitted_ns), reverse=descending)
        assert await paged(finder, Order(by, descending)) == [job.job_id for job, _ in expected], by


async def test_groups_hold_the_jobs_that_match(views):
    jobs = await everything(views)
    for by, (search, holds) in itertools.product((*GROUPINGS, "annotation:team"), SEARCHES[::2]):
        finder = Finder(views.database, search, NOW_NS)
        groups = await finder.groups(by, Order("jobs"), 0, 999, 1800)
        found = Counter({(name, state): count for name, counts in groups for state, count in counts.items()})
        assert found == Counter((value_of(job, has, by), job.state) for job, has in jobs if holds(job, has)), by
        sizes = [sum(counts.values()) for _, counts in groups]
        assert sizes == sorted(sizes, reverse=True)
        by_name = await finder.groups(by, Order("name", descending=False), 1, 2, 1800)
        assert by_name == sorted(groups, key=lambda group: group.name)[1:3]


async def test_what_no_index_serves_looks_at_the_newest_of_each_state_and_says_so(views, monkeypatch):
    monkeypatch.setattr(search_module, "REACH", 10)
    by_state = {state: [job for job, _ in await everything(views) if job.state == state] for state in JobState}
    newest = sorted(job.job_id for jobs in by_state.values() for job in jobs[-10:] if job.owner == "a")
    bounded, whole = (Finder(views.database, Search(owner="a", everywhere=each), NOW_NS) for each in (False, True))
    assert await paged(bounded, Order(descending=False)) == newest
    assert set() != bounded.cut_short == {state for state, jobs in by_state.items() if len(jobs) > 10}
    assert len(await paged(whole, Order())) == sum(job.owner == "a" for job, _ in await everything(views)) > len(newest)
    assert not whole.cut_short


async def test_neighbours_are_looked_for_only_so_far(views):
    jobs = [job for job, has in await everything(views) if (job.queue, job.job_set, job.owner) == ("other", "t", "a")]
    finder = Finder(views.database, Search(queue="other", job_set="t", owner="a"), NOW_NS)
    start = jobs[1].submitted_ns, jobs[1].job_id
    assert [job for job, _ in await finder.next_submitted(*start, 99, 99)] == jobs[1:]
    assert 0 < len(await finder.next_submitted(*start, 1, 99)) < len(jobs[1:])


@pytest.mark.parametrize("width_s", [1, 60, 1440, 21_600])
async def test_the_timeline_has_each_moment_as_it_was(views, width_s):
    jobs = [job for job, _ in await everything(views) if job.queue == "other"]
    ended = [job for job in jobs if JobState(job.state).ended]
    for column in await Timeline(views.database, ["other"]).columns(NOW_NS // NS_PER_S, width_s, 60):
        start_ns, end_ns = column.at_s * NS_PER_S, (column.at_s + width_s) * NS_PER_S
        submitted, gone = sum(job.submitted_ns < end_ns for job in jobs), sum(job.changed_ns < end_ns for job in ended)
        assert column.live == submitted - gone
        assert column.running == sum(job.started_ns < end_ns <= job.changed_ns for job in ended)
        assert Counter(column.ended) == Counter(job.state for job in ended if start_ns <= job.changed_ns < end_ns)


async def test_failures_are_counted_by_cause_with_the_latest_of_each(open_views):
    log = await log_of(plausible(3))
    views = await ingested(await open_views(log), log)
    failed = [job for job, _ in await listed(views) if job.state in FAILURES]
    found = await Timeline(views.database, None).failures(0)
    counts = {(each.cause, queue): count for each in found for queue, count in each.count_by_queue.items()}
    assert counts == Counter((job.cause, job.queue) for job in failed)
    latest = {job.cause: job.job_id for job in sorted(failed, key=lambda job: (job.changed_ns, job.job_id))}
    assert len(latest) > 1
    assert {each.cause: each.latest for each in found} == latest


async def test_the_first_release_s_views_become_what_a_rebuild_gives(open_views):
    log = await log_of(CLUSTER.messages)

    def released(projection):
        tables = tuple(table for table in projection.tables if table.name != "queue_counts")
        return msgspec.structs.replace(
            projection,
            tables=tables,
            migrations=projection.migrations[:1],
            project=lambda batch: [write for write in projection.project(batch) if write[0] in tables],
        )

    await ingested(await open_views(log, projections=[*map(released, installed_projections(["job_sets"]))]), log)
    assert await rows(await ingested(await open_views(log), log)) == await rebuilt(log)


async def test_pruning_thins_the_timeline_and_leaves_its_charts(views):
    timeline, log, now_s = Timeline(views.database, None), await log_of(CLUSTER.messages), NOW_NS // NS_PER_S
    log.id = views._log_id
    charts, size = (
        [await timeline.columns(now_s, width_s, 60) for width_s in (5, 1440)],
        len((await rows(views))["timeline"]),
    )
    assert await prune(views, log, NOW_NS)
    assert len((await rows(views))["timeline"]) < size
    assert [await timeline.columns(now_s, width_s, 60) for width_s in (5, 1440)] == charts


@on_sqlite
async def test_the_overview_and_a_page_take_as_many_steps_among_many_jobs_as_among_few(open_views, monkeypatch):
    monkeypatch.setattr(search_module, "REACH", 20)

    async def steps_among(count):
        log, steps = await log_of(crowd(count)), []
        database = (await ingested(await open_views(log, f"of{count}"), log)).database

        def counting(connection, sql, parameters):
            connection._connection.set_progress_handler(lambda: steps.append(1), 10)
            return connection.query(sql, parameters)

        database.query = lambda sql, parameters=(): database.call(lambda each: counting(each, sql, parameters))
        await Timeline(database, None).columns(START_NS // NS_PER_S, 5, 60)
        for search in (Search(), Search(queue="late"), Search(job_set="u", owner="nobody"), Search(words=("absent",))):
            finder = Finder(database, search, NOW_NS)
            await finder.counts()
            await finder.groups("owner", Order("jobs"), 0, 10)
            for by in ("submitted", "time", "annotation:team"):
                await finder.page(Order(by), None, 10)
        return len(steps)

    assert 0 < await steps_among(3000) < 1.1 * await steps_among(100)
