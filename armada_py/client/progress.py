"""Telling how far a long submit has got."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from armada_py.spec.values import wrong_type

Report = Callable[[int, int], object]
"""It is given how many jobs are durable, and how many there are in all."""
Progress = bool | Report | None

_QUIET_S = 1
_WIDTH = 30


@contextlib.contextmanager
def reporting(progress: Progress) -> Iterator[Report]:
    """By default, a submit that takes a while draws a bar if someone is looking."""
    if callable(progress):
        yield progress
        return
    if not isinstance(progress, bool | None):
        raise wrong_type(progress, ("progress",), "True, False or a function")
    is_wanted = _is_watched() if progress is None else progress
    from_s, is_drawn = time.monotonic() + (0 if progress else _QUIET_S), False

    def draw(done: int, total: int) -> None:
        nonlocal is_drawn
        if is_wanted and time.monotonic() >= from_s:
            is_drawn, bar = True, "#" * (_WIDTH * done // total)
            print(f"\rsubmitted [{bar:<{_WIDTH}}] {done:,} of {total:,} jobs", end="", file=sys.stderr, flush=True)

    try:
        yield draw
    finally:
        if is_drawn:
            print(file=sys.stderr)


def _is_watched() -> bool:
    return bool(sys.stderr and sys.stderr.isatty()) or type(sys.stderr).__module__.startswith("ipykernel.")
