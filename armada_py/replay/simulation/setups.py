"""The cluster of a simulation, as a file describes it: the scheduler's settings, nodes and queues."""

import os
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import msgspec

from armada_py.errors import InvalidInputError
from armada_py.events import Event, build, pb
from armada_py.policy.config import DEFAULT_POOL, SchedulerConfig
from armada_py.spec import values
from armada_py.spec.constraints import parse_taint
from armada_py.spec.document import Document, Warnings, read_documents
from armada_py.spec.fields import FieldError, Keys, OnUnknown, Where, refuse_unknown
from armada_py.spec.limits import parse_limits
from armada_py.spec.names import check_place, check_queue_name
from armada_py.spec.quantities import CPU, GPU, MEMORY
from armada_py.spec.settings import as_setting
from armada_py.spec.source import source_name

MAX_NODES = 100_000
SECTIONS = ("scheduler", "nodes", "queues")

Source = str | os.PathLike[str] | Mapping[str, Any]
"""A file, or what one would hold."""

_SCHEDULER_KEYS = Keys(SchedulerConfig.__struct_fields__)


class NodeKind(msgspec.Struct, frozen=True):
    cpu: str
    name: str = "node"
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_NODES)] = 1
    memory: str = "0"
    gpu: str = "0"
    resources: dict[str, str] = {}
    pool: str = DEFAULT_POOL
    labels: dict[str, str] = {}
    taints: list[str] = []

    def __post_init__(self) -> None:
        check_place(self.pool, "")
        if not 0 < len(self.name.encode()) <= 200:
            raise FieldError(("name",), "must have from 1 to 200 bytes")
        self.registration("")

    def registration(self, name: str) -> Event:
        """Each node is an executor of its own."""
        basic = {CPU: "cpu", MEMORY: "memory", GPU: "gpu"}
        capacity = {resource: values.as_milli(getattr(self, key), (key,)) for resource, key in basic.items()}
        capacity |= {
            resource: values.as_milli(text, ("resources", resource)) for resource, text in self.resources.items()
        }
        event = build.executor_registered(
            name, self.pool, {name: {each: milli for each, milli in capacity.items() if milli}}
        )
        node = event.executorRegistered.nodes[0]
        node.labels.update(self.labels)
        for index, taint in enumerate(self.taints):
            node.taints.add(**parse_taint(taint, ("taints", index))._asdict())
        return event


class QueueSettings(msgspec.Struct, frozen=True):
    """What is None stays as it is."""

    name: str
    priority_factor: Annotated[float, msgspec.Meta(ge=1)] | None = None
    parent: str | None = None
    pool: str | None = None
    limits: dict[str, str] | None = None

    def __post_init__(self) -> None:
        check_queue_name(self.name, ("name",))
        parse_limits(self.limits or {}, ("limits",))

    def apply(self, queue: pb.QueueUpserted) -> None:
        for field in ("priority_factor", "parent", "pool"):
            if getattr(self, field) is not None:
                setattr(queue, field, getattr(self, field))
        if self.limits is not None:
            queue.ClearField("limits")
            queue.limits.update(self.limits)


class Setup(msgspec.Struct, frozen=True):
    scheduler: dict[str, Any] = {}
    """Only the settings that were given."""
    nodes: list[NodeKind] = []
    queues: dict[str, QueueSettings] = {}

    def under(self, other: "Setup") -> "Setup":
        return Setup(self.scheduler | other.scheduler, other.nodes or self.nodes, self.queues | other.queues)

    def configured(self, base: SchedulerConfig | None = None) -> Event:
        config = msgspec.structs.replace(base or SchedulerConfig(), **self.scheduler)
        return Event(schedulerConfigured=pb.SchedulerConfigured(config_json=msgspec.json.encode(config).decode()))

    def upserted(self, queue: pb.QueueUpserted) -> Event:
        event = Event(queueUpserted=queue)
        if settings := self.queues.get(queue.name):
            settings.apply(event.queueUpserted)
        return event

    def registrations(self) -> Iterator[Event]:
        totals: dict[str, int] = {}
        for kind in self.nodes:
            totals[kind.name] = totals.get(kind.name, 0) + kind.count
        numbers = dict.fromkeys(totals, 0)
        for kind in (each for each in self.nodes for _ in range(each.count)):
            numbers[kind.name] += 1
            total = totals[kind.name]
            yield kind.registration(f"{kind.name}-{numbers[kind.name]:0{len(str(total))}}" if total > 1 else kind.name)


def load_setup(source: Source, also_known: tuple[str, ...] = ()) -> Setup:
    """The sections of `also_known` are passed over, so that a server's own config file will do."""
    if isinstance(source, Mapping):
        return setup_in(source, refuse_unknown, also_known)
    document = one_document(source)
    with document.placing_errors():
        return setup_in(document.value, refuse_unknown, also_known)


def one_document(path: str | os.PathLike[str]) -> Document:
    documents = read_documents(path, Warnings())
    if len(documents) != 1:
        raise InvalidInputError(
            f"{source_name(path)}:1: {'it must have only one document' if documents else 'the file is empty'}"
        )
    return documents[0]


def setup_in(value: object, on_unknown: OnUnknown, also_known: tuple[str, ...]) -> Setup:
    top = values.as_mapping(value, (), 'a mapping with keys such as "scheduler" and "nodes"')
    own = {key: each for key, each in top.items() if not str(key).lower().startswith("x-")}
    found = Keys((*SECTIONS, *also_known)).match(own, (), on_unknown)
    nodes = as_setting(list[NodeKind], *found["nodes"], on_unknown) if "nodes" in found else []
    if sum(kind.count for kind in nodes) > MAX_NODES:
        raise FieldError(("nodes",), f"there are more than the limit of {MAX_NODES:,}")
    queues = as_setting(list[QueueSettings], *found["queues"], on_unknown) if "queues" in found else []
    scheduler = _given(*found["scheduler"], on_unknown) if "scheduler" in found else {}
    return Setup(scheduler, nodes, {queue.name: queue for queue in queues})


def _given(value: object, where: Where, on_unknown: OnUnknown) -> dict[str, Any]:
    config = as_setting(SchedulerConfig, value, where, on_unknown)
    return {
        key: getattr(config, key) for key in _SCHEDULER_KEYS.match(values.as_mapping(value, where), where, on_unknown)
    }
