"""Public traces: the Standard Workload Format, and Alibaba's GPU trace of 2023."""

import csv
import functools
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path

from armada_py.errors import InvalidInputError
from armada_py.events.build import NS_PER_S
from armada_py.replay.simulation.engine import Attempt
from armada_py.replay.simulation.history import History, Life, Stint
from armada_py.replay.simulation.setups import NodeKind, Setup
from armada_py.replay.simulation.workloads import START_NS, Submit, Workload
from armada_py.spec.job import JobSpec
from armada_py.spec.quantities import CPU
from armada_py.spec.source import read_source, source_name
from armada_py.state.model import DEFAULT_QUEUE
from armada_py.state.states import JobState, RunState
from armada_py.text import counted, quoted

QUEUES_BY = ("user", "group", "none")

_SWF_COLUMNS = 18
_SWF_LINE = re.compile(r"\s*(;|(-?[0-9.]+\s+){17}-?[0-9.]+\s*$)")
_SWF_HEADER = re.compile(r";\s*(MaxProcs|MaxNodes|UnixStartTime)\s*:\s*([0-9]{1,10})\b", re.IGNORECASE)
_POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "qos", "creation_time", "deletion_time")
_NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu", "model")
_HEADINGS = re.compile(r'(?!#)(.*[,;\t])?"? *cpu[_ -]milli *"?[,;\t]', re.IGNORECASE)
_MAX_TITLE_LINES = 20
_QOS = {name.lower(): name for name in ("LS", "BE", "Burstable", "Guaranteed")} | {"": DEFAULT_QUEUE}
_ALIBABAS_NODES = "openb_node_list_gpu_node.csv"
_LARGEST = 2_000_000_000
"""As seconds, more than 60 years."""


def is_swf(text: str) -> bool:
    return bool(_SWF_LINE.match(text.lstrip().partition("\n")[0]))


def is_alibabas(text: str, name: str) -> bool:
    return name.lower().endswith(".csv") or _heading_line(text) is not None


def load_swf(text: str, name: str, queues_by: str) -> Workload:
    header = {match[1].lower(): int(match[2]) for match in _SWF_HEADER.finditer(text)}
    start_ns = header["unixstarttime"] * NS_PER_S if header.get("unixstarttime") else START_NS
    submits, lives, skipped, overran = [], [], 0, 0
    for number, row in _swf_rows(text, name):
        submit_s, wait_s, run_s, cpus, asked_s = row[1], row[2], row[3], row[4] if row[4] > 0 else row[7], row[8]
        if min(submit_s, run_s) < 0 or cpus <= 0:
            skipped += 1
            continue
        overran += 0 < asked_s < run_s
        queue = DEFAULT_QUEUE if queues_by == "none" else f"{queues_by}-{row[11 if queues_by == 'user' else 12]}"
        at_ns, spec = start_ns + submit_s * NS_PER_S, _swf_spec(cpus, max(asked_s, run_s) if asked_s > 0 else None)
        submits.append(Submit(at_ns, queue, spec, [[Attempt(run_s * NS_PER_S)]]))
        if wait_s >= 0:
            began_ns = at_ns + wait_s * NS_PER_S
            stint = Stint(began_ns, began_ns + run_s * NS_PER_S, "machine", ((CPU, 1000 * cpus),), RunState.SUCCEEDED)
            lives.append(Life(f"line {number}", "", queue, at_ns, stint.end_ns, JobState.SUCCEEDED, (stint,)))
    if not submits:
        raise InvalidInputError(f"{name}: has no job with a submit time, a run time and processors")
    size = header.get("maxprocs") or header.get("maxnodes") or max(int(str(each.spec.cpu)) for each in submits)
    assumptions = [
        f"The machine is one node with {counted(size, 'processor')} that is never down, and memory is not counted.",
        "Each job succeeds after its recorded run time. Its requested time is its timeout.",
    ]
    if overran:
        assumptions.append(
            f"For {counted(overran, 'job')} that ran past the requested time, the run time is the timeout."
        )
    if skipped:
        assumptions.append(f"Left out: {counted(skipped, 'job')} with no submit time, run time or processors.")
    recorded = History(sorted(lives, key=lambda life: life.submitted_ns), [(0, {CPU: 1000 * size})]) if lives else None
    submits.sort(key=lambda each: each.at_ns)
    return Workload(Setup(nodes=[NodeKind(str(size), "machine")]), submits, assumptions, recorded)


def load_alibabas(text: str, path: str | os.PathLike[str], nodes: str | os.PathLike[str] | None) -> Workload:
    """Without `nodes`, those of the trace's own list, if that lies beside it."""
    submits, shared = [], 0
    for row in _csv_rows(text, source_name(path), _POD_COLUMNS):
        began_s = row.number("scheduled_time") if row.get("scheduled_time") else row.number("creation_time")
        length_ns = max(row.number("deletion_time") - began_s, 0) * NS_PER_S
        gpus = row.number("num_gpu")
        shared += gpus > 0 and row.number("gpu_milli") < 1000
        spec = _pod_spec(row["name"], row.number("cpu_milli"), row.number("memory_mib"), gpus, row.get("gpu_spec", ""))
        submits.append(
            Submit(
                START_NS + row.number("creation_time") * NS_PER_S,
                _QOS.get(row["qos"].lower(), row["qos"]),
                spec,
                [[Attempt(length_ns)]],
            )
        )
    if not submits:
        raise InvalidInputError(f"{source_name(path)}: has no pods")
    beside = Path(path).with_name(_ALIBABAS_NODES)
    nodes = nodes or (beside if beside.exists() else None)
    assumptions = [
        "Each pod succeeds after the time from its scheduling, or else creation, to deletion. Its QoS is its queue.",
        f"For {counted(shared, 'pod')} that asked for part of a GPU, that is rounded up to a whole one.",
    ]
    return Workload(
        Setup(nodes=load_alibabas_nodes(nodes) if nodes else []),
        sorted(submits, key=lambda each: each.at_ns),
        assumptions,
    )


def load_alibabas_nodes(path: str | os.PathLike[str]) -> list[NodeKind]:
    return [
        NodeKind(
            f"{row.number('cpu_milli')}m",
            row["sn"][:50] or "node",
            memory=f"{row.number('memory_mib')}Mi",
            gpu=str(row.number("gpu")),
            labels={"model": row["model"]},
        )
        for row in _csv_rows(read_source(path), source_name(path), _NODE_COLUMNS)
    ]


def _swf_rows(text: str, name: str) -> Iterator[tuple[int, list[int]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if words := line.partition(";")[0].split():
            if len(words) != _SWF_COLUMNS:
                raise InvalidInputError(f"{name}:{number}: has {len(words)} columns, where a job has {_SWF_COLUMNS}")
            yield number, [_whole(word, f"{name}:{number}: column {column}") for column, word in enumerate(words, 1)]


@functools.lru_cache(maxsize=4096)
def _swf_spec(cpus: int, timeout_s: int | None) -> JobSpec:
    return JobSpec("true", cpu=cpus, timeout=timeout_s)


def _pod_spec(name: str, cpu_milli: int, memory_mib: int, gpus: int, models: str) -> JobSpec:
    amounts = {CPU: f"{cpu_milli}m", "memory": f"{memory_mib}Mi", "nvidia.com/gpu": str(gpus)}
    pod: dict[str, object] = {
        "containers": [{"resources": {"requests": {key: text for key, text in amounts.items() if text != "0Mi"}}}]
    }
    if models:
        terms = [{"matchExpressions": [{"key": "model", "operator": "In", "values": models.split("|")}]}]
        pod["affinity"] = {
            "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        }
    return JobSpec(name=name, pod_spec=pod)


class _Row(dict[str, str]):
    place = ""

    def number(self, column: str) -> int:
        if (number := _whole(self[column], f"{self.place}: {column}")) < 0:
            raise InvalidInputError(f"{self.place}: {column}: {number} is negative")
        return number


def _csv_rows(text: str, name: str, columns: tuple[str, ...]) -> Iterator[_Row]:
    """As spreadsheets save them: with commas, semicolons or tabs, in any letter case, with a title and blank rows."""
    lines, first = text.split("\n"), _heading_line(text) or 0
    delimiter = max(",;\t", key=lines[first].count)
    reader = csv.reader(io.StringIO("\n" * first + "\n".join(lines[first:])), delimiter=delimiter)
    try:
        rows = ([cell.strip() for cell in row] for row in reader if any(map(str.strip, row)))
        headings = [re.sub("[ -]", "_", heading.lower()) for heading in next(rows, [])]
        if missing := next((column for column in columns if headings.count(column) != 1), None):
            raise InvalidInputError(f"{name}:{reader.line_num}: it needs one column {quoted(missing)}")
        for cells in rows:
            if len(cells) > len(headings) and any(cells[len(headings) :]):
                raise InvalidInputError(
                    f"{name}:{reader.line_num}: has {len(cells)} cells under {len(headings)} headings"
                )
            if cells[0].lower() in ("total", "sum"):
                raise InvalidInputError(f"{name}:{reader.line_num}: this looks like a row of totals. Remove it")
            if "\0" in "".join(cells):
                raise InvalidInputError(f"{name}:{reader.line_num}: contains a NUL character")
            row = _Row(zip(headings, cells + [""] * len(headings), strict=False))
            row.place = f"{name}:{reader.line_num}"
            yield row
    except csv.Error as error:
        raise InvalidInputError(f"{name}:{reader.line_num}: {error}") from None


def _heading_line(text: str) -> int | None:
    lines = text.split("\n", _MAX_TITLE_LINES)[:_MAX_TITLE_LINES]
    return next((number for number, line in enumerate(lines) if _HEADINGS.match(line)), None)


def _whole(text: str, place: str) -> int:
    if (
        not re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]*)?([eE]\+?[0-9]{1,2})?", text)
        or abs(number := round(float(text))) > _LARGEST
    ):
        raise InvalidInputError(f"{place}: {quoted(text)} is not a number up to {_LARGEST:,}")
    return number
