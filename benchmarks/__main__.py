"""Runs the benchmarks, each in a process of its own, and prints one table."""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks import options, report

_FIRST = ("throughput", "latency", "submit", "memory", "fold", "scheduling", "restart", "scaling", "packing")


def names() -> list[str]:
    """None is imported, so one that is broken stops no other."""
    found = {path.stem for path in Path(__file__).parent.glob("*.py") if "\n    main(measure)" in path.read_text()}
    return [name for name in _FIRST if name in found] + sorted(found - set(_FIRST))


def command(name: str, *flags: str) -> list[str]:
    return [sys.executable, "-m", f"benchmarks.{name}", *flags]


def main() -> None:
    parser = options.parser_for(__doc__)
    parser.prog = "python -m benchmarks"
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"only these, of {', '.join(names())}")
    chosen = options.read(parser)
    if unknown := [name for name in chosen.names if name not in names()]:
        parser.error(f"{unknown[0]!r} is not one of {', '.join(names())}")
    if not chosen.no_header:
        report.print_header()
    codes, times = {}, []
    for name in chosen.names or names():
        began_s = time.monotonic()
        codes[name] = subprocess.call(command(name, *chosen.flags()), cwd=options.ROOT)
        times.append(f"{name} {time.monotonic() - began_s:.0f} s")
    print(f"took: {', '.join(times)}", file=sys.stderr)
    if broken := [name for name, code in codes.items() if code not in (0, report.MISSED)]:
        sys.exit(f"error: {', '.join(broken)} did not finish")
    sys.exit(max(codes.values()))


if __name__ == "__main__":
    main()
