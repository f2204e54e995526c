"""Running a simulation, and what can be had from it afterwards."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from armada_py.errors import InvalidInputError
from armada_py.log import recording
from armada_py.replay.cuts import start_ns
from armada_py.replay.simulation import engine, report, traces
from armada_py.replay.simulation.figures import Figures, figures_of
from armada_py.replay.simulation.history import History, history_of
from armada_py.replay.simulation.perfetto import write_trace
from armada_py.replay.simulation.setups import Setup
from armada_py.replay.simulation.what_if import Replayed
from armada_py.replay.simulation.workload_files import load_workload_file
from armada_py.replay.simulation.workloads import arrivals_of
from armada_py.replay.tape import Tape
from armada_py.spec.source import STANDARD_INPUT, read_source, source_name
from armada_py.text import printable, quoted

FilePath = str | os.PathLike[str]

REPORT_OPENING, TRACE_OPENING = b"<!doctype html><html lang=", b'{"displayTimeUnit"'


class Outcomes:
    """What happened, by column: `recorded`, `simulated`, or both."""

    def __init__(self, title: str, histories: Mapping[str, History], tape: Tape, assumptions: list[str]) -> None:
        self._title = title
        self._histories = histories
        self._tape = tape
        self.figures: dict[str, Figures] = {name: figures_of(history) for name, history in histories.items()}
        rejection = histories["simulated"].rejection if "simulated" in histories else ""
        self.assumptions = [f"The first that the simulation rejected is {printable(rejection)}"] * bool(rejection)
        self.assumptions += assumptions

    def write_report(self, path: FilePath) -> None:
        """One HTML file with charts, which needs nothing else."""
        with _writing(path, REPORT_OPENING, "a report") as file:
            file.write(report.page(self._title, self._histories, self.figures, self.assumptions).encode())

    def write_trace(self, path: FilePath) -> None:
        """The last column's runs, for Perfetto."""
        with _writing(path, TRACE_OPENING, "a trace") as file:
            write_trace([*self._histories.values()][-1], file)

    def export(self, path: FilePath) -> int:
        """The last column's log. Returns the number of messages."""
        return self._tape.export(Path(path))


def recorded(tape: Tape, title: str) -> Outcomes:
    return Outcomes(title, {"recorded": history_of(tape)}, tape, [])


def what_if(tape: Tape, setup: Setup, title: str) -> Outcomes:
    replayed = Replayed(tape, setup)
    history, simulated = engine.run(replayed.arrivals())
    simulated.origin = tape.origin
    actual = history_of(tape).since(start_ns(tape)) if tape.base else history_of(tape)
    return Outcomes(title, {"recorded": actual, "simulated": history}, simulated, replayed.assumptions())


def simulated(
    path: FilePath, setup: Setup, nodes: FilePath | None, queues_by: str | None, seed: int | None
) -> Outcomes:
    """The workload's format is told from how it begins."""
    if os.fspath(path) == STANDARD_INPUT:
        raise InvalidInputError("a workload must be a file")
    if queues_by not in (None, *traces.QUEUES_BY):
        raise InvalidInputError(f"queues by: {quoted(str(queues_by))} is not one of {', '.join(traces.QUEUES_BY)}")
    text = read_source(path)
    if traces.is_swf(text):
        workload = traces.load_swf(text, source_name(path), queues_by or "none")
    elif queues_by:
        raise InvalidInputError("only a trace in the Standard Workload Format has users and groups to make queues by")
    elif traces.is_alibabas(text, source_name(path)):
        workload = traces.load_alibabas(text, path, nodes)
    else:
        workload = load_workload_file(path, seed)
    own_nodes = Setup(nodes=traces.load_alibabas_nodes(nodes) if nodes else [])
    history, tape = engine.run(arrivals_of(workload, workload.setup.under(own_nodes).under(setup)))
    histories = ({"recorded": workload.recorded} if workload.recorded else {}) | {"simulated": history}
    return Outcomes(f"Simulation of {Path(path).name}", histories, tape, workload.assumptions)


@contextlib.contextmanager
def _writing(path: FilePath, opening: bytes, what: str) -> Iterator[BinaryIO]:
    with recording.replacing(Path(path), opening, what) as file:
        yield file
