"""A service as users see it."""

from armada_py.policy.explaining import Explainer
from armada_py.policy.index import Index
from armada_py.policy.services import Condition, Roll, condition_of, revision_of, role_of
from armada_py.state.model import Job
from armada_py.state.standing import Service
from armada_py.state.states import JobState
from armada_py.views.workloads import Endpoint, RoleInfo, ServiceInfo


def service_info(index: Index, service: Service, now_ns: int) -> ServiceInfo:
    rolls = index.services.rolls((service.queue, service.name))
    retired = index.services.retired((service.queue, service.name))
    is_ready = all(roll.is_ready for roll in rolls) and not retired
    healthy = [job for roll in rolls for job in roll.by_condition[Condition.HEALTHY]]
    healthy += (job for job in retired if condition_of(job) is Condition.HEALTHY)
    return ServiceInfo(
        name=service.name,
        queue=service.queue,
        owner=service.owner,
        version=service.versions[-1].number,
        versions=[version.number for version in service.versions],
        status="ready" if is_ready else _status(rolls),
        message="" if is_ready else _delay(index, rolls, now_ns),
        latest_version_ratio=service.latest_version_ratio,
        min_health_capacity=service.min_health_capacity,
        extra_ratio=service.extra_ratio,
        roles={roll.role.name: _role_info(roll) for roll in rolls},
        endpoints=[_endpoint(index, service, job) for job in healthy],
    )


def is_failing(index: Index, service: Service) -> bool:
    """Whether the end of its last replica is what a user should hear about."""
    return any(roll.strikes for roll in index.services.rolls((service.queue, service.name)))


def _status(rolls: list[Roll]) -> str:
    behind = [roll for roll in rolls if not roll.is_ready]
    if any(roll.is_stalled for roll in behind):
        return "stalled"
    if any(roll.old.size for roll in behind):
        return "rolling"
    return "degraded" if any(roll.strikes or roll.by_condition[Condition.UNHEALTHY] for roll in behind) else "starting"


def _delay(index: Index, rolls: list[Roll], now_ns: int) -> str:
    for job in (job for roll in rolls for job in roll.by_condition[Condition.STARTING]):
        if job.state is JobState.QUEUED and job.validated and not job.not_before_ns:
            blocker = Explainer(index, now_ns).blocker(job)
            return "" if blocker.reason in ("scheduler", "turn") else f"replica {job.id} is queued: {blocker.message}"
    unhealthy = (job for roll in rolls for job in roll.by_condition[Condition.UNHEALTHY])
    return next((f"replica {job.id} is unhealthy: {job.progress.message}" for job in unhealthy), "")


def _role_info(roll: Roll) -> RoleInfo:
    counts = {condition: len(jobs) for condition, jobs in roll.by_condition.items()}
    return RoleInfo(
        count=roll.role.count,
        healthy=counts[Condition.HEALTHY],
        latest=roll.latest.healthy,
        starting=counts[Condition.STARTING],
        unhealthy=counts[Condition.UNHEALTHY] + counts[Condition.FAILED],
        stopping=counts[Condition.STOPPING],
    )


def _endpoint(index: Index, service: Service, job: Job) -> Endpoint:
    run, revision = job.runs[-1], revision_of(job)
    versions = (each for each in service.versions[::-1] if any(role.revision == revision for role in each.roles))
    return Endpoint(
        role=role_of(job),
        version=next((each.number for each in versions), None),
        job_id=job.id,
        node=run.node,
        host=index.nodes.room((run.executor, run.node)).node.address or run.node,
        ports=dict(job.progress.ports),
    )
