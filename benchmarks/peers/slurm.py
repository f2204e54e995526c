"""Slurm, with one node."""

import contextlib
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.peers.work import TRUE, latencies_ms, warm_rate

_CONFIG = """
ClusterName=benchmark
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/none
CredType=cred/none
PluginDir={plugins}
PlugStackConfig={here}/plugstack.conf
StateSaveLocation={here}/state
SlurmdSpoolDir={here}/spool
SlurmctldPidFile={here}/slurmctld.pid
SlurmdPidFile={here}/slurmd.pid
SlurmctldDebug=error
SlurmdDebug=error
MailProg={true}
MpiDefault=none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
JobCompType=jobcomp/filetxt
JobCompLoc={here}/completed
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,default_queue_depth=1000
SlurmdParameters=config_overrides
MaxArraySize=1000001
MaxJobCount=2000000
NodeName=localhost CPUs=256
PartitionName=all Nodes=localhost Default=YES State=UP
"""
_POLL_S = 0.02


def run(jobs: int) -> float:
    with _cluster():
        return warm_rate(_run_array, jobs)


def one(times: int) -> list[float]:
    with _cluster():
        return latencies_ms(lambda: subprocess.run(["srun", "--quiet", TRUE], check=True), times)


def _run_array(jobs: int) -> None:
    """It is followed in the file of completions, since a query would take the controller's locks."""
    with Path("completed").open() as completed:
        completed.seek(0, os.SEEK_END)
        command = ["sbatch", "--quiet", f"--array=1-{jobs}", "--output=/dev/null"]
        subprocess.run(command, input=f"#!{TRUE}\n", text=True, check=True)
        lines = ""
        while lines.count("\n") < jobs:
            time.sleep(_POLL_S)
            lines += completed.read()
    if lines.count("JobState=COMPLETED") != jobs:
        raise RuntimeError("not every job succeeded")


@contextlib.contextmanager
def _cluster() -> Iterator[None]:
    here, stepd = Path.cwd(), Path(shutil.which("slurmstepd-wlm") or "")
    [plugins] = stepd.parent.parent.glob("lib/*/slurm-wlm")
    config = here / "slurm.conf"
    config.write_text(_CONFIG.format(here=here, plugins=plugins, true=TRUE))
    (here / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    for folder in ("state", "spool"):
        (here / folder).mkdir()
    os.environ.update(SLURM_CONF=str(config), LD_LIBRARY_PATH=f"{plugins}:{plugins.parent}")
    daemons: list[subprocess.Popen[bytes]] = []

    def wait_until(is_ready: Callable[[], bool]) -> None:
        while not is_ready():
            if any(each.poll() is not None for each in daemons):
                raise RuntimeError("a daemon did not start")
            time.sleep(_POLL_S)

    try:
        daemons.append(subprocess.Popen(["slurmctld-wlm", "-D"]))
        wait_until((here / "completed").exists)
        daemons.append(subprocess.Popen(["slurmd-wlm", "-D", "-d", stepd]))
        wait_until(lambda: subprocess.run(["sinfo", "-h", "-o", "%t"], capture_output=True).stdout == b"idle\n")
        yield
    finally:
        for each in daemons:
            each.kill()
