"""A pytest plugin: fresh topics and databases on the services that `python -m tests.rigs` started."""

import os
import uuid
from urllib.parse import urlsplit

import pytest

_VARIABLES = {
    "pulsar": "PULSAR_URL",
    "postgres": "POSTGRES_URL",
    "kubernetes": "KUBERNETES_URL",
    "airflow": "AIRFLOW_PYTHON",
}


def needs(name):
    """The service's URL or path. Without one the test skips, which CI counts as a failure."""
    if url := os.environ.get(_VARIABLES[name]):
        return url
    pytest.skip(f"needs {name}: run under `python -m tests.rigs {name} -- pytest`")


@pytest.fixture
def pulsar_topic():
    """The URL of a topic that does not exist yet."""
    return f"{needs('pulsar')}/events-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def pulsar_admin():
    needs("pulsar")
    return os.environ["PULSAR_ADMIN_URL"]


@pytest.fixture
def postgres_url():
    """The URL of an empty database."""
    server = needs("postgres")
    import psycopg

    name = f"test_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    yield urlsplit(server)._replace(path=f"/{name}").geturl()
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
