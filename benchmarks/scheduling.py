"""Filling 10,000 nodes from a million queued jobs, and what one job's end then costs.

The jobs have 200 shapes and 100 queues. Each figure is CPU time, and counts all that a scheduler does in a round but
the append: deciding, building and serialising the events, folding them, and bringing its index up to date. The empty
cluster is filled three times, in turns with a bare numpy loop that puts the same jobs one by one on the fullest node
that fits, knows no queues and writes nothing. Then 300 jobs end one at a time, with a million queued and with 10,000.
"""

import gc
import random
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.profiling import timed
from benchmarks.report import Result, main, scaled
from benchmarks.turns import Series, in_turns
from benchmarks.virtual import RESOURCES, MixedCluster, needs_of

_QUEUES = 100
_ENDINGS = 100


def measure(scale: float) -> Iterator[Result]:
    nodes, many, few = scaled(10_000, scale, least=50), scaled(1_000_000, scale), scaled(10_000, scale)
    cluster = MixedCluster(nodes, _QUEUES)
    cluster.queue(many)
    deciding = Series("deciding", list)

    def fill() -> float:
        _empty(cluster)
        cluster.deciding_s = 0
        seconds = cluster.fill()
        deciding.figures.append(len(cluster.started) / cluster.deciding_s)
        return len(cluster.started) / seconds

    ours, bare = Series("ours", fill), Series("numpy best fit", lambda: _numpy_rate(cluster))
    in_turns(3, scale, ours, bare)
    alone = deciding.result("the same, deciding alone", "jobs/s", bare)
    what = f"filling {nodes:,} nodes with {len(cluster.started):,} of {many:,} jobs"
    yield ours.result(what, "jobs/s", bare, at_least=1)
    yield alone

    cluster.queue(len(cluster.started))
    other = MixedCluster(nodes, _QUEUES)
    other.queue(min(many, 2 * len(cluster.started)))
    other.fill()
    other.cancel_queued()
    other.queue(few)
    with_many = Series("many", lambda: _endings_ms(cluster))
    with_few = Series(f"with {few:,} queued", lambda: _endings_ms(other))
    in_turns(3, scale, with_many, with_few)
    yield with_many.result(f"rounds after one job ends, {many:,} queued", "ms", with_few, at_most=2)


def _endings_ms(cluster: MixedCluster) -> list[float]:
    with timed():
        return cluster.endings_ms(_ENDINGS)


def _empty(cluster: MixedCluster) -> None:
    """The nodes leave, and new jobs take the place of those that they had."""
    started = len(cluster.started)
    cluster.end_all()
    cluster.join([])
    cluster.queue(started)
    gc.collect()


def _numpy_rate(cluster: MixedCluster) -> float:
    gpus, cpus, memory = (np.array([each.get(name, 0) for each in cluster.capacities]) for name in RESOURCES)
    needs = [needs_of(job.shape.terms) for job in random.Random(0).sample(cluster.started, len(cluster.started))]
    nothing = np.iinfo(cpus.dtype).max
    began_s = time.process_time()
    for gpu, cpu, size in needs:
        slack = np.where((cpus >= cpu) & (memory >= size) & (gpus >= gpu), cpus, nothing)
        if slack[node := slack.argmin()] != nothing:
            gpus[node] -= gpu
            cpus[node] -= cpu
            memory[node] -= size
    return len(needs) / (time.process_time() - began_s)


if __name__ == "__main__":
    main(measure)
