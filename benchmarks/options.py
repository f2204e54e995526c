"""The command line, which is the same for one benchmark and for all."""

import argparse
import math
import os
import sys
from pathlib import Path

from benchmarks.peers.calling import PEERS

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/performance.md"


class Options(argparse.Namespace):
    scale: float = 1.0
    peers: tuple[str, ...] = tuple(PEERS)
    thorough: bool = False
    traces: Path | None = None
    profile: bool | None = None
    """By default, when writing."""
    write: bool = False
    page: Path = PAGE
    no_header: bool = False
    busy_percent: float | None = None

    def flags(self) -> list[str]:
        """For a benchmark that prints its rows under our header."""
        flags = ["--no-header", f"--scale={self.scale}", f"--peers={','.join(self.peers)}", f"--page={self.page}"]
        flags += [f"--traces={self.traces}"] * bool(self.traces)
        flags += ["--profile" if self.profile else "--no-profile"]
        return flags + [f"--{name}" for name in ("thorough", "write") if getattr(self, name)]


chosen = Options()
"""What this process was given."""


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--scale", type=_scale, help="multiplies every size (default: 1)")
    add("--peers", type=_peers, metavar="NAME,...", help=f"only these, of {', '.join(PEERS)}")
    add("--thorough", action="store_true", help="give the slow peers as many jobs as the others")
    add("--traces", type=_folder, metavar="DIR", help="the folder with Alibaba's trace (default: $BENCHMARK_TRACES)")
    add("--profile", action=argparse.BooleanOptionalAction, help="run each miss again, and show where its time goes")
    add("--write", action="store_true", help="put the results, charts and profiles into the page")
    add("--page", type=lambda text: Path(text).absolute(), metavar="FILE", help="(default: docs/performance.md)")
    add("--no-header", action="store_true", help="print only the rows")
    add("--busy-percent", type=float, help=argparse.SUPPRESS)  # As it was before a service was started.
    return parser


def read(parser: argparse.ArgumentParser) -> Options:
    traces = os.environ.get("BENCHMARK_TRACES")
    parser.parse_intermixed_args([f"--traces={traces}"] * bool(traces) + sys.argv[1:], chosen)
    if chosen.write and not chosen.page.is_file():
        parser.error(f"there is no page {chosen.page} to write into")
    chosen.profile = chosen.write if chosen.profile is None else chosen.profile
    return chosen


def _scale(text: str) -> float:
    try:
        if 0 < (scale := float(text)) < math.inf:
            return scale
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _peers(text: str) -> tuple[str, ...]:
    names = tuple(filter(None, text.split(",")))
    if unknown := [name for name in names if name not in PEERS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(PEERS)}")
    return names


def _folder(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
    return Path(text).absolute()
