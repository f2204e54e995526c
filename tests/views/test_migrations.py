import asyncio

import msgspec
import pytest

from armada_py.errors import StorageError
from armada_py.views.projection import installed_projections
from tests.histories import plausible
from tests.views.ingesting import FIRST, ingested, log_of, on_sqlite, rebuilt, rows, sizes

SECOND = (
    "ALTER TABLE sizes ADD COLUMN unit TEXT NOT NULL DEFAULT 'TEXT? 100% BLOB'",
    "CREATE INDEX sizes_by_unit ON sizes (unit)",
)
_POSTGRES_SCHEMA = """
    SELECT table_name || ' ' || ordinal_position, concat_ws(' ', column_name, data_type, is_nullable, column_default,
        collation_name) FROM information_schema.columns WHERE table_schema = current_schema
    UNION ALL SELECT indexname, replace(indexdef, schemaname, '') FROM pg_indexes WHERE schemaname = current_schema"""


async def schema_of(views):
    sql = _POSTGRES_SCHEMA if views.database.adapter.is_shared else "SELECT name, sql FROM sqlite_master"
    return dict(await views.database.query(sql)), dict(await views.database.query("SELECT * FROM schema_versions"))


async def test_a_database_that_was_migrated_a_version_at_a_time_equals_a_fresh_one(open_views):
    log, projections = await log_of([]), [*installed_projections(), sizes(FIRST, SECOND)]
    for version in range(1 + max(len(each.migrations) for each in projections)):
        older = [msgspec.structs.replace(each, migrations=each.migrations[:version]) for each in projections]
        migrated = await open_views(log, projections=older)
    fresh = await open_views(log, "fresh", projections)
    assert await schema_of(migrated) == await schema_of(fresh)
    assert {"jobs_by_state", "sizes_by_unit"} <= (await schema_of(fresh))[0].keys()


async def test_each_table_has_exactly_the_columns_that_its_projection_writes(open_views):
    log = await log_of(plausible(1))
    views = await ingested(await open_views(log), log)
    for name, expected in (await rows(views)).items():
        assert expected
        assert sorted(await views.database.query(f"SELECT * FROM {name}"), key=repr) == expected


async def test_a_migration_keeps_the_rows_and_its_quoted_text(open_views):
    log = await log_of(plausible(1))
    before = await rows(await ingested(await open_views(log, projections=[sizes(FIRST)]), log))
    views = await open_views(log, projections=[sizes(FIRST, SECOND)])
    assert await rows(views) == before
    assert await views.database.query("SELECT DISTINCT unit FROM sizes") == [("TEXT? 100% BLOB",)]


async def test_a_migration_that_fails_changes_nothing(open_views):
    log = await log_of([])
    views = await open_views(log, projections=[sizes(FIRST)])
    before = await schema_of(views)
    with pytest.raises(StorageError, match="syntax"):
        await open_views(log, projections=[sizes(FIRST, (*SECOND, "NOT SQL"))])
    assert await schema_of(views) == before


async def test_many_may_open_a_new_database_at_once(open_views):
    log = await log_of([])
    opened = await asyncio.gather(*(open_views(log) for _ in range(5)))
    assert len({views.id for views in opened}) == 1
    assert (await open_views(log, "other")).id != opened[0].id


@pytest.mark.parametrize("name", ["positions", "the jobs view"])
async def test_a_schema_from_a_newer_release_is_refused(open_views, name):
    log = await log_of([])
    database = (await open_views(log)).database
    await database.write(lambda each: each.change("UPDATE schema_versions SET version = 99 WHERE name = ?", [name]))
    with pytest.raises(StorageError, match=f"{name} has version 99, from a newer release.*upgrade"):
        await open_views(log)


@on_sqlite
async def test_a_damaged_file_is_begun_again(open_views, tmp_path, capsys):
    log = await log_of(plausible(1))
    (tmp_path / "views.db").write_bytes(b"\xff" * 9000)
    assert await rows(await ingested(await open_views(log), log)) == await rebuilt(log)
    assert "views.db is damaged" in capsys.readouterr().err
