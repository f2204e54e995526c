"""The real fold, index and policy on a virtual clock, with no log and no executors, and a workload for them."""

import itertools
import multiprocessing
import random
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import TypeVar

from armada_py.events import Event, build, ids, pb
from armada_py.events.batching import records_of
from armada_py.events.message import CONTROL_PARTITION, Message
from armada_py.policy.index import Index
from armada_py.policy.rounds import Facts, decide
from armada_py.spec.job import JobSpec
from armada_py.spec.quantities import CPU, GPU, MEMORY
from armada_py.spec.submit import templates
from armada_py.spec.terms import Terms
from armada_py.state.fold import fold
from armada_py.state.model import Job, JobSet, State
from armada_py.supervision import collect_garbage_rarely
from benchmarks.profiling import timed

RESOURCES = (GPU, CPU, MEMORY)

_PARTITIONS = 4
_GIBIBYTE_MILLI = 1000 << 30

T = TypeVar("T")


class Cluster:
    def __init__(self) -> None:
        collect_garbage_rarely()
        self.state = State(_PARTITIONS)
        self.started: list[Job] = []
        """Leased, and not yet ended."""
        self.now_ns = time.time_ns()
        self.deciding_s = 0.0
        self._index = Index(self.state)
        self._rounds = itertools.count(1)
        self._job_ids = ids.new_job_ids()

    def control(self, events: Iterable[Event]) -> None:
        self._fold([(CONTROL_PARTITION, build.control(events, self.now_ns).SerializeToString())])

    def join(self, capacities: Sequence[dict[str, int]]) -> None:
        """These nodes take the place of any that there were."""
        nodes = {f"node-{number}": capacity for number, capacity in enumerate(capacities)}
        self.control([build.executor_registered("executor", "default", nodes)])

    def submit(self, queue: str, job_set: str, shapes: Sequence[pb.SubmitJob]) -> list[str]:
        job_ids = list(itertools.islice(self._job_ids, len(shapes)))
        self.publish(queue, job_set, list(map(build.submit, job_ids, shapes)))
        return job_ids

    def end(self, jobs: Iterable[Job]) -> None:
        reports: dict[JobSet, list[Event]] = {}
        for job in jobs:
            reports.setdefault(job.job_set, []).append(build.run_succeeded(job.id, job.runs[-1].id))
        for job_set, events in reports.items():
            self.publish(job_set.queue, job_set.name, events)

    def end_all(self) -> None:
        self.end(self.started)
        self.started.clear()

    def publish(self, queue: str, job_set: str, events: list[Event]) -> None:
        self.now_ns += 1
        sequence = build.sequence(queue, job_set, events, self.now_ns)
        self._fold((each.partition, each.payload) for each in records_of([sequence], _PARTITIONS))

    def settle(self) -> float:
        """Runs rounds until one has nothing to do. Returns the CPU seconds that took."""
        began_s = time.process_time()
        while True:
            settled = tuple(partition.ordinal for partition in self.state.partitions)
            facts = Facts(next(self._rounds), self.now_ns, settled, ids.new_run_seed())
            self.deciding_s -= time.process_time()
            sequences = decide(self._index, facts).sequences
            self.deciding_s += time.process_time()
            if not sequences:
                return time.process_time() - began_s
            changed = self._fold((partition, sequence.SerializeToString()) for partition, sequence in sequences)
            self.started += [job for job in changed if job.runs and job.runs[-1].live and not job.cancel]

    def _fold(self, records: Iterable[tuple[int, bytes]]) -> list[Job]:
        partitions = self.state.partitions
        batch = [fold(self.state, Message(at, partitions[at].ordinal, payload, b"")) for at, payload in records]
        self._index.update(batch)
        return [job for folded in batch for job in folded.changes]


class MixedCluster(Cluster):
    """Queues of differing weights, 200 shapes of job, and nodes of which a tenth have GPUs."""

    def __init__(self, nodes: int, queues: int) -> None:
        super().__init__()
        self._rng = rng = random.Random(0)
        self._shapes = [next(templates(spec)) for spec in _specs(rng)]
        self.capacities = [_capacity(rng) for _ in range(nodes)]
        self._queues = [f"queue-{number}" for number in range(queues)]
        self.control(
            Event(queueUpserted=pb.QueueUpserted(name=name, priority_factor=rng.randint(1, 4))) for name in self._queues
        )

    def queue(self, jobs: int) -> None:
        for queue in self._queues:
            self.submit(queue, queue, self._rng.choices(self._shapes, k=-(-jobs // len(self._queues))))
        self.settle()

    def cancel_queued(self) -> None:
        for queue in self._queues:
            self.publish(queue, queue, [build.cancel_set([pb.QUEUED])])

    def fill(self) -> float:
        """The nodes join. Returns the CPU seconds of the rounds that fill them."""
        self.join(self.capacities)
        with timed():
            return self.settle()

    def endings_ms(self, count: int) -> list[float]:
        """For each of that many runs that end, the CPU time of all the rounds that follow."""
        costs: list[float] = []
        while self.started and len(costs) < count:
            self.end([self.started.pop(self._rng.randrange(len(self.started)))])
            costs.append(1000 * self.settle())
        return costs


def needs_of(terms: Terms) -> list[int]:
    resources = dict(terms.requirements.resources)
    return [resources.get(name, 0) for name in RESOURCES]


def in_new_process(function: Callable[..., T], *arguments: object) -> T:
    """Memory that an earlier turn has freed would hide this one's growth."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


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
