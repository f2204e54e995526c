"""Our own workload files: a cluster, and streams of jobs with how often they come and how long they run."""

import os
import random
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from armada_py.errors import InvalidInputError
from armada_py.events.build import NS_PER_S
from armada_py.replay.simulation.engine import Attempt
from armada_py.replay.simulation.setups import SECTIONS, one_document, setup_in
from armada_py.replay.simulation.workloads import CONDITIONS, START_NS, Submit, Workload
from armada_py.spec import values
from armada_py.spec.document import Document
from armada_py.spec.fields import FieldError, Keys, Where, refuse_unknown
from armada_py.spec.files import MAX_JOBS, job_from
from armada_py.spec.job import JobSpec, count_of
from armada_py.spec.names import check_queue_name
from armada_py.spec.quantities import parse_seconds
from armada_py.state.failures import error_for
from armada_py.state.model import DEFAULT_QUEUE
from armada_py.state.states import Cause
from armada_py.text import quoted, suggestion

_TOP_KEYS = ("jobs", "seed")
_STREAM_KEYS = ("queue", "count", "at", "every", "runs", "fails")
_KNOWN_KEYS = Keys(
    (*_STREAM_KEYS, *JobSpec.__struct_fields__, "items_from", "pod_specs"),
    aliases={"priorityClassName": "priority_class"},
)
_MAX_SPAN_S = 100 * 365 * 86400
_MAX_FAILURES = 100
_FAILURE = error_for(Cause.ERROR, "exited with code 1", exit_code=1)


class _Span(NamedTuple):
    low_s: float
    high_s: float

    def draw_ns(self, rng: random.Random) -> int:
        return round(rng.uniform(*self) * 1000) * (NS_PER_S // 1000)


class _Stream(NamedTuple):
    spec: JobSpec
    queue: str
    times: int
    at: _Span
    every: _Span
    runs: _Span
    fails: float


def load_workload_file(path: str | os.PathLike[str], seed: int | None) -> Workload:
    document = one_document(path)
    with document.placing_errors():
        setup = setup_in(document.value, refuse_unknown, _TOP_KEYS)
        found = Keys((*SECTIONS, *_TOP_KEYS)).match(values.as_mapping(document.value, ()), (), lambda *_: None)
        if "jobs" not in found or not values.as_list(*found["jobs"]):
            raise FieldError((), 'the list of "jobs" is missing')
        if seed is None:
            seed = values.as_int(*found["seed"], 0, 1 << 63) if "seed" in found else 0
        streams: list[_Stream] = []
        for index, value in enumerate(found["jobs"][0]):
            streams.append(_stream(document, value, (*found["jobs"][1], index), streams))
    # Each stream draws from its own generator, so that changing one leaves the others as they were.
    submits = [
        each for number, stream in enumerate(streams) for each in _draw(stream, random.Random(f"{seed}/{number}"))
    ]
    return Workload(setup, sorted(submits, key=lambda each: each.at_ns), [])


def _stream(document: Document, value: object, where: Where, earlier: list[_Stream]) -> _Stream:
    found = _KNOWN_KEYS.match(
        values.as_mapping(value, where, 'a job, which is a mapping with "runs"'), where, refuse_unknown
    )
    if "runs" not in found:
        raise FieldError(where, '"runs" is missing: say how long the job runs, such as 10m or 5m-20m')
    if "not_before" in found:
        raise FieldError(found["not_before"][1], 'has no meaning on a virtual clock. Use "at"')
    keys = {str(place[-1]): each for name, (each, place) in found.items() if name not in _STREAM_KEYS}
    is_described = any(name in found for name in ("command", "pod_spec", "pod_specs"))
    spec = job_from(document, keys if is_described else keys | {"command": "true"}, where, {})
    _check_parents(spec, found, [each.spec.name for each in earlier if each.spec.name])
    queue = values.as_text(*found["queue"]) if "queue" in found else DEFAULT_QUEUE
    check_queue_name(queue, (*where, "queue"))
    fails = values.as_number(*found["fails"]) if "fails" in found else 0
    if not 0 <= fails <= 1:
        raise values.wrong_type(*found["fails"], "a chance from 0 to 1")
    times = values.as_int(*found["count"], 1, MAX_JOBS) if "count" in found else 1
    at, every, runs = (_span(*found[name]) if name in found else _Span(0, 0) for name in ("at", "every", "runs"))
    if at.high_s + times * every.high_s > _MAX_SPAN_S:
        raise FieldError(where, "its last submit would come after more than 100 years")
    if sum(each.times * count_of(each.spec) for each in earlier) + times * count_of(spec) > MAX_JOBS:
        raise FieldError(where, f"the file has more than the limit of {MAX_JOBS:,} jobs")
    return _Stream(spec, queue, times, at, every, runs, fails)


def _check_parents(spec: JobSpec, found: Mapping[str, tuple[Any, Where]], names: list[str]) -> None:
    for field in CONDITIONS:
        for name in getattr(spec, field) or ():
            if name not in names:
                raise FieldError(
                    found[field][1], f"{quoted(name)} is not the name of a job above.{suggestion(name, names)}"
                )


def _span(value: object, where: Where) -> _Span:
    low, dash, high = values.as_text(value, where).partition("-")
    try:
        span = _Span(parse_seconds(low), parse_seconds(high if dash else low))
    except InvalidInputError:
        span = None
    if not span or not span.low_s <= span.high_s <= _MAX_SPAN_S:
        raise values.wrong_type(value, where, "a length of time such as 10m, or a range such as 5m-20m")
    return span


def _draw(stream: _Stream, rng: random.Random) -> Iterator[Submit]:
    def attempts() -> list[Attempt]:
        drawn: list[Attempt] = []
        while len(drawn) <= min(stream.spec.retries, _MAX_FAILURES) and not (drawn and drawn[-1].error is None):
            drawn.append(Attempt(stream.runs.draw_ns(rng), _FAILURE if rng.random() < stream.fails else None))
        return drawn

    at_ns, members = START_NS + stream.at.draw_ns(rng), count_of(stream.spec)
    for _ in range(stream.times):
        # The members of a gang work together, and so end together.
        drawn = [attempts()] * members if stream.spec.gang else [attempts() for _ in range(members)]
        yield Submit(at_ns, stream.queue, stream.spec, drawn)
        at_ns += stream.every.draw_ns(rng)
