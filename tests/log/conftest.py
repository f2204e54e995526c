import pytest

from armada_py.log.memory import MemoryLog
from armada_py.log.sqlite import SqliteLog


@pytest.fixture(params=["memory", "sqlite"])
async def log(request, tmp_path):
    """An empty log with three partitions, on each adapter."""
    log = MemoryLog(3) if request.param == "memory" else SqliteLog(tmp_path / "log.db", 3)
    yield log
    await log.close()
