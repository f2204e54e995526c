"""The part of a run's stored output that `logs --tail` and `--since` ask for."""

from collections import deque
from collections.abc import AsyncGenerator

from armada_py.executor.output import CLOCK, STDERR, STDOUT, time_in
from armada_py.server.core import Core
from armada_py.server.stored_output import stored_frames
from armada_py.views.outputs import Frames


async def excerpt(
    core: Core, executor: str, run_id: str, tail: int | None, since_ns: int
) -> AsyncGenerator[tuple[Frames, int]]:
    """Pieces of what is stored now, each with the offset that follows it. The last piece is empty."""
    kept, at_ns, offset, breaks = deque[tuple[Frames, int]](), 0, 0, 0
    while True:
        stored, offset = await stored_frames(core, executor, run_id, offset)
        if not stored:
            break
        frames = []
        for stream, data in stored:
            at_ns = time_in(data) if stream == CLOCK else at_ns
            frames += [(stream, data)] if stream in (STDOUT, STDERR) and at_ns >= since_ns else []
        if frames and tail is None:
            yield frames, offset
        elif frames and tail:
            kept.append((frames, offset))
            breaks += _breaks_in(frames)
            while breaks - _breaks_in(kept[0][0]) > tail:
                breaks -= _breaks_in(kept.popleft()[0])
    # A last line with no break after it counts too.
    surplus = breaks + (not kept[-1][0][-1][1].endswith(b"\n")) - tail if kept and tail else 0
    for frames, after in kept:
        for index, (stream, data) in enumerate(frames):
            *dropped, rest = data.split(b"\n", surplus) if surplus > 0 else (data,)
            surplus -= len(dropped)
            frames[index] = stream, b"" if surplus > 0 else rest
        yield [frame for frame in frames if frame[1]], after
    yield [], offset


def _breaks_in(frames: Frames) -> int:
    return sum(data.count(b"\n") for _, data in frames)
