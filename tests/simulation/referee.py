"""The invariants of docs/design.md that must hold at every moment, judged from the log and from the programs.

The referee folds each message in the instant that it becomes durable, so it is never behind any role.
"""

import contextlib
from collections import Counter, defaultdict

from armada_py.errors import NotFoundError
from armada_py.events import EventSequence
from armada_py.log.signals import Heartbeat, Renewal
from armada_py.log.signals import _decode as _decode_signal
from armada_py.state.fold import fold
from armada_py.state.model import State
from armada_py.state.states import JobState, RunState
from tests.simulation.kernel import MAX_DRIFT

SECRET = "a secret of the server's"
_SENDER_BYTES = 8
_CONDITIONS = {
    "after": {JobState.SUCCEEDED},
    "after_failure": {state for state in JobState if state.ended} - {JobState.SUCCEEDED},
    "after_any": {state for state in JobState if state.ended},
}


class ViolationError(AssertionError):
    def __init__(self, rule, detail):
        super().__init__(f"{rule}: {detail}")
        self.rule = rule


class Referee:
    def __init__(self, kernel, partitions, note):
        self._kernel, self._note = kernel, note
        self.state = State(partitions)
        self.jobs = {}
        """By id, finished ones too."""
        self.specs = {}
        self.requests = []
        self.programs = defaultdict(list)
        """Of each job."""
        self.has_forgotten = False
        """Whether any tombstone has expired."""
        self._too_old = set()
        self._runs = {}
        self._ended = set()
        self._payloads = set()
        self._fences = [(0, "")] * partitions
        self._markers = defaultdict(dict)
        self._capacities = {}
        self._heartbeats = {}
        self._renewed_until_s = defaultdict(float)
        self._expired = set()

    def require(self, holds, rule, detail):
        if not holds:
            self._kernel.fail(ViolationError(rule, f"{detail}, at {self._kernel.now_s:.3f} s"))

    def on_stored(self, message):
        folded = fold(self.state, message)
        where = f"message {message.ordinal} of partition {message.partition}"
        if folded.void and folded.problem:
            return
        sequence = EventSequence.FromString(message.payload)
        self._note("stored", where=where, sequence=sequence)
        has_effect = bool(folded.changes or folded.control)
        if message.payload in self._payloads:
            self.require(not has_effect, "invariant 1", f"{where} is a repeat, and changed the state")
        self._payloads.add(message.payload)
        if sequence.HasField("epoch"):
            self._check_fencing(message, sequence, has_effect, where)
        if folded.problem:
            self._too_old.update(event.submitJob.job_id for event in sequence.events)
        if not self.has_forgotten and self.state.partitions[message.partition].horizon_ns:
            self.has_forgotten = True
            self._note("expired tombstones")
        for executor in self.state.control.executors.values() if folded.control else ():
            self._capacities.update((node.name, node.capacity_milli) for node in executor.nodes)
        leased = [(job, run) for job in folded.changes for run in job.runs if run.id not in self._runs]
        self._runs.update((run.id, (job, run)) for job, run in leased)
        for job in folded.changes:
            self._check_job(job, where)
        for job, run in leased:
            self._check_lease(job, run, [each for each, _ in leased], where)

    @property
    def horizons(self):
        return [partition.horizon_ns for partition in self.state.partitions]

    def on_acknowledged(self, job_id, may_be_too_old):
        """The fold passes over a submit from before its horizon, which the writer cannot always have known."""
        is_known = job_id in self.jobs or (may_be_too_old and job_id in self._too_old)
        self.require(is_known, "invariant 5", f"job {job_id} was acknowledged, and is not on the log")

    @contextlib.contextmanager
    def expecting_to_find(self):
        try:
            yield
        except NotFoundError as error:
            self.require(self._too_old, "reads", f"what was acknowledged cannot be found: {error}")

    def on_signal(self, host, data):
        signal = _decode_signal(data[_SENDER_BYTES:])
        if isinstance(signal, Heartbeat):
            self._heartbeats.setdefault(signal.nonce, (signal.executor, self._kernel.now_s, self.state.epoch))
        elif isinstance(signal, Renewal) and host.leads:
            executor, sent_s, epoch = self._heartbeats[signal.nonce]
            self.require(host.vitals.candidate.leader.epoch >= epoch, "invariant 6", f"{host.name} renews, deposed")
            until_s = sent_s + signal.term_s / host.clock.pace * (1 - 2 * MAX_DRIFT)
            self._renewed_until_s[executor] = max(self._renewed_until_s[executor], until_s)

    def on_start(self, program):
        run_id, env = program.run_id, program.command.env
        if run_id not in self._runs:
            self.require(False, "invariant 5", f"run {run_id} started with no lease on the log")
            return
        job, run = self._runs[run_id]
        earlier = self.programs[job]
        self._note("a program's start", job=job.id, run=run_id, host=program.host.name)
        self.require(run.executor == program.host.name, "invariant 7", f"run {run_id} started on another's node")
        self.require(all(each.run_id != run_id for each in earlier), "invariant 7", f"run {run_id} started twice")
        if job.shape.at_most_once:
            self.require(not earlier, "invariant 7", f"at-most-once job {job.id} started twice")
            self.require(run.pending_ns, "invariant 7", f"at-most-once job {job.id} started before the log said so")
        elif not job.shape.concurrency_safe:
            self.require(all(each.gone for each in earlier), "invariant 7", f"job {job.id} runs twice at once")
            self.require(run.live, "invariant 7", f"run {run_id} started after the log had given it up")
        beside = [self._runs[each.run_id][1] for each in program.host.programs if each.run_id in self._runs]
        is_its_turn = not any(each.live and each.lane == run.lane for each in beside)
        self.require(is_its_turn, "room", f"run {run_id} started beside another of its lane")
        taken = {gpu for each in program.host.programs for gpu in _gpus(each)}
        self.require(taken.isdisjoint(_gpus(program)), "room", f"run {run_id} shares a GPU")
        self.require(SECRET not in env.values(), "invariant 10", f"run {run_id} sees the server's environment")
        earlier.append(program)

    def _check_fencing(self, message, sequence, has_effect, where):
        epoch, index = (sequence.epoch.counter, sequence.epoch.leader), message.partition
        if epoch < self._fences[index]:
            self._note("a fenced message")
            self.require(not has_effect, "invariant 6", f"{where} is from a deposed leader, and counted")
        if sequence.events[0].HasField("partitionMarker"):
            self._fences[index] = max(self._fences[index], epoch)
            self._markers[epoch].setdefault(index, message.ordinal)
        markers = self._markers[epoch]
        has_read_back = all(markers.get(each, at) < at for each, at in enumerate(sequence.round.positions))
        self.require(has_read_back, "invariant 6", f"{where} was decided before its leader had read its markers")

    def _check_job(self, job, where):
        self.jobs[job.id] = job
        self.require(job not in self._ended, "invariant 1", f"{where} changed job {job.id}, which had ended")
        if job.state.ended:
            self._ended.add(job)
        if not job.shape.concurrency_safe:
            self.require(len(job.live_runs) <= 1, "invariant 7", f"job {job.id} has two live runs after {where}")
        for run in job.runs:
            if run.state is RunState.EXPIRED and run not in self._expired:
                self._expired.add(run)
                is_due = self._kernel.now_s >= self._renewed_until_s[run.executor]
                self.require(is_due, "invariant 7", f"{where} expired run {run.id} within its term")
        if job.withdrawn and not job.runs:
            self._note("a withdrawn lease")
            self.require(not self.programs[job], "invariant 7", f"{where} withdrew a run that had started")
        for program in () if job.shape.outlives_lease else self.programs[job]:
            is_covered = program.gone or job.run(program.run_id).live
            self.require(is_covered, "invariant 7", f"{where} ended run {program.run_id}, which is still running")

    def _check_lease(self, job, run, leased, where):
        used, live = Counter(), [pair for pair in self._runs.values() if pair[1].live and pair[1].node == run.node]
        for _, resources in {(each.lane, other.shape.terms.requirements.resources) for other, each in live}:
            used.update(dict(resources))
        if run.follows:
            self._note("a lease ahead")
        fits = all(amount <= self._capacities[run.node].get(resource, 0) for resource, amount in used.items())
        self.require(fits, "invariant 5", f"{where} overcommits {run.node}")
        if job.seat:
            together = sum(bool(each.seat) and each.seat.gang == job.seat.gang for each in leased)
            self.require(together == job.seat.size, "invariant 5", f"{where} leases a part of a gang")
        for key, states in _CONDITIONS.items():
            if (parent := self.jobs.get(self.specs.get(job.id, {}).get(key))) and not self.has_forgotten:
                parent = self.jobs[parent.duplicate_of or parent.id]
                self.require(parent.state in states, "order", f"{where} leases job {job.id} before its turn")


def _gpus(program):
    return [gpu for gpu in program.command.env["CUDA_VISIBLE_DEVICES"].split(",") if gpu]
