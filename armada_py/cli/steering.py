"""`cancel`, `reprioritize` and `preempt`. Each takes job ids, or one of armadactl's forms."""

from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from armada_py.cli import sweeping
from armada_py.cli.options import Data, Format, Output, Url, split_commas
from armada_py.cli.queues import DryRun, Inverse, MatchLabels, OnlyCordoned
from armada_py.errors import InvalidInputError
from armada_py.state.states import LIVE_JOB_STATES, JobState
from armada_py.text import counted, printable, quoted

if TYPE_CHECKING:
    from armada_py.api.calls import Api, Outcome
    from armada_py.api.operator_calls import CancelWhere, PreemptWhere

Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is shown with the job.", show_default=False)]
LiveStates = Annotated[
    list[str] | None,
    typer.Option(
        "--state",
        "--job-states",
        "-s",
        metavar="STATE,...",
        help="Only jobs in these states.",
        autocompletion=lambda: [state.value for state in JobState if state in LIVE_JOB_STATES],
    ),
]


class _Chosen(NamedTuple):
    job_ids: list[str]
    """Empty for a whole job set."""
    within: tuple[str, str] | None


def cancel(
    words: Annotated[
        list[str],
        typer.Argument(metavar=f"JOB... | job QUEUE JOB_SET JOB... | job-set QUEUE JOB_SET | {sweeping.USAGE}"),
    ],
    state: LiveStates = None,
    reason: Reason = "",
    hurry: Annotated[bool, typer.Option("--hurry", help="Tear storage down without staging data out.")] = False,
    priority_classes: sweeping.Classes = None,
    all_priority_classes: sweeping.AllClasses = False,
    queues: sweeping.Queues = None,
    pools: sweeping.Pools = None,
    executor: sweeping.Executor = "",
    match_labels: MatchLabels = None,
    inverse: Inverse = False,
    only_cordoned: OnlyCordoned = False,
    dry_run: DryRun = False,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Cancel jobs, a job set, or all in a queue or on a node.

    A running job gets TERM, its grace period, then KILL. For queues, an executor or a node, choose
    priority classes with -p or -a.
    """
    from armada_py.api import calls
    from armada_py.api.operator_calls import CancelWhere
    from armada_py.cli.connecting import call
    from armada_py.client.arguments import states_of

    sweep = sweeping.Sweep(
        priority_classes, all_priority_classes, queues, pools, executor, match_labels, inverse, only_cordoned, dry_run
    )
    if sweep.applies_to(words) and hurry:
        raise InvalidInputError("--hurry goes with jobs or a job set")
    if sweep.applies_to(words):
        outcome = _swept(CancelWhere, sweep, words, states_of(split_commas(state)), reason, data, url)
        return report("cancellation", outcome, output, dry_run)
    job_ids, within = _choose(words)
    if within and not job_ids:
        request = calls.CancelJobSet(*within, states_of(split_commas(state)), reason, hurry)
        return _report_set("cancellation", call(url, data, request), within, output)
    if state:
        raise InvalidInputError("--state goes with a job set: armada cancel job-set QUEUE JOB_SET --state STATE")
    return report("cancellation", call(url, data, calls.Cancel(job_ids, reason, within, hurry)), output)


def reprioritize(
    words: Annotated[
        list[str], typer.Argument(metavar="(JOB... | job QUEUE JOB_SET JOB... | job-set QUEUE JOB_SET) PRIORITY")
    ],
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Change the priority of jobs, or of a job set. Lower runs first."""
    from armada_py.api import calls
    from armada_py.cli.connecting import call

    try:
        priority = float(words[-1])
    except ValueError:
        raise InvalidInputError(
            f"the last argument is the new priority, and {quoted(words[-1])} is no number"
        ) from None
    job_ids, within = _choose(words[:-1])
    what = f"priority {priority:g}"
    if within and not job_ids:
        return _report_set(what, call(url, data, calls.ReprioritizeJobSet(*within, priority)), within, output)
    return report(what, call(url, data, calls.Reprioritize(job_ids, priority, within)), output)


def preempt(
    words: Annotated[list[str], typer.Argument(metavar=f"JOB... | job QUEUE JOB_SET JOB [REASON] | {sweeping.USAGE}")],
    reason: Reason = "",
    priority_classes: sweeping.Classes = None,
    all_priority_classes: sweeping.AllClasses = False,
    queues: sweeping.Queues = None,
    pools: sweeping.Pools = None,
    executor: sweeping.Executor = "",
    match_labels: MatchLabels = None,
    inverse: Inverse = False,
    only_cordoned: OnlyCordoned = False,
    dry_run: DryRun = False,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Preempt running jobs that are preemptible or spot.

    They are not queued again. Exits 1 if a job that is named could not be preempted. For queues, an executor or a
    node, choose priority classes with -p or -a.
    """
    from armada_py.api import calls
    from armada_py.api.operator_calls import PreemptWhere
    from armada_py.cli.connecting import call

    sweep = sweeping.Sweep(
        priority_classes, all_priority_classes, queues, pools, executor, match_labels, inverse, only_cordoned, dry_run
    )
    if sweep.applies_to(words):
        return report("preemption", _swept(PreemptWhere, sweep, words, (), reason, data, url), output, dry_run)
    if words[0] == "job" and len(words) == 5:
        *words, reason = words
    job_ids, within = _choose(words)
    if not job_ids:
        raise InvalidInputError("a job set cannot be preempted. Name its jobs, or use `armada cancel job-set`")
    outcome = call(url, data, calls.Preempt(job_ids, reason, within))
    report("preemption", outcome, output)
    raise typer.Exit(int(bool(outcome.skipped)))


def _swept(
    kind: "type[CancelWhere | PreemptWhere]",
    sweep: sweeping.Sweep,
    words: list[str],
    states: tuple[JobState, ...],
    reason: str,
    data: str | None,
    url: str | None,
) -> "Outcome":
    from armada_py.api.calls import Outcome
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import remark

    async def ask(api: "Api") -> Outcome:
        selection = await sweep.selection(api, words, states)
        return await api.call(kind(selection, reason, sweep.dry_run)) if selection else Outcome([], {})

    outcome = with_api(url, data, ask)
    if not outcome.accepted and not outcome.skipped:
        remark("no job matches")
    return outcome


def _choose(words: list[str]) -> _Chosen:
    match words:
        case ["job-set", queue, job_set]:
            return _Chosen([], (queue, job_set))
        case ["job", queue, job_set, *job_ids] if job_ids:
            return _Chosen([job_id.lower() for job_id in job_ids], (queue, job_set))
        case [] | ["job" | "job-set", *_]:
            raise InvalidInputError("name jobs as JOB..., as `job QUEUE JOB_SET JOB`, or as `job-set QUEUE JOB_SET`")
        case _:
            return _Chosen([job_id.lower() for job_id in words], None)


def report(what: str, outcome: "Outcome", output: Format, dry_run: bool = False) -> None:
    from armada_py.cli.printing import print_json, remark

    for job_id, why in outcome.skipped.items():
        remark(f"skipped job {job_id}: {why}")
    if output is Format.JSON:
        return print_json(outcome)
    for job_id in outcome.accepted:
        print(f"{'Would request' if dry_run else 'Requested'} {what} for job {printable(job_id)}")
    return None


def _report_set(what: str, count: int, job_set: tuple[str, str], output: Format) -> None:
    from armada_py.cli.printing import print_json

    if output is Format.JSON:
        return print_json({"queue": job_set[0], "job_set": job_set[1], "jobs": count})
    return print(f"Requested {what} for {counted(count, 'job')} of job set {printable(job_set[1])}")
