"""Bugs to plant in the product, to show that the simulation finds them. Each is one edit of one function's source."""

import contextlib
import inspect
import textwrap
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

from armada_py.executor.agent import Agent
from armada_py.executor.launches import Launches
from armada_py.executor.runs import Runs
from armada_py.policy.admission import Admission
from armada_py.policy.index import Index
from armada_py.policy.rounds import _Round
from armada_py.scheduler.candidate import Candidate
from armada_py.scheduler.liveness import Liveness
from armada_py.scheduler.loop import Scheduler
from armada_py.server.core import Core
from armada_py.state import fold, snapshot
from armada_py.views.store import Views
from ingesters import runs
from tests.simulation import faults
from tests.simulation.weather import Link


def _workers_cut_off(world, _host):
    for host in (each for each in world.hosts if each.programs and not each.leads):
        for link in Link:
            world.weather.cut(host, link, 2 * max(world.terms_s))


_OUTAGES = (_workers_cut_off,) * 2


class Bug(NamedTuple):
    function: Callable
    right: str
    wrong: str
    breaks: str
    """The rule by which it must be found."""
    needs: tuple = faults.FAULTS
    """The faults that strike. A bug that only a rare one shows would otherwise take hundreds of seeds."""

    @contextlib.contextmanager
    def planted(self):
        source, code = textwrap.dedent(inspect.getsource(self.function)), self.function.__code__
        assert source.count(self.right) == 1, f"{code.co_name} no longer has the text to change: {self.right}"
        defined = {}
        exec(source.replace(self.right, self.wrong), self.function.__globals__, defined)
        self.function.__code__ = defined[code.co_name].__code__
        try:
            with mock.patch.object(faults, "FAULTS", self.needs):
                yield
        finally:
            self.function.__code__ = code


BUGS = {
    "no fencing": Bug(fold.fold, "_epoch(sequence) < partition.epoch", "False", "invariant 6"),
    "acknowledging before the commit": Bug(
        Core.publish,
        "return await self.follower.log.append(records) if records else {}",
        "asyncio.create_task(self.follower.log.append(records)).add_done_callback("
        "lambda task: task.cancelled() or task.exception()); return {}",
        "invariant 5",
    ),
    "deciding before the last round is folded": Bug(
        Scheduler._publish, "await self._follower.reach(await", "(await", "invariant 5"
    ),
    "a deposed leader renews leases": Bug(
        Scheduler.heartbeat, "await self._follower.catch_up()\n    self._check_leading()", "", "invariant 6"
    ),
    "leases expire early": Bug(
        Liveness._status, "+ self._lease_timeout_s", "+ self._lease_timeout_s / 2", "invariant 7", _OUTAGES
    ),
    "the keeper kills late": Bug(Agent._renew_until_lapse, "* _KILL_BY", "* 2", "invariant 7", _OUTAGES),
    "an at-most-once job starts unannounced": Bug(
        Runs._launch, "lease.assigned or not lease.at_most_once", "True", "invariant 7"
    ),
    "an ingester ignores the others": Bug(Views.commit, "raise OvertakenError", "pass", "invariant 8"),
    "a repeated request counts twice": Bug(
        fold._Step._is_repeat, "return self._repeated", "return False", "invariant 1"
    ),
    "not yet read counts as absent": Bug(Admission._refuse, "refusal.is_absence and", "False and", "outcomes"),
    "a restarted executor does not report lost runs": Bug(
        Runs._attach, "run_id in unknown and not local.over", "False", "invariant 7"
    ),
    "a snapshot leaves something out": Bug(snapshot._restore, "stored.requests", "{}", "invariant 2"),
    "a view leaves runs out": Bug(runs.project, "run_rows(job)", "list(run_rows(job))[:1]", "invariant 3"),
    "a round does not record all that it knew": Bug(_Round._sequences, "executors=facts.executors,", "", "invariant 4"),
    "the keeper is never told to forget": Bug(Runs.obey, "self._keeper.forget", "len", "invariant 9"),
    "jobs inherit the environment": Bug(Launches.__init__, "name in passed", "True", "invariant 10"),
    "a lease ahead does not wait for its turn": Bug(Launches.start, "follows=lease.follows,", "", "room"),
    "a lane's room is given away with its first run": Bug(Index._reseat, "if first and", "if False and", "invariant 5"),
    "a standby never takes over": Bug(Candidate._stand_by, "self._silent_ticks += 1", "pass", "progress"),
}
