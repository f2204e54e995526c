"""The page of jobs: a list of them, or of groups of them."""

from datetime import datetime, timedelta, timezone
from typing import NamedTuple
from urllib.parse import unquote

import msgspec
from starlette.responses import RedirectResponse, Response

from armada_py.errors import InvalidInputError, NotFoundError, PermissionDeniedError
from armada_py.events.ids import is_job_id
from armada_py.server.core import Core
from armada_py.server.gate import Route
from armada_py.server.web.dashboard import searches
from armada_py.server.web.dashboard.visits import WATCHED, Visit, link, views_are_fresh
from armada_py.server.web.refusals import Refusal
from armada_py.spec import rules
from armada_py.state.states import Cause, JobState
from armada_py.text import suggestion
from armada_py.views import search as finding
from armada_py.views.info import JobInfo, job_info
from armada_py.views.queries import ShapedJob
from armada_py.views.search import ANNOTATION, PERIODS_S, Counts, Finder, Group, Order, Place, Search

PER_PAGE = 50
_GROUP_SORTS = ("name", "jobs", *JobState)


class SeeJobs(msgspec.Struct, frozen=True):
    search: Search
    now_ns: int
    order: Order
    after: Place | None
    before: Place | None
    pinned: list[str]
    """The jobs that the reader has in front of them. They stay, whatever belongs there now."""


class SeeGroups(msgspec.Struct, frozen=True):
    search: Search
    now_ns: int
    order: Order
    by: str
    skipped: int
    utc_offset_s: int


class Found(NamedTuple):
    is_fresh: bool
    counts: Counts
    """In every state, asked for or not."""
    stored: int
    """How many jobs the queue and job set have."""
    is_cut_short: bool


class Rows(NamedTuple):
    jobs: list[tuple[JobInfo, dict[str, str]]]
    """Each with its annotations."""
    earlier: Place | None
    later: Place | None
    is_outdated: bool


async def page(visit: Visit) -> Response:
    given = visit.request.query_params
    if states := ",".join(searches.states_in(visit)):
        visit.parameters["state"] = states
    if given.get("all") == "":
        return RedirectResponse(visit.here(all=1), 303)
    if is_job_id(job_id := visit.parameters.get("q", "").strip().lower()) and "job_set" not in visit.parameters:
        return RedirectResponse(visit.job_url(job_id), 303)
    if len(given.multi_items()) != len(visit.parameters) and not searches.repeated_in(visit):
        return RedirectResponse(link("/jobs", visit.parameters), 303)  # A form sends its empty fields too.
    form = {"filters": searches.FILTERS, "causes": Cause, "sorts": finding.SORTS, "groupings": finding.GROUPINGS}
    try:
        search = searches.search_of(visit)
        found, listed = await (_grouped if "group" in visit.parameters else _listed)(visit, search)
    except (InvalidInputError, NotFoundError, PermissionDeniedError) as error:
        return visit.page("jobs", Refusal.of(error).status, problem=str(error), keys=[], **form)
    is_unknown = search.queue is not None and search.queue not in visit.queues and not found.stored
    return visit.page(
        "jobs",
        problem="",
        search=search,
        total=sum(count for state, count in found.counts.items() if state in (search.states or JobState)),
        unknown_queue=is_unknown and f"There is no such queue.{suggestion(search.queue or '', visit.queues)}",
        reach=finding.REACH,
        **form | found._asdict() | listed,
    )


async def _listed(visit: Visit, search: Search) -> tuple[Found, dict[str, object]]:
    order = searches.order_of(visit, finding.SORTS, f"-{finding.SUBMITTED}", by_annotation=True)
    after, before = (searches.place_of(visit, name, order) for name in ("after", "before"))
    pinned = [unquote(each) for each in visit.request.headers.get("x-pinned", "").split(",")[:PER_PAGE] if each]
    found, rows = await visit.ask(_JOBS, SeeJobs(search, visit.scene.now_ns, order, after, before, pinned))
    return found, {
        "order": order,
        "jobs": rows.jobs,
        "keys": sorted({key for _, annotations in rows.jobs for key in annotations})[:12],
        "sorted_key": order.by.removeprefix(ANNOTATION) if order.by.startswith(ANNOTATION) else None,
        "earlier": rows.earlier and visit.here(before=searches.place_text(rows.earlier)),
        "later": rows.later and visit.here(after=searches.place_text(rows.later)),
        "own_keys": (rules.GANG_ID, rules.GANG_CARDINALITY),
        "is_pinned": bool(pinned),
        "is_outdated": rows.is_outdated,
    }


async def _grouped(visit: Visit, search: Search) -> tuple[Found, dict[str, object]]:
    by = searches.one_of(visit.parameters["group"], finding.GROUPINGS, "group", by_annotation=True)
    order = searches.order_of(visit, _GROUP_SORTS, "-name" if by in PERIODS_S else "-jobs")
    number, offset = visit.number("page", 1), visit.clock.now.utcoffset() or timedelta()
    request = SeeGroups(search, visit.scene.now_ns, order, by, (number - 1) * PER_PAGE, int(offset.total_seconds()))
    found, groups = await visit.ask(_GROUPS, request)
    return found, {
        "order": order,
        "groups": [(*_named(by, each.name, offset), each.counts) for each in groups[:PER_PAGE]],
        "whole": max((sum(each.counts.values()) for each in groups), default=0) if by in PERIODS_S else 0,
        "keys": [by.removeprefix(ANNOTATION)] if by.startswith(ANNOTATION) else [],
        "earlier": number > 1 and visit.here(page=number - 1),
        "later": len(groups) > PER_PAGE and visit.here(page=number + 1),
    }


def _named(by: str, name: str | int, utc_offset: timedelta) -> tuple[str, dict[str, object] | None]:
    """A group's name, and the changes to the URL that list its jobs."""
    narrowed: dict[str, object] = {"group": None, "sort": None}
    if isinstance(name, int):
        period = timedelta(seconds=PERIODS_S[by])
        start = datetime(1970, 1, 1, tzinfo=timezone(utc_offset)) + name * period
        narrowed |= {"since": start.isoformat(" ", "minutes"), "until": (start + period).isoformat(" ", "minutes")}
        return f"{start:%Y-%m-%d %H:%M}" if by == "hour" else f"{start:%Y-%m-%d}", narrowed
    if by.startswith(ANNOTATION):
        return name, narrowed | {"annotation": f"{by.removeprefix(ANNOTATION)}={name}"} if name else None
    return name, narrowed | {by: name} if name else None


async def _found(finder: Finder, search: Search, is_fresh: bool) -> Found:
    counts, stored = await finder.counts(), sum((await finder.summed()).values())
    return Found(is_fresh, counts, stored, bool(finder.cut_short & {*(search.states or JobState)}))


async def _jobs(core: Core, request: SeeJobs, _user: str) -> tuple[Found, Rows]:
    is_fresh, order = await views_are_fresh(core), request.order
    finder, has_earlier, has_later = Finder(core.queries.database, request.search, request.now_ns), False, True
    rows = (
        await finder.page(Order(order.by, not order.descending), request.before, PER_PAGE + 1) if request.before else []
    )
    if len(rows) > PER_PAGE:
        rows, has_earlier = rows[PER_PAGE - 1 :: -1], True
    else:  # To go back past the beginning is to go to the first page.
        rows = await finder.page(order, request.after, PER_PAGE + 1)
        rows, has_earlier, has_later = rows[:PER_PAGE], bool(request.after), len(rows) > PER_PAGE
    jobs = due = [job for _, job in rows]
    if request.pinned:
        pinned = (await core.queries.jobs(request.pinned)).values()
        jobs = [job for job in pinned if request.search.covers(job[0].queue)]
    listed = Rows(
        [(job_info(*job), finding.annotations_in(job[1])) for job in jobs],
        (rows[0][0] if rows else request.after) if has_earlier else None,
        rows[-1][0] if has_later else None,
        _ids(jobs) != _ids(due),
    )
    return await _found(finder, request.search, is_fresh), listed


def _ids(jobs: list[ShapedJob]) -> list[str]:
    return [row.job_id for row, _ in jobs]


async def _groups(core: Core, request: SeeGroups, _user: str) -> tuple[Found, list[Group]]:
    is_fresh, finder = await views_are_fresh(core), Finder(core.queries.database, request.search, request.now_ns)
    groups = await finder.groups(request.by, request.order, request.skipped, PER_PAGE + 1, request.utc_offset_s)
    return await _found(finder, request.search, is_fresh), groups


_JOBS = Route(_jobs, WATCHED)
_GROUPS = Route(_groups, WATCHED)
