"""Submitting: check, leave out what is already known by its client id, publish, and name the winners."""

import time
from collections.abc import Sequence

from google.protobuf.message import DecodeError

from armada_py.api import calls
from armada_py.errors import InvalidInputError
from armada_py.events import EventSequence, build, ids, pb
from armada_py.server.core import Core, within_bound
from armada_py.spec.names import check_names
from armada_py.state.model import Job
from armada_py.text import quoted


async def submit(core: Core, request: calls.Submit, user: str) -> dict[str, str]:
    try:
        received = [EventSequence.FromString(data) for data in request.sequences]
    except DecodeError as error:
        raise InvalidInputError(f"a sequence does not decode: {error}") from None
    for sequence in received:
        for event in sequence.events:
            if not ids.is_job_id(event.submitJob.job_id):
                raise InvalidInputError(f"not a submit with a ULID for its id: {quoted(event.submitJob.job_id)}")
            event.ClearField("created")
    # Only the events are the caller's: the sender, the time and the epoch are for us to say.
    now_ns = time.time_ns()
    return await publish_submits(
        core, [build.sequence(each.queue, each.job_set_name, each.events, now_ns, user) for each in received]
    )


async def publish_submits(core: Core, sequences: Sequence[EventSequence]) -> dict[str, str]:
    """Returns the original's id for each job that turns out to be a duplicate."""
    await core.fresh_state()
    for sequence in sequences:
        check_names(sequence.queue, sequence.job_set_name)
        core.queue(sequence.queue)
    if not any(event.submitJob.deduplication_id for sequence in sequences for event in sequence.events):
        await core.publish(sequences)
        return {}
    # The scheduler would catch a race between two of our own calls too, but its loser would stay on the log.
    async with within_bound("the scheduler has not ruled on the client ids"), core.client_id_lock:
        originals = _drop_known(core, sequences)
        claimants = [body for each in sequences for event in each.events if (body := event.submitJob).deduplication_id]
        await core.follower.reach(await core.publish(sequences))
        originals |= await _verdicts(core, claimants)
    # A job that lost to another of this request goes to whichever job that one lost to.
    return {job_id: originals.get(original, original) for job_id, original in originals.items()}


def _drop_known(core: Core, sequences: Sequence[EventSequence]) -> dict[str, str]:
    originals: dict[str, str] = {}
    claims: dict[tuple[str, str], str] = {}
    for sequence in sequences:
        dropped = []
        for index, event in enumerate(sequence.events):
            body = event.submitJob
            claim = (sequence.queue, body.deduplication_id)
            if not body.deduplication_id:
                continue
            if original := core.state.claimant(*claim) or claims.get(claim):
                dropped.append(index)
                if original != body.job_id:
                    originals[body.job_id] = original
            else:
                claims[claim] = body.job_id
        for index in reversed(dropped):
            del sequence.events[index]
    return originals


async def _verdicts(core: Core, submits: list[pb.SubmitJob]) -> dict[str, str]:
    originals = {}
    for body in submits:
        found = core.state.find(body.job_id)
        if isinstance(found, Job) and not found.validated:
            with core.watchers.watching([found.id]) as watcher:
                while not found.validated and not found.state.ended:
                    await watcher.changes()
        if found and found.duplicate_of:
            originals[body.job_id] = found.duplicate_of
    return originals
