import pytest

from armada_py.errors import InvalidInputError
from armada_py.events import EventSequence, build
from armada_py.state.states import JobState
from armada_py.views import queries as queries_module
from armada_py.views.info import run_info
from armada_py.views.queries import JobFilter, Queries
from tests.histories import Cluster, job_id, run_id, submit
from tests.views.ingesting import ingested, listed, log_of


@pytest.fixture
def views_of(open_views):
    async def views_of(cluster):
        log = await log_of(cluster.messages)
        return await ingested(await open_views(log), log)

    return views_of


@pytest.fixture
async def views(views_of, monkeypatch):
    monkeypatch.setattr(queries_module, "PAGE", 2)
    cluster = Cluster()
    cluster.publish(submit(1), submit(2, external_job_uri="uri"), submit(3), build.cancelled(job_id(3)))
    cluster.publish(submit(4), build.leased(job_id(4), run_id(4), "e", "n", "p", 1), job_set="t")
    cluster.publish(submit(5), submit(6), build.duplicate(job_id(6), job_id(5)), queue="other")
    return await views_of(cluster)


@pytest.mark.parametrize(
    ("where", "numbers"),
    [
        ({}, [1, 2, 3, 4, 5]),
        ({"queue": "default"}, [1, 2, 3, 4]),
        ({"job_set": "s"}, [1, 2, 3, 5]),
        ({"queue": "other", "job_set": "s"}, [5]),
        ({"states": (JobState.LEASED, JobState.CANCELLED)}, [3, 4]),
        ({"states": (JobState.CANCELLED, JobState.QUEUED, JobState.QUEUED)}, [1, 2, 3, 5]),
        ({"queue": "default", "states": (JobState.LEASED, JobState.QUEUED)}, [1, 2, 4]),
        ({"job_set": "s", "states": (JobState.QUEUED,)}, [1, 2, 5]),
        ({"among": ("other", "absent")}, [5]),
        ({"among": ("default", *"abcdefgh"), "job_set": "s"}, [1, 2, 3]),
        ({"among": ()}, []),
        ({"queue": ""}, []),
        ({"job_set": "absent"}, []),
    ],
)
async def test_listings_and_counts_filter_alike_and_a_limit_keeps_the_newest(views, where, numbers):
    for limit in (None, 0, 1, 3, 99, 1 << 70):
        expected = numbers if limit is None else numbers[max(len(numbers) - limit, 0) :]
        assert [row.job_id for row, _ in await listed(views, limit, **where)] == list(map(job_id, expected))
    assert sum((await Queries(views.database).counts(JobFilter(**where))).values()) == len(numbers)


@pytest.mark.parametrize("queues", [queries_module._MOST_QUEUES_MERGED, queries_module._MOST_QUEUES_MERGED + 2])
async def test_a_job_sets_name_is_found_in_any_number_of_queues(views_of, queues):
    cluster = Cluster()
    for number in range(queues):
        cluster.publish(submit(number), queue=f"q{number}")
        cluster.publish(submit(100 + number), queue=f"q{number}", job_set="t")
    views = await views_of(cluster)
    assert [row.job_id for row, _ in await listed(views, job_set="s")] == list(map(job_id, range(queues)))
    assert [row.job_id for row, _ in await listed(views, 1, job_set="s")] == [job_id(queues - 1)]


async def test_jobs_and_runs_are_found_by_their_keys(views):
    queries = Queries(views.database)
    found = await queries.jobs([job_id(number) for number in (9, 1, 6)])
    assert {key: row.duplicate_of for key, (row, _) in found.items()} == {job_id(1): "", job_id(6): job_id(5)}
    [run] = await queries.runs_of([job_id(4), job_id(1), job_id(4)])
    assert await queries.runs([run_id(4), run_id(9)]) == [run]
    assert (run_info(run).state, run.attempt, run.executor, run.node) == ("leased", 1, "e", "n")
    assert [row.job_id for row in await queries.jobs_by_external_uri("default", "s", "uri")] == [job_id(2)]


async def test_sets_and_queues_are_summed(views):
    job_set = await Queries(views.database).job_set("default", "s")
    assert (job_set.total, job_set.live, job_set.succeeded) == (3, 2, False)
    assert await Queries(views.database).load_by_queue() == {"default": (2, 1), "other": (1, 0)}


@pytest.mark.parametrize(("refused", "accepted"), ["st", "ts"])
async def test_of_two_jobs_with_one_id_the_accepted_one_is_found(views_of, refused, accepted):
    cluster = Cluster()
    cluster.publish(submit(1), job_set=accepted)
    cluster.publish(submit(1), build.rejected(job_id(1), "taken"), job_set=refused)
    assert (await Queries((await views_of(cluster)).database).jobs([job_id(1)]))[job_id(1)][0].job_set == accepted


async def test_a_sets_stream_holds_only_the_events_that_counted(views_of):
    cluster = Cluster()
    for events in ([submit(1)], [submit(1)], [submit(1), submit(2)]):
        cluster.publish(*events)
    cluster.publish(submit(3), job_set="v")
    queries = Queries((await views_of(cluster)).database)
    stream = await queries.sequences("default", "s", 1, 0)
    submitted = [(n, event.submitJob.job_id) for n, data in stream for event in EventSequence.FromString(data).events]
    assert submitted == [(0, job_id(1)), (2, job_id(2))]
    assert await queries.sequences("default", "s", 1, 1) == stream[1:]


async def test_jobs_of_one_moment_are_listed_in_the_order_of_their_bytes_in_any_locale(views_of):
    cluster, ids = Cluster(), ["B", "Z", "_", "a", "é"]
    cluster.publish(*(build.submit(each, submit(0).submitJob) for each in reversed(ids)))
    assert [row.job_id for row, _ in await listed(await views_of(cluster))] == ids


async def test_what_no_column_could_hold_is_refused_by_name(views):
    with pytest.raises(InvalidInputError, match="UTF-8"):
        await listed(views, queue="\udcff")
    with pytest.raises(InvalidInputError, match="negative"):
        await listed(views, -1)
