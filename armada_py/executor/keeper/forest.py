"""All the keeper's process trees: reaps them, and works out which process belongs to which."""

import math
import os
import time

from armada_py.executor.keeper import orphans, processes
from armada_py.executor.keeper.journal import Journal
from armada_py.executor.keeper.messages import Command
from armada_py.executor.keeper.processes import Process, Table
from armada_py.executor.keeper.spawn import Spawner
from armada_py.executor.keeper.tree import SAMPLE_S, Tree

# Sampling rests this many times as long as it works, so that a crowded machine does not cost a core.
_REST_RATIO = 5
_MAX_REST_S = 1.0
# A process in the middle of exec shows no environment. This is how long it gets to show whose it is.
_DOUBT_S = 0.1


class Forest:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._spawner = Spawner()
        self._adopts = orphans.adopt_orphans()
        self._trees: list[Tree] = []
        self._leaders: dict[int, Tree] = {}
        self._owners: dict[int, Tree] = {}
        self._doubted: set[Tree] = set()
        """The trees that an orphan of unknown origin could have come from."""

    @property
    def look_at(self) -> float:
        return min((tree.look_at for tree in self._trees), default=math.inf)

    def plant(self, run_id: str, command: Command, workdir: str) -> tuple[Tree, int, int]:
        """Starts a command. Returns its tree, and the read ends of its standard output and standard error."""
        born_s = processes.clock_s()
        pid, stdout, stderr = self._spawner.spawn(command, workdir)
        tree = self._leaders[pid] = Tree(run_id, command, pid, born_s)
        self._trees.append(tree)
        self._journal.append(run_id, pid, tree.roots[pid])
        return tree, stdout, stderr

    def reap(self) -> None:
        while True:
            try:
                pid, wait_status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if tree := self._leaders.pop(pid, None) or self._owners.get(pid):
                tree.note_exit(pid, wait_status, usage)

    def tend(self, now: float) -> None:
        """Finds the trees that are gone, and samples and signals the others if any of them is due."""
        for tree in self._trees:
            tree.gone = tree.status is not None and tree.look_at <= now and not self._may_have_survivors(tree, now)
        if any(tree.look_at <= now and not tree.gone for tree in self._trees):
            self._survey(now)
        self._trees = [tree for tree in self._trees if not tree.gone]

    def kill_all(self) -> None:
        for tree in self._trees:
            tree.kill([])
        for tree, members in self._members(processes.read_table()).items():
            tree.kill(members)

    def _may_have_survivors(self, tree: Tree, now: float) -> bool:
        age_s = now - tree.spawned_at
        if self._adopts:
            return tree in self._doubted or orphans.has_orphans(tree.pid, age_s, self._leaders)
        return age_s >= SAMPLE_S or len(tree.roots) > 1 or _group_exists(tree.pid)

    def _survey(self, now: float) -> None:
        began_s = time.process_time()
        for tree, members in self._members(processes.read_table()).items():
            for process in members:
                if process.pid not in tree.roots:
                    self._journal.append(tree.run_id, process.pid, process.born_s)
            tree.note_members(members, now)
            in_doubt = tree in self._doubted and now < tree.exited_at + _DOUBT_S
            tree.gone = tree.status is not None and not members and not in_doubt
        rest_s = min((time.process_time() - began_s) * _REST_RATIO, _MAX_REST_S)
        for tree in self._trees:
            tree.plan_next_look(now, rest_s)

    def _members(self, table: Table) -> dict[Tree, list[Process]]:
        members: dict[Tree, list[Process]] = {tree: [] for tree in self._trees if not tree.gone}
        roots = {
            pid: tree
            for tree in members
            for pid, seen_s in tree.roots.items()
            if not processes.is_reused(table, pid, seen_s)
        }
        self._owners = processes.families(table, roots)
        self._doubted = set()
        if strays := self._claim_strays(table):
            self._owners = processes.families(table, roots | strays)
        for pid, tree in self._owners.items():
            # Our own zombies count until we reap them: one may have forked just after the table was listed.
            if self._adopts or not table[pid].dead:
                members[tree].append(table[pid])
        return members

    def _claim_strays(self, table: Table) -> dict[int, Tree]:
        """Owners for orphans that have left their session unseen.

        One that several trees could have made goes with the last of them to end, so no live job loses a process.
        """
        claimed = {}
        for process in table.values():
            if process.pid in self._owners or not self._is_orphan(process, table):
                continue
            suspects = self._suspects(process)
            if len(suspects) > 1 and any(tree.status is None for tree in suspects):
                self._doubted.update(suspects)
            elif suspects:
                claimed[process.pid] = suspects[-1]
        return claimed

    def _is_orphan(self, process: Process, table: Table) -> bool:
        if self._adopts:
            return process.parent == os.getpid()
        return process.parent == 1 and (process.session == process.pid or process.session not in table)

    def _suspects(self, orphan: Process) -> list[Tree]:
        older = [tree for tree in self._trees if not tree.gone and tree.born_s < orphan.born_s + processes.TICK_S]
        run_id = processes.run_id_of(orphan.pid) if older else None
        named = [tree for tree in older if tree.run_id == run_id]
        # Only an orphan that came to us is surely some job's. Those of init can be anybody's.
        return named or (older if self._adopts else [])


def _group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
