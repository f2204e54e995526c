"""What can be checked of docker/ without an engine: Compose reads the file, and its roles run as plain processes."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from urllib.parse import urlsplit

import pytest

from tests.commands import ROOT, armada
from tests.waiting import until

DOCKERFILE = (ROOT / "docker/Dockerfile").read_text()
SECRETS = {"ARMADA_TOKEN": "a-token-of-some-length", "POSTGRES_PASSWORD": "p@ss/word"}


def instructions(name):
    return re.findall(rf"^{name} (.*)$", DOCKERFILE, re.MULTILINE)


@pytest.fixture(scope="module")
def compose_config():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            break
    else:
        pytest.skip("needs Docker Compose 2 or later, but no engine")

    def config(secrets):
        words = ["--file", ROOT / "docker/compose.yaml", "--env-file", os.devnull, "config", "--format", "json"]
        env = {name: value for name, value in os.environ.items() if name not in SECRETS} | secrets
        return subprocess.run([*command, *words], env=env, capture_output=True, text=True)

    return config


@pytest.fixture(scope="module")
def services(compose_config):
    done = compose_config(SECRETS)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(compose_config, missing):
    done = compose_config({name: value for name, value in SECRETS.items() if name != missing})
    assert done.returncode
    assert missing in done.stderr


def test_only_the_server_is_published_and_jobs_cannot_reach_the_stores(services):
    published = [(name, port["host_ip"]) for name, each in services.items() for port in each.get("ports", ())]
    assert published == [("server", "127.0.0.1")]
    neighbours = {name for name, each in services.items() if each["networks"].keys() & services["executor"]["networks"]}
    assert neighbours == {"executor", "server"}
    assert SECRETS["POSTGRES_PASSWORD"] not in json.dumps(services["executor"])


def test_the_image_is_given_all_that_a_wheel_is_built_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    copied = {path for line in instructions("COPY") if "--from" not in line for path in line.split()[:-1]}
    assert copied >= {*packages, project["project"]["readme"], *project["project"]["license-files"]}
    assert copied == set(re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert all((ROOT / path).exists() for path in copied)


def test_the_roles_commands_make_a_cluster(services, pulsar_topic, pulsar_admin, postgres_url, start, tmp_path):
    """Only addresses, the password and /data are changed: to the rigs', to loopback and to free ports."""
    database = urlsplit(postgres_url)
    here = {
        "pulsar://pulsar:6650/events": pulsar_topic,
        "http://pulsar:8080": pulsar_admin,
        "postgresql://armada@postgres:5432/armada": postgres_url.replace(f":{database.password}@", "@"),
        SECRETS["POSTGRES_PASSWORD"]: database.password,
        "0.0.0.0": "127.0.0.1",
        "50051": "0",
    }
    roles = {name: each for name, each in services.items() if "build" in each}
    assert roles.keys() == {"server", "scheduler", "ingester", "executor"}
    assert json.loads(*instructions("ENTRYPOINT")) == ["armada"]

    def replicas(name):
        words = [here.get(word, word) for word in roles[name]["command"]]
        env = {key: here.get(value, value) for key, value in roles[name]["environment"].items()}
        count = roles[name].get("deploy", {}).get("replicas", 1)
        return [start(*words, env=env | {"ARMADA_DATA": str(tmp_path / f"{name}-{n}")}) for n in range(count)]

    def is_healthy(port):
        _python, *words = json.loads(instructions("HEALTHCHECK")[0].partition(" CMD ")[2])
        env = {"ARMADA_HTTP_PORT": str(port)}
        return subprocess.run([sys.executable, *words], env=env, capture_output=True).returncode == 0

    server, *others = [each.ready() for each in replicas("server") + replicas("scheduler") + replicas("ingester")]
    here["server:50051"] = server.url
    others += [each.ready() for each in replicas("executor")]
    ports = [urlsplit(each.http_url).port for each in (server, *others)]
    until(lambda: all(map(is_healthy, ports)))
    client = os.environ | {"ARMADA_URL": server.url, "ARMADA_TOKEN": SECRETS["ARMADA_TOKEN"]}
    seen_by_a_job = armada("run", "--", "env", env=client).stdout
    assert "ARMADA_JOB_ID=" in seen_by_a_job
    assert SECRETS["ARMADA_TOKEN"] not in seen_by_a_job
    assert others[-1].stop() == 0
    assert not is_healthy(ports[-1])


def test_the_images_own_command_starts(start, tmp_path):
    words = [{"0.0.0.0": "127.0.0.1", "50051": "0"}.get(word, word) for word in json.loads(*instructions("CMD"))]
    assert "ARMADA_DATA=/data" in shlex.split(*instructions("ENV"))
    start(*words, env={"ARMADA_DATA": str(tmp_path)}).ready().until_ready_over_http()
