"""A message as JSON for people to read."""

import base64
import contextlib
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from armada_py.events import EventSequence
from armada_py.events.ids import job_id_of
from armada_py.events.message import Message
from armada_py.spec.pods import pod_class


def readable(message: Message) -> dict[str, Any]:
    """Fields have the schema's names. Each event also gets its job's id as text, whichever generation wrote it."""
    position = {"partition": message.partition, "ordinal": message.ordinal}
    try:
        sequence = EventSequence.FromString(message.payload)
        fields = json_format.MessageToDict(sequence, preserving_proto_field_name=True)
    except (DecodeError, json_format.Error, ValueError):
        return position | {"undecodable": base64.b64encode(message.payload).decode()}
    for event, shown in zip(sequence.events, fields.get("events", ()), strict=True):
        if job_id := job_id_of(event):
            shown["job_id"] = job_id
        if spec := event.submitJob.mainObject.pod_spec.pod_spec:
            with contextlib.suppress(DecodeError, json_format.Error, ValueError):
                pod = json_format.MessageToDict(pod_class().FromString(spec))
                shown["submitJob"]["mainObject"]["pod_spec"]["pod_spec"] = pod
    if "events" in fields:
        # Protobuf orders a map differently in each process, and two prints of one log must compare equal.
        fields["events"] = msgspec.to_builtins(fields["events"], order="sorted")
    return position | fields
