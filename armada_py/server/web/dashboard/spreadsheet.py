"""The jobs that match, as CSV."""

import asyncio
import contextlib
import csv
import io
import itertools
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Sequence
from datetime import datetime

import msgspec
from starlette.responses import Response, StreamingResponse

from armada_py.server.core import Core
from armada_py.server.gate import Route
from armada_py.server.web.dashboard.searches import search_of
from armada_py.server.web.dashboard.visits import WATCHED, Visit
from armada_py.text import command_line, printable
from armada_py.views.info import JobInfo, job_info, with_progress
from armada_py.views.search import Finder, Order, Search, annotations_in

_PER_QUERY = 2000
_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


class DownloadJobs(msgspec.Struct, frozen=True):
    search: Search
    now_ns: int


async def download(visit: Visit) -> Response:
    request = DownloadJobs(msgspec.structs.replace(search_of(visit), everywhere=True), visit.scene.now_ns)
    pages = visit.scene.gate.stream(_DOWNLOAD, request, visit.caller)
    heading = await anext(pages)  # A refusal comes now, while it can still be the answer.

    async def content() -> AsyncIterator[str]:
        async with contextlib.aclosing(pages):
            yield heading
            async for lines in pages:
                yield lines

    return StreamingResponse(content(), 200, {"Content-Disposition": 'attachment; filename="jobs.csv"'}, "text/csv")


async def _download(core: Core, request: DownloadJobs, _user: str) -> AsyncGenerator[str]:
    await core.fresh_views()
    yield _lines([[*JobInfo.__struct_fields__, "annotations"]])
    after = None
    # A finder knows which states have no jobs, and that does not stay true for as long as a download.
    while page := await Finder(core.queries.database, request.search, request.now_ns).page(
        Order(descending=False), after, _PER_QUERY
    ):
        jobs = [(with_progress(job_info(*job), core.state.find(job[0].job_id)), job[1]) for _, job in page]
        yield await asyncio.to_thread(_lines, itertools.starmap(_row, jobs))
        after = page[-1][0]


def _row(job: JobInfo, shape: bytes) -> list[object]:
    values = msgspec.structs.asdict(job) | {"command": command_line(job.command)}
    return [*values.values(), dict(sorted(annotations_in(shape).items()))]


def _lines(rows: Iterable[Sequence[object]]) -> str:
    written = io.StringIO()
    csv.writer(written, quoting=csv.QUOTE_NONNUMERIC).writerows([_cell(value) for value in row] for row in rows)
    return written.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet would run a text that begins like a formula, unless an apostrophe comes first."""
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, dict | list | tuple):
        value = msgspec.json.encode(value).decode() if value else ""
    if isinstance(value, str):
        return "'" * (text := printable(value)).lstrip().startswith(_FORMULA) + text
    return value


_DOWNLOAD = Route(_download, WATCHED)
