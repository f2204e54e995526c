"""Installing a peer, and calling it in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import installing
from benchmarks.installing import ToolError

_ROOT = Path(__file__).parents[2]
_PATIENCE_S = 900
_ISOLATED = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"]


class Peer(NamedTuple):
    module: str
    name: str
    wheel: str = ""
    debs: tuple[str, ...] = ()
    listens: bool = False
    """If so it gets namespaces that have only loopback, and all its processes end with the one that we start."""

    def call(self, function: str, *arguments: object) -> Any:
        command = [sys.executable, "-m", "benchmarks.peers", self.module, function, json.dumps(arguments)]
        if self.listens:
            if not shutil.which("unshare"):
                raise ToolError("it is run in a network namespace, which needs Linux and `unshare`")
            command = [*_ISOLATED, *(["--map-root-user"] if os.geteuid() else []), *command]
        environment = self._environment()
        with tempfile.TemporaryDirectory(prefix="armada-benchmark-") as scratch:
            try:
                done = subprocess.run(
                    command, cwd=scratch, env=environment, input="", capture_output=True, text=True, timeout=_PATIENCE_S
                )
            except subprocess.TimeoutExpired:
                raise ToolError(f"it did not finish in {_PATIENCE_S} s") from None
        if done.returncode:
            raise ToolError(done.stderr[-2000:].strip())
        return json.loads(done.stdout.splitlines()[-1])

    def _environment(self) -> dict[str, str]:
        """Without the user's settings, which could lead to a real cluster, or have every error trace its stack."""
        modules, programs = [_ROOT], os.environ["PATH"]
        if self.wheel:
            modules.append(installing.wheels(self.wheel))
        if self.debs:
            root = installing.debian(*self.debs)
            programs = f"{root}/usr/bin:{root}/usr/sbin:{programs}"
        return {"PATH": programs, "PYTHONPATH": ":".join(map(str, modules)), "HOME": ".", "LANG": "C.UTF-8"}


XARGS = Peer("xargs", "xargs -P2")
HYPERQUEUE = Peer("hyperqueue", "HyperQueue", wheel="hyperqueue==0.27.0", listens=True)
DASK = Peer("dask", "Dask", wheel="distributed==2026.11.0", listens=True)
PARALLEL = Peer("parallel", "GNU parallel", debs=("parallel",))
SLURM = Peer("slurm", "Slurm", debs=("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins"), listens=True)

PEERS = {each.module: each for each in (XARGS, HYPERQUEUE, DASK, PARALLEL, SLURM)}
