"""Runs every benchmark, each in a process of its own, and prints one table."""

import importlib
import pkgutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from benchmarks import report
from benchmarks.report import needs

ROOT = Path(__file__).parent.parent


def benchmarks() -> Iterator[ModuleType]:
    """Those that need no service come first."""
    names = [each.name for each in pkgutil.iter_modules([str(ROOT / "benchmarks")]) if each.name != "__main__"]
    modules = [importlib.import_module(f"benchmarks.{name}") for name in names]
    yield from sorted((each for each in modules if hasattr(each, "measure")), key=lambda each: bool(needs(each)))


def command(benchmark: ModuleType, scale: float) -> list[str]:
    return [sys.executable, "-m", benchmark.__name__, "--scale", str(scale), "--no-header"]


def main() -> None:
    scale = report.begin(__doc__)
    codes = {each.__name__: subprocess.call(command(each, scale), cwd=ROOT) for each in benchmarks()}
    if broken := [name for name, code in codes.items() if code not in (0, report.MISSED)]:
        sys.exit(f"error: {', '.join(broken)} did not finish")
    sys.exit(max(codes.values()))


if __name__ == "__main__":
    main()
