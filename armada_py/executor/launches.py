"""From a leased job to the processes that the keeper is to start."""

import functools
import os
from collections.abc import Iterable

from armada_py import logs
from armada_py.api.executor_calls import Lease
from armada_py.executor.keeper.messages import RUN_ID_VARIABLE, Command, Start
from armada_py.executor.settings import ExecutorSettings
from armada_py.executor.variables import variables_of
from armada_py.spec.program import Container, Program, program_of
from armada_py.spec.quantities import MEMORY
from armada_py.spec.terms import terms_of

_HARMLESS = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "TZ", "TMPDIR", "LD_LIBRARY_PATH")
"""A job sees these and the locale, and nothing else of the executor's environment, which may hold secrets."""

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

    def has_course(self, lease: Lease) -> bool:
        """Whether there is more to do than to start it and to see how it ends."""
        terms = _terms_for(lease.shape)
        return bool(terms.requirements.has_steps or terms.spot or (lease.restarts and not terms.problem))

    def start(self, lease: Lease, gpus: list[str]) -> Start:
        program = program_for(lease.shape)
        if unnoticed := [name for name in not_honoured([program]) if name not in self._noticed]:
            self._noticed.update(unnoticed)
            logs.info("containers run as local processes", not_used=", ".join(unnoticed))
        inherited = self._environment | variables_of(lease, program)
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
            follows=lease.follows,
        )


def _is_text(value: str) -> bool:
    return value.encode(errors="ignore").decode() == value
