"""What a shape means to the scheduler.

A shape is a serialised `SubmitJob` without the fields that tell equal jobs apart: the ids and the array index. Anyone
who can write to the log can make one, so nothing here raises, and every process reads the same from the same bytes.
"""

import functools
from typing import NamedTuple, TypeVar

import msgspec
from google.protobuf.message import DecodeError

from armada_py.events import pb
from armada_py.spec import pods, rules
from armada_py.spec.backends import Backend, backend_of
from armada_py.spec.constraints import NODE_NAME, Constraints, Selector
from armada_py.spec.fields import FieldError

T = TypeVar("T", bound=msgspec.Struct)


class Requirements(msgspec.Struct, frozen=True, cache_hash=True):
    """All that placing a job depends on."""

    resources: tuple[tuple[str, int], ...]
    """Sorted by name, in thousandths of each unit, without zeros."""
    priority_class: str
    constraints: Constraints
    timeout_s: int
    pool: str = ""
    preemptible: bool = False
    """Whatever its class says."""
    at_most_once: bool = False


class Parent(NamedTuple):
    job_id: str
    on: int
    outcome: str


class After(msgspec.Struct, frozen=True, cache_hash=True):
    parents: tuple[Parent, ...]


class Gang(NamedTuple):
    name: str
    size: int
    uniformity_label: str


class Retries(msgspec.Struct, frozen=True):
    count: int = 0
    causes: tuple[str, ...] = ()
    exit_codes: tuple[int, ...] = ()
    delay_s: int = 0
    memory_factor: float = 0
    if_preempted: bool = False


_NO_RETRIES = Retries()


class Terms(msgspec.Struct, frozen=True):
    requirements: Requirements
    problem: str = ""
    """Why the job must be rejected, if it must."""
    lifetime_s: int = 0
    fail_fast: bool = False
    gang: Gang | None = None
    retries: Retries = _NO_RETRIES
    after: After | None = None
    not_before_ns: int = 0
    array_id: str = ""
    max_parallel: int = 0


def terms_of(shape: bytes) -> Terms:
    """The terms of a job. Equal terms are one object, so a million different commands cost no more than one."""
    try:
        submit = pb.SubmitJob.FromString(shape)
    except DecodeError:
        return Terms(Requirements(*pods.needs_of(pods.pod_class()())), "the job does not decode")
    try:
        needs = rules.check_job(submit, len(shape))
    except FieldError as error:
        # Another scheduler's log may go on to run this job, and then it takes up room all the same.
        return _shared(Terms(_shared(Requirements(*pods.needs_of(pods.pod_in(submit)))), str(error)))
    if avoided := submit.mainObject.pod_spec.node_avoidlist:
        required = (*needs.constraints.required, Selector(NODE_NAME, "NotIn", tuple(avoided)))
        needs = needs._replace(constraints=needs.constraints._replace(required=required))
    if needs.constraints.backend is Backend.EITHER and (backend := backend_of(submit)):
        needs = needs._replace(constraints=needs.constraints._replace(backend=backend))
    options, annotations = submit.options, submit.objectMeta.annotations
    requirements = _shared(Requirements(*needs, options.pool, submit.preemptible, submit.atMostOnce))
    fail_fast = bool(annotations) and annotations.get(rules.FAIL_FAST) == "true"
    size = rules.check_gang(annotations) if annotations else 1
    gang = Gang(annotations[rules.GANG_ID], size, annotations.get(rules.GANG_UNIFORMITY, "")) if size > 1 else None
    terms = Terms(requirements, "", submit.lifetime, fail_fast, gang)
    return _shared(_with_options(terms, options) if submit.HasField("options") else terms)


def _with_options(terms: Terms, options: pb.JobOptions) -> Terms:
    retries = Retries(
        options.retries,
        tuple(options.retry_causes),
        tuple(options.retry_exit_codes),
        options.retry_delay_s,
        options.retry_memory_factor,
        options.requeue_if_preempted,
    )
    parents = tuple(Parent(each.job_id, each.on, each.outcome) for each in options.after)
    return msgspec.structs.replace(
        terms,
        retries=_NO_RETRIES if terms.fail_fast else retries,
        after=_shared(After(parents)) if parents else None,
        not_before_ns=options.not_before_ns,
        array_id=options.array_id,
        max_parallel=options.max_parallel,
    )


@functools.lru_cache(maxsize=8192)
def _first_equal(value: msgspec.Struct) -> msgspec.Struct:
    return value


def _shared(value: T) -> T:
    return _first_equal(value)  # type: ignore[return-value]
