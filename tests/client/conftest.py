import itertools

import pytest

from armada_py import Client, LocalCluster

_numbers = itertools.count()


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    """Two ways to one cluster."""
    data = tmp_path_factory.mktemp("data")
    with LocalCluster(data, cpus=4) as local, Client(data=data) as remote:
        local.create_queue("held", cordoned=True)
        yield {"in process": local, "over gRPC": remote}


@pytest.fixture(params=["in process", "over gRPC"])
def client(request, clients):
    return clients[request.param]


@pytest.fixture
def name():
    """For a queue, job set or client id that no other test uses."""
    return f"name-{next(_numbers)}"
