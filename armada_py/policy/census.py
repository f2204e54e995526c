"""The nodes and queues of a state, as users see them."""

from collections.abc import Mapping

from armada_py.events import pb
from armada_py.policy.explaining import Explainer
from armada_py.policy.index import Index
from armada_py.spec.quantities import CPU, format_milli
from armada_py.spec.queues import verbs_by_subject
from armada_py.state.model import Control, Executor, Queue
from armada_py.views.info import NodeInfo, QueueInfo

STATUSES = ("ready", "cordoned", "silent", "lost")


def status_of(control: Control, executor: Executor) -> str:
    if executor.status == pb.EXECUTOR_READY:
        return "cordoned" if executor.id in control.cordons else "ready"
    return "lost" if executor.status == pb.EXECUTOR_LOST else "silent"


def nodes(index: Index, *, is_live: bool = True) -> list[NodeInfo]:
    """Where no server runs, no executor is answering, whatever the log last said."""
    control, found = index.state.control, []
    for executor_id, executor in sorted(control.executors.items()):
        status = status_of(control, executor) if is_live else "silent"
        for node in executor.nodes:
            room = index.nodes.room((executor_id, node.name))
            cordon = control.cordons.get(executor_id, "in Kubernetes" if node.cordoned else None)
            own_status = "cordoned" if node.cordoned else "not ready" if node.not_ready else "ready"
            info = NodeInfo(
                name=node.name,
                executor=executor_id,
                pool=executor.pool,
                status=own_status if status == "ready" else status,
                cordon_reason=cordon,
                labels=dict(node.labels),
                taints=[f"{taint}:{taint.effect}" for taint in node.taints],
                runs=len(room.tenants),
                capacity={name: format_milli(name, milli) for name, milli in node.capacity_milli.items()},
                allocated={name: format_milli(name, room.used.get(name, 0)) for name in node.capacity_milli},
            )
            found.append(info)
    return found


def queues(index: Index, now_ns: int, load: Mapping[str, tuple[int, int]]) -> list[QueueInfo]:
    """`load` is how many jobs each has waiting, and how many hold room."""
    explainer = Explainer(index, now_ns)
    cpus = {pool: totals.get(CPU, 0) for pool, totals in index.nodes.open_totals.items() if pool in index.pools}
    weights = {pool: cpus[pool] / (sum(cpus.values()) or 1) for pool in sorted(cpus)}

    def info(queue: Queue) -> QueueInfo:
        pools = {pool: explainer.share(queue.name, pool) for pool in weights}
        return QueueInfo(
            name=queue.name,
            priority_factor=queue.priority_factor,
            cordoned=queue.cordoned,
            labels=dict(queue.labels),
            queued=load.get(queue.name, (0, 0))[0],
            running=load.get(queue.name, (0, 0))[1],
            parent=queue.parent or None,
            pool=queue.pool or None,
            limits=dict(queue.limits),
            fair_share=sum((weights[pool] * share.fair_share for pool, share in pools.items()), 0.0),
            actual_share=sum((weights[pool] * share.actual_share for pool, share in pools.items()), 0.0),
            demand=sum((weights[pool] * share.demand for pool, share in pools.items()), 0.0),
            pools=pools,
            permissions=verbs_by_subject(queue.details),
        )

    return [info(queue) for _, queue in sorted(index.state.control.queues.items())]
