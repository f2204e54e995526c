import os

import psutil
import pytest

from armada_py.executor import machine
from armada_py.executor.machine import Machine, detect
from tests.waiting import is_gone, until

GI = 1 << 30
UUIDS = [f"GPU-{start}-d72c-4106-c12f-20bd9faed9f6" for start in ("8932f937", "8944aa01", "c0ffee00")]


@pytest.fixture(autouse=True)
def eight_cpus_and_no_gpus(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def detect_in(folder, cgroup, mounts, limits):
    lines = [f"3 2 0:3 {root} {folder}/{point} rw shared:9 - {kind}" for root, point, kind in mounts]
    for name, text in {"cgroup": cgroup, "mountinfo": "\n".join(lines), **limits}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")
    found = detect(folder)
    return found.cpu_milli, found.memory_bytes


def install_nvidia_smi(folder, script):
    check = '[ "$*" = "--query-gpu=index,uuid --format=csv,noheader" ] || exit 2'
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\n{check}\n{script}\n")
    (folder / "nvidia-smi").chmod(0o755)


def test_a_machine_without_cgroups(tmp_path):
    assert detect(tmp_path) == Machine(8000, psutil.virtual_memory().total, [])


def test_the_tightest_v2_limit_on_the_way_up_counts(tmp_path):
    limits = {
        "v 2/a/b/cpu.max": "max 100000",
        "v 2/a/b/memory.max": GI,
        "v 2/a/cpu.max": "150000 100000",
        "v 2/a/memory.max": "max",
        "v 2/memory.max": 2 * GI,
        "v 2/a/sibling/cpu.max": "1000 100000",
    }
    assert detect_in(tmp_path, "0::/a/b", [("/", r"v\0402", "cgroup2 cgroup2 rw")], limits) == (1500, GI)


@pytest.mark.parametrize(("own", "root"), [("/", "/"), ("/docker/abc", "/docker/abc"), ("/../outside", "/")])
def test_a_container_sees_its_limits_at_the_top_of_the_mount(tmp_path, own, root):
    limits = {"v2/cpu.max": "50000 100000", "v2/memory.max": GI, "outside/memory.max": 1}
    assert detect_in(tmp_path, f"0::{own}", [(root, "v2", "cgroup2 cgroup2 rw")], limits) == (500, GI)


def test_v1_controllers_each_have_their_own_hierarchy(tmp_path):
    cgroup = "5:cpuset:/other\n4:memory:/docker/abc/job\n3:cpu,cpuacct:/job\n0::/"
    mounts = [("/", "cpu", "cgroup cgroup rw,cpu,cpuacct"), ("/docker/abc", "memory", "cgroup cgroup rw,memory")]
    limits = {
        "cpu/cpu.cfs_quota_us": -1,
        "cpu/cpu.cfs_period_us": 100000,
        "cpu/job/cpu.cfs_quota_us": 125000,
        "cpu/job/cpu.cfs_period_us": 50000,
        "memory/memory.limit_in_bytes": 9223372036854771712,
        "memory/job/memory.limit_in_bytes": GI,
    }
    assert detect_in(tmp_path, cgroup, mounts, limits) == (2500, GI)


@pytest.mark.parametrize(("cpu", "memory"), [("6400000 100000", 1 << 60), ("nonsense", ""), ("5 0", "-1")])
def test_limits_that_are_too_high_or_make_no_sense_change_nothing(tmp_path, cpu, memory):
    limits = {"v2/cpu.max": cpu, "v2/memory.max": memory}
    found = detect_in(tmp_path, "0::/", [("/", "v2", "cgroup2 cgroup2 rw")], limits)
    assert found == (8000, psutil.virtual_memory().total)


@pytest.mark.parametrize(
    ("inherited", "expected"),
    [
        (None, ["0", "1", "2"]),
        ("2, 0", ["2", "0"]),
        ("", []),
        ("-1", []),
        ("NoDevFiles", []),
        ("0,2,-1,1", ["0", "2"]),
        ("1,7,0", ["1"]),
        (f"{UUIDS[2]},GPU-8932", [UUIDS[2], "GPU-8932"]),
        ("GPU-89", []),
        (f"1,1,{UUIDS[1]}", ["1"]),
        ("MIG-c7384736-a75d-5afc-978f-d2f1294409fd", ["MIG-c7384736-a75d-5afc-978f-d2f1294409fd"]),
    ],
)
def test_gpus_are_narrowed_by_the_inherited_list(tmp_path, monkeypatch, inherited, expected):
    install_nvidia_smi(tmp_path, "\n".join(f"echo '{index}, {uuid}'" for index, uuid in enumerate(UUIDS)))
    if inherited is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", inherited)
    assert detect().gpus == expected


@pytest.mark.parametrize("script", [f"echo '0, {UUIDS[0]}'; exit 9", "echo 'No devices were found'"])
def test_a_failing_nvidia_smi_means_no_gpus(tmp_path, script):
    install_nvidia_smi(tmp_path, script)
    assert detect().gpus == []


def test_a_hung_nvidia_smi_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_NVIDIA_SMI_TIMEOUT_S", 0.5)
    install_nvidia_smi(tmp_path, f"/bin/sleep 300 & echo $! > {tmp_path}/pid; wait")
    assert detect().gpus == []
    until(lambda: is_gone(int((tmp_path / "pid").read_text())))
