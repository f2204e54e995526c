"""A dry run: the rounds that would follow a submit, on a copy of the state in which nothing else happens."""

from collections.abc import Iterable, Sequence

from armada_py.events import EventSequence
from armada_py.events.batching import records_of
from armada_py.events.message import Message
from armada_py.policy.explaining import Explainer
from armada_py.policy.index import Index
from armada_py.policy.rounds import Facts, decide
from armada_py.state import gangs
from armada_py.state.fold import Folded, fold
from armada_py.state.model import Job, State
from armada_py.views.answers import Preview
from armada_py.views.info import describe

_MAX_ROUNDS = 100


def preview(copy: State, submits: Sequence[EventSequence], now_ns: int) -> dict[str, Preview]:
    """By job id. It changes `copy`."""
    index = Index(copy)
    records = records_of(submits, len(copy.partitions))
    jobs = [
        job for folded in _fold(index, ((each.partition, each.payload) for each in records)) for job in folded.changes
    ]
    victims: dict[str, list[str]] = {}
    for number in range(1, _MAX_ROUNDS):
        settled = tuple(partition.ordinal for partition in copy.partitions)
        sequences = decide(index, Facts(number, now_ns, settled, (number << 64).to_bytes(16))).sequences
        if not sequences:
            break
        for stop in (event.jobRunStopRequested for _, sequence in sequences for event in sequence.events):
            if stop.for_job_id and isinstance(victim := copy.find(stop.job_id), Job):
                victims.setdefault(stop.for_job_id, []).extend(member.id for member in gangs.members_of(victim))
        _fold(index, ((partition, sequence.SerializeToString()) for partition, sequence in sequences))
    explainer = Explainer(index, now_ns)
    return {job.id: _preview_of(job, explainer, victims.get(job.id, [])) for job in jobs}


def _fold(index: Index, records: Iterable[tuple[int, bytes]]) -> list[Folded]:
    state = index.state
    batch = [fold(state, Message(at, state.partitions[at].ordinal, payload, b"")) for at, payload in records]
    index.update(batch)
    return batch


def _preview_of(job: Job, explainer: Explainer, victims: list[str]) -> Preview:
    info, node, message = describe(job), None, ""
    reservation = None if job.state.ended else gangs.members_of(job)[0].reservation
    if job.state.ended:
        outcome, message = "duplicate" if job.duplicate_of else str(job.state), info.message
    elif job.runs:
        outcome, node = "starts", job.runs[-1].node
    elif reservation and reservation.preempting:
        outcome, node = "preempts", reservation.places[job.seat.rank if job.seat else 0][1]
    else:
        outcome, message = "waits", explainer.blocker(job).message
    return Preview(
        name=info.name,
        array_index=job.array_index,
        outcome=outcome,
        node=node,
        preempts=victims,
        message=message,
    )
