"""What holds of PostgreSQL alone: wrong addresses, lost connections, and writers that stop halfway."""

import asyncio
import contextlib
import socket
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import psutil
import pytest

from armada_py.errors import AuthenticationError, InvalidInputError, UnavailableError
from armada_py.views import backlog, database, ingester, postgres
from armada_py.views.database import Database, adapter_for
from armada_py.views.outputs import Outputs
from armada_py.views.queries import JobFilter, Queries
from tests.histories import plausible, records
from tests.rigs.fixtures import needs
from tests.rigs.postgres import Postgres
from tests.views.ingesting import ingested, ingesting, log_of, on_postgres, on_sqlite, prune, rebuilt, rows, written
from tests.waiting import eventually

HISTORY = plausible(1)


async def error_from(url):
    with pytest.raises((AuthenticationError, InvalidInputError, UnavailableError)) as caught:
        async with contextlib.aclosing(Database(adapter_for(url))) as opened:
            await opened.query("SELECT 1")
    assert "\n" not in str(caught.value)
    assert "sEcr" not in str(caught.value)
    return caught.value


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:sEcr@sEcr@db.invalid/views",
        "postgresql://ann:sEcr/sEcr@db.invalid/views",
        "postgresql://ann:1234/sEcr@db.invalid/views",
        "postgresql://ann:sEcr%zz@db.invalid/views",
        "postgresql://ann:sEcr\udcff@db.invalid/views",
        "postgresql://ann:sEcr%ff@db.invalid/views",
        "postgresql://ann:sEcr/views",
        "postgresql://ann:sEcr@[::1/views",
        "postgresql://db.invalid/views?pasword=sEcr",
        "postgresql:ann:sEcr@db.invalid/views",
        " postgresql://ann:sEcr@db.invalid/views",
        "mysql://ann:sEcr@db.invalid/views",
        "host=db.invalid password=sEcr",
        "",
    ],
)
def test_a_malformed_url_is_refused_without_its_secret(url):
    with pytest.raises(InvalidInputError, match=r"^db: .*postgresql://USER:PASSWORD@HOST") as caught:
        adapter_for(url)
    assert "sEcr" not in str(caught.value)


def test_without_the_driver_it_says_what_to_install():
    code = "import sys; sys.modules['psycopg'] = None; from armada_py.cli import main; main()"
    command = [sys.executable, "-c", code, "ingester", "--http-port", "0", "--db", "postgresql://db.invalid/views"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode
    assert done.stderr.count("\n") == 1
    assert "Install armada-py[postgres]" in done.stderr


async def test_a_wrong_password_database_or_port_is_named_in_one_line():
    server = urlsplit(needs("postgres"))
    address = server.netloc.rpartition("@")[2]
    error = await error_from(f"postgresql://{server.username}:sEcr@{address}/postgres")
    assert isinstance(error, AuthenticationError)
    assert (
        str(error) == f'PostgreSQL at {address}/postgres: password authentication failed for user "{server.username}"'
    )
    error = await error_from(server._replace(path="/absent").geturl())
    assert isinstance(error, InvalidInputError)
    assert str(error).endswith(': database "absent" does not exist')
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        error = await error_from(f"postgresql://{address}/views?password=sEcr")
    assert isinstance(error, UnavailableError)
    assert str(error) == f"PostgreSQL at {address}/views: Connection refused"


@on_postgres
async def test_a_writer_that_stops_in_mid_transaction_is_cut_off_and_changes_nothing(open_views, monkeypatch):
    monkeypatch.setattr(postgres, "_IDLE_S", 1)
    log = await log_of(HISTORY)
    paused, other = await open_views(log), await open_views(log)
    has_stopped, may_go_on, commit = threading.Event(), threading.Event(), postgres.PostgresConnection.commit

    def pause_once(connection):
        if not has_stopped.is_set():
            has_stopped.set()
            may_go_on.wait(60)
        commit(connection)

    monkeypatch.setattr(postgres.PostgresConnection, "commit", pause_once)
    writing = asyncio.create_task(ingested(paused, log))
    await eventually(has_stopped.is_set)
    monkeypatch.setattr(postgres, "_IDLE_S", 60)
    await ingested(other, log)
    may_go_on.set()
    with pytest.raises(UnavailableError):
        await writing
    assert await rows(await ingested(paused, log)) == await rebuilt(log)


@on_postgres
async def test_a_writer_that_stops_in_mid_copy_holds_no_lock_that_another_needs(open_views):
    log = await log_of(HISTORY)
    paused, other = await open_views(log), await open_views(log)
    has_stopped, may_go_on = threading.Event(), threading.Event()

    class Halting(list):
        def __iter__(self):
            has_stopped.set()
            may_go_on.wait(60)
            return iter(())

    table = paused.projections[0].tables[0]
    writing = asyncio.create_task(paused.commit([(table, Halting([None] * 100))], {}))
    await eventually(has_stopped.is_set)
    await ingester.rebuild(other, log)
    assert not writing.done()
    may_go_on.set()
    await writing


@on_postgres
async def test_a_rebuild_holds_up_other_writers_for_a_bounded_time_but_not_jobs_output(open_views, monkeypatch):
    monkeypatch.setattr(postgres, "_LOCK_WAIT_S", 0.1)
    log = await log_of(HISTORY)
    views, rebuilding = await open_views(log), await open_views(log)
    outputs = Outputs(views.database)
    assert await outputs.put("run", 0, 5, [(1, b"a")]) == 5
    async with rebuilding.database.one_transaction():
        with pytest.raises(UnavailableError, match="another process has kept the views locked"):
            await ingested(views, log)
        assert await outputs.put("run", 5, 9, [(2, b"b")]) == 9


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One of our own, to kill."""
    needs("postgres")
    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@contextlib.contextmanager
def frozen(server):
    leader = psutil.Process(server.pid)
    leader.suspend()
    processes = [leader, *leader.children()]
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.resume()


@contextlib.contextmanager
def killed(server):
    server.kill()
    try:
        yield
    finally:
        server.start()


async def new_database(server, name, options=""):
    async with contextlib.aclosing(Database(adapter_for(server.url))) as admin:
        await admin.call(lambda connection: connection.change(f"CREATE DATABASE {name} {options}"))
    return f"{server.url.removesuffix('postgres')}{name}?connect_timeout=2"


@on_sqlite  # It opens no database of the shared server's.
@pytest.mark.parametrize("outage", [killed, frozen])
async def test_an_outage_gives_callers_a_retryable_error_and_the_ingester_rides_it_out(
    open_views, server, monkeypatch, outage
):
    monkeypatch.setattr(backlog, "MAX_SIZE", 20)
    log = await log_of(HISTORY[:30])
    views = await open_views(log, url=await new_database(server, outage.__name__))
    queries = Queries(views.database)
    async with ingesting(views, log) as (running, follower):
        await asyncio.gather(*(queries.counts(JobFilter()) for _ in range(8)))
        with outage(server), monkeypatch.context() as impatient:
            for module, name in ((database, "_CALL_BOUND_S"), (database, "_WRITE_BOUND_S"), (ingester, "_FOLD_WAIT_S")):
                impatient.setattr(module, name, 0.5)
            for messages in (HISTORY[30:60], HISTORY[60:]):
                async with asyncio.timeout(30):  # A scheduler may share this fold, so it must go on.
                    await follower.reach(await log.append(records(messages)))
            with pytest.raises(UnavailableError, match="PostgreSQL at"):
                await queries.counts(JobFilter())
            await eventually(lambda: running.problem)
        # Not one of the connections from before may cost a caller an error now.
        await asyncio.gather(*(queries.counts(JobFilter()) for _ in range(8)))
        await written(views, log)
        await eventually(lambda: not running.problem)
    assert await rows(views) == await rebuilt(log)


async def test_a_server_that_hangs_keeps_no_process_from_stopping(server):
    opened, began = Database(adapter_for(server.url)), threading.Event()
    await opened.write(lambda connection: None)
    waiting = asyncio.create_task(opened.write(lambda each: began.set() or each.query("SELECT pg_sleep(1)")))
    await eventually(began.is_set)
    with frozen(server):
        waiting.cancel()
        async with asyncio.timeout(30):
            await opened.aclose()


async def test_a_database_that_could_not_hold_every_name_is_refused(server):
    error = await error_from(await new_database(server, "latin", "TEMPLATE template0 ENCODING 'LATIN1'"))
    assert "has the encoding LATIN1" in str(error)


@on_sqlite
async def test_a_user_who_only_owns_the_database_can_ingest_prune_and_rebuild(open_views, server, monkeypatch):
    monkeypatch.setattr(postgres, "_COPY_FROM_ROWS", 2)
    async with contextlib.aclosing(Database(adapter_for(server.url))) as admin:
        await admin.call(lambda connection: connection.change("CREATE USER plain PASSWORD 'p@ss/word'"))
    address = (await new_database(server, "plain", "OWNER plain")).rpartition("@")[2]
    log = await log_of(HISTORY)
    views = await open_views(log, url=f"postgresql://plain:p%40ss%2Fword@{address}")
    assert await prune(views, log)
    await ingester.rebuild(views, log)
    assert await rows(views) == await rebuilt(log)
