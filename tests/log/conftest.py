import pytest

from armada_py.log.memory import MemoryLog
from armada_py.log.opening import open_log
from armada_py.log.pulsar_settings import PulsarSettings


@pytest.fixture(params=["memory", "sqlite", "pulsar"])
async def log(request, tmp_path):
    """An empty log with three partitions, on each adapter."""
    if request.param == "memory":
        log = MemoryLog(3)
    elif request.param == "sqlite":
        log = await open_log(str(tmp_path / "log.db"), PulsarSettings(), 3)
    else:
        admin = PulsarSettings(admin=request.getfixturevalue("pulsar_admin"))
        log = await open_log(request.getfixturevalue("pulsar_topic"), admin, 3)
    yield log
    await log.close()
