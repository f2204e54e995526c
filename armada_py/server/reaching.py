"""Changing a live job: restarting its processes, or resizing it while it is queued."""

from armada_py.api import calls, workload_calls
from armada_py.errors import InvalidInputError
from armada_py.events import Event, build, pb
from armada_py.policy.feasibility import Feasibility
from armada_py.policy.shelves import added
from armada_py.policy.steps import next_version
from armada_py.server import reading, steering
from armada_py.server.accounts import require_quota
from armada_py.server.core import Core
from armada_py.spec import pods, rules
from armada_py.spec.fields import FieldError
from armada_py.spec.limits import resource_named
from armada_py.spec.quantities import STORAGE
from armada_py.spec.terms import Terms, terms_of, without_stores
from armada_py.state.model import Job, Run
from armada_py.state.states import JobState, RunState


async def running_processes(core: Core, job_id: str) -> tuple[Job, Run]:
    job = await _live(core, job_id)
    if problem := _out_of_reach(core, job):
        raise InvalidInputError(f"job {job.id}: {problem}")
    return job, job.runs[-1]


async def restart(core: Core, request: workload_calls.Restart, user: str) -> calls.Outcome:
    def event_for(job: Job) -> Event | str:
        if problem := _out_of_reach(core, job):
            return problem
        if job.shape.at_most_once or job.seat:
            return "it is a member of a gang" if job.seat else "it is to start at most once"
        run = job.runs[-1]
        return "it is stopping" if run.stop else build.restart(job.id, run.id, run.restarts + 1)

    return await steering.ask_each(core, request.job_ids, None, user, event_for)


async def resize(core: Core, request: workload_calls.Resize, user: str) -> None:
    job = await _live(core, request.job_id)
    if job.state is not JobState.QUEUED or job.live_runs:
        raise InvalidInputError(f"job {job.id} is {job.state}, and only a queued job can be resized")
    if job.shape.terms.gang or job.shape.terms.replica:
        whose = "member of a gang" if job.shape.terms.gang else "replica, which has the size of its role"
        raise InvalidInputError(f"job {job.id} is a {whose}, and cannot be resized")
    resized = _resized(pb.SubmitJob.FromString(job.shape.data), request.resources)
    terms = terms_of(resized.SerializeToString())
    _check_fit(core, job, terms)
    event = build.resize(job.id, next_version(job), resized)
    await steering.ask(core, job.job_set.queue, job.job_set.name, [event], user)
    await core.fresh_state()
    if job.shape.terms.requirements.resources != terms.requirements.resources:
        raise InvalidInputError(f"job {job.id} was leased or changed meanwhile, and has not been resized")


def _resized(submit: pb.SubmitJob, resources: dict[str, str]) -> pb.SubmitJob:
    pod = pods.pod_in(submit)
    if not resources:
        raise InvalidInputError("name at least one resource to change")
    if len(pod.containers) != 1:
        raise InvalidInputError(f"it has {len(pod.containers)} containers, and only a job with one can be resized")
    needs = pod.containers[0].resources
    for name, text in resources.items():
        resource = resource_named(name, (name,))
        if resource.startswith(STORAGE):
            raise FieldError((name,), "storage is set by a job's directives, which cannot be changed")
        rules.check_amount(resource, text, (name,))
        needs.requests[resource].string = needs.limits[resource].string = text.strip()
    submit.mainObject.pod_spec.pod_spec = pod.SerializeToString(deterministic=True)
    rules.check_job(submit, submit.ByteSize())
    return submit


def _check_fit(core: Core, job: Job, terms: Terms) -> None:
    queue, feasibility = job.job_set.queue, Feasibility(core.index)
    ask = core.index.asks.for_requirements(without_stores(terms))
    if not (feasibility.pools(queue, ask) or feasibility.may_wait(queue, ask)):
        raise FieldError((), f"job {job.id} could then never start: {feasibility.obstacle(queue, ask)}")
    more = added(dict(terms.requirements.resources), job.shape.terms.requirements.resources, -1)
    require_quota(core, [(queue, more)])


async def _live(core: Core, job_id: str) -> Job:
    await core.fresh_state()
    if isinstance(job := core.state.find(job_id), Job):
        return job
    ended = await reading.get_job(core, calls.GetJob(job_id), "")
    raise InvalidInputError(f"job {job_id} has already ended, as {ended.state}")


def _out_of_reach(core: Core, job: Job) -> str:
    if not job.runs or job.runs[-1].state is not RunState.RUNNING:
        return "it is not running"
    executor = core.state.control.executors.get(job.runs[-1].executor)
    return "it runs as a pod, which only Kubernetes itself can reach into" * bool(executor and executor.kubernetes)
