"""HTML for notebooks. Every value passes through `_text`, so users' text stays text."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from armada_py.text import printable, span

_MAX_CHARACTERS = 500
_GREY = "#6e7781"
_COLOURS = {"succeeded": "#1a7f37", "running": "#0969da"} | dict.fromkeys(
    ("failed", "rejected", "preempted"), "#cf222e"
)
_CELL = 'style="text-align:left;padding:2px 8px"'

_glimpses = reprlib.Repr()
_glimpses.maxstring = _glimpses.maxother = 200


def card(title: str, state: str, facts: Mapping[str, object]) -> str:
    """Facts that are None or empty are left out."""
    rows = "".join(
        f"<tr><th {_CELL}>{_text(name)}</th><td {_CELL}>{_cell(name, value)}</td></tr>"
        for name, value in facts.items()
        if value is not None and value != ""
    )
    return _block(f"<b>{_text(title)}</b> {_badge(state)}<table>{rows}</table>")


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], more: int = 0) -> str:
    head = "".join(f"<th {_CELL}>{_text(column)}</th>" for column in columns)
    cells = ("".join(f"<td {_CELL}>{_cell(*each)}</td>" for each in zip(columns, row, strict=True)) for row in rows)
    body = "".join(f"<tr>{row}</tr>" for row in cells)
    return _block(f"<table><tr>{head}</tr>{body}</table>{f'and {more:,} more' if more else ''}")


def glimpse(value: object) -> str:
    """Its `repr`, cut short."""
    try:
        return _glimpses.repr(value)
    except Exception:
        return f"<{type(value).__name__}>"


def time_between(start: datetime | None, end: datetime | None) -> str:
    if start is None:
        return ""
    seconds = ((end or datetime.now(UTC)) - start).total_seconds()
    return f"{seconds:.2f}s" if seconds < 60 else span(seconds)


def _block(content: str) -> str:
    # Without these classes Jupyter sets whatever lies between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def _cell(name: str, value: object) -> str:
    if isinstance(value, datetime):
        value = f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    elif isinstance(value, Mapping):
        value = ", ".join(f"{key}: {each}" for key, each in value.items())
    return _badge(str(value)) if name == "state" else _text("" if value is None else value)


def _badge(state: str) -> str:
    style = f"background:{_COLOURS.get(state, _GREY)};color:#fff;border-radius:9px;padding:1px 8px"
    return f'<span style="{style}">{_text(state)}</span>' if state else ""


def _text(value: object) -> str:
    import html

    text = str(value)
    return html.escape(printable(text[:_MAX_CHARACTERS])) + "..." * (len(text) > _MAX_CHARACTERS)
