"""Messages as JSON for people to read, and the filters that choose among them."""

import base64
import contextlib
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from armada_py.errors import InvalidInputError
from armada_py.events import Event, EventSequence
from armada_py.events.ids import job_id_of
from armada_py.events.message import Message
from armada_py.spec.fields import folded
from armada_py.spec.pods import pod_class
from armada_py.state.fold import time_of
from armada_py.state.model import MAX_INT
from armada_py.text import quoted, suggestion

_KINDS = {folded(field.name): field.name for field in Event.DESCRIPTOR.oneofs_by_name["event"].fields}
_UNREADABLE = (DecodeError, json_format.Error, ValueError)


class Filter(msgspec.Struct, frozen=True):
    queue: str | None = None
    job_set: str | None = None
    job_ids: frozenset[str] = frozenset()
    kinds: frozenset[str] = frozenset()
    since_ns: int = 0
    until_ns: int = MAX_INT

    def keeps(self, event: Event) -> bool:
        if (
            self.job_ids
            and job_id_of(event) not in self.job_ids
            and event.jobRunStopRequested.for_job_id not in self.job_ids
        ):
            return False
        is_of_kind = not self.kinds or event.WhichOneof("event") in self.kinds
        return is_of_kind and self.since_ns <= time_of(event) <= self.until_ns


_EVERYTHING = Filter()


def kind_named(name: str) -> str:
    if folded(name) not in _KINDS:
        advice = suggestion(name, _KINDS.values()) or " They are named as in the log, such as jobRunLeased."
        raise InvalidInputError(f"{quoted(name)} is not a kind of event.{advice}")
    return _KINDS[folded(name)]


def readable(message: Message, chosen: Filter = _EVERYTHING) -> dict[str, Any] | None:
    """With only the events that are chosen, or None if none is. Fields have the schema's names."""
    position = {"partition": message.partition, "ordinal": message.ordinal}
    try:
        sequence = EventSequence.FromString(message.payload)
        if chosen.queue not in (None, sequence.queue) or chosen.job_set not in (None, sequence.job_set_name):
            return None
        events = [readable_event(event) for event in sequence.events if chosen.keeps(event)]
        sequence.ClearField("events")
        fields = position | json_format.MessageToDict(sequence, preserving_proto_field_name=True)
    except _UNREADABLE:
        return position | {"undecodable": base64.b64encode(message.payload).decode()} if chosen == _EVERYTHING else None
    if not events:
        return fields if chosen == _EVERYTHING else None
    return {key: _sorted(value) for key, value in fields.items()} | {"events": events}


def readable_event(event: Event) -> dict[str, Any]:
    """It also gets its job's id as text, whichever generation wrote it."""
    try:
        shown = json_format.MessageToDict(event, preserving_proto_field_name=True)
    except _UNREADABLE:
        return {"undecodable": base64.b64encode(event.SerializeToString()).decode()}
    if job_id := job_id_of(event):
        shown["job_id"] = job_id
    if spec := event.submitJob.mainObject.pod_spec.pod_spec:
        with contextlib.suppress(*_UNREADABLE):
            shown["submitJob"]["mainObject"]["pod_spec"]["pod_spec"] = json_format.MessageToDict(
                pod_class().FromString(spec)
            )
    return dict(_sorted(shown))


def _sorted(value: Any) -> Any:
    """Protobuf orders a map differently in each process, and two prints of one log must compare equal."""
    return msgspec.to_builtins(value, order="sorted")
