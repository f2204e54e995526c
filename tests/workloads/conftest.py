import itertools

import pytest

from armada_py import Client, Replay
from tests.commands import armada, serving

_numbers = itertools.count()

SETTINGS = """
scheduler: {prices: {cpu: 3600, memory: 36}, spotNoticeS: 1}
executor: {portCooldownS: 0}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Whatever the tests did on it must pass `replay --verify`, also when it is redacted."""
    folder = tmp_path_factory.mktemp("workloads")
    (folder / "settings.yaml").write_text(SETTINGS)
    with serving(folder / "data", "--cpus", 4, "--memory", "8Gi", "--config", folder / "settings.yaml") as server:
        yield server
    server.armada("log", "export", folder / "whole.log")
    armada("log", "export", "--redact", folder / "redacted.log", "--data", server.data)
    for name in ("whole.log", "redacted.log"):
        verdict = Replay(folder / name).verify()
        assert (verdict.findings, verdict.rounds > 0) == ([], True), name


@pytest.fixture
def client(server):
    with Client(data=server.data) as client:
        yield client
        for service in client.services():
            client.delete_service(service.name)
        if live := [job for job in client.jobs() if not job.state.ended]:
            client.cancel(live, hurry=True)
            client.wait(live)


@pytest.fixture
def name():
    """For a service, a store or a queue that no other test uses."""
    return f"name-{next(_numbers)}"
