"""Putting a benchmark's run into the page. Each has a section between two marks, and all else is left as it is."""

import datetime
import os
import platform
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks import chart, results
from benchmarks.results import Result

_SECTION = re.compile(r"<!-- begin (\w+) -->\n(.*?)<!-- end \1 -->\n", re.DOTALL)
_SUMMARY = "summary"
_QUIET_PERCENT = 20


@dataclass
class Run:
    name: str
    method: str
    scale: float
    busy_percent: float
    """Of the machine, just before."""
    results: list[Result] = field(default_factory=list)
    explanations: list[str] = field(default_factory=list)
    seconds: float = 0


def write(page: Path, run: Run) -> None:
    picture = page.with_suffix("") / f"{run.name}.svg"
    if drawing := chart.draw(run.results):
        picture.parent.mkdir(exist_ok=True)
        picture.write_text(drawing)
    else:
        picture.unlink(missing_ok=True)
    parts = [
        f"### {run.name}",
        run.method.strip(),
        f"![A chart of the table below]({picture.relative_to(page.parent)})" * bool(drawing),
        results.table(results.COLUMNS, (each.cells() for each in run.results)),
        textwrap.fill(_circumstances(run), 120),
        *run.explanations,
    ]
    text = _with_section(page.read_text(), run.name, "\n\n".join(filter(None, parts)))
    page.write_text(_with_section(text, _SUMMARY, _summary(text)))


def _with_section(text: str, name: str, body: str) -> str:
    section = f"<!-- begin {name} -->\n{body}\n<!-- end {name} -->\n"
    if old := next((each for each in _SECTION.finditer(text) if each[1] == name), None):
        return text[: old.start()] + section + text[old.end() :]
    return f"{text}\n{section}"


def _summary(text: str) -> str:
    rows = []
    for name, body in _SECTION.findall(text):
        counts = [body.count(f"| {verdict} |\n") for verdict in (results.MET, results.MISSED, results.UNKNOWN)]
        if name != _SUMMARY and body.strip():
            met, missed, unknown = counts
            verdicts = [f"{met} met"] * bool(met) + [f"**{missed} missed**"] * bool(missed)
            verdicts += [f"{unknown} unknown"] * bool(unknown)
            about = " ".join(body.split("\n\n")[1].split())
            rows.append((f"[`{name}`](#{name})", about, ", ".join(verdicts) or "none"))
    return results.table(("benchmark", "measures", "targets"), rows)


def _circumstances(run: Run) -> str:
    memory_gib = psutil.virtual_memory().total / 2**30
    machine = f"{os.cpu_count()} cores of {_processor()}, {memory_gib:.0f} GiB, {platform.system()}"
    today = datetime.datetime.now(datetime.UTC).date()
    text = f"Measured on {today} in {run.seconds:.0f} s: {machine}, Python {platform.python_version()}."
    if run.scale != 1:
        text += f" **Sizes were {run.scale:g} times those in the text.**"
    if run.busy_percent > _QUIET_PERCENT:
        text += f" **The machine was already {run.busy_percent:.0f}% busy.**"
    return text


def _processor() -> str:
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", about.read_text()) if about.exists() else None
    return named[1] if named else platform.machine()
