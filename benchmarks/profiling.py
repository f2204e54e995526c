"""Where the time goes: py-spy samples this process and its descendants, and we charge each sample to a module."""

import collections
import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import installing, results

_PY_SPY = "py-spy==0.4.4"
_SAMPLES_PER_S = 200
_ENOUGH_SAMPLES = 400
_ENOUGH_S = 10
_MODULES = 8
_FUNCTIONS = 3
_FRAME = re.compile(r"(?P<function>.*) \((?P<file>.*?)(:\d+)?\)")
_OURS = re.compile(r".*/(?:armada_py/|(?=ingesters/))(.*\.py)")
_OVERHEADS = {
    "asyncio/events.py": "asyncio's loop",
    "asyncio/base_events.py": "asyncio's loop",
    "threading.py": "threads of libraries",
    "<frozen importlib._bootstrap>": "imports",
}

Stacks = collections.Counter[str]
"""Frames from the outermost, with semicolons between them."""

_wanted: list[Stacks] = []


@contextlib.contextmanager
def timed() -> Iterator[None]:
    """Marks the part of a turn that its clock covers. A profile is of that part alone."""
    if not _wanted:
        yield
        return
    stacks = _wanted.pop()
    try:
        with _sampling(stacks):
            yield
    finally:
        _wanted.append(stacks)


def of_timed(turn: Callable[[], object]) -> str:
    _wanted.append(stacks := Stacks())
    try:
        deadline_s = time.monotonic() + _ENOUGH_S
        while stacks.total() < _ENOUGH_SAMPLES and time.monotonic() < deadline_s:
            turn()
    finally:
        _wanted.clear()
    return summary(stacks)


def of_all(work: Callable[[], object]) -> str:
    with _sampling(stacks := Stacks()):
        work()
    return summary(stacks)


def of_heap(build: Callable[[], object], jobs: int) -> str:
    """Where the memory goes, of what `build` returns."""
    tracemalloc.start()
    try:
        kept = build()
        files = tracemalloc.take_snapshot().statistics("filename")
        del kept
    finally:
        tracemalloc.stop()
    sizes = {ours[1]: each.size / jobs for each in files if (ours := _OURS.fullmatch(each.traceback[0].filename))}
    rows = [(f"{size:.0f}", f"`{module}`") for module, size in list(sizes.items())[:_MODULES] if size >= 1]
    return (
        f"The Python objects of the fold and the index take {sum(each.size for each in files) / jobs:.0f} bytes a job. "
        "Any more is in caches, buffers and what the allocator keeps.\n\n"
        + results.table(("bytes a job", "allocated in"), rows)
    )


def summary(stacks: Stacks) -> str:
    modules = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
    for stack, count in stacks.items():
        if charged := _charged(stack):
            modules[charged[0]][charged[1]] += count
    if not (total := sum(each.total() for each in modules.values())):
        return "It was too short for a profile."
    rows = [
        (f"{functions.total() / total:.0%}", module, _busiest(functions, total))
        for module, functions in sorted(modules.items(), key=lambda each: -each[1].total())[:_MODULES]
    ]
    return f"Where the CPU time goes, in {total:,} samples:\n\n{results.table(('share', 'in', 'most of all'), rows)}"


def _busiest(functions: collections.Counter[str], total: int) -> str:
    shares = [(name, count / total) for name, count in functions.most_common(_FUNCTIONS) if name]
    return ", ".join(f"`{name}` {share:.0%}" for name, share in shares if share >= 0.01)


def _charged(stack: str) -> tuple[str, str] | None:
    """The innermost function of the product's, which so pays for the libraries that it calls."""
    frames = [found for frame in stack.split(";") if (found := _FRAME.fullmatch(frame))]
    for frame in reversed(frames):
        file, function = frame["file"], frame["function"]
        if ours := _OURS.fullmatch(file):
            return ("imports", "") if function == "<module>" else (f"`{ours[1]}`", function.partition(".<locals>")[0])
        if overhead := next((name for end, name in _OVERHEADS.items() if file.endswith(end)), None):
            return overhead, "" if overhead == "imports" else frames[-1]["function"]
        if "/benchmarks/" in file:
            return None
    return None


@contextlib.contextmanager
def _sampling(stacks: Stacks) -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="armada-benchmark-") as scratch:
        output = Path(scratch, "stacks")
        command = [f"{installing.wheels(_PY_SPY)}/bin/py-spy", "record", f"--pid={os.getpid()}", f"--output={output}"]
        command += ["--format=raw", f"--rate={_SAMPLES_PER_S}", "--subprocesses", "--nonblocking", "--full-filenames"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as spy:
            assert spy.stdout
            if "Sampling" not in (greeting := spy.stdout.readline()):
                raise installing.ToolError(f"py-spy did not start: {greeting}{spy.stdout.read()}")
            try:
                yield
            finally:
                spy.send_signal(signal.SIGINT)
                spy.communicate()
        for line in output.read_text(errors="replace").splitlines() if output.exists() else ():
            stack, _, count = line.rpartition(" ")
            stacks[stack] += int(count) if count.isdigit() else 0
