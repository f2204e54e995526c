"""Histories side by side, as one HTML page that loads nothing and runs no script."""

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from armada_py.events.build import NS_PER_S
from armada_py.policy.feasibility import name_of
from armada_py.replay.simulation import charts
from armada_py.replay.simulation.charts import COLOURS, Axis, Bar, text
from armada_py.replay.simulation.figures import (
    Figures,
    bounds_of,
    largest_queues,
    length,
    percentile,
    rows_of,
    sorted_waits_s,
)
from armada_py.replay.simulation.history import History, Life
from armada_py.spec.quantities import CPU
from armada_py.state.states import RunState

_BUCKETS = 120
_TIMELINE_JOBS = 150
_WAIT_TICKS_S = (0, 1, 10, 60, 600, 3600, 6 * 3600, 86400, 10 * 86400, 100 * 86400)
_REST = COLOURS - 1

_STYLE = """
:root { color-scheme: light dark; --ink: #1c2430; --faint: #5d6877; --rule: #e1e5ea; --paper: #fff }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --faint: #9aa5b4; --rule: #303844; --paper: #14181e } }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper); margin: 0 auto;
  max-width: 1200px; padding: 1rem 1.5rem 3rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin: 2rem 0 .3rem }
p, figcaption, .legend, .assumed { color: var(--faint) } p { margin: 0 0 .6rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { border-bottom: 1px solid var(--rule); padding: .15rem 0 .15rem 1.5rem; text-align: right }
tr > :first-child { text-align: left; padding-left: 0; white-space: pre-wrap } tbody th { font-weight: normal }
.row { display: grid; gap: 1.5rem 2rem; grid-template-columns: repeat(auto-fit, minmax(min(100%, 420px), 1fr)) }
figure { margin: 0; max-width: 760px } svg { width: 100%; height: auto } text { font-size: 11px; fill: var(--faint) }
.grid { stroke: var(--rule); fill: none } polygon, rect { fill: currentColor }
.line { fill: none; stroke: currentColor; stroke-width: 1.8; stroke-linejoin: round }
.legend { display: flex; flex-wrap: wrap; gap: 0 1rem; list-style: none; margin: 0; padding: 0; font-size: 13px }
.legend i { display: inline-block; width: .7em; height: .7em; margin-right: .35em; background: currentColor }
.c0 { color: #3b7dd8 } .c1 { color: #e8872b } .c2 { color: #2ea36b } .c3 { color: #9a66cc } .c4 { color: #c9a800 }
.c5 { color: #2bb0c4 } .c6 { color: #d465a6 } .c7 { color: #96704c } .c8 { color: #7f8896 }
.waiting { color: #aab2bd; opacity: .45 } .preempted { color: #e03c3c }
"""


def page(
    title: str, histories: Mapping[str, History], figures: Mapping[str, Figures], assumptions: Sequence[str]
) -> str:
    view = _View(histories, figures)
    head = "".join(f'<th scope="col">{text(name)}</th>' for name in figures)
    body = "".join(
        f'<tr><th scope="row">{text(name)}</th>{"".join(f"<td>{text(cell)}</td>" for cell in cells)}</tr>'
        for name, *cells in rows_of(list(figures.values()))
    )
    assumed = (
        f'<h2>Assumptions</h2><ul class="assumed">{"".join(f"<li>{text(each)}</li>" for each in assumptions)}</ul>'
    )
    sections = (
        ("Use over time", "The part of the nodes' capacity that runs held.", view.use()),
        ("Share per queue", "The part of all CPUs that each queue held.", view.shares()),
        ("Timeline", f"Up to {_TIMELINE_JOBS} jobs, evenly chosen, in the order of submission.", view.timelines()),
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
        f'<title>{text(title)}</title><style>{_STYLE}</style><h1>{text(title)}</h1><div class="row">'
        f"<div><table><thead><tr><td></td>{head}</tr></thead><tbody>{body}</tbody></table></div>"
        f"<div>{view.waits()}{assumed * bool(assumptions)}</div></div>"
        + "".join(
            f'<h2>{name}</h2><p>{about}</p><div class="row">{"".join(found)}</div>' for name, about, found in sections
        )
        + "</html>\n"
    )


class _View:
    """All the charts share one axis of time, and one colour for each queue."""

    def __init__(self, histories: Mapping[str, History], figures: Mapping[str, Figures]) -> None:
        self._histories = histories
        self._figures = figures
        bounds = [bounds_of(each) for each in histories.values() if each.lives] or [(0, 0)]
        self._start_ns = min(start for start, _ in bounds)
        self._step_ns = max(-(-(max(end for _, end in bounds) - self._start_ns) // _BUCKETS), 1)
        self._time = charts.time_axis(self._step_ns * _BUCKETS / NS_PER_S, length)
        self._xs = [self._step_ns * (bucket + side) / NS_PER_S for bucket in range(_BUCKETS) for side in (0, 1)]
        self._colours = {queue: colour for colour, queue in enumerate(largest_queues(list(figures.values()), _REST))}

    def waits(self) -> str:
        waits = {name: found for name, each in self._histories.items() if (found := sorted_waits_s(each.lives))}
        longest_s = max((each[-1] for each in waits.values()), default=0)
        ticks = _WAIT_TICKS_S[: max(bisect.bisect_left(_WAIT_TICKS_S, longest_s), 1) + 1]
        labels = {math.log1p(tick): length(tick) for tick in ticks}
        series = {
            name: [(each / 100, math.log1p(percentile(found, each))) for each in range(101)]
            for name, found in waits.items()
        }
        y = Axis(math.log1p(max(longest_s, ticks[-1])), list(labels), labels.__getitem__)
        return charts.lines(
            "Wait percentiles: this part of the jobs waited no longer", charts.fraction_axis(), y, series
        )

    def use(self) -> Iterator[str]:
        series = {
            name: {
                name_of(resource): self._held(history, history.lives, resource) for resource in self._figures[name].use
            }
            for name, history in self._histories.items()
        }
        y = charts.fraction_axis(max((max(values) for each in series.values() for values in each.values()), default=1))
        for name, by_resource in series.items():
            points = {resource: list(zip(self._xs, values, strict=True)) for resource, values in by_resource.items()}
            yield charts.lines(name, self._time, y, points)

    def shares(self) -> Iterator[str]:
        series = {}
        for name, history in self._histories.items():
            by_colour = itertools.groupby(sorted(history.lives, key=self._colour), key=self._colour)
            series[name] = {
                colour: (self._names[colour], self._held(history, lives, CPU)) for colour, lives in by_colour
            }
        totals = (
            sum(column)
            for each in series.values()
            for column in zip(*(found for _, found in each.values()), strict=True)
        )
        y = charts.fraction_axis(max(totals, default=1))
        return (charts.stacked(name, self._time, y, self._xs, each) for name, each in series.items())

    def timelines(self) -> Iterator[str]:
        for name, history in self._histories.items():
            lives = history.lives[:: -(-len(history.lives) // _TIMELINE_JOBS) or 1]
            found = [bar for row, life in enumerate(lives) for bar in self._bars(row, life)]
            legend: dict[int | str, str] = {
                colour: self._names[colour] for colour in sorted(set(map(self._colour, lives)))
            }
            legend |= {style: style for style in ("waiting", "preempted") if any(bar.style == style for bar in found)}
            yield charts.bars(name, self._time, len(lives), found, legend)

    @property
    def _names(self) -> dict[int, str]:
        return {colour: queue for queue, colour in self._colours.items()} | {_REST: "other queues"}

    def _colour(self, life: Life) -> int:
        return self._colours.get(life.queue, _REST)

    def _bars(self, row: int, life: Life) -> Iterator[Bar]:
        def bar(start_ns: int, end_ns: int, style: str, what: str) -> Bar:
            title = f"{life.name or life.job_id} ({life.queue}): {what} for {length((end_ns - start_ns) / NS_PER_S)}"
            return Bar(row, (start_ns - self._start_ns) / NS_PER_S, (end_ns - self._start_ns) / NS_PER_S, style, title)

        idle_ns = life.submitted_ns
        for stint in life.stints:
            if stint.start_ns > idle_ns:
                yield bar(idle_ns, stint.start_ns, "waiting", "waited")
            style = "preempted" if stint.state is RunState.PREEMPTED else f"c{self._colour(life)}"
            yield bar(stint.start_ns, idle_ns := stint.end_ns, style, f"ran on {stint.node}")
        if not life.stints:
            yield bar(idle_ns, life.ended_ns, "waiting", "waited")

    def _held(self, history: History, lives: Iterable[Life], resource: str) -> list[float]:
        """The mean in each bucket as a part of the capacity, twice over, so that it is drawn as steps."""
        stints = (
            (each.start_ns, each.end_ns, dict(each.resources).get(resource, 0))
            for life in lives
            for each in life.stints
        )
        changes = itertools.pairwise([*history.capacity, (self._start_ns + _BUCKETS * self._step_ns, {})])
        offered = self._integral((start, end, totals.get(resource, 0)) for (start, totals), (end, _) in changes)
        parts = (held / whole if whole else 0 for held, whole in zip(self._integral(stints), offered, strict=True))
        return [part for part in parts for _ in range(2)]

    def _integral(self, spans: Iterable[tuple[int, int, int]]) -> list[int]:
        steps, partial = [0] * (_BUCKETS + 2), [0] * (_BUCKETS + 2)
        for start_ns, end_ns, amount in spans:
            for at_ns, change in ((start_ns, amount), (max(end_ns, start_ns), -amount)):
                bucket, into_ns = divmod(min(max(at_ns - self._start_ns, 0), _BUCKETS * self._step_ns), self._step_ns)
                partial[bucket] += change * (self._step_ns - into_ns)
                steps[bucket + 1] += change * self._step_ns
        return [whole + part for whole, part in zip(itertools.accumulate(steps), partial, strict=True)][:_BUCKETS]
