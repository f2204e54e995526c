"""The manifests, and the page's examples. There is no image to run, so the manifests' commands run as processes."""

import os
import re
import signal
import subprocess
from urllib.parse import urlsplit

import pytest
import yaml

from armada_py.cli.settings import settings_from
from armada_py.spec.fields import camel_case
from armada_py.spec.kubernetes import KubernetesSettings
from tests.cli.daemons import Daemon
from tests.commands import ARMADA, ROOT, armada
from tests.docs import blocks, run_page
from tests.executor.kubernetes.rig import IMAGE

PAGE = "docs/kubernetes.md"
IN_A_POD = """mount -t tmpfs tmpfs /run && mkdir -p /run/secrets/kubernetes.io &&
ln -s "$0" /run/secrets/kubernetes.io/serviceaccount && exec "$@" """


@pytest.fixture(scope="module")
def objects(admin):
    return list(yaml.safe_load_all(admin.kubectl("kustomize", ROOT / "manifests").stdout))


def test_the_examples_run_under_the_manifests_account(admin, tmp_path, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(admin.kubeconfig_with(tmp_path / "kubeconfig", admin.token())))
    monkeypatch.setenv("ARMADA_PORT", "0")
    monkeypatch.setenv("ARMADA_HTTP_PORT", "0")
    assert "Traceback" not in run_page(PAGE, tmp_path)


def test_the_page_has_every_setting(tmp_path):
    keys = re.findall(r"^\| `kubernetes\.(\w+)`", (ROOT / PAGE).read_text(), re.MULTILINE)
    assert keys == list(map(camel_case, KubernetesSettings.__struct_fields__))
    (tmp_path / "armada.yaml").write_text(*blocks(PAGE, "yaml"))
    assert settings_from(str(tmp_path / "armada.yaml"), {}).kubernetes.namespaces["*"] == ["default"]


def test_the_api_server_takes_the_manifests_and_their_pods(admin, objects):
    admin.kubectl("apply", "--server-side", "--dry-run=server", "--validate=strict", "-k", ROOT / "manifests")
    templates = [each["spec"]["template"] for each in objects if each["kind"] == "Deployment"]
    assert len(templates) == 4
    for template in templates:  # Only a pod is held to its namespace's security level.
        assert admin.ask("POST", "namespaces/armada/pods?dryRun=All", template | {"metadata": {"name": "any"}})


@pytest.mark.parametrize("act", ["get secrets", "create pods --subresource exec", "patch nodes", "list configmaps"])
def test_the_account_may_do_no_more_than_it_needs(admin, act, tmp_path):
    kubeconfig = admin.kubeconfig_with(tmp_path / "kubeconfig", admin.token())
    command = ["kubectl", "--kubeconfig", kubeconfig, "--cache-dir", tmp_path, "auth", "can-i", *act.split()]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "no\n"


def test_the_manifests_commands_make_a_cluster(admin, objects, tmp_path):
    [settings] = (each["data"]["armada.yaml"] for each in objects if each["kind"] == "ConfigMap")
    (tmp_path / "armada.yaml").write_text(settings)
    here = {"/etc/armada/armada.yaml": tmp_path / "armada.yaml", "50051": 0}
    commands = {
        container["name"]: [here.get(word, re.sub("^/data", str(tmp_path), word)) for word in container["args"]]
        for each in objects
        if each["kind"] == "Deployment"
        for container in each["spec"]["template"]["spec"]["containers"]
    }
    (account := tmp_path / "account").mkdir()
    (account / "token").write_text(admin.token())
    (account / "ca.crt").write_text(admin.authority)
    loopback, token = {"ARMADA_HOST": "127.0.0.1", "ARMADA_HTTP_PORT": "0"}, "a-token-of-some-length"
    stores = loopback | {"ARMADA_LOG": str(tmp_path / "log.db"), "ARMADA_DB": str(tmp_path / "views.db")}
    server = Daemon(*commands["server"], env=stores | {"ARMADA_SERVER_TOKEN": token}).ready()
    daemons = [server, *(Daemon(*commands[role], env=stores) for role in ("scheduler", "ingester"))]
    env = os.environ | loopback | {"ARMADA_URL": server.url, "ARMADA_TOKEN": token, "HOME": str(tmp_path)}
    del env["KUBECONFIG"]
    address = urlsplit(admin.url)
    env |= {"KUBERNETES_SERVICE_HOST": address.hostname, "KUBERNETES_SERVICE_PORT": str(address.port)}
    command = ["unshare", "--mount", "sh", "-c", IN_A_POD, account, ARMADA, *commands["executor"]]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as executor:
        try:
            assert executor.stdout.readline().startswith("ready as kubernetes-")
            assert armada("run", "--image", IMAGE, "--cpu", 0, "--", "echo", "in", env=env).stdout == "in\n"
        finally:
            executor.send_signal(signal.SIGTERM)
            executor.wait()
            for daemon in daemons:
                daemon.stop()
