"""From values to HTML. Every text is escaped, and whatever in it is no visible character is spelled out."""

from __future__ import annotations

import functools
import hashlib
import re
import zoneinfo
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from armada_py.server.web.dashboard.charts import by_state
from armada_py.spec.quantities import format_milli
from armada_py.state.states import JobState
from armada_py.text import command_line, counted, duration, printable, size, span
from armada_py.views.info import JobInfo, RunInfo, fate, moment

if TYPE_CHECKING:
    import jinja2

NOTICE_COOKIE = "armada-notice"
ASSETS = {"app.css": "text/css", "app.js": "text/javascript", "icon.svg": "image/svg+xml"}

_FOLDER = Path(__file__).parent
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_JOB_ID = re.compile(r"\b([0-7][0-9a-hjkmnp-tv-z]{25})\b")


class Clock:
    """A page's time, in the reader's zone if the browser has told it, and else in the server's."""

    def __init__(self, now_ns: int, zone_name: str) -> None:
        try:
            self.zone: zoneinfo.ZoneInfo | None = zoneinfo.ZoneInfo(zone_name)
        except (KeyError, ValueError, OSError):
            self.zone = None
        self.now_ns = now_ns
        self.now = self.at(now_ns)

    def at(self, at_ns: int) -> datetime:
        return (moment(at_ns) or _EPOCH).astimezone(self.zone)

    def short(self, when: datetime, *, seconds: bool = True) -> str:
        when = when.astimezone(self.zone)
        if when.date() == self.now.date():
            return f"{when:%H:%M:%S}" if seconds else f"{when:%H:%M}"
        return f"{when.day} {when:%b %H:%M}" if when.year == self.now.year else f"{when.day} {when:%b %Y}"

    def full(self, when: datetime) -> str:
        return f"{when.astimezone(self.zone):%Y-%m-%d %H:%M:%S %Z}"

    def ago(self, when: datetime) -> str:
        seconds = (self.now - when).total_seconds()
        return f"{span(seconds)} ago" if seconds >= 1 else "just now"

    def run_time(self, ran: JobInfo | RunInfo) -> str:
        if not ran.started or not (ran.finished or ran.state == JobState.RUNNING):
            return ""
        seconds = ((ran.finished or self.now) - ran.started).total_seconds()
        return duration(seconds) if ran.finished or seconds >= 60 else f"{max(seconds, 0):.0f}s"


def render(template: str, request: Request, status: int, /, **values: object) -> Response:
    notice = "" if "x-refresh" in request.headers else unquote(request.cookies.get(NOTICE_COOKIE, ""))
    page = _environment().get_template(f"{template}.html").render(request=request, notice=notice, **values)
    response = HTMLResponse(page.encode(errors="backslashreplace"), status)
    if notice:
        response.delete_cookie(NOTICE_COOKIE)
    return response


@functools.cache
def asset(name: str) -> tuple[bytes, str]:
    """Its content, and its URL, which changes with that."""
    content = (_FOLDER / "static" / name).read_bytes()
    return content, f"/static/{name}?v={hashlib.blake2b(content, digest_size=4).hexdigest()}"


def title_of(job: JobInfo) -> str:
    name = " ".join((job.name or command_line(job.command))[:200].split())
    return (name or "job") + ("" if job.array_index is None else f"[{job.array_index}]")


def amount(milli: int, resource: str) -> str:
    """Rounded for reading."""
    is_size = format_milli(resource, 1024_000) == "1Ki"
    return size(milli // 1000).replace(".0", "") if is_size else f"{milli / 1000:,.3f}".rstrip("0").rstrip(".")


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else "" if value is None else value


@functools.cache
def _environment() -> jinja2.Environment:
    import jinja2
    from markupsafe import escape

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "amount": amount,
        "command_line": command_line,
        "counted": counted,
        "duration": duration,
        "fate": fate,
        "lines": lambda text: escape("\n".join(map(printable, text.expandtabs().split("\n")))),
        "number": "{:,}".format,
        "percent": "{:.0%}".format,
        "sentence": lambda text: text[:1].upper() + text[1:],
        "size": size,
        "span": span,
        "split_at_ids": _JOB_ID.split,
        "title_of": title_of,
        "words": lambda name: str(name).replace("_", " "),
    }
    environment.globals |= {"asset_url": lambda name: asset(name)[1], "by_state": by_state, "STATES": tuple(JobState)}
    return environment
