"""The policy on 10,000 nodes with 100 queues, 200 shapes and a million queued jobs, with no log and no executors.

Each figure is CPU time, and counts all that a scheduler does in a round but the append: deciding, building and
serialising the events, folding them, and bringing its index up to date.
"""

import gc
import itertools
import random
import statistics
import time
from collections.abc import Iterable, Iterator

import numpy as np

from armada_py.events import Event, EventSequence, build, ids, pb
from armada_py.events.batching import records_of
from armada_py.events.message import CONTROL_PARTITION, Message
from armada_py.policy.index import Index
from armada_py.policy.rounds import Facts, decide
from armada_py.spec.job import JobSpec
from armada_py.spec.quantities import CPU, GPU, MEMORY
from armada_py.spec.submit import templates
from armada_py.state.fold import fold
from armada_py.state.model import Job, State
from armada_py.supervision import collect_garbage_rarely
from benchmarks.report import Result, main, scaled

_PARTITIONS = 4
_QUEUES = [f"queue-{number}" for number in range(100)]
_RESOURCES = (GPU, CPU, MEMORY)
_GIBIBYTE_MILLI = 1000 << 30
_ENDINGS = 300


class _Cluster:
    def __init__(self, nodes: int) -> None:
        self.rng = rng = random.Random(0)
        self.state = State(_PARTITIONS)
        self.index = Index(self.state)
        self.started: list[Job] = []
        self._now_ns = time.time_ns()
        self._rounds = itertools.count(1)
        self._job_ids = ids.new_job_ids()
        self._shapes = [next(templates(spec)) for spec in _specs(rng)]
        self.capacities = [_capacity(rng) for _ in range(nodes)]
        machines = {f"node-{number}": capacity for number, capacity in enumerate(self.capacities)}
        events = [
            Event(queueUpserted=pb.QueueUpserted(name=name, priority_factor=rng.randint(1, 4))) for name in _QUEUES
        ]
        self._control(events)
        self._registration = build.executor_registered("executor", "default", machines)

    def join_nodes(self) -> None:
        self._control([self._registration])

    def queue(self, jobs: int) -> None:
        for queue in _QUEUES:
            shapes = self.rng.choices(self._shapes, k=-(-jobs // len(_QUEUES)))
            self._publish(queue, [build.submit(next(self._job_ids), shape) for shape in shapes])

    def cancel_queued(self) -> None:
        for queue in _QUEUES:
            self._publish(queue, [build.cancel_set([pb.QUEUED])])

    def end_a_job(self) -> None:
        job = self.started.pop(self.rng.randrange(len(self.started)))
        self._publish(job.job_set.queue, [build.run_succeeded(job.id, job.runs[-1].id)])

    def settle(self) -> tuple[float, float]:
        """Runs rounds until one has nothing to do. Returns the seconds that took, and those spent deciding."""
        began_s, deciding_s = time.process_time(), 0.0
        while True:
            settled = tuple(partition.ordinal for partition in self.state.partitions)
            facts = Facts(next(self._rounds), self._now_ns, settled, ids.new_run_seed())
            deciding_s -= time.process_time()
            sequences = decide(self.index, facts).sequences
            deciding_s += time.process_time()
            if not sequences:
                return time.process_time() - began_s, deciding_s
            changed = self._fold((partition, sequence.SerializeToString()) for partition, sequence in sequences)
            self.started += [job for job in changed if job.runs and job.runs[-1].live and not job.cancel]

    def _control(self, events: list[Event]) -> None:
        self._fold([(CONTROL_PARTITION, build.control(events, self._now_ns).SerializeToString())])

    def _publish(self, queue: str, events: list[Event]) -> None:
        self._now_ns += 1
        sequences: list[EventSequence] = [build.sequence(queue, queue, events, self._now_ns)]
        self._fold((each.partition, each.payload) for each in records_of(sequences, _PARTITIONS))

    def _fold(self, records: Iterable[tuple[int, bytes]]) -> list[Job]:
        partitions = self.state.partitions
        batch = [fold(self.state, Message(at, partitions[at].ordinal, payload, b"")) for at, payload in records]
        self.index.update(batch)
        return [job for folded in batch for job in folded.changes]


def measure(scale: float) -> Iterator[Result]:
    nodes, many, few = scaled(10_000, scale, least=50), scaled(1_000_000, scale), scaled(10_000, scale)
    collect_garbage_rarely()
    cluster = _Cluster(nodes)
    cluster.queue(many)
    cluster.settle()
    gc.collect()
    cluster.join_nodes()
    total_s, deciding_s = cluster.settle()
    leases = len(cluster.started)
    baseline = ("numpy best fit", _numpy_rate(cluster))
    yield Result(
        f"filling {nodes:,} nodes with {leases:,} of {many:,} jobs",
        leases / total_s,
        "jobs/s",
        baseline=baseline,
        at_least=0.4,
    )
    yield Result("the same, deciding alone", leases / deciding_s, "jobs/s", baseline=baseline)
    cluster.queue(leases)
    cluster.settle()
    with_many = _round_ms(cluster)
    cluster.cancel_queued()
    cluster.queue(few)
    cluster.settle()
    with_few = (f"with {few:,} queued", _round_ms(cluster))
    yield Result(f"rounds after one job ends, {many:,} queued", with_many, "ms", baseline=with_few, at_most=2)


def _capacity(rng: random.Random) -> dict[str, int]:
    cpus = rng.choice([32, 64, 96])
    gpus = {GPU: 8000} if rng.random() < 0.1 else {}
    return {CPU: 1000 * cpus, MEMORY: rng.choice([4, 8]) * cpus * _GIBIBYTE_MILLI, **gpus}


def _specs(rng: random.Random) -> list[JobSpec]:
    sizes = [(cpu, cpu * each, gpu) for cpu in range(1, 17) for each in range(1, 13) for gpu in (0, 1, 2, 4)]
    with_gpus, without = (
        rng.sample([each for each in sizes if bool(each[2]) == has], k) for has, k in ((True, 20), (False, 180))
    )
    return [
        JobSpec("true", cpu=cpu, memory=f"{gibibytes}Gi", gpu=gpu) for cpu, gibibytes, gpu in (*with_gpus, *without)
    ]


def _numpy_rate(cluster: _Cluster) -> float:
    """Places the same jobs one by one, each on the fullest node that fits. It knows no queues, and writes nothing."""
    gpus, cpus, memory = (np.array([each.get(name, 0) for each in cluster.capacities]) for name in _RESOURCES)
    jobs = random.Random(0).sample(cluster.started, len(cluster.started))
    needs = [[dict(job.shape.terms.requirements.resources).get(name, 0) for name in _RESOURCES] for job in jobs]
    nothing = np.iinfo(cpus.dtype).max
    began_s = time.process_time()
    for gpu, cpu, size in needs:
        slack = np.where((cpus >= cpu) & (memory >= size) & (gpus >= gpu), cpus, nothing)
        if slack[node := slack.argmin()] != nothing:
            gpus[node] -= gpu
            cpus[node] -= cpu
            memory[node] -= size
    return len(needs) / (time.process_time() - began_s)


def _round_ms(cluster: _Cluster) -> float:
    """The median cost of all the rounds that follow from one run's end."""
    costs = []
    for _ in range(min(_ENDINGS, len(cluster.started))):
        cluster.end_a_job()
        costs.append(1000 * cluster.settle()[0])
    return statistics.median(costs)


if __name__ == "__main__":
    main(measure)
