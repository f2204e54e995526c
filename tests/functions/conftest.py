import pytest

from armada_py import Client, ClusterExecutor, LocalCluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its folder, and a client over gRPC."""
    data = tmp_path_factory.mktemp("data")
    with LocalCluster(data, cpus=4) as local, Client(data=data) as client:
        local.create_queue("held", cordoned=True)
        yield data, client


@pytest.fixture
def pool(cluster):
    with ClusterExecutor(cluster[1]) as pool:
        try:
            yield pool
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
