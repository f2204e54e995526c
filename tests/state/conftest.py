import pytest

from tests.histories import Cluster, check


class CheckedCluster(Cluster):
    def append(self, partition, payload):
        folded = super().append(partition, payload)
        check(self.state)
        return folded


@pytest.fixture
def cluster():
    return CheckedCluster()
