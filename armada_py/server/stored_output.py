"""A run's output, from wherever its executor keeps it."""

import asyncio

from armada_py.api.executor_calls import LOCAL_EXECUTOR
from armada_py.executor.output import STDERR, STDOUT, read_output
from armada_py.server.core import Core
from armada_py.views.outputs import Frames


async def stored_frames(core: Core, executor: str, run_id: str, offset: int) -> tuple[Frames, int]:
    """Some frames from `offset` on, and the offset to go on from. There are none only at the end."""
    if executor == LOCAL_EXECUTOR:
        return await asyncio.to_thread(read_output, core.backends.local_executor_folder, run_id, offset)
    return await core.outputs.read(run_id, offset)


async def stored_output(core: Core, executor: str, run_id: str, offset: int) -> tuple[Frames, int]:
    """The same, with only what the job wrote."""
    while True:
        frames, offset = await stored_frames(core, executor, run_id, offset)
        written = [frame for frame in frames if frame[0] in (STDOUT, STDERR)]
        if written or not frames:
            return written, offset
