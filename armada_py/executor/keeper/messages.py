"""What the executor and its keeper say to each other: length-prefixed msgpack over a Unix socket.

The keeper's first frame is the bare protocol version, which every release can read. A `Welcome` or a `Refusal` follows.
"""

from enum import StrEnum

import msgspec

PROTOCOL_VERSION = 1
RUN_ID_VARIABLE = "ARMADA_RUN_ID"

_PREFIX_BYTES = 4


class Cause(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    START_FAILED = "start_failed"
    OUT_OF_MEMORY = "out_of_memory"
    TIMEOUT = "timeout"
    STOPPED = "stopped"
    """A stop reached the run before it ended by itself, whatever its exit code then."""
    LEASE_EXPIRED = "lease_expired"
    WITHDRAWN = "withdrawn"
    """It never had its turn in its lane."""


class _Message(msgspec.Struct, tag=True, frozen=True):
    pass


class Command(msgspec.Struct, frozen=True):
    name: str
    argv: list[str]
    env: dict[str, str]
    """The whole environment, but for `PWD`. The program is looked up on its `PATH`."""
    workdir: str = ""
    """Empty for a fresh folder of the run's own, which is removed afterwards if it is empty."""
    memory_limit_bytes: int = 0
    """For the command and all its descendants together; 0 is no limit."""
    sidecar: bool = False
    """An init command that is left running until the main ones have ended."""


class Start(_Message, frozen=True):
    """Runs `init` one after another, then `main` together. A repeat is ignored until the run is forgotten."""

    run_id: str
    init: list[Command]
    main: list[Command]
    timeout_s: float = 0.0
    """Counted from the first command's start; 0 is no timeout."""
    grace_s: float = 0.0
    outlives_lease: bool = False
    gpus: list[str] = []
    output_limit_bytes: int = 0
    """0 is no limit."""
    follows: str = ""
    """A run whose room it shares. That run and its followers go one at a time, in the order in which they came."""

    @property
    def lane(self) -> str:
        return self.follows or self.run_id


class Stop(_Message, frozen=True):
    run_id: str


class Restart(_Message, frozen=True):
    """Stops the run's processes and starts them again. Its timeout and its output go on."""

    run_id: str


class Forget(_Message, frozen=True):
    run_id: str


class Renew(_Message, frozen=True):
    deadline: float


class Held(msgspec.Struct, frozen=True):
    gpus: list[str]


class Welcome(_Message, frozen=True):
    pid: int
    held: dict[str, Held]
    has_lanes: bool = False
    """A keeper of an earlier release would start every run at once."""
    can_restart: bool = False


class Refusal(_Message, frozen=True):
    message: str


class Started(_Message, frozen=True):
    """The main commands have been spawned."""

    run_id: str
    at_ns: int


class Output(_Message, frozen=True):
    """More output is on disk."""

    run_id: str


class Ended(_Message, frozen=True):
    """Every process of the run is gone, and its output is on disk."""

    run_id: str
    at_ns: int
    started_ns: int
    """0 if the main commands never started."""
    cause: Cause
    container: str
    """The command that `exit_code` and `signal` are of."""
    exit_code: int | None
    signal: int
    message: str
    peak_memory_bytes: int
    """0 if the run was too short and too small to measure."""
    cpu_ms: int
    output_bytes: int
    """All that the run wrote, dropped bytes included."""


Request = Start | Stop | Restart | Forget | Renew
Report = Started | Output | Ended

_encode = msgspec.msgpack.Encoder().encode


def frame(message: _Message | int) -> bytes:
    body = _encode(message)
    return len(body).to_bytes(_PREFIX_BYTES) + body


def take_frames(received: bytearray) -> list[bytearray]:
    """Removes the complete frames from the front of `received`, and returns their bodies."""
    bodies = []
    start = 0
    while (end := start + _PREFIX_BYTES + int.from_bytes(received[start : start + _PREFIX_BYTES])) <= len(received):
        bodies.append(received[start + _PREFIX_BYTES : end])
        start = end
    del received[:start]
    return bodies
