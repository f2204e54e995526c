"""An administrator of the rig's cluster, and a server with a Kubernetes executor under the manifests' account."""

import base64
import contextlib
import json
import os
import signal
import ssl
import subprocess
import urllib.error
import urllib.request
import uuid
from pathlib import Path

from armada_py import Client, JobSpec
from tests.cli.daemons import Daemon
from tests.commands import ROOT, serving
from tests.rigs.kubernetes import IMAGE, NODE
from tests.waiting import until

PATIENCE_S = 120
FOREVER = "trap 'exit 0' TERM; echo started; sleep 3600 & wait"
"""It exits 0 when it is deleted, so its pod then says that it has succeeded."""
AWAIT_WORD = "until [ -e /tmp/go ]; do sleep 0.2; done"
"""It ends on `Site.tell`."""


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


def container(script, name="main", **fields):
    """With no CPU to its name it is never throttled, and tests that share the node do not fill it."""
    resources = {"limits": {"cpu": 0} | fields.pop("limits", {})}
    return {"name": name, "image": IMAGE, "command": ["sh", "-c", script], "resources": resources} | fields


def pod_name(job):
    return f"armada-{job.job_id}-0"


class Admin:
    def __init__(self, kubeconfig):
        self.kubeconfig = Path(kubeconfig)
        self._config = json.loads(self.kubeconfig.read_text())
        cluster = self._config["clusters"][0]["cluster"]
        self.url, self.authority = cluster["server"], base64.b64decode(cluster["certificate-authority-data"]).decode()
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cadata=self.authority))
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        self.kubectl("apply", "--server-side", "--filename", ROOT / "manifests/rbac.yaml")

    def kubectl(self, *words, **options):
        command = ["kubectl", "--kubeconfig", self.kubeconfig, "--cache-dir", self.kubeconfig.parent / "cache", *words]
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done

    def ask(self, method, path, body=None):
        """None if there is no such object."""
        headers = {
            "Authorization": f"Bearer {self._config['users'][0]['user']['token']}",
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
        }
        url = self.url + (path if path.startswith("/") else f"/api/v1/{path}")
        request = urllib.request.Request(url, body and json.dumps(body).encode(), headers, method=method)
        try:
            with self._opener.open(request, timeout=60) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            with error:
                if error.code != 404:
                    raise AssertionError(error.read()) from None
        return None

    def get(self, path):
        return self.ask("GET", path)

    def namespace(self, **labels):
        name = unique("test")
        self.ask("POST", "namespaces", {"metadata": {"name": name, "labels": labels}})
        return name

    def token(self, account="armada-executor"):
        request = {"spec": {"expirationSeconds": 7200}}
        return self.ask("POST", f"namespaces/armada/serviceaccounts/{account}/token", request)["status"]["token"]

    def kubeconfig_with(self, path, token):
        path.write_text(json.dumps(self._config | {"users": [{"name": "rig", "user": {"token": token}}]}))
        return path

    def add_resource(self, count):
        """A new kind, on the node that has a kubelet."""
        name = f"example.com/{unique('slot')}"
        self.ask("PATCH", f"nodes/{NODE}/status", {"status": {"capacity": {name: count}, "allocatable": {name: count}}})
        return name

    def add_node(self, name, allocatable, labels=None, spec=None):
        """It has no kubelet, so its pods stay pending."""
        amounts = {"pods": "110"} | allocatable
        status = {"capacity": amounts, "allocatable": amounts, "conditions": [{"type": "Ready", "status": "True"}]}
        self.ask("POST", "nodes", {"metadata": {"name": name, "labels": labels}, "spec": spec, "status": status})


class Site:
    def __init__(self, admin, server, client, folder, flags):
        self.admin, self.server, self.client, self.folder = admin, server, client, folder
        self.name, self.namespace = unique("executor"), admin.namespace()
        self.executor = None
        self._flags = flags
        token = server.json("create", "token", self.name, "--executor", self.name)["token"]
        kubeconfig = admin.kubeconfig_with(folder / "kubeconfig", admin.token())
        self.env = {"KUBECONFIG": str(kubeconfig), "ARMADA_TOKEN": token}

    def start_executor(self):
        """Each time on an empty folder, as in a new pod."""
        where = "--url", self.server.url, "--data", self.folder / unique("data"), "--name", self.name
        self.executor = Daemon("executor", "--kubernetes", *where, *self._flags, env=self.env).ready()

    def stop_executor(self, how=signal.SIGTERM):
        executor, self.executor = self.executor, None
        code = executor.stop(how)
        assert "Traceback" not in executor.stderr, executor.stderr
        assert code == 0 or how == signal.SIGKILL, executor.stderr
        return executor.stderr

    def spec(self, job, **options):
        """From a script, or from a pod spec."""
        form = {"pod_spec": job} if isinstance(job, dict) else {"command": job, "image": IMAGE, "cpu": 0}
        return JobSpec(**{"namespace": self.namespace} | form | options)

    def submit(self, job, *, queue="default", **options):
        return self.client.submit(self.spec(job, **options), queue=queue)

    def started(self, job):
        until(lambda: job.info().state == "running" and "started" in job.output(), PATIENCE_S)
        return job

    def tell(self, job, name="main"):
        self.admin.kubectl("exec", "--namespace", self.namespace, pod_name(job), "-c", name, "--", "touch", "/tmp/go")

    def path(self, plural, name=""):
        root = "/apis/networking.k8s.io/v1" if plural == "ingresses" else "/api/v1"
        return f"{root}/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    def pod(self, job):
        return self.admin.get(self.path("pods", pod_name(job)))

    def objects(self, job, plural):
        return self.admin.get(f"{self.path(plural)}?labelSelector=armada_job_id%3D{job.job_id}")["items"]

    def node(self, name):
        return next((node for node in self.client.nodes() if node.name == name), None)


@contextlib.contextmanager
def site_on(admin, folder, settings, *server_flags):
    (folder / "armada.json").write_text(json.dumps(settings))
    flags = "--config", folder / "armada.json"
    env = {name: value for name, value in os.environ.items() if not name.startswith("ARMADA_")}
    with (
        serving(folder / "server", *(server_flags or ("--cpus", 0)), *flags, env=env) as server,
        Client(server.url, token=server.token) as client,
    ):
        site = Site(admin, server, client, folder, flags)
        site.start_executor()
        try:
            yield site
        finally:
            if site.executor:
                site.stop_executor()
            admin.ask("DELETE", f"{site.path('pods')}?gracePeriodSeconds=0")
        server.armada("replay", "--verify", server.data)
