"""Why a job waits or has ended, and what would become of a submit."""

import asyncio
import contextlib
import time

from armada_py.api import calls
from armada_py.policy.explaining import Explainer, explain_end
from armada_py.policy.graph import lookup
from armada_py.policy.preview import preview
from armada_py.server import reading, submitting
from armada_py.server.core import Core
from armada_py.state import snapshot
from armada_py.state.model import Job
from armada_py.views.answers import Explanation, Preview

_PATIENCE_S = 2


async def why(core: Core, request: calls.Why, user: str) -> Explanation:
    await core.fresh_state()
    if explanation := await _of_live_job(core, request.job_id):
        return explanation
    info = await reading.get_job(core, calls.GetJob(request.job_id), user)
    runs = await reading.get_runs(core, calls.GetRuns(request.job_id), user)
    return explain_end(info, runs)


async def _of_live_job(core: Core, job_id: str) -> Explanation | None:
    """That a scheduler is about to act is no answer, so it is given a moment to."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + _PATIENCE_S
    while isinstance(job := lookup(core.state, job_id), Job):
        explanation = Explainer(core.index, time.time_ns()).explain(job)
        if not core.is_live:
            explanation.lines.append(core.watchers.closed_because)
        if explanation.reason != "scheduler" or not core.is_live or loop.time() >= deadline:
            return explanation
        with core.watchers.watching([job_id]) as watcher, contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await watcher.changes()
    return None


async def dry_run(core: Core, request: calls.DryRun, user: str) -> list[Preview]:
    sequences = submitting.received(request.sequences, user)
    await submitting.check(core, sequences)
    # Each needs a whole state of its own, so they take turns.
    async with core.dry_run_lock:
        stored, now_ns = snapshot.encode(core.state, ""), time.time_ns()
        previews = await asyncio.to_thread(lambda: preview(snapshot.decode(stored)[0], sequences, now_ns))
    job_ids = (event.submitJob.job_id for sequence in sequences for event in sequence.events)
    return [previews[job_id] for job_id in job_ids if job_id in previews]
