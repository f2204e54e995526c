"""`replay`, `story` and `simulate`: their arguments. `findings` prints what they find."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from armada_py.cli.inspecting import JobId
from armada_py.cli.options import (
    Config,
    Data,
    Format,
    JobSet,
    Log,
    Output,
    PulsarAdmin,
    Queue,
    States,
    Url,
    split_commas,
)
from armada_py.cli.records import Recorded, Salvage
from armada_py.errors import InvalidInputError

if TYPE_CHECKING:
    from armada_py.debugging import Replay


class Shown(StrEnum):
    JOBS = "jobs"
    NODES = "nodes"
    QUEUES = "queues"
    COUNTS = "counts"
    FIGURES = "figures"


def _option(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text, show_default=False)


Report = Annotated[str | None, _option("FILE", "Write an HTML page with charts.")]
Trace = Annotated[str | None, _option("FILE", "Write a trace that Perfetto opens.")]
HttpPort = Annotated[
    int | None, typer.Option(min=0, max=65535, metavar="P", help="For --serve. By default 8080, or any free one.")
]
Export = Annotated[str | None, _option("FILE", "Write the simulated log, for `replay` and `story`.")]


def replay(
    file: Recorded = None,
    until: Annotated[str | None, _option("WHEN", "Such as 2027-03-01T22:00, +5m, -5m, or the position 3/120.")] = None,
    since: Annotated[str | None, _option("WHEN", "Show what changed from then on.")] = None,
    show: Annotated[Shown | None, typer.Option(case_sensitive=False, help="By default, jobs.")] = None,
    why: Annotated[str | None, _option("JOB", "Say what the job was waiting for, or why it had ended.")] = None,
    verify: Annotated[bool, typer.Option("--verify", help="Run every round again, and compare.")] = False,
    what_if: Annotated[str | None, _option("CONFIG", "Take the same jobs through other settings or nodes.")] = None,
    serve: Annotated[bool, typer.Option("--serve", help="Show it in the dashboard, with a time slider.")] = False,
    http_port: HttpPort = None,
    queue: Queue = None,
    job_set: JobSet = None,
    state: States = None,
    report: Report = None,
    trace: Trace = None,
    export: Export = None,
    salvage: Salvage = False,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
    log: Log = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
) -> None:
    """Look at a recorded log: as it was at any moment, whether its decisions were right, or what else might have been.

    This runs nothing and changes nothing. With --verify it exits 1 at the first difference.
    """
    from armada_py.cli import findings
    from armada_py.client.arguments import states_of

    wants_figures = what_if is not None or show is Shown.FIGURES or report is not None or trace is not None
    _check_flags(locals())
    states = states_of(split_commas(state))
    recording = _open(file, salvage, url, data, config, log, pulsar_admin)
    if serve:
        from armada_py.cli import showing

        return showing.show(recording._tape, recording._name, until, http_port)
    if wants_figures:
        outcomes = recording.outcomes() if what_if is None else recording.what_if(what_if)
        return findings.show_outcomes(outcomes, report, trace, export, output)
    moment = recording.at(until)
    if until is not None:
        findings.remark_if_outside(recording, moment)
    if why is not None:
        return findings.show_explanation(moment.why(why), output)
    if since is not None:
        return findings.show_difference(moment.since(since), output)
    if show in (Shown.NODES, Shown.QUEUES, Shown.COUNTS):
        return findings.show_part(moment, str(show), output)
    verification = recording.verify(until) if verify else None
    jobs = (job for job in moment.jobs(queue=queue, job_set=job_set) if not states or job.state in states)
    findings.show_jobs(moment, jobs, verification, output)
    raise typer.Exit(int(verification is not None and not verification.ok))


def story(
    job_id: JobId,
    file: Recorded = None,
    salvage: Salvage = False,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
    log: Log = None,
    pulsar_admin: PulsarAdmin = None,
    config: Config = None,
) -> None:
    """Tell a job's life: what it waited for, where it ran, and who displaced it."""
    from armada_py.cli.printing import local_time, print_json
    from armada_py.events.ids import is_job_id

    if file and is_job_id(file.lower()) and not is_job_id(job_id.lower()):
        job_id, file = file, job_id
    lines = _open(file, salvage, url, data, config, log, pulsar_admin).story(job_id)
    print_json(lines) if output is Format.JSON else print(
        "\n".join(f"{local_time(each.time)}  {each.text}" for each in lines)
    )


def simulate(
    workload: Annotated[
        str, typer.Argument(metavar="WORKLOAD", help="A workload file, an SWF trace, or Alibaba's list of pods.")
    ],
    config: Annotated[
        str | None, _option("FILE", "Scheduler settings, nodes or queues, in place of the workload's.")
    ] = None,
    nodes: Annotated[
        str | None, _option("CSV", "Alibaba's list of nodes. By default, the one beside its pods.")
    ] = None,
    queues_by: Annotated[str | None, _option("user|group|none", "For an SWF trace. By default, one queue.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="In place of the workload file's.")] = None,
    report: Report = None,
    trace: Trace = None,
    export: Export = None,
    output: Output = Format.TEXT,
) -> None:
    """Run a workload through the real scheduler, on a virtual clock."""
    from armada_py import debugging
    from armada_py.cli import findings
    from armada_py.supervision import collect_garbage_rarely

    collect_garbage_rarely()
    outcomes = debugging.simulate(workload, config, nodes=nodes, queues_by=queues_by, seed=seed)
    findings.show_outcomes(outcomes, report, trace, export, output)


def _check_flags(flags: dict[str, Any]) -> None:
    """Each of these asks another question, and none is to be passed over in silence."""
    given = [name for name in ("since", "why", "verify", "what_if", "serve") if flags[name] not in (None, False)]
    given += ["show"] * (
        flags["show"] not in (None, Shown.JOBS) and not (given == ["what_if"] and flags["show"] is Shown.FIGURES)
    )
    files = [name for name in ("report", "trace") if flags[name] is not None]
    if files and not (given == ["what_if"] or flags["show"] is Shown.FIGURES):
        given += files[:1]
    if flags["wants_figures"] and flags["until"] is not None:
        given.append("until")
    if set(given) - {"verify"}:
        given += [name for name in ("queue", "job_set", "state") if flags[name] is not None]
    if len(given) > 1:
        raise InvalidInputError(f"--{given[0]} and --{given[1]} do not go together".replace("_", "-"))
    if flags["http_port"] is not None and not flags["serve"]:
        raise InvalidInputError("--http-port goes with --serve")
    if flags["export"] is not None and flags["what_if"] is None:
        raise InvalidInputError("--export goes with --what-if. To copy a log, use `armada log export`")


def _open(
    file: str | None,
    salvage: bool,
    url: str | None,
    data: str | None,
    config: str | None,
    log: str | None,
    admin: str | None,
) -> "Replay":
    import asyncio
    from pathlib import Path

    from armada_py.cli.printing import remark
    from armada_py.cli.sources import on_damage, source_of
    from armada_py.debugging import Replay
    from armada_py.supervision import collect_garbage_rarely

    collect_garbage_rarely()
    if file and "://" in file:
        file, log = None, file
    tape = asyncio.run(source_of(url, data, config, log=log, pulsar_admin=admin).tape(file, on_damage(salvage)))
    if tape.base:
        remark("note: the log is trimmed, so jobs that finished before its start are not in it")
    return Replay._of(tape, Path(file).name if file else "the log")
