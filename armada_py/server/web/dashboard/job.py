"""One job's page."""

import functools
import itertools
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from starlette.responses import RedirectResponse, Response

from armada_py.api import calls
from armada_py.events import ids, pb
from armada_py.policy.explaining import Explainer
from armada_py.policy.graph import lookup
from armada_py.server import reading
from armada_py.server.auth.access import Access
from armada_py.server.auth.callers import Verb
from armada_py.server.auth.needs import Need, require_jobs
from armada_py.server.core import Core
from armada_py.server.gate import Route
from armada_py.server.steering import preemption_of
from armada_py.server.web.dashboard import output
from armada_py.server.web.dashboard.charts import stacked
from armada_py.server.web.dashboard.visits import Visit, within_watched
from armada_py.server.web.go_json import as_json
from armada_py.spec import pods, rules
from armada_py.spec.directives import WorkflowState
from armada_py.spec.terms import Terms, terms_of
from armada_py.state import gangs
from armada_py.state.model import Job
from armada_py.state.states import RunState
from armada_py.text import duration, quoted
from armada_py.views.answers import Explanation
from armada_py.views.info import JobInfo, RunInfo, fate, job_info
from armada_py.views.queries import ShapedJob
from armada_py.views.search import Finder, Search

MOST_RELATIVES = 50
_NEIGHBOURS = 1000
"""The fold forgets a job's gang and dependants at their end. They are then looked for among so many jobs beside it."""
_CONDITIONS: dict[int, str] = {pb.Dependency.FAILURE: "fail", pb.Dependency.ANY: "end"}


class SeeJob(msgspec.Struct, frozen=True):
    job_id: str
    now_ns: int
    search: Search = Search()


class Parent(NamedTuple):
    job_id: str
    must: str
    job: JobInfo | None
    """None if it is pruned, not yet submitted, or not the caller's to see."""


class Seen(NamedTuple):
    job: JobInfo
    runs: list[RunInfo]
    why: Explanation | None
    shape: bytes
    terms: Terms
    parents: list[Parent]
    dependants: list[JobInfo]
    gang: list[JobInfo]
    can_be_preempted: bool


async def page(visit: Visit) -> Response:
    if not (job_id := visit.request.path_params["job_id"].lower()):
        return RedirectResponse(visit.here("/jobs"), 303)
    seen: Seen = await visit.ask(_JOB, SeeJob(job_id, visit.scene.now_ns))
    attempt, submit = min(visit.number("run", max(1, len(seen.runs))), len(seen.runs)), _decoded(seen.shape)
    has_output = attempt and not (visit.is_refresh or visit.recording)
    return visit.page(
        "job",
        **seen._asdict(),
        story=list(_story(seen.job, seen.runs, submit.priority)),
        phases=stacked(_phases(seen.job, seen.runs, visit.clock.now)),
        attempt=attempt,
        output=await output.tail(visit, seen.job.job_id, attempt, 0) if has_output else output.Tail([], 0, 0),
        annotations=dict(sorted(submit.objectMeta.annotations.items())),
        labels=dict(sorted(submit.objectMeta.labels.items())),
        images=list(dict.fromkeys(filter(None, (pods.text_of(each.image) for each in pods.pod_in(submit).containers)))),
        directives=submit.options.directives,
        spec=_spec(seen.shape),
        workflow_states=WorkflowState,
        gang_key=rules.GANG_ID,
        most_relatives=MOST_RELATIVES,
    )


def _story(job: JobInfo, runs: list[RunInfo], first_priority: int) -> Iterator[tuple[datetime | None, str, str]]:
    """Each step's time, the state that it led to, and what happened."""
    yield job.submitted, "queued", f"Submitted{f' by {job.owner}' * bool(job.owner)} to queue {quoted(job.queue)}"
    since = job.submitted
    for run in runs:
        waited = f", after waiting {duration((run.leased - since).total_seconds())}" if run.leased and since else ""
        name, since = f"Run {run.attempt}", run.finished
        yield run.leased, "leased", f"{name} was leased to node {quoted(run.node or run.executor)}{waited}"
        if run.started:
            yield run.started, "running", f"{name} started"
        if run.finished:
            how = (
                run.state
                if run.state in (RunState.SUCCEEDED, RunState.FAILED, RunState.EXPIRED)
                else f"was {run.state}"
            )
            lasted = f" after {duration((run.finished - run.started).total_seconds())}" if run.started else ""
            yield run.finished, run.state, f"{name} {how}{lasted}{': ' * bool(run.message)}{run.message[:500]}"
            if run.attempt < len(runs) or job.state == "queued":
                yield run.finished, "queued", "Queued again"
    if job.priority != first_priority:
        yield None, "queued", f"Its priority was changed from {first_priority} to {job.priority}"
    if job.state.ended:
        yield job.finished, job.state, fate(job)[:500]


def _phases(job: JobInfo, runs: list[RunInfo], now: datetime) -> list[tuple[str, float]]:
    """How long it was in each state, in turn."""
    steps = [(job.submitted, "queued")]
    for run in runs:
        steps += [(run.leased, "leased"), (run.started, "running"), (run.finished, "queued")]
    dated = [(when, state) for when, state in [*steps, (job.finished or now, "")] if when]
    lengths = [(state, (end - start).total_seconds()) for (start, state), (end, _) in itertools.pairwise(dated)]
    return (
        lengths[:-1]
        if job.finished and runs and runs[-1].finished and runs[-1].state.value == job.state.value
        else lengths
    )


def _decoded(shape: bytes) -> pb.SubmitJob:
    try:
        return pb.SubmitJob.FromString(shape)
    except DecodeError:
        return pb.SubmitJob()


@functools.lru_cache(maxsize=16)
def _spec(shape: bytes) -> str:
    import yaml

    submit = _decoded(shape)
    pod = msgspec.to_builtins(as_json(pods.pod_in(submit)))
    submit.ClearField("mainObject")
    values = json_format.MessageToDict(submit)
    values = values.pop("objectMeta", {}) | values | {"podSpec": pod}
    return yaml.dump(values, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False, allow_unicode=True)


async def _job(core: Core, request: SeeJob, user: str) -> Seen:
    await core.fresh_views()
    job = await reading.get_job(core, calls.GetJob(request.job_id), user)
    runs = await reading.get_runs(core, calls.GetRuns(request.job_id), user)
    row, shape = (await core.queries.jobs([request.job_id]))[request.job_id]
    terms, live = terms_of(shape), lookup(core.state, request.job_id)
    why = Explainer(core.index, request.now_ns).explain(live) if isinstance(live, Job) else None
    members = [each.id for each in gangs.members_of(live)] if isinstance(live, Job) and live.seat else []
    waiting = (child.id for wait in core.index.graph.watching.get(job.job_id, ()) for child in wait.children)
    children = list(itertools.islice(waiting, MOST_RELATIVES + 1))

    async def shown(job_ids: list[str], nearby: list[ShapedJob]) -> list[JobInfo]:
        found = await core.queries.jobs(job_ids[: MOST_RELATIVES + 1]) | {each[0].job_id: each for each in nearby}
        return [job_info(*found[each]) for each in sorted(found) if request.search.covers(found[each][0].queue)]

    async def near(first_id: str, **wanted: Any) -> list[ShapedJob]:
        finder = Finder(core.queries.database, Search(queue=job.queue, job_set=job.job_set, **wanted), request.now_ns)
        return await finder.next_submitted(row.submitted_ns, first_id, _NEIGHBOURS, MOST_RELATIVES + 1)

    edges = terms.after.parents if terms.after else ()
    parents = {each.job_id: each for each in await shown([edge.job_id for edge in edges], [])}
    naming_it = await near(_id_before(job.job_id, _NEIGHBOURS // 2), words=(job.job_id,))
    dependants = await shown(children, [each for each in naming_it if _is_after(each[1], job.job_id)])
    gang = []
    if terms.gang:
        first_id = _id_before(job.job_id, min(terms.gang.size - 1, _NEIGHBOURS // 2))
        gang = await shown(members, await near(first_id, annotation=(rules.GANG_ID, terms.gang.name)))
    listed = [Parent(edge.job_id, _CONDITIONS.get(edge.on, "succeed"), parents.get(edge.job_id)) for edge in edges]
    can_be_preempted = isinstance(live, Job) and not isinstance(preemption_of(core, live, ""), str)
    return Seen(job, runs, why, shape, terms, listed, dependants, gang, can_be_preempted)


def _id_before(job_id: str, steps: int) -> str:
    """The ids of one submit count up."""
    return ids.ulid_text(max(0, ids.ulid_number(job_id) - steps)) if ids.is_job_id(job_id) else ""


def _is_after(shape: bytes, job_id: str) -> bool:
    return any(edge.job_id == job_id for edge in _decoded(shape).options.after)


async def _watching_it(access: Access, request: SeeJob) -> Any:
    await require_jobs(access, Verb.WATCH, [request.job_id])
    return await within_watched(access, request)


_JOB = Route(_job, Need(_watching_it))
