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
from armada_py.spec.directives import Staging, parse_directives, store_label
from armada_py.spec.fields import FieldError
from armada_py.spec.limits import JOBS
from armada_py.spec.quantities import MAX_MILLI
from armada_py.spec.spot import Spot
from armada_py.spec.steps import has_steps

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
    is_spot: bool = False
    has_steps: bool = False
    """Whether its executor has more to do than to run it."""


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


class Replica(NamedTuple):
    role: str
    revision: str
    patience_ns: int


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
    staging: Staging | None = None
    spot: Spot | None = None
    replica: Replica | None = None
    node: str = ""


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
        _with_steps(terms, options) if options.node or options.HasField("spot") or has_steps(options) else terms,
        retries=_NO_RETRIES if terms.fail_fast else retries,
        after=_shared(After(parents)) if parents else None,
        not_before_ns=options.not_before_ns,
        array_id=options.array_id,
        max_parallel=options.max_parallel,
    )


def _with_steps(terms: Terms, options: pb.JobOptions) -> Terms:
    """Storage is a resource, and a store or a deployment's plan ties the job to a node."""
    needs, resources, selectors = terms.requirements, dict(terms.requirements.resources), list[Selector]()
    if staging := parse_directives(tuple(options.directives)) if options.directives else None:
        for resource, milli in staging.resources(terms.gang.size if terms.gang else 1).items():
            resources[resource] = min(resources.get(resource, 0) + milli, MAX_MILLI)
        selectors += (Selector(store_label(name), "Exists", ()) for name in staging.needed)
    if options.node:
        selectors.append(Selector(NODE_NAME, "In", (options.node,)))
    spot = Spot(options.spot.price_limit, options.spot.protection_s) if options.HasField("spot") else None
    requirements = msgspec.structs.replace(
        needs,
        resources=tuple(sorted(resources.items())),
        constraints=needs.constraints._replace(required=(*needs.constraints.required, *selectors)),
        preemptible=needs.preemptible or bool(spot),
        is_spot=bool(spot),
        has_steps=has_steps(options),
    )
    given = options.replica
    replica = Replica(given.role, given.revision, given.health.patience_ms * 1_000_000) if given.role else None
    return msgspec.structs.replace(
        terms, requirements=_shared(requirements), staging=staging, spot=spot, replica=replica, node=options.node
    )


def charge_of(requirements: Requirements) -> tuple[tuple[str, int], ...]:
    """What a job counts for against a quota."""
    return (*requirements.resources, (JOBS, 1000))


def without_stores(terms: Terms) -> Requirements:
    """What the job needs of any node, while its stores are yet to be made."""
    constraints, labels = (
        terms.requirements.constraints,
        set(map(store_label, terms.staging.needed if terms.staging else ())),
    )
    required = tuple(each for each in constraints.required if each.key not in labels)
    return msgspec.structs.replace(terms.requirements, constraints=constraints._replace(required=required))


@functools.lru_cache(maxsize=8192)
def _first_equal(value: msgspec.Struct) -> msgspec.Struct:
    return value


def _shared(value: T) -> T:
    return _first_equal(value)  # type: ignore[return-value]
