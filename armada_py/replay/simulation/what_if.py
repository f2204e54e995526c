"""A recorded log as a workload: what users and operators did, and how long each run took."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

from armada_py.errors import InvalidInputError
from armada_py.events import Event, EventSequence, build, ids, pb
from armada_py.events.build import NS_PER_S
from armada_py.policy.config import config_from
from armada_py.replay.cuts import end_ns, start_ns
from armada_py.replay.simulation.engine import Arrival, Attempt
from armada_py.replay.simulation.setups import Setup
from armada_py.replay.tape import Tape
from armada_py.spec.terms import Requirements
from armada_py.state.failures import error_for
from armada_py.state.fold import fold
from armada_py.state.lifecycle import REQUESTS, SET_REQUESTS
from armada_py.state.model import Control, Job, Run, State
from armada_py.state.states import Cause, RunState
from armada_py.text import counted, listed

_USERS_EVENTS = {"submitJob", "quotaSet", "spotRateSet", *REQUESTS, *SET_REQUESTS} - {"reprioritisedJob"}
_OPERATORS_EVENTS = {"executorDeleted", "executorSettingsUpserted", "executorSettingsDeleted"}
_FALLBACK_NS = 60 * NS_PER_S
_GUESSES = ("the median run of jobs that ask for the same", "the median run of all jobs", "a minute")


class Replayed:
    """The first reading finds each job's attempts, and `arrivals` is the second."""

    def __init__(self, tape: Tape, setup: Setup) -> None:
        self._tape = tape
        self._setup = setup
        self._attempts: dict[str, list[Attempt]] = {}
        self._lengths: dict[Requirements, list[int]] = defaultdict(list)
        self._unfinished: list[tuple[str, Requirements, int]] = []
        self._tally = Counter[str]()
        self._queues: dict[str, None] = {}
        self._start_ns, self._end_ns = start_ns(tape), end_ns(tape)
        self._carried: dict[str, int] = {}
        """The jobs taken over from a trimmed log's snapshot, and how many of their runs had ended by then."""
        self._duplicates: set[str] = set()
        self._unused_queues = setup.queues.keys() - {each.parent for each in setup.queues.values()}
        self._read()
        self._guess()

    def assumptions(self) -> list[str]:
        tally = self._tally
        found = ["A run takes as long as it held its room in the log, on any node, and starts and stops at once."]
        if not self._setup.nodes:
            found.append("Nodes join, are cordoned and are removed as they were, and none ever fails or falls silent.")
        if count := tally["lost"]:
            found.append(f"Left out: {counted(count, 'run')} lost with a node or to a restart.")
        if names := sorted(self._unused_queues):
            found.append(f"The config names {listed(names, 'queue')}, which the log does not have.")
        if count := len(self._carried):
            found.append(
                f"The log is trimmed. In both columns, what was live at its start ({counted(count, 'job')}) counts as"
                " submitted then, with the rest of its run still to do."
            )
        if count := tally["before the start"] - len(self._carried):
            found.append(f"Not simulated: {counted(count, 'job')} already ending, or whose gang was, at that start.")
        if count := len(self._unfinished):
            guesses = "; ".join(f"{text}, for {tally[text]:,}" for text in _GUESSES if tally[text])
            found.append(
                f"{counted(count, 'job')} never ran to an end. Such a job is taken to succeed after its longest run so"
                f" far or, if that is more: {guesses}."
            )
        return found

    def arrivals(self) -> Iterator[Arrival]:
        state, first_ns = self._tape.first_state(), self._start_ns
        yield Arrival(first_ns, build.control(self._opening(state.control), first_ns))
        yield from map(self._resubmitted, _carried_from(state))
        for at_ns, _, message in self._tape.in_time_order():
            sequence = fold(state, message).sequence()
            is_decided = sequence.HasField("round") and not sequence.user_id  # Controllers ask in a user's name.
            if is_decided or not (events := list(self._inputs(sequence))):
                continue
            for event in events:
                event.ClearField("created")
            submitted = (ids.job_id_of(event) for event in events if event.HasField("submitJob"))
            attempts = {job_id: self._attempts.get(job_id, []) for job_id in submitted}
            copy = EventSequence(
                queue=sequence.queue, job_set_name=sequence.job_set_name, user_id=sequence.user_id, events=events
            )
            yield Arrival(max(at_ns, first_ns + bool(self._carried)), copy, attempts)

    def _read(self) -> None:
        state = self._tape.first_state()
        self._tally["before the start"] = sum(len(each.jobs) for each in state.partitions)
        self._carried = {job.id: len(job.runs) - len(job.live_runs) for job in _carried_from(state)}
        self._unused_queues -= state.control.queues.keys()
        has_nodes, has_leader = bool(state.control.executors), False
        for message in self._tape.messages():
            folded = fold(state, message)
            has_nodes, has_leader = has_nodes or bool(state.control.executors), has_leader or folded.control
            if folded.control:
                self._unused_queues -= state.control.queues.keys()
            for job in folded.changes:
                self._queues[job.job_set.queue] = None
                if job.state.ended:
                    self._note(job)
        for job in (job for partition in state.partitions for job in partition.jobs.values()):
            self._note(job)
        if not has_nodes and not self._setup.nodes:
            raise InvalidInputError('the log describes no nodes. List some under "nodes" in the config')
        self._unused_queues -= self._queues.keys()
        if has_leader or self._tape.base:  # Armada keeps its queues off the log, so those are made up.
            self._queues = {}

    def _note(self, job: Job) -> None:
        if job.duplicate_of and self._tape.base:  # The simulation may not know the original, and would run it.
            self._duplicates.add(job.id)
        is_old = job.ordinal < self._tape.starts[job.job_set.partition]
        if (is_old and job.id not in self._carried) or job.duplicate_of:
            return
        runs = job.runs[self._carried[job.id] :] if is_old else job.runs
        self._tally["lost"] += sum(run.state in (RunState.RETURNED, RunState.EXPIRED) for run in runs)
        whole = [
            run for run in runs if run.state is RunState.SUCCEEDED or (run.state is RunState.FAILED and not run.stop)
        ]
        attempts = [Attempt(self._length_ns(run), _error_of(run)) for run in whole]
        if attempts or job.id not in self._attempts:
            self._attempts[job.id] = attempts
        requirements = job.shape.terms.requirements
        self._lengths[requirements] += (
            max(run.ended_ns - run.seated_ns, 0) for run in whole if run.seated_ns and not run.ending
        )
        if not (whole and (whole[-1].state is RunState.SUCCEEDED or (whole[-1] is job.runs[-1] and job.state.ended))):
            self._unfinished.append((job.id, requirements, max(map(self._length_ns, runs), default=0)))

    def _length_ns(self, run: Run) -> int:
        """As much of it as lies in the log."""
        until_ns = self._end_ns if run.live else run.ended_ns
        return max(until_ns - max(run.seated_ns, self._start_ns), 0) if run.seated_ns else 0

    def _resubmitted(self, job: Job) -> Arrival:
        """Those that waited come an instant later, so that those that ran have their room again."""
        event = build.submit(job.id, pb.SubmitJob.FromString(job.shape.data))
        event.submitJob.priority = job.priority
        if job.array_index is not None:
            event.submitJob.array_index = job.array_index
        self._as_plain_job(event)
        at_ns = self._start_ns + (not job.live_runs)
        sequence = build.sequence(job.job_set.queue, job.job_set.name, [event], at_ns, job.owner)
        return Arrival(at_ns, sequence, {job.id: self._attempts.get(job.id, [])})

    def _guess(self) -> None:
        medians = {key: statistics.median_low(lengths) for key, lengths in self._lengths.items() if lengths}
        everything = [length for lengths in self._lengths.values() for length in lengths]
        overall = statistics.median_low(everything) if everything else _FALLBACK_NS
        for job_id, requirements, longest_ns in self._unfinished:
            self._tally[_GUESSES[0 if requirements in medians else 1 if everything else 2]] += 1
            length_ns = max(medians.get(requirements, overall), longest_ns)
            self._attempts[job_id].append(Attempt(min(length_ns, requirements.timeout_s * NS_PER_S or length_ns)))

    def _opening(self, control: Control) -> Iterator[Event]:
        setup = self._setup
        yield setup.configured(config_from(control.config_json))
        named = [name for each in setup.queues.values() for name in (each.name, each.parent) if name]
        for name in dict.fromkeys([*control.queues, *self._queues, *named]):
            old = control.queues.get(name)
            fields = {field: getattr(old, field) for field in old.__struct_fields__} if old else {"name": name}
            yield setup.upserted(pb.QueueUpserted(**fields))
        yield from setup.registrations()
        for executor in () if setup.nodes else control.executors.values():
            nodes = [
                pb.ExecutorRegistered.Node(
                    name=node.name,
                    capacity_milli=node.capacity_milli,
                    labels=node.labels,
                    cordoned=node.cordoned,
                    not_ready=node.not_ready,
                    others_milli=node.others_milli,
                    taints=[each._asdict() for each in node.taints],
                )
                for node in executor.nodes
            ]
            yield Event(
                executorRegistered=pb.ExecutorRegistered(
                    executor_id=executor.id, pool=executor.pool, nodes=nodes, kubernetes=executor.kubernetes
                )
            )
            if executor.id in control.cordons:
                yield Event(
                    executorSettingsUpserted=pb.ExecutorSettingsUpserted(executor_id=executor.id, cordoned=True)
                )

    def _inputs(self, sequence: EventSequence) -> Iterator[Event]:
        for event in sequence.events:
            kind = event.WhichOneof("event")
            if kind == "submitJob" and ids.job_id_of(event) in self._duplicates:
                continue
            if kind in _USERS_EVENTS or kind == "queueDeleted" or (kind in _OPERATORS_EVENTS and not self._setup.nodes):
                self._as_plain_job(event)
                yield event
            elif kind == "queueUpserted":
                yield self._setup.upserted(event.queueUpserted)
            elif kind == "schedulerConfigured":
                yield self._setup.configured(config_from(event.schedulerConfigured.config_json))
            elif kind == "executorRegistered" and not self._setup.nodes:
                event.executorRegistered.instance = ""
                event.executorRegistered.takes_leases_ahead = False  # Here a run starts the moment that room is free.
                yield event
            elif kind == "nodesChanged" and not self._setup.nodes:
                event.nodesChanged.instance = ""
                yield event

    def _as_plain_job(self, event: Event) -> None:
        """Without its service, a node that the setup may not have, and parents from before a trimmed log's start."""
        if event.submitJob.HasField("options"):
            for field in ("replica", "node") if self._setup.nodes else ("replica",):
                event.submitJob.options.ClearField(field)
        after = event.submitJob.options.after
        for index in reversed(range(len(after)) if self._tape.base else ()):
            if after[index].job_id not in self._attempts and not after[index].outcome:
                del after[index]


def _carried_from(state: State) -> list[Job]:
    """The live jobs that can be submitted anew, running ones first. The rest of a gang could never start."""
    jobs = [job for each in state.partitions for job in each.jobs.values() if not (job.cancel or job.doom)]
    members = Counter(job.seat.gang for job in jobs if job.seat)
    whole = (job for job in jobs if not (job.seat and job.runs and members[job.seat.gang] < job.seat.size))
    return sorted(whole, key=lambda job: (not job.live_runs, job.submitted_ns, job.id))


def _error_of(run: Run) -> pb.Error | None:
    if run.ending is None:
        return None
    return pb.Error.FromString(run.ending.error) if run.ending.error else error_for(Cause.ERROR, run.ending.message)
