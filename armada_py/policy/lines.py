"""Queued jobs, grouped by what they need and then by queue, so that a round reads only the heads that could fit."""

from collections.abc import Iterator

from sortedcontainers import SortedList

from armada_py.policy.nodes import cpu_of
from armada_py.spec.shape import Requirements
from armada_py.state.model import Job

Entry = tuple[int, int, str, int, Job]
"""Priority, time of submission, id and partition, which order a queue's jobs totally; then the job."""


class Lines:
    def __init__(self) -> None:
        self._lines: dict[Requirements, dict[str, SortedList[Entry]]] = {}
        self._least_cpu_first: SortedList[tuple[int, Requirements]] = SortedList()
        self._entries: dict[Job, Entry] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, job: Job) -> None:
        """Adds the job, or moves it to where its priority now puts it."""
        entry = (job.priority, job.submitted_ns, job.id, job.job_set.partition, job)
        if job in self._entries:
            if self._entries[job] == entry:
                return
            self.discard(job)
        self._entries[job] = entry
        requirements = job.shape.terms.requirements
        by_queue = self._lines.get(requirements)
        if by_queue is None:
            by_queue = self._lines[requirements] = {}
            self._least_cpu_first.add((cpu_of(requirements.resources), requirements))
        if (line := by_queue.get(job.job_set.queue)) is None:
            line = by_queue[job.job_set.queue] = SortedList()
        line.add(entry)

    def discard(self, job: Job) -> None:
        if (entry := self._entries.pop(job, None)) is None:
            return
        requirements = job.shape.terms.requirements
        by_queue = self._lines[requirements]
        by_queue[job.job_set.queue].remove(entry)
        if not by_queue[job.job_set.queue]:
            del by_queue[job.job_set.queue]
        if not by_queue:
            del self._lines[requirements]
            self._least_cpu_first.remove((cpu_of(requirements.resources), requirements))

    def needing_at_most(self, cpu_milli: int) -> Iterator[tuple[Requirements, dict[str, SortedList[Entry]]]]:
        for needed, requirements in self._least_cpu_first:
            if needed > cpu_milli:
                return
            yield requirements, self._lines[requirements]
