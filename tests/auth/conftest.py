import json
import os

import pytest

from armada_py.server.auth.passwords import hash_password
from tests.auth.issuer import AUDIENCE, issuing
from tests.auth.rig import door_of
from tests.commands import serving


@pytest.fixture(scope="session")
def password():
    return "grüne: Tür"


@pytest.fixture(scope="session")
def issuer():
    with issuing() as running:
        yield running


@pytest.fixture(scope="session")
def door(tmp_path_factory, issuer, password):
    """One server for all these tests, with every way in. Each test takes queues and names of its own."""
    folder = tmp_path_factory.mktemp("auth")
    auth = {
        "users": {"bea": {"passwordHash": hash_password(password), "groups": ["support"]}},
        "oidc": {"issuer": issuer.url, "audience": AUDIENCE},
        "permissions": {"cancel_any_jobs": ["support"]},
    }
    classes = {"urgent": {"priority": 2000}, "low": {"priority": 10, "preemptible": True}}
    (folder / "c.json").write_text(json.dumps({"auth": auth, "scheduler": {"priorityClasses": classes}}))
    env = {name: value for name, value in os.environ.items() if not name.startswith("ARMADA_")}
    flags = ("--cpus", 2, "--config", folder / "c.json")
    with serving(folder / "data", *flags, env=env | {"ARMADA_LOG_LEVEL": "debug"}) as server, door_of(server) as door:
        yield door
