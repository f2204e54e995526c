"""Checks on callers' arguments. They are made in the client, so they are the same whatever lies behind it."""

import functools
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Protocol, TypeVar

import msgspec

from armada_py.api.calls import ReadOutput
from armada_py.errors import InvalidInputError
from armada_py.spec.limits import as_limits
from armada_py.spec.planning import as_moment, nanoseconds_of
from armada_py.spec.values import MAX_UINT32, as_int, as_mapping, as_number, as_quantity, check_text, wrong_type
from armada_py.state.states import JobState
from armada_py.text import quoted, suggestion

S = TypeVar("S", bound=msgspec.Struct)
T = TypeVar("T")

_PLAIN: dict[type, Callable[[Any], object]] = {
    str: str.__str__,
    numbers.Integral: int,
    numbers.Real: float,
    Mapping: dict,
}


class HasJobId(Protocol):
    @property
    def job_id(self) -> str: ...


JobRef = str | HasJobId
"""A job's id, its handle or its `JobInfo`."""
States = JobState | str | Iterable[JobState | str] | None
OutputStream = Literal["stdout", "stderr"] | None


def job_id_of(job: JobRef) -> str:
    """A ULID is the same in either letter case."""
    job_id = job if isinstance(job, str) else getattr(job, "job_id", None)
    if not isinstance(job_id, str):
        raise InvalidInputError(f"a job must be an id or a handle, not {type(job).__name__}")
    return job_id.lower()


def job_ids_of(jobs: JobRef | Iterable[JobRef]) -> list[str]:
    return [job_id_of(job) for job in ([jobs] if isinstance(jobs, str) or not isinstance(jobs, Iterable) else jobs)]


def states_of(states: States) -> tuple[JobState, ...]:
    """None is no filter, and so is an empty list."""
    names = [states] if isinstance(states, str) else list_of(() if states is None else states, "state")
    for name in names:
        if not isinstance(name, str):
            raise wrong_type(name, ("state",), "the name of a state")
        if name.lower() not in list(JobState):
            advice = suggestion(name, JobState) or f" The states are {', '.join(JobState)}."
            raise InvalidInputError(f"{quoted(name)} is not a state.{advice}")
    return tuple(dict.fromkeys(JobState(name.lower()) for name in names))


def states_to_cancel(states: States) -> tuple[JobState, ...]:
    """A list that happens to be empty must not cancel everything."""
    chosen = states_of(states)
    if states is not None and not chosen:
        raise InvalidInputError("state: name at least one, or leave it out to cancel every live job")
    return chosen


def list_of(items: Iterable[T], name: str) -> list[T]:
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise wrong_type(items, (name,), "a list")
    return list(items)


def seconds_of(timeout: float | None) -> float | None:
    return None if timeout in (None, float("inf")) else as_number(timeout, ("timeout",), "a number of seconds")


def check_optional_text(value: object, name: str) -> None:
    """The value is never shown, since it may be a token."""
    if not isinstance(value, str | None):
        raise InvalidInputError(f"{name}: expected text, found a value of type {type(value).__name__}")


def check_folder(data: str | os.PathLike[str] | None) -> None:
    if not isinstance(data, str | os.PathLike | None):
        raise wrong_type(data, ("data",), "the path of a folder")
    if data and "\0" in os.fsdecode(data):
        check_text(os.fsdecode(data), ("data",))


def checked(request: S) -> S:
    """A copy of the request as a server would decode it."""
    values = {}
    for name, decoder in _decoders(type(request)):
        try:
            values[name] = decoder.decode(msgspec.msgpack.encode(getattr(request, name), enc_hook=_plain))
        except (TypeError, ValueError, OverflowError, RecursionError, msgspec.ValidationError) as error:
            cause = str(error).partition(" - at ")[0]
            raise InvalidInputError(f"{name}: {cause[:1].lower()}{cause[1:]}") from None
    return type(request)(**values)


@functools.cache
def _decoders(kind: type[msgspec.Struct]) -> list[tuple[str, msgspec.msgpack.Decoder[Any]]]:
    return [(field.name, msgspec.msgpack.Decoder(field.type)) for field in msgspec.structs.fields(kind)]


def _plain(value: Any) -> object:
    """What stands for a built-in type, as numpy's numbers do."""
    for kind, convert in _PLAIN.items():
        if isinstance(value, kind):
            return convert(value)
    raise TypeError(f"cannot be of type {type(value).__name__}")


def limits_of(limits: Mapping[str, float | str] | None) -> dict[str, str] | None:
    return None if limits is None else as_limits(limits, ("limits",))


def quantities_of(resources: Mapping[str, float | str]) -> dict[str, str]:
    return {name: as_quantity(amount, (name,)) for name, amount in as_mapping(resources, ("resources",)).items()}


def reading_output(
    job_id: str, attempt: int | None, tail: int | None, since: object, *, follow: bool = False
) -> ReadOutput:
    lines = None if tail is None else as_int(tail, ("tail",), 0, MAX_UINT32)
    since_ns = 0 if since is None else nanoseconds_of(as_moment(since, ("since",), sign=-1))
    return ReadOutput(job_id, attempt, follow=follow, tail=lines, since_ns=since_ns)
