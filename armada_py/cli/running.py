"""What `armada run` does: find a cluster or be one, submit, relay the output, and cancel if interrupted."""

import asyncio
import contextlib
import sys
import tempfile
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from armada_py.api import calls
from armada_py.api.folder import DataFolder
from armada_py.cli import job_files
from armada_py.cli.connecting import connected, until_not_starting
from armada_py.cli.mistakes import flag_for
from armada_py.cli.printing import print_json, remark
from armada_py.cli.relay import Relay
from armada_py.cli.signals import catching_signals
from armada_py.client import submitting
from armada_py.client.remote import Target
from armada_py.errors import ArmadaError, InvalidInputError
from armada_py.events import ids
from armada_py.spec.fields import FieldError
from armada_py.spec.graph import GraphError, parents_of
from armada_py.spec.job import JobSpec
from armada_py.spec.submit import templates
from armada_py.state.model import DEFAULT_QUEUE


class Request(msgspec.Struct, frozen=True):
    command: list[str]
    file: str
    fields: dict[str, Any]
    """Of `JobSpec`, from flags."""
    queue: str | None
    job_set: str | None
    as_json: bool


def run(request: Request, url: str | None, data: str | None, config: str | None, offer: Mapping[str, Any]) -> int:
    """Returns the exit code."""
    work = _work_for(request)
    target = Target(url, None, data)
    is_local = not target.address or target.address.startswith(("127.", "localhost:", "[::1]"))
    requests = submitting.requests_for(work.submissions, str(Path.cwd()) if is_local else "")

    async def main() -> int:
        with catching_signals() as stop:
            try:
                async with _cluster(target, config, offer, work) as api:
                    await job_files.notice_what_is_not_used(api, work)
                    return await _submit_and_wait(api, requests, work.count, request.as_json, stop)
            except ArmadaError as error:
                if not stop.done():
                    raise
                remark(f"warning: {error}")  # Ctrl-C also reaches a keeper that has not yet left our process group.
                return 128 + stop.result()

    return asyncio.run(main())


def _work_for(request: Request) -> job_files.Work:
    own_job_set = f"run-{next(ids.new_job_ids())[4:14]}"
    if request.file:
        return job_files.read_work(request.file, request.queue, request.job_set, own_job_set, request.fields)
    try:
        job = JobSpec(request.command, **request.fields)
        templates(job)
        parents_of([[job]])
    except FieldError as error:
        field = str(error.where[2 if isinstance(error, GraphError) else 0]) if error.where else "command"
        raise InvalidInputError(f"{'the command' if field == 'command' else flag_for(field)}: {error.cause}") from None
    queue = DEFAULT_QUEUE if request.queue is None else request.queue
    job_set = own_job_set if request.job_set is None else request.job_set
    return job_files.Work([submitting.Submission(queue, job_set, [job])])


@contextlib.asynccontextmanager
async def _cluster(
    target: Target, config: str | None, offer: Mapping[str, Any], work: job_files.Work
) -> AsyncIterator[calls.Api]:
    own_flags = [f"--{name}" for name, value in {**offer, "config": config}.items() if value is not None]
    may_have_server = target.is_named or not own_flags
    if may_have_server and not target.address:
        await until_not_starting(target)
    if target.address or (may_have_server and target.folder.address()):
        if own_flags:
            remark(f"warning: a server is running, and its own settings count, not {' or '.join(own_flags)}")
        async with connected(target) as api:
            await job_files.check_queues(api, work)
            for queue in dict.fromkeys(submission.queue for submission in work.submissions):
                await submitting.check_may_follow(api, queue)
            yield api
        return
    from armada_py.cli.settings import settings_from
    from armada_py.server.roles import run_roles

    settings = settings_from(config, {"port": 0, **offer})
    if settings.executor.takes_no_work:
        raise InvalidInputError("with no CPUs to offer, no job would ever run")
    folder = target.folder if target.is_named else DataFolder(tempfile.mkdtemp(prefix="armada-"))
    if settings.log or settings.db or folder.backends().log:
        raise InvalidInputError("the log is a cluster's, which `run` must not take over. Name a server with --url")
    async with run_roles(folder, settings) as running:
        advice = "" if target.is_named else f"A fresh data folder has only {DEFAULT_QUEUE}: add --queue {DEFAULT_QUEUE}"
        await job_files.check_queues(running.api, work, advice)
        remark(f"the log is in {folder}")
        yield running.api


async def _submit_and_wait(
    api: calls.Api, requests: Iterable[submitting.Request], count: int, as_json: bool, stop: asyncio.Future[int]
) -> int:
    job_ids: list[str] = []
    async with contextlib.aclosing(submitting.submit(api, requests)) as batches:
        while not stop.done() and (batch := await anext(batches, None)):
            job_ids += batch
    relay = Relay(api, job_ids, stdout=sys.stderr if as_json else sys.stdout, is_lone=count == 1)
    following = asyncio.create_task(relay.follow())
    either: list[asyncio.Future[Any]] = [following, stop]
    try:
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not following.done() and (unfinished := relay.unfinished):
            relay.screen.remark("cancelling; press Ctrl-C again to leave without waiting")
            await api.call(calls.Cancel(unfinished, "`armada run` was interrupted"))
        await following
    except OSError:  # A closed pipe or terminal, or a full disk under a redirection.
        await _cancel_unseen(api, relay.unfinished)
        raise
    finally:
        following.cancel()
    relay.summarise()
    if as_json:
        print_json({"jobs": relay.results})
    return 128 + stop.result() if stop.done() else relay.exit_code


async def _cancel_unseen(api: calls.Api, job_ids: list[str]) -> None:
    """As in a shell's pipeline, jobs end when their reader does."""
    if job_ids:
        await api.call(calls.Cancel(job_ids, "`armada run` could not write their output"))
        async for _ in api.stream(calls.FollowJobs(job_ids)):
            pass
