"""The first page: jobs over time, use against capacity, shares, failures and lag."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from starlette.responses import Response

from armada_py.api import calls
from armada_py.errors import InvalidInputError
from armada_py.events.build import NS_PER_S
from armada_py.server.core import Core
from armada_py.server.gate import Route
from armada_py.server.service import CALLS
from armada_py.server.web.dashboard import charts, cluster
from armada_py.server.web.dashboard.visits import WATCHED, Visit, views_are_fresh
from armada_py.state.model import JobSet
from armada_py.state.states import JobState
from armada_py.text import quoted, span
from armada_py.views.info import JobInfo, JobSetInfo, job_info
from armada_py.views.search import Counts, Finder, Search
from armada_py.views.tables import TIMELINE_STEPS_S
from armada_py.views.timeline import Column, Failures, Timeline

_DAY_S = 86400
WINDOWS = {
    "1m": (1, 60),
    "5m": (5, 60),
    "15m": (15, 60),
    "1h": (60, 60),
    "6h": (360, 60),
    "24h": (1440, 60),
    "7d": (10_800, 56),
    "30d": (_DAY_S // 2, 60),
    "1y": (6 * _DAY_S, 61),
}
"""The width of a chart's columns in seconds, and their number."""
_LEAST_UNASKED_S = 240
_JOB_SETS = _QUEUES = 6


class SeeOverview(msgspec.Struct, frozen=True):
    now_ns: int
    window: str | None
    search: Search = Search()


class History(NamedTuple):
    window: str
    columns: list[Column]
    failures_since_s: int
    failures: list[tuple[Failures, JobInfo | None]]


class Overview(NamedTuple):
    is_fresh: bool
    counts: Counts
    history: History | None
    job_sets: list[JobSetInfo]


async def page(visit: Visit) -> Response:
    window = visit.parameters.get("window")
    if window not in (None, *WINDOWS):
        raise InvalidInputError(f"window: {quoted(window or '')} is none of {', '.join(WINDOWS)}")
    if visit.recording and not window:
        window = _window_for((visit.scene.now_ns - visit.recording.start_ns) // NS_PER_S)
    found: Overview = await visit.ask(_OVERVIEW, SeeOverview(visit.scene.now_ns, window))
    status = None if visit.recording else await visit.ask(CALLS[calls.GetStatus], calls.GetStatus())
    queues = await cluster.queues_seen(visit)
    queues.sort(key=lambda each: (-each.actual_share, -each.demand, -each.queued, each.name))
    return visit.page(
        "overview",
        **found._asdict(),
        windows=WINDOWS,
        chart=found.history and _drawn(visit, found.history),
        pools=await cluster.pools_seen(visit),
        queues=cluster.as_tree(queues[:_QUEUES]),
        queue_count=len(queues),
        health=status,
        lags=status and sum((Counter(each.view_lag) for each in status.partitions), Counter()),
    )


def _drawn(visit: Visit, history: History) -> dict[str, object]:
    columns, width_s = history.columns, WINDOWS[history.window][0]
    waiting, running = [max(0, each.live - each.running) for each in columns], [each.running for each in columns]
    return {
        "times": [visit.clock.short(visit.clock.at(each.at_s * NS_PER_S), seconds=width_s < 60) for each in columns],
        "width": span(width_s),
        "areas": [
            ("Waiting", "queued", waiting, charts.area(waiting)),
            ("Running", "running", running, charts.area(running)),
        ],
        "ended": charts.bars([each.ended for each in columns]),
        "totals": sum((Counter(each.ended) for each in columns), Counter[JobState]()),
    }


async def _overview(core: Core, request: SeeOverview, _user: str) -> Overview:
    is_fresh, database = await views_are_fresh(core), core.queries.database
    timeline = Timeline(database, request.search.among)
    return Overview(
        is_fresh,
        await Finder(database, request.search, request.now_ns).summed(),
        await _history(core, timeline, request) if await timeline.exists() else None,
        [await core.queries.job_set(each.queue, each.name) for each in _newest_job_sets(core, request.search)],
    )


async def _history(core: Core, timeline: Timeline, request: SeeOverview) -> History:
    now_s, window = request.now_ns // NS_PER_S, request.window
    if window is None:  # The shortest in which something has happened.
        window = _window_for(max(now_s - (await timeline.last_change_s(now_s) or now_s), _LEAST_UNASKED_S))
    width_s, count = WINDOWS[window]
    columns = _with_live_runs(core, request.search, await timeline.columns(now_s, width_s, count), width_s)
    since_s = max(0, min(now_s - _DAY_S, columns[0].at_s))
    since_s -= since_s % TIMELINE_STEPS_S[-1]
    failures = await timeline.failures(since_s)
    latest = await core.queries.all_with([each.latest for each in failures if each.latest])
    shown = {row.job_id: job_info(row, shape) for row, shape in latest if request.search.covers(row.queue)}
    return History(window, columns, since_s, [(each, shown.get(each.latest or "")) for each in failures])


def _window_for(length_s: int) -> str:
    return next((name for name, (width_s, count) in WINDOWS.items() if width_s * count > length_s), "1y")


def _with_live_runs(core: Core, search: Search, columns: list[Column], width_s: int) -> list[Column]:
    """The view counts a job's runs only once it has ended. Until then the fold has them."""
    changes = [0] * (len(columns) + 1)

    def column_of(at_ns: int) -> int:
        return min(max((at_ns // NS_PER_S - columns[0].at_s) // width_s, 0), len(columns) - 1)

    for job in {job for runs in core.index.runs.values() for job in runs.values()}:
        for run in job.runs if search.covers(job.job_set.queue) else ():
            if run.started_ns:
                changes[column_of(run.started_ns)] += 1
                changes[len(columns) if run.live else column_of(max(run.started_ns, run.ended_ns))] -= 1
    totals = itertools.accumulate(changes)
    return [each._replace(running=each.running + more) for each, more in zip(columns, totals, strict=False)]


def _newest_job_sets(core: Core, search: Search) -> list[JobSet]:
    """Of those that have live jobs."""

    def candidates() -> Iterator[JobSet]:
        for partition in core.state.partitions:
            covered = (each for each in reversed(partition.job_sets.values()) if search.covers(each.queue))
            yield from itertools.islice(covered, _JOB_SETS)

    return sorted(candidates(), key=lambda each: -next(reversed(each.jobs.values())).submitted_ns)[:_JOB_SETS]


_OVERVIEW = Route(_overview, WATCHED)
