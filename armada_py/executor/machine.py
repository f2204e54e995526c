"""What this machine can give to jobs, within the limits that its container or its caller sets."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from armada_py import logs

# Without the persistence daemon, nvidia-smi takes about a second for each card.
_NVIDIA_SMI_TIMEOUT_S = 15.0
_GPU_LINE = re.compile(r"^\s*(\d+), *(GPU-\S+)\s*$", re.MULTILINE)


@dataclass(frozen=True)
class Machine:
    cpu_milli: int
    memory_bytes: int
    gpus: list[str]
    """Each is fit to put in a job's `CUDA_VISIBLE_DEVICES`."""


def detect(proc: Path = Path("/proc/self")) -> Machine:
    """Measures the machine as the process described by the folder `proc` may use it."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return Machine(
        cpu_milli=min([cpus * 1000, *filter(None, map(_cpu_quota_milli, _cgroups(proc, "cpu")))]),
        memory_bytes=min([memory_bytes, *filter(None, map(_memory_limit_bytes, _cgroups(proc, "memory")))]),
        gpus=_gpus(os.environ.get("CUDA_VISIBLE_DEVICES")),
    )


def _cpu_quota_milli(cgroup: Path) -> int | None:
    words = _read(cgroup / "cpu.max") or f"{_read(cgroup / 'cpu.cfs_quota_us')} {_read(cgroup / 'cpu.cfs_period_us')}"
    match words.split():
        case [quota_us, period_us] if quota_us.isdecimal() and period_us.isdecimal() and int(period_us):
            return max(1, int(quota_us) * 1000 // int(period_us))
    return None


def _memory_limit_bytes(cgroup: Path) -> int | None:
    limit = _read(cgroup / "memory.max") or _read(cgroup / "memory.limit_in_bytes")
    return int(limit) if limit.isdecimal() else None


def _cgroups(proc: Path, controller: str) -> Iterator[Path]:
    """Our own cgroup and every visible one above it, in both versions: the tightest limit can be on any of them."""
    for line in _read(proc / "cgroup").splitlines():
        controllers, _, own = line.partition(":")[2].partition(":")
        if controllers and controller not in controllers.split(","):
            continue
        for root, mount_point in _mounts(proc, controller if controllers else None):
            # A container is told its path on the host, but has only the part from `root` down mounted.
            path = PurePosixPath(own)
            below = path.relative_to(root) if path.is_relative_to(root) and ".." not in path.parts else PurePosixPath()
            yield from (mount_point / level for level in (below, *below.parents))


def _mounts(proc: Path, v1_controller: str | None) -> Iterator[tuple[str, Path]]:
    for line in _read(proc / "mountinfo").splitlines():
        mount, _, filesystem = line.partition(" - ")
        match mount.split(), filesystem.split():
            case [_, _, _, root, mount_point, *_], [kind, *_, options]:
                if (kind == "cgroup" and v1_controller in options.split(",")) if v1_controller else kind == "cgroup2":
                    yield _unescape(root), Path(_unescape(mount_point))


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).strip()
    except OSError:
        return ""


def _gpus(inherited: str | None) -> list[str]:
    if inherited is None:
        return list(_installed_gpus())
    names = [name.strip() for name in inherited.split(",")]
    installed = _installed_gpus() if names[0] not in ("", "-1") else {}
    visible: dict[str, str] = {}
    for name in names:
        device = _device(name, installed)
        if device is None:
            break  # As CUDA does, which sees only the devices before the first invalid name.
        visible.setdefault(device, name)
    return list(visible.values())


def _device(name: str, installed: dict[str, str]) -> str | None:
    """The UUID of the one device that `name` stands for: an index, a UUID or the start of one."""
    if name.startswith("MIG-"):
        return name if installed else None  # The query lists whole cards only, so a slice is taken on trust.
    matches = [
        uuid for index, uuid in installed.items() if name == index or (name[:4] == "GPU-" and uuid.startswith(name))
    ]
    return matches[0] if len(matches) == 1 else None


def _installed_gpus() -> dict[str, str]:
    """UUIDs by index."""
    program = shutil.which("nvidia-smi")
    if program is None:
        return {}
    try:
        return dict(_GPU_LINE.findall(_output_of([program, "--query-gpu=index,uuid", "--format=csv,noheader"])))
    except (OSError, subprocess.SubprocessError) as error:
        logs.warning("nvidia-smi failed, so no GPU is offered to jobs", error=str(error))
        return {}


def _output_of(argv: list[str]) -> str:
    process = subprocess.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    )
    try:
        output, _ = process.communicate(timeout=_NVIDIA_SMI_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        # `subprocess.run` would now wait without a bound, and a process stuck in the driver cannot be killed.
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate(timeout=1)
        raise
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, argv)
    return output.decode(errors="replace")
