"""Runs every benchmark, each in a process of its own, and prints one table."""

import importlib
import os
import pkgutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from benchmarks import report

ROOT = Path(__file__).parent.parent


def benchmarks() -> Iterator[ModuleType]:
    """Those that need no service come first."""
    names = [each.name for each in pkgutil.iter_modules([str(ROOT / "benchmarks")]) if each.name != "__main__"]
    modules = [importlib.import_module(f"benchmarks.{name}") for name in names]
    yield from sorted((each for each in modules if hasattr(each, "measure")), key=lambda each: bool(needs(each)))


def needs(benchmark: ModuleType) -> tuple[str, ...]:
    return getattr(benchmark, "NEEDS", ())


def command(benchmark: ModuleType, scale: float) -> list[str]:
    """A service that the environment does not name is started for this benchmark alone, and so slows no other."""
    own = [sys.executable, "-m", benchmark.__name__, "--scale", str(scale), "--no-header"]
    missing = [name for name in needs(benchmark) if f"{name.upper()}_URL" not in os.environ]
    return [sys.executable, "-m", "tests.rigs", "--full-jit", *missing, "--", *own] if missing else own


def main() -> None:
    scale = report.begin(__doc__)
    codes = {each.__name__: subprocess.call(command(each, scale), cwd=ROOT) for each in benchmarks()}
    if broken := [name for name, code in codes.items() if code not in (0, report.MISSED)]:
        sys.exit(f"error: {', '.join(broken)} did not finish")
    sys.exit(max(codes.values()))


if __name__ == "__main__":
    main()
