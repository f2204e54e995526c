"""Logs to test with: a cluster on a fake clock, seeded histories, and what must hold of any state."""

import functools
import itertools
import random
from collections import defaultdict

import msgspec
from hypothesis import strategies as st

from armada_py.events import Event, EventSequence, build, ids, pb
from armada_py.events.build import NS_PER_S
from armada_py.events.message import Message, Record, partition_of
from armada_py.log.protocol import MAX_PAYLOAD_BYTES
from armada_py.policy.index import Index
from armada_py.policy.rounds import Facts, decide
from armada_py.spec.graph import parents_of
from armada_py.spec.job import JobSpec
from armada_py.spec.submit import templates
from armada_py.state import snapshot
from armada_py.state.failures import error_for
from armada_py.state.fold import fold
from armada_py.state.model import State
from armada_py.state.shapes import Shape
from armada_py.state.states import Cause, JobState, RunState

PARTITIONS = 3
START_NS = 1_800_000_000 * NS_PER_S
JOB_SETS = ("s", "t", "u", "v")
"""These cover every partition, and "s" shares one with "v"."""

seeds = st.integers(0, 1 << 32)


def job_id(number):
    return ids.ulid_text(1 << 120 | number)


def run_id(number):
    return ids.uuid_text(1 << 120 | number)


def submit(number, **spec):
    return submits(number, **spec)[0]


def submits(first, **spec):
    """An event for each member of an array or gang, with ids that count up. Parents are given by id."""
    job = JobSpec(None if "pod_spec" in spec else "true", **spec)
    parents = [{"job_id": edge.parent, "on": edge.on} for edge in parents_of([[job]]).get((0, 0), ())]
    members = templates(job, first_id=job_id(first))
    events = [build.submit(job_id(number), template) for number, template in enumerate(members, first)]
    for event in events if parents else ():
        event.submitJob.options.MergeFrom(pb.JobOptions(after=parents))
    return events


def registered(name, pool="default", **amounts):
    """An executor with one node of the same name."""
    return build.executor_registered(name, pool, {name: {each: 1000 * amount for each, amount in amounts.items()}})


def configured(**settings):
    return Event(schedulerConfigured={"config_json": msgspec.json.encode(settings).decode()})


class Cluster:
    """The real fold and policy over a list of messages. Whoever uses it plays the users and the executors."""

    def __init__(self, partitions=PARTITIONS):
        self.state = State(partitions)
        self.index = Index(self.state)
        self.messages = []
        self.jobs = {}
        """By id, finished ones too."""
        self.now_ns = START_NS
        self.settled = (0,) * partitions
        self.rounds = 0
        self.wake_ns = None

    def append(self, partition, payload):
        ordinal = self.state.partitions[partition].ordinal
        self.messages.append(Message(partition, ordinal, payload, ordinal.to_bytes(8)))
        folded = fold(self.state, self.messages[-1])
        self.index.update([folded])
        self.jobs.update((job.id, job) for job in folded.changes)
        return folded

    def publish(self, *events, queue="default", job_set="s", user="ann", epoch=None):
        self.now_ns += 1
        sequence = build.sequence(queue, job_set, events, self.now_ns, user)
        if epoch:
            sequence.epoch.counter, sequence.epoch.leader = epoch
        payload = sequence.SerializeToString(deterministic=True)
        return self.append(partition_of(job_set, len(self.state.partitions)), payload)

    def control(self, *events):
        return self.publish(*events, queue="", job_set="")

    def about(self, job, *events):
        return self.publish(*events, queue=job.job_set.queue, job_set=job.job_set.name)

    def facts(self, executors=None):
        return Facts(
            self.rounds + 1, self.now_ns, self.settled, ((self.rounds + 1) << 32).to_bytes(16), executors or {}
        )

    def round(self, executors=None):
        return self.carry_out(decide(self.index, self.facts(executors)))

    def carry_out(self, plan):
        self.rounds += bool(plan.sequences)
        self.wake_ns = plan.wake_ns
        if plan.unsettled:
            self.settled = tuple(partition.ordinal for partition in self.state.partitions)
        for partition, sequence in plan.sequences:
            assert sequence.ByteSize() <= MAX_PAYLOAD_BYTES
            self.append(partition, sequence.SerializeToString(deterministic=True))
        return plan

    def settle(self, executors=None):
        """Runs rounds until one has nothing to do, and returns the sequences that they wrote."""
        written = []
        for _ in range(30):
            plan, executors = self.round(executors), None
            if not plan.sequences and not plan.unsettled:
                return written
            written += [sequence for _, sequence in plan.sequences]
        raise AssertionError(f"rounds reach no fixed point; the last wrote {written[-1]}")

    @property
    def live_runs(self):
        return [(job, run) for job in self.jobs.values() for run in job.live_runs]


def lives(seed, steps=60):
    """Yields a cluster after each step of a plausible life, in which decisions can be overtaken on their way."""
    rng, cluster, numbers = random.Random(seed), Cluster(), itertools.count(1)
    cluster.control(configured(retention_s=60, max_returned_runs=1), Event(queueUpserted={"name": "other"}))
    cluster.control(registered("n1", cpu=2), registered("n2", cpu=3, licence=1))
    for _ in range(steps):
        statuses = {rng.choice(["n1", "n2"]): rng.choice([0, 0, 1, 2])} if rng.random() < 0.2 else None
        plan = decide(cluster.index, cluster.facts(statuses))
        for _ in range(rng.randrange(3)):
            rng.choice([_submits, _requests, _reports, _reports, _reports, _operates])(cluster, rng, numbers)
        cluster.carry_out(plan)
        yield cluster


@functools.lru_cache(maxsize=256)
def plausible(seed):
    *_, cluster = lives(seed)
    return tuple(cluster.messages)


def _submits(cluster, rng, numbers):
    events = [submit(next(numbers), **_spec(rng)) for _ in range(rng.randint(1, 3))]
    cluster.publish(*events, queue=rng.choice(["default", "other"] * 4 + ["missing"]), job_set=rng.choice(JOB_SETS))


def _spec(rng):
    return {
        "cpu": rng.choice([1, 1, 1, "500m", 2, 4]),
        "resources": rng.choice([None, None, None, {"licence": 1}]),
        "priority": rng.randrange(3),
        "retries": rng.randrange(2),
        "lifetime": rng.choice([None, None, None, 30]),
        "client_id": rng.choice([None, None, None, "x", "y"]),
        "priority_class": rng.choice([None, "armada-preemptible"]),
        "at_most_once": rng.random() < 0.15,
        "concurrency_safe": rng.random() < 0.3,
    }


def _requests(cluster, rng, _numbers):
    if cluster.jobs:
        job = rng.choice(list(cluster.jobs.values())[-8:])
        of_job = [build.cancel(job.id), build.preempt(job.id), build.reprioritise(job.id, rng.randrange(3))]
        of_set = [build.cancel_set(rng.sample([0, 1, 2], rng.randrange(3))), build.reprioritise_set(rng.randrange(3))]
        cluster.about(job, rng.choice(of_job + of_set))
    if cluster.live_runs and rng.random() < 0.3:
        job, _ = rng.choice(cluster.live_runs)
        cluster.about(job, build.preempt(job.id, "room"))


def _reports(cluster, rng, _numbers):
    if cluster.live_runs:
        job, run = rng.choice(cluster.live_runs)
        causes = [Cause.ERROR, Cause.RETURNED, Cause.LOST]
        events = [build.run_failed(job.id, run.id, error_for(rng.choice(causes), "oops", exit_code=3))]
        events += [report(job.id, run.id) for report in (build.run_assigned, build.run_running, build.run_succeeded)]
        if run.stop:
            events += [(build.run_preempted if run.preemption else build.run_cancelled)(job.id, run.id)] * 3
        cluster.about(job, rng.choice(events))


def _operates(cluster, rng, _numbers):
    cluster.now_ns += rng.choice([1, 10, 40]) * NS_PER_S
    cordoned = rng.random() < 0.3
    queue = Event(queueUpserted={"name": "other", "priority_factor": rng.randint(1, 3), "cordoned": cordoned})
    cluster.control(rng.choice([queue, Event(executorSettingsUpserted={"executor_id": "n1", "cordoned": cordoned})]))


_FIELDS = Event.DESCRIPTOR.oneofs_by_name["event"].fields
_KINDS = [field.name for field in _FIELDS] + ["jobRunLeased", "jobRunErrors", "jobRequeued"] * 4
_SCALARS = {
    "TYPE_STRING": ["", "n1", "default", "lost", "\0'\"%é", "x" * 300],
    "TYPE_BYTES": [b"", b"\xff", b"\x12\x00"],
    "TYPE_BOOL": [False, True, True],
    "TYPE_ENUM": [0, 1, 2, 3, 99, -1],
    "TYPE_INT32": [0, 0, 1, 2, 3, -1, (1 << 31) - 1, -(1 << 31)],
    "TYPE_UINT32": [0, 1, 2, (1 << 32) - 1],
    "TYPE_INT64": [0, 4000, -1, START_NS, (1 << 63) - 1, -(1 << 63)],
    "TYPE_UINT64": [0, 1, (1 << 64) - 1],
    "TYPE_FIXED64": [0, 1, (1 << 64) - 1],
    "TYPE_DOUBLE": [0.0, 2.0, -1.0, 1e308, float("inf"), float("nan")],
}
_SCALARS_BY_TYPE = {getattr(_FIELDS[0], name): values for name, values in _SCALARS.items()}
_SECONDS = [START_NS // NS_PER_S + each for each in (-1, 0, 0, 0, 1, 1)] + [0, -5, 1 << 33, 1 << 62]


@functools.lru_cache(maxsize=256)
def absurd(seed, jobs=15):
    """Well-formed events of every kind, in any order and with any values, about so few ids at a time that they meet."""
    rng, records = random.Random(seed), []
    for number in range(1, jobs + 1):
        job_set = rng.choice(["u", "u", "u", "s", "t", ""])
        partition = partition_of(job_set, PARTITIONS) if rng.random() < 0.9 else 2
        for kind in ["submitJob", "jobRunLeased"][: rng.choice([0, 1, 2, 2, 2])] + rng.choices(_KINDS, k=7):
            sequence = EventSequence(queue="default", job_set_name=job_set)
            if rng.random() < 0.05:
                _fill(sequence.epoch, rng, number)
            event = sequence.events.add(created={"seconds": rng.choice(_SECONDS), "nanos": rng.randrange(-9, 999)})
            _fill(getattr(event, kind), rng, number)
            if kind == "submitJob" and rng.random() < 0.8:
                event.submitJob.CopyFrom(submit(number, **_spec(rng)).submitJob)
            records.append(Record(partition, sequence.SerializeToString(deterministic=True)))
    return tuple(numbered(records))


def _fill(message, rng, number):
    message.SetInParent()
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            key, item = field.message_type.fields
            if not item.message_type:
                value["cpu" if key.type == key.TYPE_STRING else 1] = _scalar(item, rng, number)
        elif field.is_repeated:
            for _ in range(rng.randrange(3)):
                _fill(value.add(), rng, number) if field.message_type else value.append(_scalar(field, rng, number))
        elif not field.message_type:
            setattr(message, field.name, _scalar(field, rng, number))
        elif rng.random() < 0.25:
            _fill(value, rng, number)


def _scalar(field, rng, number):
    if field.name.endswith("job_id") and rng.random() < 0.9:
        return job_id(rng.choice([number] * 5 + [number - 1]))
    if field.name.endswith("run_id") and field.type == field.TYPE_STRING and rng.random() < 0.9:
        return run_id(rng.choice([1, 1, 1, 2]))
    return rng.choice(_SCALARS_BY_TYPE[field.type])


def eventful(seed):
    """With gangs, graphs, reservations and preemption."""
    from tests.policy import worlds

    return worlds.eventful(seed)


orderly_histories = st.one_of(seeds.map(plausible), seeds.map(eventful))
histories = st.one_of(orderly_histories, seeds.map(absurd))


def numbered(records):
    """Messages for anything with a partition and a payload, as a log would number them."""
    counters = defaultdict(itertools.count)
    ordinals = [next(counters[record.partition]) for record in records]
    return [Message(each.partition, n, each.payload, n.to_bytes(8)) for each, n in zip(records, ordinals, strict=True)]


def records(messages):
    return [Record(message.partition, message.payload) for message in messages]


def interleaved(messages, rng):
    """The partitions in another mix, each in its own order."""
    turns = [message.partition for message in messages]
    rng.shuffle(turns)
    lanes = {turn: iter([each for each in messages if each.partition == turn]) for turn in set(turns)}
    return [next(lanes[turn]) for turn in turns]


def in_random_batches(messages, rng):
    cuts = sorted({0, len(messages), *(rng.randrange(len(messages)) for _ in range(rng.randrange(12)))})
    return [list(messages[start:end]) for start, end in itertools.pairwise(cuts)]


def state_after(messages, state=None):
    state = state or State(PARTITIONS)
    for message in messages:
        fold(state, message)
    return state


def value_of(state):
    """All that a state holds, in a form that compares. It does not go through snapshots, so it can test them."""

    def plain(shared):
        names = ("data", "at_most_once", "concurrency_safe") if isinstance(shared, Shape) else shared.__slots__
        return [getattr(shared, name) for name in names if name not in ("jobs", "gangs")]

    def gangs_of(job_set):
        return sorted((gang, sorted(members)) for gang, members in job_set.gangs.items())

    partitions = [
        vars(each) | {"job_sets": sorted((key, list(one.jobs), gangs_of(one)) for key, one in each.job_sets.items())}
        for each in state.partitions
    ]
    return msgspec.msgpack.decode(msgspec.msgpack.encode([state.control, partitions], enc_hook=plain))


def restored(state):
    return snapshot.decode(snapshot.encode(state, "log"))[0]


def check(state):
    """The structural invariants."""
    assert "default" in state.control.queues
    for partition in state.partitions:
        assert not partition.jobs.keys() & partition.tombstones.keys()
        assert sorted(partition.jobs) == sorted(job for each in partition.job_sets.values() for job in each.jobs)
        assert all(job_set.jobs for job_set in partition.job_sets.values())
        assert all(holder in partition.jobs or holder in partition.tombstones for holder in partition.claims.values())
        assert all(partition.oldest_ns <= at_ns for at_ns in partition.requests.values())
        for key, tombstone in partition.tombstones.items():
            assert tombstone.outcome.ended
            assert partition.oldest_ns <= tombstone.last_ns
            assert not tombstone.claim or partition.claims[tombstone.claim] == key
        for job in partition.jobs.values():
            assert partition.job_sets[job.job_set.queue, job.job_set.name] is job.job_set
            assert not job.state.ended
            check_job(job)


def check_job(job):
    assert len({run.id for run in job.runs}) == len(job.runs)
    assert job.runs or job.state not in (JobState.LEASED, JobState.PENDING, JobState.RUNNING)
    assert len(job.live_runs) <= (0 if job.state.ended else len(job.runs) if job.shape.concurrency_safe else 1)
    assert not job.shape.at_most_once or sum(run.may_have_started for run in job.runs) <= 1
    for run in job.runs:
        assert run.live == (run.state in (RunState.LEASED, RunState.PENDING, RunState.RUNNING))
        assert run.live or run.ending or run.state is RunState.SUCCEEDED
        assert run.stop or not (run.live and job.cancel)
