"""HyperQueue's side of the `submit` benchmark. It is installed into a folder of its own.

Its server listens on every interface, so it gets a network namespace that has only loopback.
"""

import fcntl
import importlib
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

REQUIREMENT = "hyperqueue==0.27.0"
NAME = "HyperQueue 0.27"

_SET_INTERFACE_FLAGS = 0x8914
_UP = 1


def install(folder: Path) -> None:
    if not shutil.which("unshare"):
        sys.exit(f"error: {NAME} is run in a network namespace, which needs Linux and `unshare`")
    uv = shutil.which("uv")
    pip = [uv, "pip", "install", "--python", sys.executable] if uv else [sys.executable, "-m", "pip", "install"]
    subprocess.run([*pip, "--quiet", "--target", folder, REQUIREMENT], check=True, stdout=sys.stderr)


def rate(folder: Path, batches: int, size: int, *, differ: bool) -> float:
    """Tasks a second, on a new server that has no worker and no journal."""
    isolated = ["unshare", "--net", "--uts", *(["--map-root-user"] if os.geteuid() else [])]
    script = f"import {__name__} as peer; print(peer._measure({batches}, {size}, {differ}))"
    environment = os.environ | {"PYTHONPATH": f"{folder}:{Path(__file__).parent.parent}"}
    return float(subprocess.check_output([*isolated, sys.executable, "-c", script], env=environment).split()[-1])


def command_of(number: int, differ: bool) -> list[str]:
    return ["/bin/true", str(number)] if differ else ["/bin/true"]


def _measure(batches: int, size: int, differ: bool) -> float:
    """Only ever in new namespaces, as `rate` starts it."""
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    socket.sethostname("localhost")
    new_cluster = importlib.import_module("hyperqueue.cluster").LocalCluster
    new_job = importlib.import_module("hyperqueue.job").Job
    with tempfile.TemporaryDirectory() as scratch, new_cluster(scratch) as cluster:
        client = cluster.client()

        def submit(batch: int) -> None:
            job = new_job()
            for number in range(batch * size, (batch + 1) * size):
                job.program(command_of(number, differ), stdout=None, stderr=None)
            client.submit(job)

        submit(batches)
        began = time.perf_counter()
        for batch in range(batches):
            submit(batch)
        return batches * size / (time.perf_counter() - began)
