"""Submitting: check, leave out what is already known by its client id, publish, and name the winners."""

import itertools
import operator
import re
import time
from collections.abc import Container, Sequence

from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from armada_py.api import calls
from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.events import Event, EventSequence, build, ids, pb
from armada_py.events.message import Cursor
from armada_py.policy.config import config_from
from armada_py.policy.graph import lookup
from armada_py.server.accounts import charges_of, require_quota
from armada_py.server.core import Core, within_bound
from armada_py.server.reading import unknown_jobs
from armada_py.spec.directives import Staging, parse_directives
from armada_py.spec.graph import repoint
from armada_py.spec.names import check_names
from armada_py.spec.pods import classes_in
from armada_py.spec.site import apply_settings
from armada_py.state.model import Control, Job
from armada_py.state.states import JobState
from armada_py.text import quoted

_CALLERS_FIELDS = frozenset({"queue", "job_set_name", "events"})


async def submit(core: Core, request: calls.Submit, user: str) -> dict[str, str]:
    return await publish_submits(core, received(request.sequences, user))


def received(serialised: Sequence[bytes], user: str) -> list[EventSequence]:
    try:
        sequences = [EventSequence.FromString(data) for data in serialised]
    except DecodeError as error:
        raise InvalidInputError(f"a sequence does not decode: {error}") from None
    # Only the events are the caller's: the sender, the time and the epoch are for us to say.
    seconds, nanos = divmod(time.time_ns(), build.NS_PER_S)
    for sequence in sequences:
        job_ids = []
        for event in sequence.events[:]:
            job_ids.append(event.submitJob.job_id)
            created = event.created
            created.seconds, created.nanos = seconds, nanos
        if not ids.are_job_ids(job_ids):
            wrong = next(itertools.filterfalse(ids.is_job_id, job_ids))
            raise InvalidInputError(f"not a submit with a ULID for its id: {quoted(wrong)}")
    return [_sent_by(user, sequence) for sequence in sequences]


def _sent_by(user: str, sequence: EventSequence) -> EventSequence:
    """Copying the events is slow, and is needed only to shed what our own clients never send."""
    if UnknownFieldSet(sequence) or {field.name for field, _ in sequence.ListFields()} - _CALLERS_FIELDS:
        sequence = EventSequence(**{name: getattr(sequence, name) for name in _CALLERS_FIELDS})
    sequence.user_id = user
    return sequence


def check_class_and_pool(core: Core, priority_class: str, pool: str, place: str = "") -> None:
    """Until a scheduler has put its settings on the log, nothing is known to be wrong. It rules on each job anyway."""
    config_json = core.state.control.config_json
    if config_json != Control().config_json and (problem := config_from(config_json).unknown(priority_class, pool)):
        raise InvalidInputError(place + problem)


async def check(core: Core, sequences: Sequence[EventSequence], expected: Container[str] = ()) -> bool:
    """Refuses what names something unknown, and notes how the parents that have ended did so.

    `expected` are jobs that the caller is going to submit. Returns whether any job has a client id.
    """
    await core.fresh_state()
    apply_settings(core.backends.settings.jobs, sequences)
    for sequence in sequences:
        check_names(sequence.queue, sequence.job_set_name)
        core.queue(sequence.queue)
    core.backends.settings.kubernetes.check_all(sequences, has_kubernetes=core.index.asks.has_kubernetes)
    bodies = [event.submitJob for sequence in sequences for event in sequence.events[:]]
    pools, parents, is_staged = [""] * len(bodies), list[pb.Dependency](), False
    for number, body in enumerate(bodies):
        if body.HasField("options"):
            pools[number] = body.options.pool
            parents += body.options.after
            is_staged = is_staged or bool(body.options.directives)
    if is_staged:
        _check_stores(core, sequences)
    names = list(zip(classes_in([body.mainObject.pod_spec.pod_spec for body in bodies]), pools, strict=True))
    for each in dict.fromkeys(names):
        check_class_and_pool(core, *each, f"job {names.index(each)}: ")
    if parents:
        own = {body.job_id for body in bodies}
        named = dict.fromkeys(parent.job_id for parent in parents)
        found = await _standings(core, [each for each in named if each not in own and each not in expected])
        for parent in parents if found else ():
            parent.job_id, parent.outcome = found.get(parent.job_id, (parent.job_id, ""))
    return any(map(operator.attrgetter("deduplication_id"), bodies))


async def check_templates(core: Core, queue: str, job_set: str, templates: Sequence[pb.SubmitJob]) -> None:
    """The same for jobs that the scheduler is to submit. The site's defaults are filled into them."""
    sequence = EventSequence(queue=queue, job_set_name=job_set, events=[Event(submitJob=each) for each in templates])
    try:
        await check(core, [sequence])
    except InvalidInputError as error:
        raise InvalidInputError(re.sub(r"^job \d+: ", "", str(error))) from None
    for template, event in zip(templates, sequence.events, strict=True):
        template.CopyFrom(event.submitJob)


def _check_stores(core: Core, sequences: Sequence[EventSequence]) -> None:
    """A job that waits for others, or for a time, is judged when that is over. So is one that may be a repeat."""
    bodies = [(sequence.queue, event.submitJob) for sequence in sequences for event in sequence.events]
    stagings = [parse_directives(tuple(body.options.directives)) for _, body in bodies]
    coming, checked = {name for staging in stagings for name in staging.made}, set[tuple[str, Staging]]()
    for number, ((queue, body), staging) in enumerate(zip(bodies, stagings, strict=True)):
        is_held_back = body.options.after or body.options.not_before_ns or body.deduplication_id
        if not (is_held_back or (queue, staging) in checked or core.state.find(body.job_id)):
            checked.add((queue, staging))
            if problem := core.index.stores.refusal(queue, staging, coming):
                raise InvalidInputError(f"job {number}: {problem}")


async def _standings(core: Core, job_ids: list[str], *, follows_duplicates: bool = True) -> dict[str, tuple[str, str]]:
    """For each id, the job that counts for it, and its end state if it has ended."""
    found, duplicates = dict[str, tuple[str, str]](), dict[str, str]()
    for job_id in job_ids:
        if isinstance(known := lookup(core.state, job_id), Job):
            found[job_id] = job_id, ""
        elif known:
            found[job_id], duplicates[job_id] = (job_id, known.outcome.value), known.duplicate_of
    if forgotten := [job_id for job_id in job_ids if job_id not in found]:
        await core.fresh_views()
        for row, _ in (await core.queries.jobs(forgotten)).values():
            found[row.job_id] = row.job_id, row.state if JobState(row.state).ended else ""
            duplicates[row.job_id] = row.duplicate_of
    if unknown := [job_id for job_id in job_ids if job_id not in found]:
        raise NotFoundError(f"after: {unknown_jobs(unknown)}; nothing was submitted")
    if follows_duplicates and (originals := [each for each in duplicates.values() if each]):
        of_originals = await _standings(core, originals, follows_duplicates=False)
        found |= {job_id: of_originals[original] for job_id, original in duplicates.items() if original}
    return found


async def publish_submits(
    core: Core, sequences: Sequence[EventSequence], expected: Container[str] = (), *, is_paced: bool = True
) -> dict[str, str]:
    """Returns the original's id for each job that turns out to be a duplicate."""
    if not await check(core, sequences, expected):
        await _publish(core, sequences, is_paced)
        return {}
    # The scheduler would catch a race between two of our own calls too, but its loser would stay on the log.
    async with within_bound("the scheduler has not ruled on the client ids"), core.client_id_lock:
        originals = _drop_known(core, sequences)
        repoint(sequences, originals)
        claimants = [body for each in sequences for event in each.events if (body := event.submitJob).deduplication_id]
        await core.follower.reach(await _publish(core, sequences, is_paced))
        originals |= await _verdicts(core, claimants)
    # A job that lost to another of this request goes to whichever job that one lost to.
    return {job_id: originals.get(original, original) for job_id, original in originals.items()}


async def _publish(core: Core, sequences: Sequence[EventSequence], is_paced: bool) -> dict[int, Cursor]:
    if not any(core.index.quotas.above(sequence.queue) for sequence in sequences):
        return await _publish_within_limits(core, sequences, is_paced)
    # Each must see the one before it, or both would pass here and the scheduler would cut the second.
    async with within_bound("earlier submits are still being counted against the quota"), core.quota_lock:
        require_quota(core, charges_of(core, sequences).items())
        await core.follower.reach(cursors := await _publish_within_limits(core, sequences, is_paced))
    return cursors


async def _publish_within_limits(core: Core, sequences: Sequence[EventSequence], is_paced: bool) -> dict[int, Cursor]:
    with core.limiter.admitting(sequences) as admitted:
        if is_paced and sequences:
            core.limiter.pace(sequences[0].user_id, admitted.count)
        admitted.cursors = cursors = await core.publish(sequences)
    return cursors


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
