"""A steady stream of jobs through a fault, and the verdict on them afterwards."""

import asyncio
import itertools
import random
import signal
import threading
from collections import Counter

from armada_py import UnavailableError
from armada_py.log.recording import open_recording
from tests.faults.evidence import OUTPUT, LogReading
from tests.replay.tapes import replay
from tests.waiting import until

_MOST_JOBS = 1000
_PAUSE_S = 0.1
_MOST_UNFINISHED = 40
_JOB_SETS = 4


class Load:
    """Every fifth job is at-most-once."""

    def __init__(self, cluster, witness, folder):
        self._cluster, self._client, self._witness = cluster, cluster.client, witness
        self._job_sets = [f"{folder.name}-{number}" for number in range(_JOB_SETS)]
        self._export = folder / "log.export"
        self._acknowledged = []
        self._stopped = threading.Event()
        self._failures = []
        self._thread = threading.Thread(target=self._submit_steadily)

    def begin(self, *kinds):
        """Returns a running job of each kind, all on `executor`. They last, so that a second run would meet them."""
        held = self._submit([self._job(kind, gated=True) for kind in kinds or ("plain", "once")], self._job_sets[0])
        self.pids = [self._witness.pid_of(job) for job in held]
        (self.executor,) = {job.runs()[0].executor for job in held}
        self._thread.start()
        self.goes_on()
        return held

    def goes_on(self):
        """Waits until jobs that are yet to be submitted have run."""
        first = len(self._acknowledged) + 1

        def have_run():
            assert not self._failures
            return len(self._witness.notes("ends").keys() & self._acknowledged[first:]) >= 5

        until(have_run, 90)

    def weather_a_storm(self, seed, blows):
        """Each blow ends a few of the daemons and starts them again. Half do not wait for work to go on."""
        chance = random.Random(seed)
        for _ in range(blows):
            victims = chance.sample(sorted(self._cluster.daemons), chance.randint(1, 3))
            for name in victims:
                self._cluster.stop(name, signal.SIGKILL)
            self._cluster.restart(*victims)
            if chance.random() < 0.5:
                self.goes_on()

    def stop(self):
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join()

    def judge(self, may_overlap=()):
        """No acknowledged job is lost, none had two live runs, and the views say what a replay says."""
        self._cluster.until_healthy()
        self.goes_on()
        self.stop()
        self._witness.open_gate()
        assert not self._failures
        self._client.wait(self._client.jobs(), timeout=90)
        every_job = self._client.jobs()
        jobs = [job for job in every_job if job.job_set in self._job_sets]
        assert set(self._acknowledged) <= {job.job_id for job in jobs}

        log = self.read_log()
        assert self._witness.notes("overlaps").keys() == {job.job_id for job in may_overlap}
        assert log.doubled & set(self._acknowledged) == {job.job_id for job in may_overlap}
        self._check_against_evidence(jobs, log)

        assert every_job == self._replayed()
        self._check_other_views(jobs, log)
        self._cluster.check_transcript()
        return log

    def read_log(self):
        self._cluster.armada("log", "export", self._export)
        return LogReading(self._export)

    def _replayed(self):
        with open_recording(self._export) as recording:
            return asyncio.run(replay(recording.whole())).jobs

    def _check_against_evidence(self, jobs, log):
        starts, ends = self._witness.notes("starts"), self._witness.notes("ends")
        for job in jobs:
            started = [run_id for run_id, _ in starts[job.job_id]]
            assert len(set(started)) == len(started), job
            assert set(started) <= set(log.runs[job.job_id]), job
            if job.name == "once":
                assert len(started) <= 1, job
                assert job.succeeded or job.cause in ("lost", "lease_expired"), job
            else:
                assert job.succeeded, job
            assert ends[job.job_id] or not job.succeeded, job

    def _check_other_views(self, jobs, log):
        for job_set in self._job_sets:
            members = [job for job in jobs if job.job_set == job_set]
            counts = self._client.wait_for_job_set("default", job_set, 30).counts
            assert +Counter(counts) == Counter(job.state for job in members)
            events = Counter((event.job_id, event.event) for event in self._client.events("default", job_set))
            for job in members:
                assert (events[job.job_id, "submitted"], events[job.job_id, job.state]) == (1, 1), job
        for job in jobs:
            handle = self._client.handle(job)
            assert [run.run_id for run in handle.runs()] == log.runs[job.job_id], job
            if job.succeeded and job.name != "safe":  # After an outage of the database, output may trail its run.
                until(lambda handle=handle: handle.output() == OUTPUT)

    def _job(self, kind, gated=False):
        return self._witness.job(gated=gated, name=kind, at_most_once=kind == "once", concurrency_safe=kind == "safe")

    def _submit(self, specs, job_set):
        jobs = self._client.submit_many(specs, job_set=job_set)
        self._acknowledged += [job.job_id for job in jobs]
        return jobs

    def _submit_steadily(self):
        for number, job_set in zip(range(_MOST_JOBS), itertools.cycle(self._job_sets)):
            # Or a machine that is slower than the load would never be done with it.
            while not self._stopped.wait(_PAUSE_S) and self._is_far_ahead():
                pass
            if self._stopped.is_set():
                return
            try:
                self._submit([self._job("plain" if number % 5 else "once")], job_set)
            except UnavailableError:
                continue
            except Exception as error:
                self._failures.append(error)

    def _is_far_ahead(self):
        return len(self._acknowledged) - len(self._witness.notes("starts")) > _MOST_UNFINISHED
