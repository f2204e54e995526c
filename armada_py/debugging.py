"""Replay and simulation, from Python."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from armada_py import logs
from armada_py.api.overrides import with_environment
from armada_py.client import home
from armada_py.client.arguments import JobRef, check_folder, check_optional_text, job_id_of
from armada_py.client.remote import Target
from armada_py.replay.cuts import When, cut_at
from armada_py.replay.moments import Moment
from armada_py.replay.simulation import results
from armada_py.replay.simulation.results import FilePath, Outcomes
from armada_py.replay.simulation.setups import Setup, load_setup
from armada_py.replay.story import StoryLine, story
from armada_py.replay.tape import Tape
from armada_py.replay.verify import Verification, verify
from armada_py.server.settings import Settings
from armada_py.sources import Source

Config = FilePath | Mapping[str, Any]


class Replay:
    """A log as it is now: an export, a data folder, `pulsar://HOST:PORT/TOPIC`, or that of the server at `url`.

    With neither, it is the log of the server or folder that a `Client` would take. It is copied to a temporary file,
    and nothing here runs a job or changes the original. With `salvage`, a damaged file is read up to the damage.
    """

    def __init__(self, source: FilePath | None = None, *, url: str | None = None, salvage: bool = False) -> None:
        check_folder(source)
        check_optional_text(url, "url")
        name = None if source is None else os.fspath(source)
        is_topic = "://" in (name or "")
        settings = with_environment(Settings())
        if is_topic:
            settings = Settings(log=name, pulsar=settings.pulsar)
        found = Source(Target(url, None, None), settings, is_log_named=is_topic, url_wins=bool(url))
        on_damage = (lambda cause: logs.warning("reading only the intact part", cause=cause)) if salvage else None
        self._tape = home.wait(found.tape(None if is_topic else name, on_damage))
        self._name = Path(name).name if name else "the log"

    @classmethod
    def _of(cls, tape: Tape, name: str) -> Self:
        replay = cls.__new__(cls)
        replay._tape, replay._name = tape, name
        return replay

    def at(self, when: When = None) -> Moment:
        """At a time, `+5m` from the start, `-5m` from the end, just after the position `3/120`, or at the end."""
        return Moment(self._tape, when)

    def story(self, job: JobRef) -> list[StoryLine]:
        """What the job waited for, where it ran, and who displaced it."""
        return story(self._tape, job_id_of(job))

    def verify(self, until: When = None) -> Verification:
        """Runs every recorded round again, compares the decisions, and checks the invariants."""
        return verify(self._tape, None if until is None else cut_at(self._tape, until).positions)

    def outcomes(self) -> Outcomes:
        """Waits, use, fairness and preemptions, as they were."""
        return results.recorded(self._tape, f"Replay of {self._name}")

    def what_if(self, config: Config) -> Outcomes:
        """The same beside what they would have been with these `scheduler` settings, `nodes` or `queues`."""
        return results.what_if(self._tape, _setup(config), f"{self._name}, and what would have happened")

    def export(self, path: FilePath, *, redact: bool = False) -> int:
        """Returns the number of messages. `redact` removes commands, environments, names and free text."""
        from armada_py.replay.redacted import redacted

        return (redacted(self._tape) if redact else self._tape).export(Path(path))


def simulate(
    workload: FilePath,
    config: Config | None = None,
    *,
    nodes: FilePath | None = None,
    queues_by: str | None = None,
    seed: int | None = None,
) -> Outcomes:
    """Runs a workload file, a trace in the Standard Workload Format or Alibaba's GPU trace on a virtual clock."""
    return results.simulated(workload, Setup() if config is None else _setup(config), nodes, queues_by, seed)


def _setup(config: Config) -> Setup:
    return load_setup(config, tuple(field for field in Settings.__struct_fields__ if field != "scheduler"))
