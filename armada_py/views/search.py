"""Finding, sorting and grouping jobs by anything.

An index gives the jobs of a state, queue and job set in the order of submission. Whatever else is asked has to look at
each job, and so looks only at the newest `REACH` in each state, unless it is told to look everywhere.
"""

import asyncio
import heapq
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from google.protobuf.message import DecodeError

from armada_py.events import pb
from armada_py.state.states import JobState
from armada_py.views.database import Database, marks
from armada_py.views.queries import COLUMNS, KEY, NEWEST_FIRST, ORDER, SHAPE, JobFilter, Queries, ShapedJob
from armada_py.views.tables import JobRow
from armada_py.views.timeline import ENDS, Among, among_queues

REACH = 50_000
SUBMITTED = "submitted"
ANNOTATION = "annotation:"
"""With a key after it, this can be sorted and grouped by."""

_HAS_ENDED = f"state || '' IN ({', '.join(repr(state.value) for state in ENDS)})"
_MEMBER = re.compile(r"(.*)\[([0-9]{1,9})\]")
_TEXTS = ("queue", "job_set", "state", "owner", "node", "cause")
_NUMBERS = {
    SUBMITTED: "submitted_ns",
    "priority": "priority",
    "ended": f"CASE WHEN {_HAS_ENDED} THEN changed_ns ELSE 0 END",
    "time": f"CASE WHEN started_ns = 0 THEN -1 WHEN {_HAS_ENDED} THEN changed_ns - started_ns"
    " WHEN state || '' = 'running' THEN {now_ns} - started_ns ELSE -1 END",
}
SORTS = (*_NUMBERS, *_TEXTS)
PERIODS_S = {"hour": 3600, "day": 86400}
GROUPINGS = (*_TEXTS, *PERIODS_S)

Counts = dict[JobState, int]
Place = tuple[int | str, int, str, int, int]
"""Where a job stands in a sorted list: the value that it is sorted by, and then its place in the order of submits."""


class Search(msgspec.Struct, frozen=True, kw_only=True):
    """What is None does not narrow it."""

    queue: str | None = None
    job_set: str | None = None
    states: tuple[JobState, ...] = ()
    among: tuple[str, ...] | None = None
    """Only in these queues. It counts where `queue` is not given."""
    since_ns: int | None = None
    until_ns: int | None = None
    """Of the submit."""
    ended_since_ns: int | None = None
    owner: str | None = None
    node: str | None = None
    cause: str | None = None
    annotation: tuple[str, str] | None = None
    words: tuple[str, ...] = ()
    """Each is anywhere in a job's id, job set, message or spec. It can also be an annotation as KEY=VALUE, or a member
    of an array as NAME[INDEX]."""
    everywhere: bool = False

    def covers(self, queue: str) -> bool:
        return queue == self.queue if self.queue is not None else self.among is None or queue in self.among

    @property
    def is_summed(self) -> bool:
        """Whether the tables of counts say how many jobs match."""
        return self == Search(
            queue=self.queue, job_set=self.job_set, states=self.states, among=self.among, everywhere=self.everywhere
        )


class Order(NamedTuple):
    by: str = SUBMITTED
    descending: bool = True

    @property
    def is_of_text(self) -> bool:
        return self.by not in _NUMBERS


class Group(NamedTuple):
    name: str | int
    """For a period, its number since 1970."""
    counts: Counts


class _Sql(NamedTuple):
    text: str
    parameters: Sequence[Any] = ()


def _joined(separator: str, parts: Sequence[_Sql]) -> _Sql:
    return _Sql(separator.join(part.text for part in parts), [value for part in parts for value in part.parameters])


def annotations_in(shape: bytes) -> dict[str, str]:
    try:
        return dict(pb.SubmitJob.FromString(shape).objectMeta.annotations)
    except DecodeError:
        return {}


async def counts_by_queue(database: Database, among: Among) -> dict[str, Counts]:
    condition, queues = among_queues(among)
    rows = await database.query(f"SELECT queue, {', '.join(JobState)} FROM queue_counts WHERE {condition}", queues)
    return {queue: dict(zip(JobState, counts, strict=True)) for queue, *counts in rows}


class Finder:
    """For one search at one time."""

    def __init__(self, database: Database, search: Search, now_ns: int) -> None:
        self._database = database
        self._queries = Queries(database)
        self._search = search
        self._now_ns = now_ns
        self._summed: Counts | None = None
        self._bounded: dict[JobState, list[_Sql]] = {}
        self.cut_short: set[JobState] = set()
        """The states of which it has passed over some jobs."""

    async def summed(self) -> Counts:
        """How many jobs the queue and job set have in each state, whatever else is asked."""
        if self._summed is None:
            source = self._summary()
            sums = ", ".join(f"coalesce(sum({state}), 0)" for state in JobState)
            [row] = await self._query(_Sql(f"SELECT {sums} FROM {source.text}", source.parameters))
            self._summed = dict(zip(JobState, map(int, row), strict=True))
        return self._summed

    async def counts(self) -> Counts:
        """In every state, asked for or not."""
        if self._search.is_summed:
            return await self.summed()
        counts = dict.fromkeys(JobState, 0)
        if (matches := await self._matches("state", tuple(JobState))).text:
            sql = f"SELECT state, count(*) FROM ({matches.text}) AS matches GROUP BY state"
            counts.update(await self._query(_Sql(sql, matches.parameters)))
        return counts

    async def page(self, order: Order, after: Place | None, count: int) -> list[tuple[Place, ShapedJob]]:
        if order.by.startswith(ANNOTATION):
            return await self._page_by_annotation(order, after, count)
        is_indexed = order.by == SUBMITTED
        value = _NUMBERS.get(order.by, order.by).format(now_ns=self._now_ns)
        keys = ORDER if is_indexed else ("sort_value", *ORDER)
        ordered = f"ORDER BY {', '.join(key + ' DESC' * order.descending for key in keys)} LIMIT {count:d}"
        later = []
        if after:
            compared, place = (KEY, after[1:]) if is_indexed else (f"{value}, {KEY}", after)
            later = [_Sql(f"({compared}) {'<' if order.descending else '>'} ({marks(len(place))})", place)]
        is_bounded = not is_indexed or bool(self._conditions())
        one = f"SELECT * FROM (SELECT {value} AS sort_value, {COLUMNS} FROM jobs WHERE {{}} {ordered}) AS one"
        ranges = [_joined(" AND ", [each, *later]) for each in await self._ranges(self._states, is_bounded)]
        if not ranges:
            return []
        merged = _joined(" UNION ALL ", [_Sql(one.format(each.text), each.parameters) for each in ranges])
        sql = f"SELECT sort_value, {COLUMNS}, {SHAPE} FROM ({merged.text} {ordered}) AS page {ordered}"
        found = [(row[0], JobRow(*row[1:-1]), row[-1]) for row in await self._query(_Sql(sql, merged.parameters))]
        return [((by, *_key_of(job)), (job, shape)) for by, job, shape in found]

    async def ids(self, states: Sequence[JobState], most: int) -> list[str]:
        """Of some jobs that match and are in one of these states."""
        if not (matches := await self._matches("job_id", [each for each in self._states if each in states])).text:
            return []
        return [job_id for (job_id,) in await self._query(_Sql(f"{matches.text} LIMIT {most:d}", matches.parameters))]

    async def groups(self, by: str, order: Order, skipped: int, count: int, utc_offset_s: int = 0) -> list[Group]:
        """They are ordered by `name`, by their number of `jobs`, or by their number in a state."""
        if by.startswith(ANNOTATION):
            groups = await self._groups_by_annotation(by.removeprefix(ANNOTATION))
            groups.sort(key=lambda group: _weight(group, order.by), reverse=order.descending)
            return groups[skipped : skipped + count]
        if by in ("queue", "job_set") and self._search.is_summed:
            source, name = self._summary(of_sets=by == "job_set"), by
            sums = [f"sum({state if state in self._states else 0})" for state in JobState]
        else:
            # Divided first, so that no date is too late to add to.
            name = f"(submitted_ns / 1000000000 + {utc_offset_s:d}) / {PERIODS_S[by]}" if by in PERIODS_S else by
            if not (matches := await self._matches(f"{name} AS name, state", self._states)).text:
                return []
            source, name = _Sql(f"({matches.text}) AS matches", matches.parameters), "name"
            sums = [f"sum(CASE WHEN state = '{state}' THEN 1 ELSE 0 END)" for state in JobState]
        total = " + ".join(sums)
        weight = {"name": name, "jobs": total, **dict(zip(map(str, JobState), sums, strict=True))}[order.by]
        sql = (
            f"SELECT {name}, {', '.join(sums)} FROM {source.text} GROUP BY {name} HAVING {total} > 0"
            f" ORDER BY {weight}{' DESC' * order.descending}, {name} LIMIT {count:d} OFFSET {skipped:d}"
        )
        rows = await self._query(_Sql(sql, source.parameters))
        return [Group(row[0], dict(zip(JobState, map(int, row[1:]), strict=True))) for row in rows]

    async def next_submitted(self, submitted_ns: int, job_id: str, looked_at: int, count: int) -> list[ShapedJob]:
        """Those that match among the next few jobs of each state, from this time and id on."""
        later = _Sql("(submitted_ns, job_id) >= (?, ?)", (submitted_ns, job_id))
        one = f"SELECT * FROM (SELECT {COLUMNS} FROM jobs WHERE {{}} ORDER BY {KEY} LIMIT {looked_at:d}) AS one"
        ranges = [_joined(" AND ", [each, later]) for state in self._states for each in await self._indexed(state)]
        if not ranges:
            return []
        near = _joined(" UNION ALL ", [_Sql(one.format(each.text), each.parameters) for each in ranges])
        where = _joined(" AND ", [_Sql("TRUE"), *self._conditions()])
        sql = f"SELECT {COLUMNS}, {SHAPE} FROM ({near.text}) AS near WHERE {where.text} ORDER BY {KEY} LIMIT ?"
        rows = await self._query(_Sql(sql, [*near.parameters, *where.parameters, count]))
        return [(JobRow(*row[:-1]), row[-1]) for row in rows]

    @property
    def _states(self) -> tuple[JobState, ...]:
        return tuple(state for state in JobState if state in (self._search.states or JobState))

    async def _query(self, sql: _Sql) -> list[Any]:
        return await self._database.query(*sql)

    def _summary(self, *, of_sets: bool = False) -> _Sql:
        search = self._search
        conditions = [_Sql(*among_queues(search.among if search.queue is None else [search.queue]))]
        if search.job_set is not None:
            conditions.append(_Sql("job_set = ?", [search.job_set]))
        where = _joined(" AND ", conditions)
        table = "job_sets" if of_sets or search.job_set is not None else "queue_counts"
        return _Sql(f"{table} WHERE {where.text}", where.parameters)

    async def _matches(self, columns: str, states: Sequence[JobState]) -> _Sql:
        ranges = await self._ranges(states, is_bounded=True)
        selects = [_Sql(f"SELECT {columns} FROM jobs WHERE {each.text}", each.parameters) for each in ranges]
        return _joined(" UNION ALL ", selects)

    async def _ranges(self, states: Sequence[JobState], is_bounded: bool) -> list[_Sql]:
        """Conditions that together select the matches. Each reads one stretch of one index."""
        read = self._within_reach if is_bounded and not self._search.everywhere else self._indexed
        return [_joined(" AND ", [each, *self._conditions()]) for state in states for each in await read(state)]

    async def _indexed(self, state: JobState) -> list[_Sql]:
        search, ranges = self._search, []
        if not (await self.summed())[state]:
            return []
        times = {"submitted_ns >= ?": search.since_ns, "submitted_ns < ?": search.until_ns}
        for each in await self._queries.ranges(JobFilter(search.queue, search.job_set, (state,), search.among)):
            given = {text: value for text, value in (each | times).items() if value is not None}
            parts = [_Sql(text, value if isinstance(value, tuple) else [value]) for text, value in given.items()]
            ranges.append(_joined(" AND ", parts))
        return [_Sql(f"duplicate_of = '' AND {each.text}", each.parameters) for each in ranges]

    async def _within_reach(self, state: JobState) -> list[_Sql]:
        if state not in self._bounded:
            ranges = await self._indexed(state)
            for index, each in enumerate(ranges if (await self.summed())[state] > REACH else ()):
                sql = f"SELECT {KEY} FROM jobs WHERE {each.text} ORDER BY {NEWEST_FIRST} LIMIT 1 OFFSET {REACH:d}"
                for beyond in await self._query(_Sql(sql, each.parameters)):
                    ranges[index] = _joined(" AND ", [each, _Sql(f"({KEY}) > ({marks(len(beyond))})", beyond)])
                    self.cut_short.add(state)
            self._bounded[state] = ranges
        return self._bounded[state]

    def _conditions(self) -> list[_Sql]:
        """Those that no index serves. Columns are concatenated so that no planner tries one."""
        search = self._search
        exact = {"owner": search.owner, "node": search.node, "cause": search.cause}
        found = [_Sql(f"{column} || '' = ?", [value]) for column, value in exact.items() if value is not None]
        if search.ended_since_ns is not None:
            found.append(_Sql(f"{_HAS_ENDED} AND changed_ns >= ?", [search.ended_since_ns]))
        if search.annotation:
            found.append(_Sql(self._holds(SHAPE), [_as_in_shape(*search.annotation)]))
        for word in search.words:
            in_shape = [word.encode(), *([_as_in_shape(*word.split("=", 1))] if "=" in word else [])]
            holds = " OR ".join(map(self._holds, ["job_id", "job_set", "message", *[SHAPE] * len(in_shape)]))
            parameters: list[object] = [word, word, word, *in_shape]
            if member := _MEMBER.fullmatch(word):
                holds += f" OR (array_index = ? AND {self._holds(SHAPE)})"
                parameters += [int(member[2]), member[1].encode()]
            found.append(_Sql(f"({holds})", parameters))
        return found

    def _holds(self, whole: str) -> str:
        return f"position(? IN {whole}) > 0" if self._database.adapter.is_shared else f"instr({whole}, ?) > 0"

    async def _annotated(self, key: str, matches: _Sql) -> dict[bytes, str]:
        """The key's value in each shape of these jobs that has it."""
        shapes = f"(SELECT DISTINCT shape FROM ({matches.text}) AS matches) AS used"
        sql = f"SELECT shape, {SHAPE} FROM {shapes} WHERE {self._holds(SHAPE)}"
        rows = await self._query(_Sql(sql, [*matches.parameters, key.encode()]))
        return await asyncio.to_thread(lambda: {digest: annotations_in(data).get(key, "") for digest, data in rows})

    async def _page_by_annotation(self, order: Order, after: Place | None, count: int) -> list[tuple[Place, ShapedJob]]:
        if not (matches := await self._matches(f"shape, {KEY}", self._states)).text:
            return []
        values, rows = await self._annotated(order.by.removeprefix(ANNOTATION), matches), await self._query(matches)

        def first() -> list[Place]:
            places: Any = ((values.get(row[0], ""), *row[1:]) for row in rows)
            if after:
                places = (each for each in places if (each < after if order.descending else each > after))
            return (heapq.nlargest if order.descending else heapq.nsmallest)(count, places)

        places = await asyncio.to_thread(first)
        jobs = {_key_of(job[0]): job for job in await self._queries.all_with([place[2] for place in places])}
        return [(place, jobs[place[1:]]) for place in places if place[1:] in jobs]

    async def _groups_by_annotation(self, key: str) -> list[Group]:
        if not (matches := await self._matches("shape, state", self._states)).text:
            return []
        values, groups = await self._annotated(key, matches), dict[str, Counter[str]]()
        sql = f"SELECT shape, state, count(*) FROM ({matches.text}) AS matches GROUP BY shape, state"
        for digest, state, count in await self._query(_Sql(sql, matches.parameters)):
            groups.setdefault(values.get(digest, ""), Counter())[state] += count
        return [Group(name, {state: groups[name][state] for state in JobState}) for name in sorted(groups)]


def _as_in_shape(key: str, value: str) -> bytes:
    """A shape holds each of its annotations as just these bytes, so SQL can find one without decoding it."""
    return pb.ObjectMeta(annotations={key: value}).SerializeToString()


def _key_of(job: JobRow) -> tuple[int, str, int, int]:
    return job.submitted_ns, job.job_id, job.log_partition, job.ordinal


def _weight(group: Group, by: str) -> Any:
    return group.name if by == "name" else sum(group.counts.values()) if by == "jobs" else group.counts[JobState(by)]
