"""Storing and handing out the inputs and results of function jobs.

A user reaches only blobs under their own name. An executor reaches those of a job's owner, and only through a live run.
"""

from armada_py.api import blob_calls
from armada_py.api.blob_calls import Piece
from armada_py.errors import NotFoundError
from armada_py.server.core import Core
from armada_py.state.model import Job
from armada_py.text import quoted


async def put_inputs(core: Core, request: blob_calls.PutInputs, user: str) -> None:
    await core.fresh_state()
    core.queue(request.queue)
    await core.blobs.put(user, [(name, piece.number, piece.last, piece.data) for name, piece in request.pieces])


async def get(core: Core, request: blob_calls.GetBlob, user: str) -> Piece | None:
    return await _piece(core, user, request.name, request.number)


async def delete(core: Core, request: blob_calls.DeleteBlobs, user: str) -> None:
    await core.blobs.delete(user, request.names)


async def get_input(core: Core, request: blob_calls.GetInput, _user: str) -> Piece | None:
    job, _ = await _function_run(core, request)
    if request.name not in blob_calls.inputs_of(job.shape.data):
        raise NotFoundError(f"job {job.id} has no such input")
    return await _piece(core, job.owner, request.name, request.number)


async def put_result(core: Core, request: blob_calls.PutResult, _user: str) -> None:
    (job, attempt), piece = await _function_run(core, request), request.piece
    await core.blobs.put(job.owner, [(blob_calls.result_name(job.id, attempt), piece.number, piece.last, piece.data)])


async def _piece(core: Core, owner: str, name: str, number: int) -> Piece | None:
    found = await core.blobs.get(owner, name, number)
    return Piece(number, *found) if found else None


async def _function_run(core: Core, request: blob_calls.GetInput | blob_calls.PutResult) -> tuple[Job, int]:
    """The job and the run's attempt. The executor may have had the lease from a server that is further on."""
    who = request.who
    for is_fresh in (False, True):
        job, executor = core.state.find(request.job_id), core.state.control.executors.get(who.name)
        if isinstance(job, Job) and executor and executor.instance == who.instance:
            run = job.run(request.run_id)
            if run and run.live and run.executor == who.name and blob_calls.inputs_of(job.shape.data):
                return job, job.runs.index(run) + 1
        if not is_fresh:
            await core.fresh_state()
    raise NotFoundError(f"executor {quoted(who.name)} has no live run {quoted(request.run_id)} of a function")
