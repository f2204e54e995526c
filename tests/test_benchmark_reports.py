"""What the benchmarks make of their figures: medians, profiles, the page and its charts."""

import collections
import math
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from benchmarks import chart, page, profiling
from benchmarks.installing import ToolError
from benchmarks.results import Result
from benchmarks.turns import Series, in_turns
from tests.commands import ROOT

BENCHMARK = '''"""Makes ids.

It is never fast enough."""
import itertools
from armada_py.events import ids
from benchmarks.profiling import timed
from benchmarks.report import main
from benchmarks.turns import Series, in_turns

def turn():
    with timed():
        return len(list(itertools.islice(ids.new_job_ids(), 1_000_000)))

def measure(scale):
    in_turns(3, scale, ours := Series("ours", turn))
    yield ours.result("ids", "ids/s", at_least=1e12, bar="ours")

main(measure)
'''


def benchmarks(*arguments, **variables):
    command = [sys.executable, "-m", "benchmarks", "--scale=0.001", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True)


def run_of(name, *results, scale=1, busy_percent=0):
    return page.Run(name, f"About {name}.\n\nIts method.", scale, busy_percent, list(results))


@pytest.fixture
def document(tmp_path):
    (path := tmp_path / "page.md").write_text("Before.\n\n<!-- begin summary -->\n<!-- end summary -->\n\nAfter.\n")
    return path


def test_turns_go_back_and_forth_and_give_medians_with_their_spread():
    clock = iter([1, 2, 4, 8, 16, 32])
    ours, theirs = Series("ours", clock.__next__), Series("theirs", clock.__next__)
    in_turns(3, 1, ours, theirs)
    cells = ours.result("time", "s", theirs, at_most=1).cells()
    assert cells == ["time", "8 s (1 to 16)", "theirs: 4 s (2 to 32)", "2.00x", "<= 1x", "MISSED"]


def test_the_spread_of_many_figures_is_their_quartiles():
    (many := Series("many", lambda: list(range(1, 100)))).take_turn()
    assert (many.median, many.spread) == (50, (25, 75))


def test_a_peer_that_fails_is_neither_beaten_nor_the_end_of_the_others(capsys):
    def fail():
        raise ToolError("no such package")

    ours, theirs = Series("ours", lambda: 1), Series("theirs", fail)
    in_turns(3, 1, theirs, ours)
    assert ours.figures == [1, 1, 1]
    assert ours.result("rate", "jobs/s", theirs, at_least=1).cells()[2:] == [
        "theirs: did not run",
        "",
        ">= 1x",
        "UNKNOWN",
    ]
    assert capsys.readouterr().err == "error: theirs: no such package\n"


def test_a_narrow_miss_does_not_read_as_its_target():
    assert Result("rate", 0.599, "jobs/s", baseline=("bare", 1), at_least=0.6).cells()[3] == "0.5990x"


def test_a_run_replaces_its_own_section_and_no_other(document):
    page.write(document, run_of("first", Result("old row", 1, "s", at_most=2, bar="ours")))
    page.write(document, run_of("second", Result("other row", 3, "s", at_most=2)))
    before = document.read_text()
    assert (document.parent / re.search(r"!\[.*\]\((.*)\)", before)[1]).exists()
    page.write(document, run_of("first", Result(r"new \1 row", 5, "s", at_most=2), Result("more", 1, "s", at_most=2)))
    text = document.read_text()
    assert "old row" not in text
    assert text.count(r"| new \1 row | 5 s |") == 1
    assert text.partition("<!-- end first -->")[2] == before.partition("<!-- end first -->")[2]
    assert text.startswith("Before.\n")
    assert "\nAfter.\n" in text
    assert "| [`first`](#first) | About first. | 1 met, **1 missed** |" in text
    assert "| [`second`](#second) | About second. | **1 missed** |" in text
    assert list(document.parent.glob("page/*")) == []


@pytest.mark.parametrize(("how", "words"), [({"scale": 0.1}, "0.1 times"), ({"busy_percent": 80}, "80% busy")])
def test_the_page_says_when_a_run_was_small_or_disturbed(document, how, words):
    page.write(document, run_of("first", Result("row", 1, "s")))
    assert words not in document.read_text()
    page.write(document, run_of("first", Result("row", 1, "s"), **how))
    assert words in document.read_text()


@pytest.mark.parametrize(("unit", "order"), [("jobs/s", [4, 1]), ("ms", [1, 4])])
def test_a_chart_has_bars_to_scale_with_the_best_first(unit, order):
    rows = [Result("row", 1, unit, baseline=peer, bar="ours") for peer in (("a <peer>", 4), ("failed", math.nan))]
    drawing = ElementTree.fromstring(chart.draw(rows))
    lengths = [float(each.get("width")) for each in drawing if each.get("class") in ("ours", "theirs")]
    assert [length / min(lengths) for length in lengths] == order
    assert "a <peer>" in drawing.itertext()


def test_a_sample_is_charged_to_the_innermost_function_of_the_product():
    loop = "main (/a/armada_py/cli/up.py:1);Handle._run (/lib/asyncio/events.py:2)"
    stacks = {
        f"{loop};fold (/a/armada_py/state/fold.py:3);Decode (/lib/google/protobuf.py:4)": 5,
        f"{loop};fold.<locals>.<listcomp> (/a/armada_py/state/fold.py:5)": 1,
        f"{loop};rows (/a/ingesters/jobs.py:6)": 3,
        loop: 1,
        "run (/lib/threading.py:7);decode (/a/benchmarks/fold.py:8)": 90,
    }
    assert profiling.summary(collections.Counter(stacks)).splitlines()[-3:] == [
        "| 60% | `state/fold.py` | `fold` 60% |",
        "| 30% | `ingesters/jobs.py` | `rows` 30% |",
        "| 10% | asyncio's loop | `Handle._run` 10% |",
    ]


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="needs root on Linux, for py-spy")
def test_a_miss_is_written_with_its_profile(document, tmp_path):
    (tmp_path / "making.py").write_text(BENCHMARK)
    command = [sys.executable, tmp_path / "making.py", "--scale=0.001", "--write", f"--page={document}"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert done.returncode == 3, done.stderr
    assert re.search(r"\*\*Missed: ids\.\*\* .*\n\n.*\n.*\n\| \d+% \| `events/ids.py` \|", document.read_text())


def test_a_benchmark_that_fails_loses_no_other(traces_that_are_empty):
    done = benchmarks("packing", "start", "--traces", traces_that_are_empty)
    assert done.returncode == 1
    assert done.stderr.endswith("error: packing did not finish\n")
    assert "cold `armada run -- true`" in done.stdout


@pytest.fixture
def traces_that_are_empty(tmp_path):
    for name in ("openb_pod_list_default.csv", "openb_node_list_gpu_node.csv"):
        (tmp_path / name).touch()
    return tmp_path


def test_without_the_trace_its_section_stays(document):
    before = document.read_text()
    done = benchmarks("packing", "--write", "--page", document, BENCHMARK_TRACES="")
    assert (done.returncode, document.read_text()) == (0, before)
    assert "packing is not measured: it needs --traces" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["folds"], "'folds' is not one of throughput,"),
        (["--peers=ray"], "'ray' is not one of xargs,"),
        (["--scale=nan"], "'nan' is not a number above 0"),
        (["--traces=absent"], "'absent' is not a folder"),
        (["--write", "--page=absent.md"], "there is no page"),
    ],
)
def test_a_bad_command_line_is_refused_before_anything_runs(arguments, words):
    done = benchmarks(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
