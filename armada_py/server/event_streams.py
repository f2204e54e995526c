"""A job set's events, from any point on and perhaps without end. They are read from the view at the reader's pace."""

import itertools
import re
from collections.abc import AsyncGenerator

from armada_client.armada import event_pb2

from armada_py.api import calls
from armada_py.errors import InvalidInputError
from armada_py.events import EventSequence
from armada_py.server.api_events import api_events
from armada_py.server.core import Core
from armada_py.server.reading import known_job_set
from armada_py.state.fold import time_of
from armada_py.text import quoted
from armada_py.views.info import EventInfo, moment

_ID = re.compile(r"([0-9]{1,18}):([0-9]{1,9})")
"""A message's ordinal, and an event's index among those that it gives. Both survive a rebuild, and an export."""
_EVENTS_PER_SLICE = 50
"""So many are held for a reader that has stalled."""


async def stream_events(core: Core, request: calls.ReadEvents) -> AsyncGenerator[list[event_pb2.EventStreamMessage]]:
    key = (request.queue, request.job_set)
    after = _parse_id(request.after_id)
    ordinal = after[0]
    with core.watchers.watching([key]) as watcher:
        while True:
            await core.fresh_views()
            # Counted before the events are read, so that every job that counts as ended has been told of.
            counts = await core.queries.job_set(*key)
            if not counts.total:
                core.queue(request.queue)
            while stored := await core.queries.sequences(*key, core.partition_of(request.job_set), ordinal):
                for ordinal, data in stored:
                    messages = (
                        event_pb2.EventStreamMessage(id=f"{ordinal}:{index}", message=message)
                        for index, message in enumerate(api_events(EventSequence.FromString(data)))
                        if (ordinal, index) > after
                    )
                    while some := list(itertools.islice(messages, _EVENTS_PER_SLICE)):
                        yield some
                ordinal += 1
            if not request.follow or (request.until_inactive and counts.total and not counts.live):
                return
            await watcher.changes()


async def read_events(core: Core, request: calls.ReadEvents, _user: str) -> AsyncGenerator[list[EventInfo]]:
    if not request.follow:
        await known_job_set(core, request.queue, request.job_set)
    async for messages in stream_events(core, request):
        yield [_event_info(message) for message in messages]


def _parse_id(text: str) -> tuple[int, int]:
    if not text:
        return 0, -1
    if match := _ID.fullmatch(text):
        return int(match[1]), int(match[2])
    raise InvalidInputError(f"{quoted(text)} is not the id of an event")


def _event_info(message: event_pb2.EventStreamMessage) -> EventInfo:
    name = message.message.WhichOneof("events")
    assert name
    body = getattr(message.message, name)
    details = [
        f"on {body.node_name}" if name == "running" and body.node_name else "",
        f"to {body.new_priority:.0f}" if hasattr(body, "new_priority") else "",
        f"by {body.requestor}" if getattr(body, "requestor", "") else "",
    ]
    detail = ": ".join(filter(None, [" ".join(filter(None, details)), getattr(body, "reason", "")]))
    return EventInfo(id=message.id, time=moment(time_of(body)), job_id=body.job_id, event=name, detail=detail)
