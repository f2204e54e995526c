"""Random clusters that use every feature of the policy, and random lives for them."""

import functools
import random
from datetime import UTC, datetime

from armada_py.events import Event, build
from armada_py.events.build import NS_PER_S
from armada_py.state.failures import error_for
from armada_py.state.states import Cause
from tests.histories import JOB_SETS, Cluster, configured, submits

GPU = "nvidia.com/gpu"
QUEUES = {"default": "", "lab": "", "x": "lab", "y": "lab", "z": ""}
"""Each with its parent."""


class World(Cluster):
    def __init__(self, seed, *, preempts=True, reserves=True, has_clocks=True):
        """Without clocks, nothing changes with time alone but reservations."""
        super().__init__()
        self.rng = rng = random.Random(seed)
        self._preempts, self._has_clocks = preempts, has_clocks
        self.next_number = 1
        self.pools = rng.choice([["default"], ["default"], ["default", "spare"]])
        self.settings = {
            "priority_classes": {
                "high": {"priority": 2000, "limits": rng.choice([{}, {"cpu": "50%"}])},
                "low": {"priority": 10, "preemptible": preempts},
                "soft": {"preemptible": preempts},
            },
            "pools": {"default": {"floating": {"licence": "2"}}, "spare": {"borrows_from": ["default"] * preempts}},
            "protected_fraction": rng.choice([0, 0.5, 1, 1, 1.5]),
            "max_reservations": rng.choice([1, 4]) * reserves,
        }
        if has_clocks:
            self.settings["retention_s"] = 200
            self.settings["usage_half_life_s"] = rng.choice([None, 100])
            self.settings[rng.choice(["rate_limit", "queue_rate_limit"])] = rng.choice(
                [None, None, {"jobs_per_s": 0.1, "burst": 3}]
            )
        self.control(configured(**self.settings), *map(self._queue, QUEUES))
        self.nodes = [f"n{number}" for number in range(rng.randint(1, 5))]
        self.control(*map(self._node, self.nodes))

    def step(self):
        actions = [self.submit] * 4 + [self.end_run] * 3 + [self.obey] * 2 + [self.pass_time, self.ask, self.operate]
        self.rng.choice(actions)()

    def submit(self):
        rng = self.rng
        spec = {
            "cpu": rng.choice(["500m", 1, 1, 1, 2, 2, 4]),
            "memory": rng.choice([None, "1Gi", "4Gi"]),
            "gpu": rng.choice([None] * 7 + [1]),
            "resources": rng.choice([None] * 7 + [{"licence": 1}]),
            "priority": rng.randrange(2),
            "priority_class": rng.choice([None, "high", "low", "soft", "soft", "soft"]),
            "timeout": rng.choice([None, 50, 500]),
            "pool": rng.choice([None, None, *self.pools]),
            "node_selector": rng.choice([None] * 5 + [{"rack": "a"}]),
            "tolerations": rng.choice([None, "special"]),
            "requeue_if_preempted": rng.random() < 0.7,
            **rng.choice([{}, {}, {"array": 4}, {"array": 4, "max_parallel": 2}, {"gang": rng.randint(2, 4)}]),
        }
        if "gang" in spec:
            spec["gang_uniformity"] = rng.choice([None, "rack"])
        if rng.random() < 0.3:
            spec |= {"retries": 1, "retry_memory_factor": 2 if spec["memory"] else None}
            spec["retry_delay"] = rng.choice([None, 20]) if self._has_clocks else None
        if self._has_clocks and rng.random() < 0.1:
            spec["not_before"] = datetime.fromtimestamp(self.now_ns // NS_PER_S + 30, UTC)
        if self.jobs and rng.random() < 0.2:
            spec[rng.choice(["after", "after_failure", "after_any"])] = rng.choice(list(self.jobs))
        events = submits(self.next_number, **spec)
        self.next_number += len(events)
        self.publish(*events, queue=rng.choice(list(QUEUES)), job_set=rng.choice(JOB_SETS))

    def end_run(self):
        if self.live_runs:
            job, run = self.rng.choice(self.live_runs)
            cause = self.rng.choice([None] * 4 + [Cause.ERROR, Cause.OUT_OF_MEMORY, Cause.LOST])
            failed = cause and build.run_failed(job.id, run.id, error_for(cause, "oops"))
            self.about(job, failed or build.run_succeeded(job.id, run.id))

    def obey(self, share=0.7):
        """Runs that have been told to stop do so. Returns how many."""
        stopping = [(job, run) for job, run in self.live_runs if run.stop and self.rng.random() < share]
        for job, run in stopping:
            report = build.run_preempted if run.stop.cause is Cause.PREEMPTED else build.run_cancelled
            self.about(job, report(job.id, run.id))
        return len(stopping)

    def pass_time(self):
        self.now_ns += self.rng.choice([1, 20, 100]) * NS_PER_S

    def ask(self):
        if live := [job for job in self.jobs.values() if not job.state.ended]:
            job = self.rng.choice(live)
            self.about(
                job, self.rng.choice([build.cancel(job.id), build.preempt(job.id), build.reprioritise(job.id, 0)])
            )

    def operate(self):
        rng = self.rng
        settings = {"executor_id": rng.choice(self.nodes), "cordoned": rng.random() < 0.3}
        self.nodes.append(f"n{len(self.nodes)}") if (grows := rng.random() < 0.2) else None
        choices = [self._queue(rng.choice(list(QUEUES))), Event(executorSettingsUpserted=settings)]
        self.control(self._node(self.nodes[-1]) if grows else rng.choice(choices))

    def _queue(self, name):
        rng = self.rng
        settings = {
            "priority_factor": rng.choice([1, 1, 2, 3]),
            "limits": rng.choice([{}, {}, {}, {"cpu": "4"}, {"cpu": "60%", "gpu": "1"}]),
            "pool": rng.choice(["", "", *self.pools]),
            "cordoned": rng.random() < 0.05,
        }
        return Event(queueUpserted={"name": name, "parent": QUEUES[name], **settings})

    def _node(self, name):
        rng = self.rng
        capacity = {"cpu": rng.choice([2, 4, 4, 8]), "memory": rng.choice([8, 16]) << 30}
        capacity |= rng.choice([{}, {}, {GPU: 2}, {"pods": 3}])
        milli = {resource: 1000 * amount for resource, amount in capacity.items()}
        event = build.executor_registered(name, rng.choice(self.pools), {name: milli})
        node = event.executorRegistered.nodes[0]
        node.labels.update(rng.choice([{}, {"rack": "a"}, {"rack": "a"}, {"rack": "b"}]))
        if rng.random() < 0.15:
            node.taints.add(key="special", effect="NoSchedule")
        return event


def settled_worlds(seed, steps=40, **features):
    """Yields one world after each step of its life, with nothing left to decide."""
    world = World(seed, **features)
    for _ in range(steps):
        world.step()
        world.settle()
        yield world


@functools.lru_cache(maxsize=64)
def eventful(seed):
    """The log of a life in which rounds and everything else come in any order."""
    world = World(seed)
    for _ in range(80):
        world.step() if world.rng.random() < 0.5 else world.round()
    return tuple(world.messages)
