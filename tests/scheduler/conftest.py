import time

import pytest

from armada_py.events import build
from tests.histories import START_NS
from tests.scheduler.rig import Clock, Rig


@pytest.fixture
def rig(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "time_ns", lambda: START_NS + int(clock.now_s * build.NS_PER_S))
    return Rig(clock)
