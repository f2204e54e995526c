"""A history in numbers. These names and keys are public."""

import itertools
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import msgspec

from armada_py.events.build import NS_PER_S
from armada_py.policy.feasibility import name_of
from armada_py.replay.simulation.history import History, Life
from armada_py.spec.quantities import CPU, PODS
from armada_py.state.states import JobState, RunState
from armada_py.text import printable, span


class Waits(msgspec.Struct, frozen=True, kw_only=True):
    """Seconds from a submit to the first lease, of the jobs that got one."""

    mean_s: float
    median_s: float
    p90_s: float
    p99_s: float
    max_s: float


class QueueFigures(msgspec.Struct, frozen=True, kw_only=True):
    jobs: int
    share: float
    """Its part of all the CPU time that was held."""
    waits: Waits | None
    preemptions: int


class Figures(msgspec.Struct, frozen=True, kw_only=True):
    jobs: int
    states: dict[JobState, int]
    never_started: int
    span_s: float
    """From the first submit to the last end."""
    waits: Waits | None
    use: dict[str, float]
    """For each resource, the part of the nodes' capacity that runs held over the span."""
    fairness: float | None
    """Jain's index while queues contend: 1 if each holds the same part of its fair share."""
    preemptions: int
    lost_cpu_hours: float
    """Held by runs that were then preempted."""
    queues: dict[str, QueueFigures]


def figures_of(history: History) -> Figures:
    lives, (start_ns, end_ns) = history.lives, bounds_of(history)
    by_queue: dict[str, list[Life]] = defaultdict(list)
    for life in lives:
        by_queue[life.queue].append(life)
    held, offered = _held(lives), Counter[str]()
    for (from_ns, totals), (to_ns, _) in itertools.pairwise([*history.capacity, (end_ns, {})]):
        length_ns = max(min(to_ns, end_ns) - max(from_ns, start_ns), 0)
        offered.update({resource: amount * length_ns for resource, amount in totals.items()})
    preempted = [stint for life in lives for stint in life.stints if stint.state is RunState.PREEMPTED]
    lost = sum(dict(stint.resources).get(CPU, 0) * (stint.end_ns - stint.start_ns) for stint in preempted)
    return Figures(
        jobs=len(lives),
        states=dict(Counter(life.state for life in lives)),
        never_started=sum(not life.stints for life in lives),
        span_s=(end_ns - start_ns) / NS_PER_S,
        waits=_waits(lives),
        use={each: held[each] / offered[each] for each in sorted(held) if offered[each] and each != PODS},
        fairness=history.fairness,
        preemptions=len(preempted),
        lost_cpu_hours=lost / 1000 / NS_PER_S / 3600,
        queues={
            queue: QueueFigures(
                jobs=len(own),
                share=_held(own)[CPU] / (held[CPU] or 1),
                waits=_waits(own),
                preemptions=sum(stint.state is RunState.PREEMPTED for life in own for stint in life.stints),
            )
            for queue, own in sorted(by_queue.items())
        },
    )


def bounds_of(history: History) -> tuple[int, int]:
    lives = history.lives
    return (lives[0].submitted_ns, max(life.ended_ns for life in lives)) if lives else (0, 0)


def sorted_waits_s(lives: Iterable[Life]) -> list[float]:
    return sorted(max(life.stints[0].start_ns - life.submitted_ns, 0) / NS_PER_S for life in lives if life.stints)


def percentile(ordered: Sequence[float], percent: float) -> float:
    """By nearest rank."""
    return ordered[max(math.ceil(len(ordered) * percent / 100) - 1, 0)]


def rows_of(columns: Sequence[Figures], most_queues: int = 8) -> list[list[str]]:
    """A row for each figure: its name, and its value in each column."""
    states = [state for state in JobState if any(state in each.states for each in columns)]
    rows = [["jobs", *(f"{each.jobs:,}" for each in columns)]]
    rows += [[f"  {state}", *(f"{each.states.get(state, 0):,}" for each in columns)] for state in states]
    if any(each.never_started for each in columns):
        rows.append(["never started", *(f"{each.never_started:,}" for each in columns)])
    rows.append(["first submit to last end", *(length(each.span_s) for each in columns)])
    for name, field in (
        ("mean", "mean_s"),
        ("median", "median_s"),
        ("90%", "p90_s"),
        ("99%", "p99_s"),
        ("longest", "max_s"),
    ):
        rows.append([f"wait, {name}", *(length(getattr(each.waits, field)) if each.waits else "-" for each in columns)])
    for resource in dict.fromkeys(resource for each in columns for resource in each.use):
        rows.append(
            [
                f"use of {name_of(resource)}",
                *(f"{each.use[resource]:.1%}" if resource in each.use else "-" for each in columns),
            ]
        )
    rows.append(["fairness", *("-" if each.fairness is None else f"{each.fairness:.3f}" for each in columns)])
    rows.append(["preemptions", *(f"{each.preemptions:,}" for each in columns)])
    if any(each.preemptions for each in columns):
        rows.append(["  cpu hours lost", *(f"{each.lost_cpu_hours:,.1f}" for each in columns)])
    queues = largest_queues(columns, most_queues)
    for queue in queues if len(queues) > 1 else ():
        owns = [each.queues.get(queue) for each in columns]
        rows.append([f"queue {printable(queue[:40])}: share", *(f"{own.share:.1%}" if own else "-" for own in owns)])
        rows.append(["  mean wait", *(length(own.waits.mean_s) if own and own.waits else "-" for own in owns)])
    return rows


def largest_queues(columns: Sequence[Figures], most: int) -> list[str]:
    shares = Counter[str]()
    for each in columns:
        shares.update({queue: round(own.share * 1e6) for queue, own in each.queues.items()})
    return [queue for queue, _ in shares.most_common(most)]


def length(seconds: float) -> str:
    return span(seconds) if seconds >= 10 else f"{round(seconds, 2):g}s"


def _waits(lives: Iterable[Life]) -> Waits | None:
    if not (waits := sorted_waits_s(lives)):
        return None
    median_s, p90_s, p99_s = (percentile(waits, percent) for percent in (50, 90, 99))
    return Waits(mean_s=statistics.fmean(waits), median_s=median_s, p90_s=p90_s, p99_s=p99_s, max_s=waits[-1])


def _held(lives: Iterable[Life]) -> Counter[str]:
    held = Counter[str]()
    for stint in (stint for life in lives for stint in life.stints):
        for resource, amount in stint.resources:
            held[resource] += amount * (stint.end_ns - stint.start_ns)
    return held
