"""Kills what is left of runs whose keeper was itself killed."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Collection
from pathlib import Path

from armada_py import logs
from armada_py.executor.keeper import files, processes
from armada_py.executor.keeper.journal import read_journal
from armada_py.executor.keeper.processes import Table
from armada_py.executor.output import file_name

_FIRST_WAIT_S = 0.01
_LONGEST_WAIT_S = 1.0
_WARN_AFTER_S = 10.0


async def sweep(folder: Path, run_ids: Collection[str]) -> None:
    """Kills the processes of exactly these runs, and returns once they are gone."""
    if not run_ids:
        return
    wanted = frozenset(run_ids)
    roots = await asyncio.to_thread(_journalled_roots, folder, wanted)
    wait_s, warn_at = _FIRST_WAIT_S, time.monotonic() + _WARN_AFTER_S
    # Twice in a row, since one look can miss a process that is in the middle of a fork or an exec.
    clean_looks = 0
    while clean_looks < 2:
        roots, survivors = await asyncio.to_thread(_kill, roots, wanted)
        clean_looks = 0 if survivors else clean_looks + 1
        if survivors and time.monotonic() > warn_at:
            logs.warning("waiting for processes of lost runs that SIGKILL has not ended", pids=survivors)
            warn_at = float("inf")
        await asyncio.sleep(wait_s if survivors else _FIRST_WAIT_S)
        wait_s = min(wait_s * 2, _LONGEST_WAIT_S)
    for run_id in wanted:
        files.remove_workdir_if_empty(folder, run_id)


def _journalled_roots(folder: Path, run_ids: frozenset[str]) -> dict[int, float]:
    """The journal's processes that still exist, and their sessions.

    A session with no such process in it is left alone: its id may have been given out again long ago.
    """
    names = {file_name(run_id) for run_id in run_ids}
    entries = [entry for entry in read_journal(folder) if entry.run_name in names]
    table = processes.read_table()
    found = [table[pid] for pid, seen_s, _ in entries if pid in table and not processes.is_reused(table, pid, seen_s)]
    return {root: process.born_s for process in found for root in (process.session, process.pid) if root > 1}


def _kill(roots: dict[int, float], run_ids: frozenset[str]) -> tuple[dict[int, float], list[int]]:
    """Returns the roots to look for next time, and the pids that were still alive."""
    table = processes.read_table()
    table.pop(os.getpid(), None)
    roots = {pid: seen_s for pid, seen_s in roots.items() if not processes.is_reused(table, pid, seen_s)}
    roots |= {pid: process.born_s for pid, process in table.items() if processes.run_id_of(pid) in run_ids}
    members = [table[pid] for pid in processes.families(table, roots) if not table[pid].dead]
    for process in members:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(process.pid, signal.SIGKILL)
    return _in_use(roots, table) | {process.pid: process.born_s for process in members}, [p.pid for p in members]


def _in_use(roots: dict[int, float], table: Table) -> dict[int, float]:
    """The roots that are still the id of a session. Any other is free to be given out again."""
    sessions = {process.session for process in table.values()}
    return {pid: seen_s for pid, seen_s in roots.items() if pid in sessions}
