"""What a page can change. Each change is first shown with its count, and then made by the API's own call."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple, TypeVar
from urllib.parse import quote, unquote

import msgspec
from starlette.responses import RedirectResponse, Response

from armada_py.api import calls
from armada_py.errors import InvalidInputError
from armada_py.policy.graph import Wait, is_met
from armada_py.server.core import Core
from armada_py.server.gate import Route
from armada_py.server.service import CALLS
from armada_py.server.steering import preemption_of
from armada_py.server.web.dashboard.forms import Form, read_form
from armada_py.server.web.dashboard.rendering import NOTICE_COOKIE
from armada_py.server.web.dashboard.searches import one_of, search_of
from armada_py.server.web.dashboard.visits import WATCHED, Visit, local_path
from armada_py.state import gangs
from armada_py.state.model import Job
from armada_py.state.states import LIVE_JOB_STATES, JobState
from armada_py.text import counted, quoted
from armada_py.views.info import describe
from armada_py.views.search import Finder, Search

R = TypeVar("R")

MOST_JOBS = 50_000
_FORM_BYTES = 40 * MOST_JOBS
_LISTED = 8
_ENDED = "it has already ended"


class Steering(NamedTuple):
    word: str
    done: str
    call: Callable[[list[str], Form], calls.Call[calls.Outcome]]


class Choose(msgspec.Struct, frozen=True):
    search: Search
    now_ns: int
    job_ids: list[str] | None
    """None for all that match."""
    is_preemption: bool


class Trace(msgspec.Struct, frozen=True):
    job_ids: list[str]
    search: Search = Search()


def _priority(form: Form) -> float:
    try:
        return float(form.one("priority"))
    except ValueError:
        raise InvalidInputError(f"priority: {quoted(form.one('priority'))} is not a number") from None


_STEERINGS = {
    "cancel": Steering("Cancel", "Cancelling", lambda ids, form: calls.Cancel(ids, form.one("reason"))),
    "preempt": Steering("Preempt", "Preempting", lambda ids, form: calls.Preempt(ids, form.one("reason"))),
    "reprioritize": Steering(
        "Reprioritise", "Reprioritised", lambda ids, form: calls.Reprioritize(ids, _priority(form))
    ),
}
_CORDONS = ("cordon-executor", "uncordon-executor", "cordon-queue", "uncordon-queue")
_ACTIONS = (*_STEERINGS, "rerun", *_CORDONS)


async def confirm(visit: Visit) -> Response:
    action, form = await _read(visit)
    common = {"action": action, "back": local_path(form.one("back"))}
    if action not in _STEERINGS:
        return visit.page("confirm", name=form.one("name"), **common)
    job_ids = None if form.one("every") else list(dict.fromkeys(form.all("job")))
    if job_ids == []:
        raise InvalidInputError("no job is selected. Tick the box of each job, or the one for all that match")
    search = search_of(visit) if job_ids is None else Search()
    jobs, left_out = await visit.ask(_CHOOSE, Choose(search, visit.scene.now_ns, job_ids, action == "preempt"))
    allowed = {queue for queue in {job.job_set.queue for job in jobs} if visit.may(action, queue)}
    refused = (job.job_set.queue for job in jobs if job.job_set.queue not in allowed)
    left_out.update(f"you lack the verb {action} on queue {quoted(queue)}" for queue in refused)
    jobs = [job for job in jobs if job.job_set.queue in allowed]
    stopped = [] if action == "reprioritize" else [job.id for job in jobs]
    gang_mates, dependants = await visit.ask(_TRACE, Trace(stopped))
    return visit.page(
        "confirm",
        word=_STEERINGS[action].word,
        job_ids=[quote(job.id) for job in jobs],
        listed=[describe(job) for job in jobs[:_LISTED]],
        counts=Counter(job.state for job in jobs),
        left_out=left_out,
        gang_mates=gang_mates,
        dependants=dependants,
        priorities=sorted({job.priority for job in jobs}),
        **common,
    )


async def carry_out(visit: Visit) -> Response:
    action, form = await _read(visit)
    name, back = form.one("name"), local_path(form.one("back"))
    if steering := _STEERINGS.get(action):
        outcome = await _call(visit, steering.call([unquote(each) for each in form.one("jobs").split()], form))
        notice = f"{steering.done} {counted(len(outcome.accepted), 'job')}."
        for why, count in Counter(outcome.skipped.values()).most_common(3):
            notice += f" {counted(count, 'job')} left out, {'each ' * (count > 1)}because {why}."
    elif action == "rerun":
        reruns = await _call(visit, calls.Rerun([name]))
        notice, back = f"Submitted {counted(len(reruns), 'job')} again.", visit.job_url(reruns.get(name, name))
    else:
        verb, _, kind = action.partition("-")
        if kind == "queue":
            await _call(visit, calls.PutQueue(name, cordoned=verb == "cordon", must_exist=True))
        else:
            await _call(visit, calls.CordonExecutor(name, verb == "cordon", form.one("reason")))
        notice = f"{verb.capitalize()}ed {kind} {quoted(name)}."
    response = RedirectResponse(back, 303)
    response.set_cookie(NOTICE_COOKIE, quote(notice[:300], safe=""), max_age=60, httponly=True, samesite="strict")
    return response


async def _read(visit: Visit) -> tuple[str, Form]:
    if visit.recording:
        raise InvalidInputError("this is a recording, and nothing in it can be changed")
    form = await read_form(visit.request, _FORM_BYTES)
    return one_of(form.one("action"), _ACTIONS, "action"), form


async def _call(visit: Visit, request: calls.Call[R]) -> R:
    answer: R = await visit.ask(CALLS[type(request)], request)
    return answer


async def _choose(core: Core, request: Choose, _user: str) -> tuple[list[Job], Counter[str]]:
    """The jobs that it would apply to, and for how many others there is each reason."""
    search, job_ids, left_out = request.search, request.job_ids, Counter[str]()
    await core.fresh_views()
    if job_ids is None:
        search = msgspec.structs.replace(search, everywhere=search.everywhere or search.is_summed)
        finder = Finder(core.queries.database, search, request.now_ns)
        job_ids = await finder.ids(tuple(LIVE_JOB_STATES), MOST_JOBS + 1)
        counts = await finder.counts()
        left_out[_ENDED] = sum(counts[state] for state in search.states or counts if state.ended)
    if len(job_ids) > MOST_JOBS:
        raise InvalidInputError(
            f"a page can change {MOST_JOBS:,} jobs at a time. Narrow the search, or name a whole job set to the command"
            " line, as in `armada cancel QUEUE JOB_SET`"
        )
    jobs = []
    for job in map(core.state.find, sorted(job_ids)):
        if not isinstance(job, Job) or not search.covers(job.job_set.queue):
            left_out[_ENDED] += 1
        elif request.is_preemption and isinstance(why := preemption_of(core, job, ""), str):
            left_out[why] += 1
        else:
            jobs.append(job)
    return jobs, +left_out


async def _trace(core: Core, request: Trace, _user: str) -> tuple[int, int]:
    """How many others would fall with these jobs: in their gangs, and of those that wait for any of them to succeed."""
    chosen = {job for job in map(core.state.find, request.job_ids) if isinstance(job, Job)}

    def with_gangs(jobs: set[Job]) -> set[Job]:
        one_of_each = {(job.job_set, job.seat.gang): job for job in jobs if job.seat}
        return jobs.union(*map(gangs.members_of, one_of_each.values()))

    stopped = newly = with_gangs(chosen)
    fallen, waits = set(stopped), set[Wait]()
    while newly:
        broken = {
            wait
            for job in newly
            for wait in core.index.graph.watching.get(job.id, ())
            if not all(is_met(on, JobState.CANCELLED) for on in wait.conditions[job.id])
        }
        newly = with_gangs({child for wait in broken - waits for child in wait.children}) - fallen
        waits |= broken
        fallen |= newly
    return len(stopped - chosen), sum(request.search.covers(job.job_set.queue) for job in fallen - stopped)


_CHOOSE = Route(_choose, WATCHED)
_TRACE = Route(_trace, WATCHED)
