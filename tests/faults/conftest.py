import contextlib

import pytest

from tests.faults import hosts
from tests.faults.evidence import Witness
from tests.faults.load import Load


@pytest.fixture(scope="module")
def network():
    if needed := hosts.obstacle():
        pytest.skip(f"needs {needed}")
    with contextlib.closing(hosts.Network()) as network:
        yield network


@pytest.fixture
def witness(tmp_path):
    witness = Witness(tmp_path / "witness")
    yield witness
    witness.open_gate()


@pytest.fixture
def load(cluster, witness, tmp_path):
    load = Load(cluster, witness, tmp_path)
    yield load
    load.stop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (cluster := item.funcargs.get("cluster")):
        report.sections.append(("the daemons' logs", cluster.transcript()))
    return report
