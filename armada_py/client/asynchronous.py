"""The client for asyncio code. `Client` has the same methods, and blocks."""

import os
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from subprocess import CompletedProcess
from typing import Any, Self

from armada_py.api import calls, workload_calls
from armada_py.api.calls import DEFAULT_JOB_SET, Outcome
from armada_py.client import errands, home
from armada_py.client.arguments import (
    JobRef,
    OutputStream,
    States,
    job_id_of,
    job_ids_of,
    limits_of,
    list_of,
    quantities_of,
    reading_output,
    states_of,
    states_to_cancel,
)
from armada_py.client.asynchronous_workloads import AsyncWorkloads
from armada_py.client.listing import Listing
from armada_py.client.operations import Operations
from armada_py.client.progress import Progress, reporting
from armada_py.client.remote import RemoteApi, Target
from armada_py.client.submitting import Submission, one_job, requests_for
from armada_py.spec.job import JobSpec
from armada_py.state.model import DEFAULT_QUEUE
from armada_py.views.answers import Explanation, Preview
from armada_py.views.info import EventInfo, JobInfo, JobSetInfo, NodeInfo, QueueInfo, RunInfo


class AsyncClient(AsyncWorkloads):
    """Talks to the server at `url`, or to the one running on the folder `data`.

    With neither, it takes `ARMADA_URL` and `ARMADA_TOKEN`, or `ARMADA_DATA`, or the folder of a plain `armada up`.
    """

    def __init__(
        self, url: str | None = None, *, token: str | None = None, data: str | os.PathLike[str] | None = None
    ) -> None:
        remote = RemoteApi(Target(url, token, data))
        self._do = Operations(remote, remote.aclose)

    @classmethod
    def _over(cls, operations: Operations) -> Self:
        client = cls.__new__(cls)
        client._do = operations
        return client

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await home.run(self._do.close())

    async def submit(
        self,
        job: JobSpec | str | Sequence[str] | None = None,
        *,
        queue: str = DEFAULT_QUEUE,
        job_set: str = DEFAULT_JOB_SET,
        **options: Any,
    ) -> "AsyncJobHandle":
        """Submits a `JobSpec`, or a command with any of `JobSpec`'s fields. Returns once the job is durable."""
        requests = requests_for([Submission(queue, job_set, [one_job(job, options)])], self._do.default_workdir)
        return AsyncJobHandle((await home.run(self._do.submit(requests)))[0], self)

    async def submit_many(
        self,
        jobs: Iterable[JobSpec],
        *,
        queue: str = DEFAULT_QUEUE,
        job_set: str = DEFAULT_JOB_SET,
        progress: Progress = None,
    ) -> list["AsyncJobHandle"]:
        """A handle for each job in order, and for each member of an array. If one is wrong, none is submitted.

        `progress` turns the bar on or off, or is called after each batch with the number submitted and the total.
        """
        handles: list[AsyncJobHandle] = Listing((), self._do.glance)
        with reporting(progress) as report:
            requests = requests_for([Submission(queue, job_set, list_of(jobs, "jobs"))], self._do.default_workdir)
            async for job_ids in home.iterate_async(self._do.submit_in_steps(requests)):
                handles += [AsyncJobHandle(job_id, self) for job_id in job_ids]
                report(len(handles), requests.total)
        return handles

    async def dry_run(
        self, jobs: Iterable[JobSpec], *, queue: str = DEFAULT_QUEUE, job_set: str = DEFAULT_JOB_SET
    ) -> list[Preview]:
        """Where each of the first 20,000 jobs would start and what it would preempt, or why it would wait."""
        requests = requests_for([Submission(queue, job_set, list_of(jobs, "jobs"))], self._do.default_workdir)
        return await home.run(self._do.dry_run(requests))

    async def rerun(self, jobs: JobRef | Iterable[JobRef], *, into: str | None = None) -> dict[str, "AsyncJobHandle"]:
        """Submits ended jobs again, with their gangs and the jobs that waited for them. The keys are the old ids."""
        reruns = await home.run(self._do.call(calls.Rerun(job_ids_of(jobs), into=into)))
        return {old: AsyncJobHandle(new, self) for old, new in reruns.items()}

    async def rerun_job_set(
        self, queue: str, job_set: str, *, state: States = None, into: str | None = None
    ) -> dict[str, "AsyncJobHandle"]:
        """The same for the set's failed and preempted jobs, or those in `state`, that have not been rerun yet."""
        reruns = await home.run(self._do.call(calls.Rerun([], (queue, job_set), states_of(state), into)))
        return {old: AsyncJobHandle(new, self) for old, new in reruns.items()}

    def handle(self, job: JobRef) -> "AsyncJobHandle":
        """A handle for a job that was submitted elsewhere."""
        return AsyncJobHandle(job_id_of(job), self)

    async def jobs(
        self, *, queue: str | None = None, job_set: str | None = None, state: States = None, limit: int | None = None
    ) -> list[JobInfo]:
        """In the order of submission. With `limit`, the last that many."""
        return await home.run(self._do.jobs(calls.ListJobs(queue, job_set, states_of(state), limit)))

    async def wait(self, jobs: Iterable[JobRef], timeout: float | None = None) -> list[JobInfo]:
        """The jobs in the same order, once all have ended. Raises `TimeoutError`, and never for a job's failure."""
        return await home.run(self._do.wait(job_ids_of(jobs), timeout))

    async def as_completed(self, jobs: Iterable[JobRef], timeout: float | None = None) -> AsyncGenerator[JobInfo]:
        """Each job as it ends."""
        async for page in home.iterate_async(self._do.completions(job_ids_of(jobs), timeout)):
            for job in page:
                yield job

    async def wait_for_job_set(self, queue: str, job_set: str, timeout: float | None = None) -> JobSetInfo:
        """The set's counts, once it has no live job."""
        return await home.run(self._do.wait_for_job_set(queue, job_set, timeout))

    async def events(
        self, queue: str, job_set: str, *, follow: bool = False, after: str = ""
    ) -> AsyncGenerator[EventInfo]:
        """The set's events, from the start or `after` the one with that id. With `follow`, without end."""
        async for page in home.iterate_async(self._do.stream(calls.ReadEvents(queue, job_set, after, follow))):
            for event in page:
                yield event

    async def cancel(self, jobs: JobRef | Iterable[JobRef], reason: str = "", *, hurry: bool = False) -> Outcome:
        """Asks for the jobs to be cancelled. If an id is unknown, raises `NotFoundError` and changes nothing.

        With `hurry`, their data is not staged out.
        """
        return await home.run(self._do.call(calls.Cancel(job_ids_of(jobs), reason, hurry=hurry)))

    async def cancel_job_set(
        self, queue: str, job_set: str, *, state: States = None, reason: str = "", hurry: bool = False
    ) -> int:
        """Cancels the set's live jobs, or those in `state`, and returns how many there were."""
        return await home.run(self._do.call(calls.CancelJobSet(queue, job_set, states_to_cancel(state), reason, hurry)))

    async def reprioritize(self, jobs: JobRef | Iterable[JobRef], priority: float) -> Outcome:
        """Lower runs first."""
        return await home.run(self._do.call(calls.Reprioritize(job_ids_of(jobs), priority)))

    async def reprioritize_job_set(self, queue: str, job_set: str, priority: float) -> int:
        return await home.run(self._do.call(calls.ReprioritizeJobSet(queue, job_set, priority)))

    async def preempt(self, jobs: JobRef | Iterable[JobRef], reason: str = "") -> Outcome:
        """Ends running jobs that are preemptible or spot. The outcome says why any other was skipped."""
        return await home.run(self._do.call(calls.Preempt(job_ids_of(jobs), reason)))

    async def create_queue(
        self,
        name: str,
        *,
        priority_factor: float = 1,
        cordoned: bool = False,
        labels: Mapping[str, str] | None = None,
        parent: str = "",
        pool: str = "",
        limits: Mapping[str, float | str] | None = None,
    ) -> None:
        """Creates the queue, or gives these settings to the one that exists."""
        labels = {} if labels is None else labels
        request = calls.PutQueue(
            name, priority_factor, cordoned, labels, None, False, parent, pool, limits_of(limits) or {}
        )
        await home.run(self._do.call(request))

    async def update_queue(
        self,
        name: str,
        *,
        priority_factor: float | None = None,
        cordoned: bool | None = None,
        labels: Mapping[str, str] | None = None,
        parent: str | None = None,
        pool: str | None = None,
        limits: Mapping[str, float | str] | None = None,
    ) -> None:
        """Changes the settings that are given. An empty parent or pool is none."""
        request = calls.PutQueue(name, priority_factor, cordoned, labels, None, True, parent, pool, limits_of(limits))
        await home.run(self._do.call(request))

    async def delete_queue(self, name: str) -> None:
        """Its live jobs still run. Deleting a queue that does not exist is no error."""
        await home.run(self._do.call(calls.DeleteQueue(name)))

    async def queues(self) -> list[QueueInfo]:
        return await home.run(self._do.listing(calls.ListQueues()))

    async def nodes(self) -> list[NodeInfo]:
        return await home.run(self._do.listing(calls.ListNodes()))


@dataclass(frozen=True, slots=True)
class AsyncJobHandle:
    """One job. It holds only the id, and asks the server each time."""

    job_id: str
    _client: AsyncClient = field(repr=False, compare=False)

    async def info(self) -> JobInfo:
        return await home.run(self._client._do.call(calls.GetJob(self.job_id)))

    async def why(self) -> Explanation:
        """What it is waiting for, or why it ended."""
        return await home.run(self._client._do.call(calls.Why(self.job_id)))

    async def runs(self) -> list[RunInfo]:
        return await home.run(self._client._do.listing(calls.GetRuns(self.job_id)))

    async def wait(self, timeout: float | None = None) -> JobInfo:
        """The job, once it has ended. Raises `TimeoutError`, and never for the job's failure."""
        return (await self._client.wait([self], timeout))[0]

    async def output(
        self,
        *,
        stream: OutputStream = None,
        attempt: int | None = None,
        tail: int | None = None,
        since: datetime | float | str | None = None,
    ) -> str:
        """What its last run, or run number `attempt`, has written so far: both streams, or the one named.

        `tail` keeps the last lines of both streams. `since` is a time, or a length of time before now.
        """
        return await home.run(self._client._do.output(reading_output(self.job_id, attempt, tail, since), stream))

    def follow_output(self, *, stream: OutputStream = None) -> AsyncGenerator[bytes]:
        """Its output as it is written, until the job ends."""
        return home.iterate_async(self._client._do.output_chunks(calls.ReadOutput(self.job_id, follow=True), stream))

    async def cancel(self, reason: str = "", *, hurry: bool = False) -> Outcome:
        return await self._client.cancel(self, reason, hurry=hurry)

    async def reprioritize(self, priority: float) -> Outcome:
        return await self._client.reprioritize(self, priority)

    async def preempt(self, reason: str = "") -> Outcome:
        return await self._client.preempt(self, reason)

    async def restart(self) -> Outcome:
        """Asks for its processes to be started again, in the room and with the storage that it has."""
        return await home.run(self._client._do.call(workload_calls.Restart([self.job_id])))

    async def resize(self, resources: Mapping[str, float | str]) -> None:
        """Changes these amounts, such as `{"cpu": 2, "memory": "4Gi"}`, while it is queued."""
        await home.run(self._client._do.call(workload_calls.Resize(self.job_id, quantities_of(resources))))

    async def exec(self, command: errands.Command, *, stdin: bytes | str = b"") -> CompletedProcess[bytes]:
        """Runs a command in the running job's environment and working folder. Its failure is not raised."""
        return await home.run(errands.execute(self._client._do, self.job_id, command, stdin))

    async def upload(self, source: errands.PathText, destination: errands.PathText) -> None:
        """Copies a file or a folder into the running job, as `cp -r` would."""
        await home.run(errands.upload(self._client._do, self.job_id, source, destination))

    async def download(self, source: errands.PathText, destination: errands.PathText) -> None:
        """Copies a file or a folder out of the running job."""
        await home.run(errands.download(self._client._do, self.job_id, source, destination))

    def _repr_html_(self) -> str | None:
        return next((info._repr_html_() for info in self._client._do.glance([self])), None)
