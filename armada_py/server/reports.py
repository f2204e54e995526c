"""armadactl's scheduling reports. They tell how things stand now, where Armada's tell of its last round."""

import heapq
import time
from collections import Counter
from collections.abc import Iterator, Sequence

from armada_py.api.operator_calls import PoolReport, Report, ReportQueue, ReportScheduling
from armada_py.policy.explaining import Explainer
from armada_py.server.core import Core
from armada_py.spec.quantities import format_milli
from armada_py.text import counted, printable, quoted

_EXPLAINED_JOBS = 10


async def report_scheduling(core: Core, request: ReportScheduling, _user: str) -> Report:
    await core.fresh_state()
    queues = [core.queue(request.queue).name] if request.queue else sorted(core.state.control.queues)
    pools = _pools(core, Explainer(core.index, time.time_ns()), queues, request.idle_too or bool(request.queue))
    return Report(pools, [], list(_lines(core, pools)))


async def report_queue(core: Core, request: ReportQueue, _user: str) -> Report:
    await core.fresh_state()
    name, explainer = core.queue(request.queue).name, Explainer(core.index, time.time_ns())
    pools = _pools(core, explainer, [name], idle_too=True)
    backlog = list(core.index.lines.of_queue(name))
    heads = heapq.nsmallest(_EXPLAINED_JOBS, ((-ask.priority, line.head) for ask, line in backlog))
    waiting = [explainer.explain(entry[-2]) for _, entry in heads]
    in_line = sum(len(ask.members) * len(line) for ask, line in backlog)
    lines = [*_lines(core, pools), f"{counted(in_line, 'job')} in line"]
    for each in waiting:
        lines += [f"job {printable(each.job_id)}:", *(f"  {line}" for line in each.lines)]
    return Report(pools, waiting, lines)


def _pools(core: Core, explainer: Explainer, queues: Sequence[str], idle_too: bool) -> dict[str, PoolReport]:
    nodes, reports = core.index.nodes, {}
    for pool in core.index.pools:
        executors = (each for each in core.state.control.executors.values() if each.pool == pool and not each.removed)
        places = [(executor.id, node.name) for executor in executors for node in executor.nodes]
        used: Counter[str] = Counter()
        for place in places:
            used.update(nodes.room(place).used)
        totals = sorted(nodes.totals.get(pool, {}).items())
        shares = {queue: explainer.share(queue, pool) for queue in queues}
        reports[pool] = PoolReport(
            len(places),
            {resource: format_milli(resource, milli) for resource, milli in totals},
            {resource: format_milli(resource, used[resource]) for resource, _ in totals},
            {queue: share for queue, share in shares.items() if idle_too or share.demand or share.actual_share},
        )
    return reports


def _lines(core: Core, pools: dict[str, PoolReport]) -> Iterator[str]:
    for name, pool in pools.items():
        taken = "".join(f"; {key} {pool.allocated[key]} of {total}" for key, total in pool.capacity.items())
        yield f"pool {quoted(name)}: {counted(pool.nodes, 'node')}{printable(taken)}"
        for queue, share in pool.queues.items():
            standing = f"holds {share.actual_share:.0%}; fair share {share.fair_share:.0%}; demand {share.demand:.0%}"
            yield f"  queue {quoted(queue)} {standing}{'; cordoned' * core.queue(queue).cordoned}"
        if not pool.queues:
            yield "  no queue holds or wants a part of it"
