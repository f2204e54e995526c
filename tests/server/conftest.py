import os

import pytest

from tests.commands import serving


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    env = os.environ | {"ARMADA_LOG_LEVEL": "debug"}
    with serving(tmp_path_factory.mktemp("server") / "data", "--cpus", 4, umask=0, env=env) as running:
        yield running
