"""Armada's Binoculars service: a job's output as timed lines, and cordoning a node."""

import time
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime

from armada_client.armada import binoculars_pb2 as api
from google.protobuf.empty_pb2 import Empty
from google.protobuf.timestamp_pb2 import Timestamp

from armada_py.api import calls
from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.events.build import NS_PER_S
from armada_py.executor.output import CLOCK, STDERR, STDOUT, time_in
from armada_py.server import executors, reading
from armada_py.server.core import Core
from armada_py.server.stored_output import stored_frames
from armada_py.text import quoted, suggestion
from armada_py.views.info import RunInfo

MAX_ANSWER_BYTES = 2_000_000
"""Armada's limit, in which each line's time counts too."""
_MAX_LINE_BYTES = 1 << 18
"""A longer line comes in pieces, so that one always fits an answer."""
_TIME_BYTES = 32


async def logs(core: Core, request: api.LogRequest, user: str) -> api.LogResponse:
    """Of the last run. A job that has not run yet has no lines."""
    options, since_ns = request.log_options, _since_ns(request)
    if options.tailLines < 0:
        raise InvalidInputError(f"log_options.tailLines: {options.tailLines} is negative")
    runs = await reading.get_runs(core, calls.GetRuns(request.job_id), user)
    if request.pod_number:
        raise NotFoundError(f"job {request.job_id} has no pod {request.pod_number}; its only pod is number 0")
    wants_tail = options.HasField("tailLines")
    kept, size = deque[tuple[int, bytes]](), 0
    for run in runs[-2:-1] if options.previous else runs[-1:]:
        async with aclosing(_lines(core, run)) as pages:
            async for page in pages:
                for line in (line for line in page if line[0] >= since_ns):
                    size += len(line[1]) + _TIME_BYTES
                    if size > MAX_ANSWER_BYTES and not wants_tail:
                        return _response(kept)
                    kept.append(line)
                    while wants_tail and (len(kept) > options.tailLines or size > MAX_ANSWER_BYTES):
                        size -= len(kept.popleft()[1]) + _TIME_BYTES
    return _response(kept)


async def cordon(core: Core, request: api.CordonRequest, user: str) -> Empty:
    """A process executor has one node, so it is the executor that is cordoned."""
    await core.fresh_state()
    known = (each for each in core.state.control.executors.values() if not each.removed)
    owners = {node.name: executor.id for executor in known for node in executor.nodes}
    if request.node_name not in owners:
        raise NotFoundError(f"node {quoted(request.node_name)} does not exist.{suggestion(request.node_name, owners)}")
    if core.state.control.executors[owners[request.node_name]].kubernetes:
        raise InvalidInputError(f"node {quoted(request.node_name)} is in Kubernetes. Cordon it there, with kubectl")
    await executors.cordon(core, calls.CordonExecutor(owners[request.node_name], True, f"cordoned by {user}"), user)
    return Empty()


def _since_ns(request: api.LogRequest) -> int:
    options = request.log_options
    if request.since_time:
        since = Timestamp()
        try:
            since.FromJsonString(request.since_time)
        except ValueError:
            return 0  # Armada passes over a time that it cannot read.
        return since.ToNanoseconds()
    if options.HasField("sinceSeconds"):
        return time.time_ns() - int(options.sinceSeconds) * NS_PER_S
    return int(options.sinceTime.seconds * NS_PER_S + options.sinceTime.nanos)


async def _lines(core: Core, run: RunInfo) -> AsyncGenerator[list[tuple[int, bytes]]]:
    """Each with the time at which it was completed. A live run's unfinished line is held back."""
    began = run.started or run.leased
    at_ns, offset, unfinished = int(began.timestamp()) * NS_PER_S if began else 0, 0, dict[int, bytes]()
    while True:
        frames, offset = await stored_frames(core, run.executor, run.run_id, offset)
        if not frames:
            break
        for stream, data in frames:
            if stream == CLOCK:
                at_ns = time_in(data)
            if stream not in (STDOUT, STDERR):
                continue
            *whole, rest = (unfinished.get(stream, b"") + data).split(b"\n")
            if len(rest) >= _MAX_LINE_BYTES:
                whole, rest = [*whole, rest], b""
            unfinished[stream] = rest
            yield [(at_ns, line) for line in whole]
    if run.finished:
        yield [(at_ns, line) for line in unfinished.values() if line]


def _response(lines: deque[tuple[int, bytes]]) -> api.LogResponse:
    times = {at_ns: _rfc3339(at_ns) for at_ns in {at_ns for at_ns, _ in lines}}
    # One byte for each that is not UTF-8, or the answer could outgrow what a client accepts.
    texts = ((at_ns, line.decode(errors="surrogateescape").encode(errors="replace").decode()) for at_ns, line in lines)
    return api.LogResponse(log=[api.LogLine(timestamp=times[at_ns], line=text) for at_ns, text in texts])


def _rfc3339(at_ns: int) -> str:
    """Always with nine decimals, so that the text sorts as the time does."""
    return f"{datetime.fromtimestamp(at_ns // NS_PER_S, UTC):%Y-%m-%dT%H:%M:%S}.{at_ns % NS_PER_S:09}Z"
