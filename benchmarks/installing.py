"""Other people's programs, each unpacked once into a folder of its own. Nothing is installed into the system."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs


class ToolError(Exception):
    """A program that is not ours cannot be installed, or did not do its work."""


def wheels(*requirements: str) -> Path:
    """A folder for `PYTHONPATH`, with programs in its `bin`."""
    return _once([*requirements, sys.implementation.cache_tag], lambda folder: _install_wheels(requirements, folder))


def debian(*packages: str) -> Path:
    """A root with these packages, and whatever they need that the system lacks."""
    return _once(packages, lambda folder: _unpack_debs(packages, folder))


def _once(names: Sequence[str], fill: Callable[[Path], None]) -> Path:
    folder = platformdirs.user_cache_path("armada-py-benchmarks") / re.sub(r"[^\w.]+", "-", " ".join(names))
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            fill(staged := Path(scratch, "staged"))
            try:
                staged.rename(folder)
            except OSError:
                if not folder.exists():  # Otherwise another benchmark was quicker.
                    raise
    return folder


def _install_wheels(requirements: Sequence[str], folder: Path) -> None:
    uv = shutil.which("uv")
    pip = [uv, "pip", "install", "--python", sys.executable] if uv else [sys.executable, "-m", "pip", "install"]
    _step(*pip, "--quiet", "--target", folder, *requirements)
    _step(sys.executable, "-m", "compileall", "-qq", folder, check=False)


def _unpack_debs(packages: Sequence[str], folder: Path) -> None:
    if not shutil.which("apt-get"):
        raise ToolError(f"{', '.join(packages)} can be fetched only where there is apt-get")
    archives = folder.with_name("archives")
    (archives / "partial").mkdir(parents=True)
    options = ["-qq", "--download-only", "--reinstall", "--no-install-recommends", "-o", "Debug::NoLocking=1"]
    download = ["apt-get", "install", *options, "-o", f"Dir::Cache::archives={archives}", *packages]
    try:
        _step(*download)
    except ToolError:
        if os.geteuid():
            raise
        _step("apt-get", "update")
        _step(*download)
    for archive in archives.glob("*.deb"):
        _step("dpkg-deb", "--extract", archive, folder)


def _step(*command: str | Path, check: bool = True) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if check and done.returncode:
        raise ToolError(f"`{' '.join(map(str, command))}` failed: {done.stderr[-2000:].strip()}")
