import contextlib
import uuid
from urllib.parse import urlsplit

import pytest

from armada_py.views.database import adapter_for
from armada_py.views.projection import installed_projections
from armada_py.views.store import Views
from tests.rigs.fixtures import needs


@pytest.fixture(scope="session")
def postgres():
    """One database for all these tests, since a schema is made in a hundredth of the time: a connection and its URL."""
    server, name = needs("postgres"), f"test_{uuid.uuid4().hex[:12]}"
    import psycopg

    with psycopg.connect(server, autocommit=True) as admin:
        # A locale that sorts "a" before "B", as most real databases have.
        admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en'")
        url = urlsplit(server)._replace(path=f"/{name}").geturl()
        with psycopg.connect(url, autocommit=True) as connection:
            yield connection, url
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def db_url(request, tmp_path):
    """Gives the URL of a database that is empty at first. The same `name` gives the same one again."""
    if request.param == "sqlite":
        return lambda name="views": str(tmp_path / f"{name}.db")
    connection, url = request.getfixturevalue("postgres")
    prefix = f"test_{uuid.uuid4().hex[:12]}"

    def db_url(name="views"):
        connection.execute(f"CREATE SCHEMA IF NOT EXISTS {prefix}_{name}")
        return f"{url}?options=-csearch_path%3D{prefix}_{name}"

    return db_url


@pytest.fixture
async def open_views(db_url):
    async with contextlib.AsyncExitStack() as stack:

        async def open_views(log, name="views", projections=None, url=None):
            views = Views.open(adapter_for(url or db_url(name)), log.id, projections or installed_projections())
            return await stack.enter_async_context(views)

        yield open_views
