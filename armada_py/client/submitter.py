"""Submitting straight to the log, with no server in between."""

import os
import time
from collections.abc import Iterable, Sequence
from typing import Any, Self

from armada_py.api.calls import DEFAULT_JOB_SET
from armada_py.api.folder import DataFolder, owner_name
from armada_py.api.overrides import with_environment
from armada_py.client import home
from armada_py.client.arguments import check_folder, check_optional_text, list_of
from armada_py.client.submitting import Submission, one_job, requests_for
from armada_py.errors import ArmadaError, InvalidInputError, UnavailableError
from armada_py.events import EventSequence, build
from armada_py.events.batching import records_of
from armada_py.events.message import Record
from armada_py.log.opening import open_log
from armada_py.log.pulsar_settings import PulsarSettings
from armada_py.spec.job import JobSpec
from armada_py.state.model import DEFAULT_QUEUE

_TRIES = 3


class Submitter:
    """Appends to the log in the folder `data`, or to `log`, such as `pulsar://HOST:PORT/TOPIC`. It needs no server.

    With neither, it takes `ARMADA_LOG`, or else the folder that a `Client` would. Pulsar's credentials come from
    `ARMADA_PULSAR_TOKEN` or `ARMADA_PULSAR_TOKEN_FILE`, and `ARMADA_PULSAR_TLS_CA`.

    It learns nothing back. The scheduler rules on each job later: one for an unknown queue is rejected, and one whose
    client id is taken ends as a duplicate, with the original in its `duplicate_of`.
    """

    def __init__(self, data: str | os.PathLike[str] | None = None, *, log: str | None = None) -> None:
        check_folder(data)
        check_optional_text(log, "log")
        if isinstance(data, str) and "://" in data:
            data, log = None, data
        if not (log := log or (None if data else os.environ.get("ARMADA_LOG"))):
            folder = DataFolder(data)
            folder.create()
            log = folder.backends().log or str(folder.log)
        self._log = home.wait(open_log(log, with_environment(PulsarSettings(), "ARMADA_PULSAR")))
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_closed = True
        home.wait(self._log.close())

    def submit(
        self,
        job: JobSpec | str | Sequence[str] | None = None,
        *,
        queue: str = DEFAULT_QUEUE,
        job_set: str = DEFAULT_JOB_SET,
        **options: Any,
    ) -> str:
        """As `Client.submit`, but returns the job's id."""
        return self.submit_many([one_job(job, options)], queue=queue, job_set=job_set)[0]

    def submit_many(
        self, jobs: Iterable[JobSpec], *, queue: str = DEFAULT_QUEUE, job_set: str = DEFAULT_JOB_SET
    ) -> list[str]:
        job_ids: list[str] = []
        user = owner_name()
        for request in requests_for([Submission(queue, job_set, list_of(jobs, "jobs"))]):
            for sequence in (sequences := request.sequences()):
                build.all_dated(sequence, time.time_ns()).user_id = user
            try:
                self.publish(sequences)
            except ArmadaError as error:
                if not job_ids:
                    raise
                raise type(error)(f"{error} (the first {len(job_ids):,} jobs are on the log)") from error
            job_ids += request.job_ids
        return job_ids

    def publish(self, sequences: Iterable[EventSequence]) -> None:
        """Appends sequences of your own making, each as one message if it fits. Returns once they are durable."""
        sequences = list_of(sequences, "sequences")
        if not all(isinstance(sequence, EventSequence) for sequence in sequences):
            raise InvalidInputError("sequences: each must be an EventSequence")
        home.wait(self._append(records_of(sequences, self._log.partitions)))

    async def _append(self, records: list[Record]) -> None:
        """The same bytes again are a repeat, which the fold passes over."""
        for tries_left in reversed(range(_TRIES)):
            if self._is_closed:
                raise ArmadaError("this Submitter is closed")
            try:
                await self._log.append(records)
            except UnavailableError:
                if not tries_left:
                    raise
            else:
                return
