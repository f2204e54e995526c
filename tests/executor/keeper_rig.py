"""A real keeper in a temporary folder, with a record of what it reports."""

import contextlib
import os
import subprocess
import sys
import time

import psutil

from armada_py.executor.keeper.handle import Keeper
from armada_py.executor.keeper.messages import Command, Ended, Start, Started
from armada_py.executor.output import read_output
from tests.waiting import eventually, is_gone

MI = 1 << 20
LONG_S = 300
FOREVER = f"exec sleep {LONG_S}"
IGNORES_TERM = f"trap '' TERM; echo $$; {FOREVER}"

_EXECUTOR = """
import asyncio, os, signal, sys
from pathlib import Path
from tests.executor.keeper_rig import *

async def main():
    rig = await Rig(Path(sys.argv[1])).attach()
    {body}

{prelude}
asyncio.run(main())
"""


def program(*argv, name="main", env=None, **fields):
    return Command(name, list(argv), {"PATH": os.environ["PATH"]} | (env or {}), **fields)


def shell(script, **fields):
    return program("sh", "-c", script, **fields)


def python(script, **fields):
    return program(sys.executable, "-S", "-c", script, **fields)


def daemon(script, *, keeps_env=True):
    """Shell text that starts `script` in a session of its own, by way of a parent that exits at once."""
    code = "import os, sys; os.fork() and os._exit(0); os.setsid(); os.execve('/bin/sh', ['sh', '-c', sys.argv[1]], %s)"
    env = "os.environ" if keeps_env else "{'PATH': os.environ['PATH']}"
    return subprocess.list2cmdline([sys.executable, "-S", "-c", code % env]) + " '" + script.replace("'", '"') + "'"


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.keeper = None
        self.reports = []
        self.losses = 0
        self._processes = []

    async def attach(self, lease_s=LONG_S):
        self.reports = []
        self.keeper = await Keeper.connect(self.folder, self.reports.append, self._note_loss)
        self.watch(self.keeper.pid)
        self.keeper.renew(time.monotonic() + lease_s)
        return self

    def run_id(self, name):
        """Unique on the machine, since a sweep looks for it in every process."""
        return f"{name}-{self.folder.stat().st_ino}"

    def start(self, run_id, *main, init=(), grace_s=LONG_S, **fields):
        for command in (*init, *main):
            command.env["ARMADA_RUN_ID"] = run_id
        self.keeper.start(Start(run_id, list(init), list(main), grace_s=grace_s, **fields))

    async def run(self, *main, run_id="run", **fields):
        self.start(run_id, *main, **fields)
        return await self.ended(run_id)

    def of(self, kind, run_id="run"):
        return [report for report in self.reports if isinstance(report, kind) and report.run_id == run_id]

    async def started(self, run_id="run"):
        return (await eventually(lambda: self.of(Started, run_id)))[0]

    async def ended(self, run_id="run"):
        return (await eventually(lambda: self.of(Ended, run_id)))[0]

    def output(self, run_id="run", stream=None):
        frames, _ = read_output(self.folder, run_id, 0, 1 << 30)
        return b"".join(data for number, data in frames if number in ((stream,) if stream else (1, 2))).decode()

    async def pids(self, run_id="run", count=1):
        """Waits for the run to print that many pids, one a line."""
        await eventually(lambda: self.output(run_id, 1).count("\n") >= count)
        return [self.watch(int(word)) for word in self.output(run_id, 1).split()[:count]]

    def watch(self, pid):
        with contextlib.suppress(psutil.NoSuchProcess):
            self._processes.append(psutil.Process(pid))
        return pid

    def executor(self, body, prelude="", **options):
        """Runs an executor in a process of its own. `body` is one line, and has a `rig`."""
        script = _EXECUTOR.format(body=body, prelude=prelude)
        env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        process = subprocess.Popen([sys.executable, "-P", "-c", script, self.folder], env=env, **options)
        self.watch(process.pid)
        return process

    async def clean_up(self):
        doomed = list(self._processes)
        for process in self._processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                doomed += process.children(recursive=True)
        for process in doomed:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        if self.keeper:
            await self.keeper.close()
        await eventually(lambda: all(is_gone(process.pid) for process in doomed))

    def _note_loss(self):
        self.losses += 1


@contextlib.asynccontextmanager
async def open_rig(folder):
    rig = Rig(folder)
    try:
        yield rig
    finally:
        await rig.clean_up()
