"""The calls that an executor makes, the same within one process and across hosts."""

import msgspec

from armada_py.api.calls import Call, Stream, Submit
from armada_py.state.model import Progress, Reason, Seat

LOCAL_EXECUTOR = "local"
"""The executor inside `armada up` on a data folder's own log. Its output stays in that folder."""


class Identity(msgspec.Struct, frozen=True):
    name: str
    instance: str = ""
    """Random, and kept in the executor's folder. Two that shared a name would both run its leases."""


class Lease(msgspec.Struct, frozen=True, gc=False):
    """A live run that the fold has accepted, with all that its executor needs."""

    run_id: str
    job_id: str
    queue: str
    job_set: str
    executor: str
    node: str
    pool: str
    attempt: int
    array_index: int
    shape: bytes
    at_most_once: bool
    outlives_lease: bool
    assigned: bool
    """Whether the log says that the executor has taken it."""
    stop: Reason | None
    memory_milli: int = 0
    """In place of what its shape asks for."""
    seat: Seat | None = None
    rendezvous: bytes = b""
    follows: str = ""
    """If it is a lease ahead, the run whose room it inherits. Of that run and its followers, one runs at a time."""
    owner: str = ""
    preemptible: bool = False
    """Only a Kubernetes executor is told these two."""
    progress: Progress | None = None
    restarts: int = 0
    notice_ends_ns: int = 0
    """Set by the agent, while it holds a stop back."""


class Orders(msgspec.Struct, frozen=True, gc=False):
    leases: list[Lease]
    """New ones, and those that have changed."""
    ended: list[str] = []
    is_complete: bool = False
    """If so, any run that is not among `leases` has ended."""
    errands: list[tuple[str, str]] = []
    """Each is a run's id and an errand's."""


class NodeOffer(msgspec.Struct, frozen=True):
    name: str
    capacity_milli: dict[str, int]
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    taints: list[str] = msgspec.field(default_factory=list)
    address: str = ""
    cordoned: bool = False
    not_ready: bool = False
    others_milli: dict[str, int] = msgspec.field(default_factory=dict)
    """What pods that are not ours hold for now, and `capacity_milli` therefore lacks."""


class Join(Call[list[Lease] | None], frozen=True):
    """Offers a node. Answers with the leases from before, or None for an unknown executor that offers nothing."""

    who: Identity
    capacity_milli: dict[str, int]
    pool: str = ""
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    taints: list[str] = msgspec.field(default_factory=list)
    address: str = ""
    nodes: list[NodeOffer] | None = None
    """A cluster's nodes, in place of one that is named after the executor. Joining again replaces them."""
    kubernetes: bool = False
    takes_leases_ahead: bool = False


class ChangeNodes(Call[None], frozen=True):
    """After joining with a cluster's nodes: those that are new or different, and the names of those that are gone."""

    who: Identity
    nodes: list[NodeOffer] = msgspec.field(default_factory=list)
    gone: list[str] = msgspec.field(default_factory=list)


class GetLogId(Call[str], frozen=True):
    """By this an executor tells its own pods from those of another installation."""

    who: Identity


class Renew(Call[float], frozen=True):
    """A heartbeat. Answers for how many seconds the leases are renewed, counted from when it was sent."""

    who: Identity
    leaving: bool = False


class FollowLeases(Stream[Orders], frozen=True):
    """The first answer is complete, and is of the log as it is after this request."""

    who: Identity


class Report(Call[None], frozen=True):
    """Serialised events about the executor's own runs. Any other is dropped, with a line in the server's log."""

    who: Identity
    events: list[bytes]


class GetOutputMark(Call[tuple[int, bytes]], frozen=True):
    """Where a run's stored output ends, and the `MARK` frame that came with its last piece, if any."""

    who: Identity
    run_id: str


class PutOutput(Call[int | None], frozen=True):
    """Answers with the offset to go on from, or None if output cannot be stored just now.

    Output of a run that was never this executor's is dropped, as a report on it is.
    """

    who: Identity
    run_id: str
    offset: int
    next_offset: int
    frames: list[tuple[int, bytes]]


FREQUENT = (Renew, Report, PutOutput, Submit)
"""What is called all the time. A repeat does no harm, and one gRPC stream may carry any number of a kind."""
