"""A real Kubernetes: etcd, an API server, and a node with a kubelet, containerd and the image `rig.local/busybox:1`.

They run in namespaces of their own, and only the API server can be reached, on loopback. There is no kube-scheduler,
controller manager, DNS or network between pods. For the examples' sake, the image is also named `busybox:1`.
"""

import base64
import fcntl
import json
import os
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import urllib.request
from http.client import HTTPException
from pathlib import Path

import psutil

from tests.rigs.service import HOST, RigError, Service, apt_install, cache_folder, free_port, run_step

VERSION = "1.34.3"
IMAGE = "rig.local/busybox:1"
NODE = "rig"

_FROM_CONDA = (f"kubernetes-server={VERSION}", f"kubernetes-client={VERSION}", "etcd")
_FROM_DEBIAN = ("containerd", "runc", "busybox-static", "containernetworking-plugins")
_TOOLS = {"ip": "iproute2", "openssl": "openssl", "unshare": "util-linux"}


class Kubernetes(Service):
    name = "kubernetes"
    version = VERSION

    def __init__(self, folder, *, kubelet=True):
        """Without a kubelet, it has only the Node objects that you make."""
        super().__init__(folder)
        if sys.platform != "linux" or os.geteuid() != 0:
            raise RigError("the Kubernetes rig needs Linux and root, to make namespaces")
        if kubelet and not Path("/sys/fs/cgroup/memory").is_dir():
            raise RigError("the Kubernetes rig needs cgroup v1: boot with systemd.unified_cgroup_hierarchy=0")
        self._parts = _parts()
        self._has_kubelet = kubelet
        self._port = free_port()
        self._token = secrets.token_hex(16)
        self._lifeline = None
        self.url = f"https://{HOST}:{self._port}"
        self.kubeconfig = self.folder / "kubeconfig"
        self._write_credentials()

    @property
    def variables(self):
        """Tests go by the second, so that they never take a user's own cluster for the rig."""
        path = f"{self._parts / 'client'}:{os.environ['PATH']}"
        return {"KUBECONFIG": str(self.kubeconfig), "KUBERNETES_URL": self.url, "PATH": path}

    def kill_api_server(self):
        (self.folder / "api-server-is-down").touch()
        servers = [each for each in psutil.Process(self.pid).children(recursive=True) if _is_api_server(each)]
        for server in servers:
            server.kill()
        psutil.wait_procs(servers)

    def start_api_server(self):
        (self.folder / "api-server-may-start").touch()
        self.wait_until_ready()

    def kill(self):
        """The script has cgroups to remove, so it is not killed outright."""
        if self._lifeline is not None:
            os.close(self._lifeline)
            self._lifeline = None
            self._process.terminate()
            self._process.wait()

    def _spawn(self, **options):
        here = Path(__file__).absolute().parent
        settings = {"PARTS": self._parts, "FOLDER": self.folder, "PORT": self._port, "KUBELET": "1" * self._has_kubelet}
        env = os.environ | {name: str(value) for name, value in settings.items()}
        other_end, self._lifeline = os.pipe()
        with socket.create_server((HOST, self._port), backlog=1024) as listener, os.fdopen(other_end):
            passed = (listener.fileno(), other_end)
            command = ["bash", here / "kubernetes.sh", sys.executable, "-I", here / "relay.py", *map(str, passed)]
            return subprocess.Popen(command, env=env, pass_fds=passed, **options)

    def _is_ready(self):
        try:
            for path in ("/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"):
                self._get(path)
            (self.folder / "api-server-is-ready").touch()
            return not self._has_kubelet or b"KubeletReady" in self._get(f"/api/v1/nodes/{NODE}")
        except (OSError, HTTPException):
            return False

    def _get(self, path):
        request = urllib.request.Request(self.url + path, headers={"Authorization": f"Bearer {self._token}"})
        with self._opener.open(request, timeout=5) as answer:
            return answer.read()

    def _write_credentials(self):
        key, certificate = self.folder / "tls.key", self.folder / "tls.crt"
        command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        command += ["-days", "30", "-subj", "/CN=rig", "-addext", f"subjectAltName=IP:{HOST}"]
        command += ["-addext", "keyUsage=digitalSignature,keyCertSign", "-keyout", key, "-out", certificate]
        run_step("make a certificate", command)
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=certificate))
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        cluster = {
            "server": self.url,
            "certificate-authority-data": base64.b64encode(certificate.read_bytes()).decode(),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "rig",
            "clusters": [{"name": "rig", "cluster": cluster}],
            "users": [{"name": "rig", "user": {"token": self._token}}],
            "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig"}}],
        }
        for name, text in (("kubeconfig", json.dumps(config)), ("tokens.csv", f"{self._token},admin,1,system:masters")):
            (self.folder / name).touch(0o600)
            (self.folder / name).write_text(text)


def _is_api_server(process):
    try:
        return process.name() == "kube-apiserver"
    except psutil.NoSuchProcess:
        return False


def _parts():
    """The programs are unpacked once. None is installed as a service."""
    if missing := [package for tool, package in _TOOLS.items() if not shutil.which(tool)]:
        apt_install(missing, otherwise=f"the Kubernetes rig needs {', '.join(missing)}")
    folder = cache_folder() / f"kubernetes-{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "complete").exists():
            _fetch(folder)
    return folder


def _fetch(folder):
    if not (shutil.which("micromamba") and shutil.which("apt-get")):
        raise RigError("fetching Kubernetes needs micromamba, and Debian's apt-get")
    print(f"fetching Kubernetes {VERSION} into {folder}", file=sys.stderr)
    for name in ("env", "debs", "deb", "client"):
        shutil.rmtree(folder / name, ignore_errors=True)
    conda = ["micromamba", "create", "--yes", "--quiet", "--prefix", folder / "env", "--channel", "conda-forge"]
    run_step("fetch Kubernetes", [*conda, *_FROM_CONDA])
    for name in ("debs", "client"):
        (folder / name).mkdir()
    (folder / "client/kubectl").symlink_to(folder / "env/bin/kubectl")
    run_step("list Debian's packages", ["apt-get", "update"])
    run_step("fetch containerd", ["apt-get", "download", *_FROM_DEBIAN], cwd=folder / "debs")
    for package in (folder / "debs").glob("*.deb"):
        run_step(f"unpack {package.name}", ["dpkg", "-x", package, folder / "deb"])
    shutil.rmtree(folder / "debs")
    (folder / "complete").touch()
