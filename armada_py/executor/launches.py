"""From a leased job to the processes that the keeper is to start."""

import functools
import os
from collections.abc import Iterable

from armada_py import logs
from armada_py.api.executor_calls import Lease
from armada_py.events import ids, pb
from armada_py.executor.keeper.messages import RUN_ID_VARIABLE, Command, Start
from armada_py.executor.settings import ExecutorSettings
from armada_py.spec.program import Container, Program, program_of
from armada_py.spec.quantities import MEMORY
from armada_py.spec.terms import terms_of
from armada_py.state.gangs import meeting_port
from armada_py.state.model import Seat

_HARMLESS = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "TMPDIR", "LD_LIBRARY_PATH")
"""A job sees these and the locale, and nothing else of the executor's environment, which may hold secrets."""

_LOOPBACK = "127.0.0.1"

program_for = functools.lru_cache(maxsize=256)(program_of)
_terms_for = functools.lru_cache(maxsize=256)(terms_of)


def not_honoured(programs: Iterable[Program]) -> list[str]:
    """What these jobs ask for that a local process does without."""
    ignored: set[str] = set()
    for program in programs:
        ignored.update(program.ignored)
        if any(container.image for container in (*program.init, *program.main)):
            ignored.add("image")
    return sorted(ignored, key=lambda name: (name != "image", name))


class Launches:
    def __init__(self, settings: ExecutorSettings, gpus: list[str]) -> None:
        self.gpus = gpus
        self._output_limit_bytes = settings.output_limit_bytes
        passed = {*_HARMLESS, *settings.pass_env}
        self._environment = {"PATH": os.defpath} | {
            name: value
            for name, value in os.environ.items()
            if (name in passed or name.startswith("LC_")) and _is_text(value)
        }
        self._noticed: set[str] = set()

    def obstacle(self, lease: Lease) -> str:
        """Why the job cannot run as local processes, if it cannot."""
        if problem := _terms_for(lease.shape).problem:
            return problem
        program = program_for(lease.shape)
        for container in (*program.init, *program.main):
            if not container.argv:
                return f"container {container.name!r} has no command, and a local process cannot use its image's"
        return ""

    def start(self, lease: Lease, gpus: list[str]) -> Start:
        program = program_for(lease.shape)
        if unnoticed := [name for name in not_honoured([program]) if name not in self._noticed]:
            self._noticed.update(unnoticed)
            logs.info("containers run as local processes", not_used=", ".join(unnoticed))
        inherited = self._environment | {
            "ARMADA_JOB_ID": lease.job_id,
            "ARMADA_QUEUE": lease.queue,
            "ARMADA_JOB_SET_ID": lease.job_set,
            "ARMADA_ATTEMPT": str(lease.attempt),
            "ARMADA_ARRAY_INDEX": str(lease.array_index),
        }
        if program.array_item is not None:
            inherited["ARMADA_ARRAY_ITEM"] = program.array_item
        if program.gang_id:
            inherited |= _gang_variables(lease, program)
        asked_milli = dict(_terms_for(lease.shape).requirements.resources).get(MEMORY) if lease.memory_milli else None
        # A job's own values win, as in Armada, but for the two that keep runs apart.
        fixed = {RUN_ID_VARIABLE: lease.run_id, "CUDA_VISIBLE_DEVICES": ",".join(gpus)}

        def command(container: Container) -> Command:
            env = inherited | dict(container.env) | fixed
            limit = container.memory_limit_bytes
            limit = limit * lease.memory_milli // asked_milli if asked_milli else limit
            return Command(container.name, list(container.argv), env, container.workdir, limit, container.sidecar)

        return Start(
            lease.run_id,
            [command(container) for container in program.init],
            [command(container) for container in program.main],
            timeout_s=program.timeout_s,
            grace_s=program.grace_s,
            outlives_lease=lease.outlives_lease,
            gpus=gpus,
            output_limit_bytes=self._output_limit_bytes,
        )


def _gang_variables(lease: Lease, program: Program) -> dict[str, str]:
    """A gang of one gets them too, so that one script serves for any size."""
    seat, meeting = lease.seat or Seat("", 0, 1), pb.Rendezvous.FromString(lease.rendezvous)
    if not meeting.port:
        meeting.one_node, meeting.port = (
            True,
            meeting_port(ids.uuid_number(lease.run_id) if ids.is_run_id(lease.run_id) else 0),
        )
    # A laptop's own name often does not resolve.
    hosts = [_LOOPBACK] * seat.size if meeting.one_node else meeting.hosts
    variables = {
        "ARMADA_GANG_ID": program.gang_id,
        "ARMADA_GANG_CARDINALITY": str(seat.size),
        "ARMADA_GANG_RANK": str(seat.rank),
        "ARMADA_GANG_LEADER": _LOOPBACK if meeting.one_node else meeting.host,
        "ARMADA_GANG_PORT": str(meeting.port),
    }
    if not seat.rank:
        variables["ARMADA_GANG_HOSTS"] = ",".join(hosts)
    if program.uniformity_label and lease.seat:
        variables["ARMADA_GANG_NODE_UNIFORMITY_LABEL_NAME"] = program.uniformity_label
        variables["ARMADA_GANG_NODE_UNIFORMITY_LABEL_VALUE"] = meeting.label_value
    return variables


def _is_text(value: str) -> bool:
    return value.encode(errors="ignore").decode() == value
