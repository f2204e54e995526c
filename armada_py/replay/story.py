"""One job's life, in plain lines."""

import itertools
from collections.abc import Iterator
from datetime import datetime

import msgspec

from armada_py.errors import NotFoundError
from armada_py.events import pb
from armada_py.events.build import NS_PER_S
from armada_py.policy.explaining import Explainer
from armada_py.policy.feasibility import amount_of
from armada_py.policy.index import Index
from armada_py.replay.cuts import start_ns
from armada_py.replay.tape import Tape
from armada_py.spec.quantities import MEMORY
from armada_py.state.fold import Folded, fold
from armada_py.state.model import NO_PROGRESS, Job, Reason, Run, State
from armada_py.state.states import JobState, RunState
from armada_py.text import listed, printable, quoted, span
from armada_py.views.info import describe, fate, moment

_FIRST_LOOK_NS = NS_PER_S // 100
_LOOKS_PER_WAIT = 20
"""What blocks the job is looked at again once its wait has grown by one part in this many."""
_CONDITIONS: dict[int, str] = {pb.Dependency.FAILURE: "fails", pb.Dependency.ANY: "ends"}


class StoryLine(msgspec.Struct, frozen=True):
    time: datetime | None
    position: str
    """Of the message, as PARTITION/ORDINAL."""
    text: str


def story(tape: Tape, job_id: str) -> list[StoryLine]:
    """If several jobs were given the id, of the first that was not rejected."""
    state, job_id = tape.first_state(), job_id.lower()
    found = state.find(job_id)
    teller = _Teller(state, found) if isinstance(found, Job) else None
    if teller:
        teller.take_up(start_ns(tape))
    lines: list[StoryLine] = []
    for at_ns, _, message in tape.in_time_order():
        if teller:
            teller.look_before(at_ns)
        folded = fold(state, message)
        if not teller and (job := state.partitions[message.partition].jobs.get(job_id) or _ended_in(folded, job_id)):
            teller = _Teller(state, job)
        if teller and teller.see(folded, at_ns):
            lines, was_rejected, teller = teller.lines, teller.job.state is JobState.REJECTED, None
            if not was_rejected:
                break
    if teller:
        teller.break_off()
        return teller.lines
    if not lines:
        raise NotFoundError(f"the log has no job {quoted(job_id)}")
    return lines


class _Teller:
    def __init__(self, state: State, job: Job) -> None:
        self.job = job
        self.lines = [StoryLine(moment(job.submitted_ns), f"{job.job_set.partition}/{job.ordinal}", _submitted(job))]
        self._index = Index(state)
        self._unindexed: list[Folded] = []
        self._was = Job(job.id, job.job_set, job.shape, "", job.priority, 0, 0, 0, "", None)
        self._at_ns, self._position = job.submitted_ns, self.lines[0].position
        self._look_ns = 0
        self._reason = ""

    def take_up(self, at_ns: int) -> None:
        """Of a job in a trimmed log's snapshot. What it had been through is not news."""
        job, runs = self.job, self.job.runs
        self._at_ns, self._was = max(at_ns, self._at_ns), _copy(job)
        place = "".join(f" on node {quoted(run.node or run.executor)}" for run in job.live_runs[-1:])
        past = f", {'in' if place else 'after'} run {len(runs)}" * bool(runs)
        self._tell(f"is {job.state}{place} where the trimmed log begins{past}")

    def break_off(self) -> None:
        self.look_before(None)
        self._tell(f"is still {self.job.state} where the log ends")

    def see(self, folded: Folded, at_ns: int) -> bool:
        """Returns whether the job has ended."""
        job = self.job
        self._at_ns, self._position = at_ns, f"{folded.message.partition}/{folded.message.ordinal}"
        self._unindexed.append(folded)
        if len(self._unindexed) >= 1000:
            self._update_index()
        if job in folded.changes:
            # In Armada's logs of 2023 the lease is the only verdict.
            verdicts = (event.jobValidated.job_id for event in folded.sequence().events)
            if job.validated and not self._was.validated and (not job.runs or job.id in verdicts):
                seat = job.seat
                self._tell(f"accepted, as rank {seat.rank} in a gang of {seat.size}" if seat else "accepted")
            self._tell(*self._workflow_news(folded), *_news(self._was, job))
            self._was = _copy(job)
            self._look_ns, self._reason = 0, self._reason if job.state is JobState.QUEUED else ""
        elif folded.changes and job.id.encode() in folded.message.payload:
            stops = (event.jobRunStopRequested for event in folded.sequence().events)
            if victims := [stop.job_id for stop in stops if stop.for_job_id == job.id]:
                self._tell(f"preempts {listed(victims, 'job')}")
        return job.state.ended

    def look_before(self, next_ns: int | None) -> None:
        """Says what blocks it, if that is news. Another scheduler's log does not hold what that would take."""
        job, state = self.job, self._index.state
        is_due = next_ns is None or next_ns > max(self._look_ns, self._at_ns + _FIRST_LOOK_NS * (not self._reason))
        if job.state is not JobState.QUEUED or not is_due or not (state.control.executors or state.epoch[0]):
            return
        self._update_index()
        blocker = Explainer(self._index, self._at_ns).blocker(job)
        if blocker.reason in ("scheduler", "turn"):
            return
        self._look_ns = self._at_ns + (self._at_ns - job.changed_ns) // _LOOKS_PER_WAIT
        if blocker.reason != self._reason:
            self._reason = blocker.reason
            self._tell(blocker.message if blocker.message.startswith("waits") else f"waits: {blocker.message}")

    def _workflow_news(self, folded: Folded) -> Iterator[str]:
        """From the events, since one message can take a run through several states."""
        if self.job.shape.terms.staging:
            told = (each.jobRunProgressed for each in folded.sequence().events)
            states = [
                self._was.progress.workflow_state,
                *(each.workflow_state for each in told if each.job_id == self.job.id),
            ]
            yield from (f"its workflow enters {new}" for old, new in itertools.pairwise(states) if new != old)

    def _update_index(self) -> None:
        self._index.update(self._unindexed)
        self._unindexed = []

    def _tell(self, *texts: str) -> None:
        self.lines += (StoryLine(moment(self._at_ns), self._position, printable(text)) for text in texts)


def _copy(job: Job) -> Job:
    return msgspec.structs.replace(job, runs=tuple(map(msgspec.structs.replace, job.runs)))


def _ended_in(folded: Folded, job_id: str) -> Job | None:
    return (
        next((job for job in folded.changes if job.id == job_id), None)
        if job_id.encode() in folded.message.payload
        else None
    )


def _submitted(job: Job) -> str:
    info, terms = describe(job), job.shape.terms
    text = (
        f"submitted{f' by {job.owner}' * bool(job.owner)} to queue {quoted(info.queue)}, job set {quoted(info.job_set)}"
    )
    text += f", as {quoted(info.name)}" * bool(info.name)
    text += f", with array index {job.array_index}" * (job.array_index is not None and not terms.gang)
    text += f"; asks for {_asked(job)}"
    if terms.after:
        first, more = terms.after.parents[0], len(terms.after.parents) - 1
        text += f", once job {first.job_id} {_CONDITIONS.get(first.on, 'succeeds')}{f' and {more:,} more' * bool(more)}"
    return printable(text)


def _asked(job: Job) -> str:
    return ", ".join(amount_of(*each) for each in job.shape.terms.requirements.resources) or "nothing"


def _news(was: Job, job: Job) -> Iterator[str]:
    if job.priority != was.priority:
        yield f"its priority is changed to {job.priority}{f' by {job.reprioritised_by}' * bool(job.reprioritised_by)}"
    places, had = (each.reservation.places if each.reservation else () for each in (job, was))
    if places != had and len(job.runs) == len(was.runs):
        nodes = listed([node for _, node in dict.fromkeys(places)], "node")
        yield f"room is reserved for it on {nodes}" if places else "its reservation is dropped"
    if job.shape is not was.shape:
        yield f"is resized, and asks for {_asked(job)}"
    if job.cancel and not was.cancel:
        yield f"its cancellation is asked for{_whence(job.cancel)}"
    for number, run in enumerate(job.runs):
        before = was.runs[number] if number < len(was.runs) else None
        waited_ns = run.leased_ns - (was.changed_ns or job.submitted_ns)
        yield from (f"run {number + 1} {text}" for text in _run_news(before, run, job, waited_ns))
    if job.withdrawn and not was.withdrawn:
        yield "its lease, which was ahead of free room, is handed back and counts as no run"
    if job.state is JobState.QUEUED and job.runs and job.version != was.version and job.shape is was.shape:
        yield "queued again" + f", with {amount_of(MEMORY, job.memory_milli)}" * (job.memory_milli != was.memory_milli)
    if job.state.ended:
        yield fate(describe(job))


def _run_news(was: Run | None, run: Run, job: Job, waited_ns: int) -> Iterator[str]:
    if was is None:
        guest = f", as a guest in pool {quoted(run.pool)}" * run.borrowed
        yield f"is leased to node {quoted(run.node or run.executor)}{guest}, after waiting {span(waited_ns / NS_PER_S)}"
    if run.started_ns and not (was and was.started_ns):
        yield "starts"
    if run.restarts != (was.restarts if was else 0):
        yield "is told to restart"
    if (health := run.progress or NO_PROGRESS).healthy not in (None, ((was and was.progress) or NO_PROGRESS).healthy):
        yield "is healthy" if health.healthy else f"is unhealthy: {health.message[:500]}"
    if run.stop and not (was and was.stop) and run.stop != job.cancel:
        told = "given notice" if run.stop.notice_ends_ns else "told"
        yield f"is {told} to stop ({run.stop.cause}){_whence(run.stop)}"
    if not run.live and (was is None or was.live):
        lasted = span((run.ended_ns - (run.started_ns or run.leased_ns)) / NS_PER_S)
        said = run.ending.message if run.ending and not run.stop else ""
        how = run.state if run.state in (RunState.SUCCEEDED, RunState.FAILED, RunState.EXPIRED) else f"is {run.state}"
        yield f"{how} after {lasted}{f': {said[:500]}' * bool(said)}"


def _whence(reason: Reason) -> str:
    return f" by {reason.by}" * bool(reason.by) + f": {reason.message[:500]}" * bool(reason.message)
