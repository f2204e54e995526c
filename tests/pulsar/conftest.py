import pytest

from armada_py.log.opening import open_log
from armada_py.log.pulsar_settings import PulsarSettings
from tests.pulsar.outside import Rest


@pytest.fixture
def rest(pulsar_admin):
    return Rest(pulsar_admin)


@pytest.fixture
async def opening():
    """Opens logs that are closed after the test."""
    logs = []

    async def open_one(url, partitions=None, create=True, **settings):
        logs.append(log := await open_log(url, PulsarSettings(**settings), partitions, create=create))
        return log

    yield open_one
    for log in logs:
        await log.close()


@pytest.fixture
async def log(opening, pulsar_topic, pulsar_admin):
    """With one partition."""
    return await opening(pulsar_topic, 1, admin=pulsar_admin)
