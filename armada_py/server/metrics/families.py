"""Every series. No label takes its values from users without a bound on their number and length."""

import heapq
import itertools
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

import armada_py
from armada_py.api.calls import Status
from armada_py.histogram import Histogram
from armada_py.policy import census
from armada_py.policy.explaining import Explainer
from armada_py.policy.index import Index
from armada_py.scheduler.candidate import Candidate
from armada_py.server.metrics.tally import Tally
from armada_py.server.metrics.traffic import Traffic
from armada_py.server.vitals import Vitals
from armada_py.spec.names import MAX_QUEUE_BYTES
from armada_py.spec.quantities import CPU, GPU, MEMORY, STORAGE
from armada_py.state.model import State
from armada_py.state.states import Cause, JobState

MAX_QUEUES = 100
MAX_RESOURCES = 16
OTHER = "(other)"
"""Stands for all the queues that have no series of their own."""

_VERSION = str(armada_py.__version__)
_PROCESS = ProcessCollector(namespace="armada", registry=None)

Rows = Mapping[Any, float]
"""By the value of the one label, or by a tuple of them all."""


def as_text(families: list[Metric]) -> bytes:
    class Scrape:
        def collect(self) -> list[Metric]:
            return families

    return generate_latest(Scrape())


def unnamed(vitals: Vitals, status: Status, tally: Tally | None) -> Iterator[Metric]:
    """All that names no queue, pool or resource."""
    yield from _PROCESS.collect()
    yield _gauge("build_info", "The version of this process.", {_VERSION: 1}, "version")
    yield _gauge("role", "The roles of this process.", dict.fromkeys(status.roles, 1), "role")
    yield _gauge("ready", "Whether /ready answers 200.", {(): status.ready})
    if vitals.follower and status.partitions:
        yield from _of_log(vitals.follower.state, status)
    if vitals.follower and tally:
        yield from _of_state(vitals.follower.state, tally)
    if vitals.candidate and tally:
        yield from _of_scheduler(vitals.candidate, tally)
    if vitals.gate:
        yield from _of_api(vitals.gate.traffic)
    if status.writes is not None:
        yield _gauge("ingester_partitions", "Partitions that are this ingester's share.", {(): len(status.writes)})
    if vitals.agent:
        yield _gauge("executor_renewed", "Whether a scheduler renews its leases.", {(): not vitals.agent.problem})


def named(index: Index, tally: Tally) -> Iterator[Metric]:
    """The series of queues and pools."""
    queues = _chosen_queues(index, tally)
    jobs: dict[tuple[str, str], int] = {}
    for state, counts in tally.live.items():
        own = {(queue, state): counts.get(queue, 0) for queue in queues}
        jobs |= own | {(OTHER, state): sum(counts.values()) - sum(own.values())}
    yield _gauge("queue_jobs", "Live jobs of the queue itself.", jobs, "queue", "state")
    explainer = Explainer(index, time.time_ns())
    shares = {(queue, pool): explainer.share(queue, pool) for queue in queues for pool in index.pools}
    for name, field, text in (
        ("queue_share_ratio", "actual_share", "The largest part that it holds of any resource of the pool."),
        ("queue_fair_share_ratio", "fair_share", "Its fair share of the pool."),
        ("queue_demand_ratio", "demand", "The share that its running and waiting jobs would have together."),
    ):
        yield _gauge(name, text, {key: getattr(share, field) for key, share in shares.items()}, "queue", "pool")
    yield from _of_pools(index)


def _of_log(state: State, status: Status) -> Iterator[Metric]:
    folded = {str(each.partition): each.folded for each in status.partitions}
    yield _counter("log_messages", "Messages of the partition that this process has read.", folded, "partition")
    behind_s = max(each.behind_s for each in status.partitions)
    yield _gauge("log_lag_seconds", "For how long it has been short of an end that the log had.", {(): behind_s})
    undecodable = sum(each.undecodable for each in state.partitions)
    yield _counter("log_undecodable_messages", "Messages that were passed over as unreadable.", {(): undecodable})
    lags: Counter[str] = Counter()
    for each in status.partitions:
        lags.update(each.view_lag)
    yield _gauge("view_lag_messages", "Messages that this process has read and the view lacks.", lags, "view")


def _of_state(state: State, tally: Tally) -> Iterator[Metric]:
    yield _gauge("jobs", "Live jobs.", {key: sum(counts.values()) for key, counts in tally.live.items()}, "state")
    tombstones = sum(len(each.tombstones) for each in state.partitions)
    yield _gauge("tombstones", "Finished jobs that are still remembered.", {(): tombstones})
    yield _gauge("queues", "Queues that exist.", {(): len(state.control.queues)})
    control = state.control
    statuses = Counter(census.status_of(control, each) for each in control.executors.values() if not each.removed)
    yield _gauge("executors", "Executors.", {each: statuses[each] for each in census.STATUSES}, "status")
    yield _gauge("scheduler_epoch", "The number of the newest leader.", {(): state.epoch[0]})


def _of_scheduler(candidate: Candidate, tally: Tally) -> Iterator[Metric]:
    yield _gauge("scheduler_leader", "Whether this scheduler leads.", {(): bool(candidate.leader)})
    if leader := candidate.leader:
        phases = {"decide": leader.deciding, "publish": leader.publishing}
        yield _histogram("scheduler_round_seconds", "The time that a round's phase took.", phases, "phase")
    yield _histogram("time_to_lease_seconds", "From a submit, or the end of a run, to a lease.", {(): tally.waits})
    yield _counter("jobs_submitted", "Jobs submitted.", {(): tally.submitted})
    yield _counter("jobs_ended", "Jobs ended.", {each: tally.ended[each] for each in JobState if each.ended}, "state")
    for name, what, counts in (("job", "Jobs", tally.job_failures), ("run", "Runs", tally.run_failures)):
        by_cause = {cause: counts[cause] for cause in Cause}  # With its zero, a first failure shows in a rate.
        yield _counter(f"{name}_failures", f"{what} that ended other than by success.", by_cause, "cause")


def _of_api(traffic: Traffic) -> Iterator[Metric]:
    ended = {(call, code.name): count for (call, code), count in traffic.ended.items()}
    yield _counter("api_calls", "Calls and streams that have ended.", ended, "call", "code")
    yield _histogram("api_call_seconds", "The time that a call took.", traffic.durations, "call")
    yield _gauge("api_open_streams", "Streams that are open, with those of executors.", {(): traffic.open_streams})
    yield _counter("api_unauthenticated", "Requests without good credentials.", {(): traffic.wrong_credentials})


def _of_pools(index: Index) -> Iterator[Metric]:
    """Pools come from the settings, but any executor can make a resource up."""
    capacity, allocated = {}, {}
    for pool in index.pools:
        totals, used = index.nodes.totals.get(pool, {}), Counter[str]()
        for room in index.nodes.rooms:
            if room.pool == pool:
                used.update(room.used)
        fit = (name for name in totals if _is_fit_label(name) and (used[name] or not name.startswith(STORAGE)))
        for name in heapq.nsmallest(MAX_RESOURCES, fit, key=lambda name: (name not in (CPU, MEMORY, GPU), name)):
            capacity[pool, name], allocated[pool, name] = totals[name] / 1000, used[name] / 1000
    yield _gauge("pool_capacity", "What its nodes have, in CPUs, bytes or units.", capacity, "pool", "resource")
    yield _gauge("pool_allocated", "What live runs hold of that.", allocated, "pool", "resource")


def _chosen_queues(index: Index, tally: Tally) -> list[str]:
    """Those with the most live jobs, and then the oldest, so that an idle cluster's series stay the same."""
    known, load = index.state.control.queues, Counter[str]()
    for counts in tally.live.values():
        load.update(counts)
    busiest = heapq.nsmallest(
        MAX_QUEUES, ((-count, name) for name, count in load.items() if name in known and _is_fit_label(name))
    )
    idle = (name for name in known if name not in load and _is_fit_label(name))
    return sorted([*(name for _, name in busiest), *itertools.islice(idle, MAX_QUEUES - len(busiest))])


def _is_fit_label(name: str) -> bool:
    """Whoever writes straight to the log passes no check of names."""
    return 0 < len(name) <= MAX_QUEUE_BYTES and name.isprintable() and name != OTHER


def _gauge(name: str, text: str, rows: Rows, *labels: str) -> Metric:
    return _filled(GaugeMetricFamily(f"armada_{name}", text, labels=labels), rows)


def _counter(name: str, text: str, rows: Rows, *labels: str) -> Metric:
    return _filled(CounterMetricFamily(f"armada_{name}", text, labels=labels), rows)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, rows: Rows) -> Metric:
    for key, value in rows.items():
        family.add_metric(_values(key), value)
    return family


def _histogram(name: str, text: str, rows: Mapping[Any, Histogram], *labels: str) -> Metric:
    family = HistogramMetricFamily(f"armada_{name}", text, labels=labels)
    for key, each in rows.items():
        buckets = zip((*map(str, each.bounds_s), "+Inf"), itertools.accumulate(each.counts), strict=True)
        family.add_metric(_values(key), list(buckets), each.total_s)
    return family


def _values(key: str | Iterable[str]) -> list[str]:
    return [str(key)] if isinstance(key, str) else list(map(str, key))
