"""The dependencies among the jobs of one submit: names are resolved, and cycles are refused."""

import graphlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from armada_py.events import EventSequence, ids, pb
from armada_py.spec.fields import FieldError, Where
from armada_py.spec.job import JobSpec, count_of
from armada_py.spec.rules import MAX_PARENTS
from armada_py.text import quoted, suggestion

MAX_EDGES = 5_000_000
"""Every job names all its parents on the log, so an array after an array costs their product."""

_CONDITIONS = {"after": pb.Dependency.SUCCESS, "after_failure": pb.Dependency.FAILURE, "after_any": pb.Dependency.ANY}

Position = tuple[int, int]
"""Of a spec: its batch, and its index in that."""


class Edge(NamedTuple):
    parent: Position | str
    """A spec, which stands for all of its members, or the id of an earlier job."""
    on: pb.Dependency.On
    where: Where


class GraphError(FieldError):
    def __init__(self, batch: int, where: Where, cause: str) -> None:
        super().__init__(where, cause)
        self.batch = batch


def parents_of(batches: Sequence[Sequence[JobSpec]]) -> dict[Position, list[Edge]]:
    """A name means every job that has it in the same batch, or failing that in the others."""
    if not any(job.after or job.after_failure or job.after_any for jobs in batches for job in jobs):
        return {}
    specs = {(batch, index): job for batch, jobs in enumerate(batches) for index, job in enumerate(jobs)}
    children = {at: job for at, job in specs.items() if job.after or job.after_failure or job.after_any}
    named: dict[str, list[Position]] = defaultdict(list)
    for at, job in specs.items():
        named[job.name or ""].append(at)
    edges, total = {}, 0
    for at, job in children.items():
        edges[at] = _edges(at, job, named)
        count = sum(1 if isinstance(each.parent, str) else count_of(specs[each.parent]) for each in edges[at])
        total += count * count_of(job)
        if count > MAX_PARENTS or total > MAX_EDGES:
            limit = f"{MAX_PARENTS:,} for a job" if count > MAX_PARENTS else f"{MAX_EDGES:,} for a submit"
            cause = f"this makes more dependencies than the limit of {limit}. Put a few small jobs in between."
            raise GraphError(at[0], edges[at][0].where[:-1], cause)
    _refuse_cycles(edges, specs)
    return edges


def repoint(sequences: Iterable[EventSequence], originals: Mapping[str, str]) -> None:
    """Makes the jobs that are after a duplicate wait for the job that it repeats."""
    for sequence in sequences if originals else ():
        for event in sequence.events:
            for parent in event.submitJob.options.after:
                parent.job_id = originals.get(parent.job_id, parent.job_id)


def _edges(at: Position, job: JobSpec, named: Mapping[str, list[Position]]) -> list[Edge]:
    edges: dict[Position | str, Edge] = {}
    for field, on in _CONDITIONS.items():
        for index, word in enumerate(getattr(job, field) or ()):
            where = ("jobs", at[1], field, index)
            found: Sequence[Position | str] = named.get(word, [])
            if not found and not ids.is_job_id(word.lower()):
                hint = suggestion(word, named)
                raise GraphError(at[0], where, f"{quoted(word)} is not a job id, or the name of a job here.{hint}")
            for parent in [each for each in found if each[0] == at[0]] or found or [word.lower()]:
                if edges.setdefault(parent, Edge(parent, on, where)).on != on:
                    raise GraphError(at[0], where, f"{quoted(word)} is also under {edges[parent].where[2]}")
    return list(edges.values())


def _refuse_cycles(edges: Mapping[Position, list[Edge]], specs: Mapping[Position, JobSpec]) -> None:
    try:
        graphlib.TopologicalSorter({at: [each.parent for each in edges[at]] for at in edges}).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        names = [quoted(specs[at].name or "", 40) for at in cycle]
        shown = names if len(names) <= 10 else [*names[:8], "...", names[-1]]
        where = next(each.where for each in edges[cycle[0]] if each.parent == cycle[1])
        raise GraphError(cycle[0][0], where, f"this makes a cycle: {' after '.join(shown)}") from None
