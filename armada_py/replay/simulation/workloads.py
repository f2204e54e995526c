"""Jobs to simulate, wherever they were read from, and their way into the engine."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from armada_py.errors import InvalidInputError
from armada_py.events import Event, build, ids, pb
from armada_py.events.build import NS_PER_S
from armada_py.replay.simulation.engine import Arrival, Attempt
from armada_py.replay.simulation.history import History
from armada_py.replay.simulation.setups import Setup
from armada_py.spec.job import JobSpec, count_of
from armada_py.spec.submit import templates

START_NS = 1_577_836_800 * NS_PER_S
"""For a workload that has no date of its own: the start of 2020."""

CONDITIONS = {"after": pb.Dependency.SUCCESS, "after_failure": pb.Dependency.FAILURE, "after_any": pb.Dependency.ANY}


class Submit(NamedTuple):
    at_ns: int
    queue: str
    spec: JobSpec
    attempts: Sequence[Sequence[Attempt]]
    """For each member."""


class Workload(NamedTuple):
    setup: Setup
    submits: Sequence[Submit]
    """In the order of time."""
    assumptions: list[str]
    recorded: History | None = None


def arrivals_of(workload: Workload, setup: Setup) -> Iterator[Arrival]:
    if not setup.nodes:
        raise InvalidInputError('there are no nodes to run on. List some under "nodes", in the workload or the config')
    submits = workload.submits
    named = [name for each in setup.queues.values() for name in (each.name, each.parent) if name]
    queues = [
        pb.QueueUpserted(name=name, priority_factor=1)
        for name in dict.fromkeys([*named, *(each.queue for each in submits)])
    ]
    events = [setup.configured(), *map(setup.upserted, queues), *setup.registrations()]
    yield Arrival(submits[0].at_ns, build.control(events, submits[0].at_ns))
    yield from _submitted(submits)


def _submitted(submits: Iterable[Submit]) -> Iterator[Arrival]:
    """A name under `after` stands for the jobs that were last submitted with it."""
    number, latest = 0, dict[str, list[str]]()
    for at_ns, queue, spec, attempts in submits:
        first = at_ns // 1_000_000 << 80 | number
        job_ids = [ids.ulid_text(first + offset) for offset in range(count_of(spec))]
        number += len(job_ids)
        parents = [
            pb.Dependency(job_id=parent, on=on)
            for field, on in CONDITIONS.items()
            for name in getattr(spec, field) or ()
            for parent in latest.get(name, ())
        ]
        events: list[Event] = []
        for job_id, template in zip(job_ids, templates(spec, first_id=job_ids[0]), strict=True):
            events.append(build.submit(job_id, template))
            if parents:
                events[-1].submitJob.options.after.extend(parents)
        if spec.name:
            latest[spec.name] = job_ids
        yield Arrival(
            at_ns, build.sequence(queue, "simulated", events, at_ns), dict(zip(job_ids, attempts, strict=True))
        )
