"""GPUs allocated on Alibaba's trace, against plain best fit.

The trace is `cluster-trace-gpu-v2023` of `alibaba/clusterdata`, from Weng et al., "Beware of Fragmentation" (USENIX ATC
2023). `--traces` names the folder with its `openb_pod_list_default.csv` and `openb_node_list_gpu_node.csv`. A part of a
GPU is rounded up to a whole one, so the figures cannot be compared with the paper's. The pods then ask for more GPUs
than there are, and none ends. They come in the trace's order and in four shuffled ones.

Plain best fit puts each pod on the node that is left with least, by the sum of its shares of the largest node's CPUs
and GPUs, and drops a pod that fits nowhere. Our policy has its default settings and one queue. It is given the pods one
at a time, where one that does not start is cancelled; and all at once, where those that wait may have nodes reserved.
"""

import collections
import functools
import itertools
import random
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from armada_py.events import build, pb
from armada_py.replay.simulation.traces import load_alibabas
from armada_py.spec.quantities import GPU
from armada_py.spec.source import read_source
from armada_py.spec.submit import templates
from armada_py.spec.terms import terms_of
from armada_py.state.model import DEFAULT_QUEUE
from benchmarks import options, results
from benchmarks.report import NotMeasuredError, Result, main
from benchmarks.turns import Series, in_turns
from benchmarks.virtual import RESOURCES, Cluster, needs_of

_PODS, _NODES = "openb_pod_list_default.csv", "openb_node_list_gpu_node.csv"
_ORDERS = 5
_COARSEST = 100
"""A small scale takes one pod and one node in so many."""

Capacities = Sequence[dict[str, int]]
Pods = Sequence[pb.SubmitJob]
Placed = list[list[int]]
"""The needs of each pod that has a node."""


def measure(scale: float) -> Iterator[Result]:
    pods, capacities = _load(min(scale, 1))
    gpus = sum(each.get(GPU, 0) for each in capacities)
    orders = [pods, *(random.Random(seed).sample(pods, len(pods)) for seed in range(1, _ORDERS))]

    def series(name: str, place: Callable[[Pods, Capacities], Placed]) -> Series:
        order = itertools.cycle(orders)
        return Series(name, lambda: 100 * sum(needs[0] for needs in place(next(order), capacities)) / gpus)

    bare = series("plain best fit", _best_fit)
    ours = {place: series(name, place) for name, place in (("one at a time", _singly), ("all at once", _together))}
    in_turns(_ORDERS, scale, *ours.values(), bare)
    for place, each in ours.items():
        explain = functools.partial(_by_size, place, pods, capacities)
        what = f"{gpus // 1000:,} GPUs allocated to {len(pods):,} pods, {each.name}"
        yield each.result(what, "%", bare, at_least=1, explain=explain)


def _load(scale: float) -> tuple[list[pb.SubmitJob], Capacities]:
    folder = options.chosen.traces
    if not folder or not all((folder / name).is_file() for name in (_PODS, _NODES)):
        raise NotMeasuredError(f"it needs --traces, a folder with Alibaba's {_PODS} and {_NODES}")
    workload = load_alibabas(read_source(folder / _PODS), folder / _PODS, folder / _NODES)
    nodes = (each.registration("node").executorRegistered.nodes[0] for each in workload.setup.nodes)
    capacities, step = [dict(node.capacity_milli) for node in nodes], min(round(1 / scale), _COARSEST)
    return [next(templates(each.spec)) for each in workload.submits[::step]], capacities[::step]


def _singly(pods: Pods, capacities: Capacities) -> Placed:
    cluster = Cluster()
    cluster.join(capacities)
    for pod in pods:
        started = len(cluster.started)
        [job_id] = cluster.submit(DEFAULT_QUEUE, "trace", [pod])
        cluster.settle()
        if len(cluster.started) == started:
            cluster.publish(DEFAULT_QUEUE, "trace", [build.cancel(job_id)])
            cluster.settle()
    return [needs_of(job.shape.terms) for job in cluster.started]


def _together(pods: Pods, capacities: Capacities) -> Placed:
    cluster = Cluster()
    cluster.join(capacities)
    cluster.submit(DEFAULT_QUEUE, "trace", pods)
    cluster.settle()
    return [needs_of(job.shape.terms) for job in cluster.started]


def _best_fit(pods: Pods, capacities: Capacities) -> Placed:
    free = np.array([[each.get(name, 0) for name in RESOURCES] for each in capacities])
    weights = np.array([1, 1, 0]) / np.maximum(free.max(axis=0), 1)
    placed = []
    for needs in (needs_of(terms_of(pod.SerializeToString())) for pod in pods):
        if (fits := (free >= needs).all(axis=1)).any():
            free[np.where(fits, free @ weights, np.inf).argmin()] -= needs
            placed.append(needs)
    return placed


def _by_size(place: Callable[[Pods, Capacities], Placed], pods: Pods, capacities: Capacities) -> str:
    ours, bare = (collections.Counter(needs[0] for needs in each(pods, capacities)) for each in (place, _best_fit))
    rows = [(f"{gpus // 1000}", f"{ours[gpus]:,}", f"{bare[gpus]:,}") for gpus in sorted(ours | bare)]
    return f"The pods that start, in the trace's order:\n\n{results.table(('GPUs each', 'ours', 'best fit'), rows)}"


if __name__ == "__main__":
    main(measure)
