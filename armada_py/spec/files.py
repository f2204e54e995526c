"""Job files, in Armada's form and in the short one."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from armada_py.errors import InvalidInputError
from armada_py.spec import graph, names, rules, values
from armada_py.spec.document import Document, Warnings, read_documents
from armada_py.spec.fields import FieldError, Keys, Where, folded
from armada_py.spec.job import JobSpec, as_ingress, as_services, class_and_pool, count_of, rounded_priority
from armada_py.spec.messages import as_message
from armada_py.spec.pods import pod_class
from armada_py.spec.source import STANDARD_INPUT, read_lines, source_name
from armada_py.spec.submit import templates

# An array counts as its members.
MAX_JOBS = 1_000_000

# Armada's files may have these, and Armada does nothing with them either.
_WITHOUT_EFFECT = ("required_node_labels", "scheduler")
_TOP_KEYS = Keys(("queue", "job_set_id", "jobs"), aliases={"jobSet": "job_set_id"})
_JOB_KEYS = Keys(
    (*JobSpec.__struct_fields__, "pod_specs", "items_from", *_WITHOUT_EFFECT),
    aliases={"priorityClassName": "priority_class"},
)

_COMMANDS = {"jobs": "submit", "service": "service apply", "deployment": "deploy"}

_Found = dict[str, tuple[Any, Where]]


class Batch(msgspec.Struct, frozen=True):
    """One document's jobs. A queue or job set that it does not name is None."""

    queue: str | None
    job_set: str | None
    jobs: list[JobSpec]
    # Such as `jobs.yaml:1: queue`, to put in front of an error about the queue.
    queue_place: str
    # For each priority class and pool that jobs name together, the first of those jobs.
    class_places: dict[tuple[str, str], str] = {}


class JobFile(msgspec.Struct, frozen=True):
    batches: list[Batch]
    warnings: list[str]


def load_job_file(path: str | os.PathLike[str]) -> JobFile:
    """Reads and checks a whole file, so that one wrong job means none is queued. `-` is standard input."""
    warnings = Warnings()
    batches: list[Batch] = []
    room = MAX_JOBS
    documents = read_documents(path, warnings)
    for document in documents:
        with document.placing_errors():
            batches.append(_batch(document, room))
        room -= sum(map(count_of, batches[-1].jobs))
    if not batches:
        raise InvalidInputError(f'{source_name(path)}:1: the file is empty. It needs a list of "jobs".')
    try:
        graph.parents_of([batch.jobs for batch in batches])
    except graph.GraphError as error:
        with documents[error.batch].placing_errors():
            raise
    return JobFile(batches, warnings.listed(source_name(path)))


def refuse_other_kind(top: object, kind: str) -> None:
    """A file is known by one key at its top."""
    keys = set(map(folded, top)) if isinstance(top, dict) else set()
    for other, command in _COMMANDS.items() if kind not in keys else ():
        if other in keys:
            raise FieldError((), f'a file with "{other}" is for `armada {command}`')


def _batch(document: Document, room: int) -> Batch:
    top = values.as_mapping(document.value, (), 'a mapping with a list of "jobs"')
    refuse_other_kind(top, "jobs")
    found = _TOP_KEYS.match(top, (), document.on_unknown)
    queue = job_set = None
    if "queue" in found:
        queue = values.as_text(*found["queue"])
        names.check_queue_name(queue, found["queue"][1])
    if "job_set_id" in found:
        job_set = values.as_text(*found["job_set_id"])
        names.check_job_set_name(job_set, found["job_set_id"][1])
    if "jobs" not in found:
        raise FieldError((), 'the list of "jobs" is missing')
    jobs = _jobs(document, *found["jobs"], room)
    firsts: dict[tuple[str, str], int] = {}
    for index, job in enumerate(jobs):
        firsts.setdefault(class_and_pool(job), index)
    places = {names: document.place(("jobs", index)) for names, index in firsts.items()}
    return Batch(queue, job_set, jobs, document.place(("queue",)), places)


def _jobs(document: Document, value: object, where: Where, room: int) -> list[JobSpec]:
    items = values.as_list(value, where, "a list of jobs")
    if not items:
        raise FieldError(where, "the list is empty")
    too_many = f"the file has more than the limit of {MAX_JOBS:,} jobs"
    if len(items) > room:
        raise FieldError(where, too_many)
    jobs = []
    # Aliases can give thousands of jobs one pod spec, which is then converted once.
    pods: dict[int, object] = {}
    for index, item in enumerate(items):
        jobs.append(job_from(document, item, (*where, index), pods))
        room -= count_of(jobs[-1])
        if room < 0:
            raise FieldError((*where, index), too_many)
    return jobs


def job_from(
    document: Document, value: object, where: Where, pods: dict[int, object], other_keys: Sequence[str] = ()
) -> JobSpec:
    """`other_keys` have been taken out of the mapping. A misspelt key may have been meant as one."""
    job = values.as_mapping(value, where, 'a job, which is a mapping with a "command" or a "podSpec"')
    found = _JOB_KEYS.match(job, where, lambda place, known: document.on_unknown(place, (*known, *other_keys)))
    _take_file_keys(document, found)
    arguments = {name: value for name, (value, _) in found.items()}
    if "pod_spec" in found:
        pod, place = found["pod_spec"]
        if id(pod) not in pods:
            pods[id(pod)] = as_message(pod_class(), pod, place, document.on_unknown)
        arguments["pod_spec"] = pods[id(pod)]
        if "priority" in found:
            # Armada takes a negative priority as 0, and this is its form.
            arguments["priority"] = rounded_priority(values.as_number(*found["priority"]))
    for name, convert in (("ingress", as_ingress), ("services", as_services)):
        if name in found:
            arguments[name] = convert(*found[name], document.on_unknown)
    return _checked(arguments, found, where)


def _take_file_keys(document: Document, found: _Found) -> None:
    """Deals with the keys that a JobSpec does not have, and removes them."""
    if "items_from" in found:
        value, place = found.pop("items_from")
        if "items" in found:
            raise FieldError(place, "cannot stand beside items")
        found["items"] = _items_from(document.folder / values.as_text(value, place), place), place
    for name in _WITHOUT_EFFECT:
        if name in found:
            document.warn(found.pop(name)[1], "has no effect")
    if "pod_specs" in found:
        value, place = found.pop("pod_specs")
        pods = values.as_list(value, place)
        if (count := len(pods) + ("pod_spec" in found)) > 1:
            raise FieldError(place, f"{rules.ONE_POD_ONLY}, but this one has {count}")
        if pods:
            found["pod_spec"] = pods[0], (*place, 0)


def _items_from(path: Path, where: Where) -> list[str]:
    try:
        return read_lines(path.absolute() if str(path) == STANDARD_INPUT else path)
    except InvalidInputError as error:
        raise FieldError(where, str(error)) from None


def _checked(arguments: dict[str, Any], found: _Found, where: Where) -> JobSpec:
    try:
        job = JobSpec(**arguments)
        templates(job)
    except FieldError as error:
        if error.where and error.where[0] in found:
            raise FieldError((*found[str(error.where[0])][1], *error.where[1:]), error.cause) from None
        raise FieldError((*where, *error.where), error.cause) from None
    return job
