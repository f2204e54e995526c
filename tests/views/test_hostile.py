"""Whatever a producer or a projection comes up with is stored, and comes back as text."""

import random

import pytest

from armada_py.errors import StorageError
from armada_py.events import EventSequence, build, pb
from armada_py.state import fold
from armada_py.state.failures import error_for
from armada_py.state.model import MAX_INT
from armada_py.state.states import Cause
from armada_py.views.info import job_info, run_info
from armada_py.views.projection import Projection, Table
from armada_py.views.queries import Queries
from tests.histories import Cluster, job_id, plausible, run_id, submit
from tests.views.ingesting import FIRST, ingested, listed, log_of, on_postgres, on_sqlite, rebuilt, rows, sizes

HOSTILE = ["'; DROP TABLE jobs; --", '" OR ""="', "%", "_", "?", ":name", "%s", "%(a)s", "$1", "$$", "é😀", "NULL"]
HOSTILE += ["a\0b", "\\", "\\'", "\\N", "\n\\.\n", "a\tb\r\n", "\\u0000", "\\x00", " ", "\ufeff", "\uffff"]

# A few rows go into PostgreSQL in a statement, and many by COPY.
in_each_way = pytest.mark.parametrize("copies", [1, 60])


def stored(text):
    return text.replace("\0", "\x1a")


@in_each_way
async def test_hostile_text_is_stored_whole_and_matches_only_itself(open_views, copies):
    cluster = Cluster()
    for text in HOSTILE:
        for number in range(copies // 20 + 1):
            job, error = f"{text}{number}", error_for(Cause.ERROR, text)
            events = [build.submit(job, submit(0, external_job_uri="x").submitJob)]
            events[0].submitJob.external_job_uri = text
            events += [build.leased(job, job, text, text, text, 1), build.failed(job, error)]
            cluster.publish(*events, queue=text, job_set=text, user=text)
    log = await log_of(cluster.messages)
    views = await ingested(await open_views(log), log)
    queries = Queries(views.database)
    for text in HOSTILE:
        for where in ({"queue": text}, {"job_set": text}):
            found = [(row.owner, row.message, row.node) for row, _ in await listed(views, **where)]
            assert found == [(stored(text),) * 3] * (copies // 20 + 1)
        assert (await queries.job_set(text, text)).total == len(found)
        assert len(await queries.jobs_by_external_uri(text, text, text)) == len(found)
        assert [run.executor for run in await queries.runs([f"{text}0"])] == [stored(text)]
    assert await queries.jobs(HOSTILE) == {}
    assert await rows(views) == await rebuilt(log)


@in_each_way
async def test_the_longest_names_that_the_fold_takes_fit_the_indexes_and_longer_ones_are_passed_over(
    open_views, copies
):
    rng, cluster = random.Random(0), Cluster()

    def noise(length, low, high):
        """It does not compress, as PostgreSQL would try."""
        return "".join(chr(rng.randrange(low, high)) for _ in range(length))

    for _ in range(copies):
        for size in (fold._MAX_NAMES_BYTES, fold._MAX_NAMES_BYTES + 1):
            for names in ({"queue": noise(size, 0, 128), "job_set": ""}, {"queue": "", "job_set": noise(size, 0, 128)}):
                job, long = noise(fold._MAX_ID_LENGTH, 0x10000, 0x110000), noise(3000, 0, 128)
                events = [build.submit(job, pb.SubmitJob(external_job_uri=long, deduplication_id=long))]
                events += [build.leased(job, job, long, long, long, 1), build.cancelled(job, long, long)]
                cluster.publish(*events, user=long, **names)
    log = await log_of(cluster.messages)
    assert len(await listed(await ingested(await open_views(log), log))) == 2 * copies


@in_each_way
async def test_the_largest_numbers_and_times_are_stored(open_views, copies):
    most, cluster = (1 << 64) - 1, Cluster()
    result = pb.RunResult(exit_code=-(1 << 31), signal=(1 << 32) - 1, peak_memory_bytes=most, cpu_ms=most)
    for seconds in (MAX_INT // build.NS_PER_S, MAX_INT, -MAX_INT):
        sequence = EventSequence(queue="default", job_set_name="s")
        for number in range(copies):
            job = f"{seconds}-{job_id(number)}"
            sequence.events.append(build.submit(job, pb.SubmitJob(priority=(1 << 32) - 1, array_index=(1 << 32) - 1)))
            sequence.events.append(build.leased(job, run_id(number), "e", "n", "p", 1))
            sequence.events.append(build.run_succeeded(job, run_id(number), result))
        for event in sequence.events:
            event.created.seconds = seconds
        cluster.append(0, sequence.SerializeToString())
    log = await log_of(cluster.messages)
    views = await ingested(await open_views(log), log)
    jobs = [job_info(*job) for job in await listed(views)]
    assert {job.submitted and job.submitted.year for job in jobs} == {None, 2262}
    assert {(job.priority, job.exit_code, job.peak_memory_bytes) for job in jobs} == {(2**32 - 1, -(2**31), MAX_INT)}
    runs = await Queries(views.database).runs_of([job.job_id for job in jobs])
    assert [run_info(run).signal for run in runs] == [2**32 - 1] * 3 * copies


async def test_a_message_with_a_lone_surrogate_does_not_decode_and_is_passed_over(open_views):
    cluster = Cluster()
    cluster.publish(submit(1), user="XXX")
    cluster.publish(submit(2))
    first, second = cluster.messages
    spoilt = type(first)(first.partition, 0, first.payload.replace(b"XXX", b"\xed\xa0\x80"))
    log = await log_of([spoilt, second])
    assert [row.job_id for row, _ in await listed(await ingested(await open_views(log), log))] == [job_id(2)]


@in_each_way
@pytest.mark.parametrize(("merge", "expected"), [("replace", 3), ("keep", 1), ("add", 12)])
async def test_a_projections_own_rows_are_cleaned_and_merged_as_its_table_says(open_views, copies, merge, expected):
    table = Table("words", ("word", "number"), key=("word",), merge=merge)
    create = "CREATE TABLE words (word TEXT PRIMARY KEY, number DOUBLE PRECISION)"

    def project(_batch):
        for number in (1, 2.0, 3):
            yield table, [(f"\ud800\0{index}", number) for index in range(copies)]

    log = await log_of([])
    views = await open_views(log, projections=[Projection("words", (table,), ((create,),), project)])
    for message in plausible(1)[:2]:
        await log.append([message])
        await ingested(views, log)
    assert set((await rows(views))["words"]) == {(f"?\x1a{index}", expected) for index in range(copies)}


@pytest.mark.parametrize(
    ("size", "cause"),
    [
        (lambda _: 1 / 0, "the sizes projection failed: ZeroDivisionError"),
        (lambda _: object(), "the sizes projection failed: TypeError"),
        (lambda _: 1 << 63, "too large|out of range"),
    ],
)
async def test_a_projection_that_is_wrong_gives_an_error_and_writes_nothing(open_views, size, cause):
    log = await log_of(plausible(1))
    views = await open_views(log, projections=[sizes(FIRST, size=size)])
    with pytest.raises(StorageError, match=cause):
        await ingested(views, log)
    assert (await rows(views), await views.positions()) == ({"sizes": []}, {})


async def stored_by_a_projection(open_views, kind, rows_of_values, is_declared=True):
    table = Table("things", ("number", "thing"), key=("number",))
    create = f"CREATE TABLE things (number INTEGER PRIMARY KEY, thing {kind})"
    projection = Projection("things", (table,) * is_declared, ((create,),), lambda _: [(table, rows_of_values)])
    log = await log_of(plausible(1)[:1])
    views = await ingested(await open_views(log, projections=[projection]), log)
    return await views.database.query("SELECT CAST(thing AS TEXT) FROM things ORDER BY number")


@in_each_way
@pytest.mark.parametrize(("kind", "value"), [("TEXT", 7), ("DATE", "2030-01-02"), ("NUMERIC", 2.5), ("SMALLINT", -7)])
async def test_a_value_is_converted_to_its_columns_type(open_views, copies, kind, value):
    found = await stored_by_a_projection(open_views, kind, [(number, value) for number in range(copies)])
    assert found == [(str(value),)] * copies


@on_postgres
@in_each_way
@pytest.mark.parametrize("kind", ["SMALLINT", "INTEGER", "BIGINT"])
async def test_a_number_too_large_for_its_column_is_refused_and_not_wrapped(open_views, copies, kind):
    too_large = 1 << {"SMALLINT": 15, "INTEGER": 31, "BIGINT": 63}[kind]
    with pytest.raises(StorageError, match="out of range"):
        await stored_by_a_projection(open_views, kind, [(number, too_large) for number in range(copies)])


@on_sqlite
async def test_rows_of_the_wrong_width_or_for_a_table_that_is_not_declared_are_refused(open_views):
    with pytest.raises(StorageError, match="things has 2 columns, and a row has 1 values"):
        await stored_by_a_projection(open_views, "TEXT", [(1,), (2, "b", "c")])
    with pytest.raises(StorageError, match="things is not among its tables"):
        await stored_by_a_projection(open_views, "TEXT", [(1, "a")], is_declared=False)
