"""Each benchmark runs, at a size too small for its figures to mean anything."""

import importlib
import os
import shutil
import subprocess
import sys

import pytest

from benchmarks import report
from benchmarks.__main__ import command, names
from benchmarks.report import Result, needs
from tests.commands import ROOT
from tests.rigs import fixtures

CAN_RUN_PEERS = os.geteuid() == 0 and shutil.which("apt-get") and shutil.which("unshare")


@pytest.fixture
def traces(tmp_path):
    """Made up, in the form of Alibaba's."""
    pods = ["name,cpu_milli,memory_mib,num_gpu,gpu_milli,qos,creation_time,deletion_time"]
    pods += [f"pod-{n},4000,1024,{n % 3},1000,LS,{n},9999" for n in range(1200)]
    nodes = ["sn,cpu_milli,memory_mib,gpu,model", *(f"node-{n},64000,65536,4,T4" for n in range(200))]
    (tmp_path / "openb_pod_list_default.csv").write_text("\n".join(pods))
    (tmp_path / "openb_node_list_gpu_node.csv").write_text("\n".join(nodes))
    return tmp_path


@pytest.mark.parametrize("name", names())
def test_it_measures_and_its_exit_code_tells_of_a_miss(name, traces):
    for service in needs(importlib.import_module(f"benchmarks.{name}")):
        fixtures.needs(service)
    flags = ["--scale=0.001", "--no-header", f"--traces={traces}"]
    if not CAN_RUN_PEERS and "CI" not in os.environ:
        flags.append("--peers=xargs")
    done = subprocess.run(command(name, *flags), cwd=ROOT, capture_output=True, text=True)
    rows = [line.split("|")[1:-1] for line in done.stdout.splitlines()]
    assert done.returncode == (report.MISSED if "MISSED" in done.stdout else 0), done.stderr
    assert {len(row) for row in rows} == {6}


def test_it_starts_a_service_that_it_is_not_given():
    fixtures.needs("postgres")  # So that only those who use the rigs have one installed and started.
    command = [sys.executable, "-m", "benchmarks.postgres", "--scale", "0.001"]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"POSTGRES_URL": ""}, capture_output=True, text=True)
    assert done.returncode in (0, report.MISSED), done.stderr
    assert done.stdout.count("| measure") == 1
    assert "rows/s" in done.stdout


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ({"baseline": ("bare", 200), "at_least": 0.25}, ["0.25x", ">= 0.25x", "met"]),
        ({"baseline": ("bare", 250), "at_least": 0.25}, ["0.20x", ">= 0.25x", "MISSED"]),
        ({"at_most": 50}, ["", "<= 50 s", "met"]),
        ({"at_most": 49}, ["", "<= 49 s", "MISSED"]),
        ({"baseline": ("bare", 25)}, ["2.00x", "", ""]),
    ],
)
def test_a_target_bounds_the_ratio_if_there_is_one_and_else_the_value(options, ending):
    assert Result("something", 50, "s", **options).cells()[3:] == ending
