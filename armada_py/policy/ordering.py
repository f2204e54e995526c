"""Jobs kept in order at the cost of one pointer each. A sorted list of their keys would cost a fifth of a job."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from armada_py.state.model import Job

CHUNK = 512


class SortedJobs:
    """Keys are made when they are needed, so a job's must not change while it is here.

    Jobs mostly join at the back and leave at the front, and then there is no search.
    """

    __slots__ = ("_chunks", "_key", "_size")

    def __init__(self, key: Callable[[Job], Any]) -> None:
        self._key = key
        self._chunks: list[list[Job]] = []
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Job]:
        return itertools.chain.from_iterable(self._chunks)

    @property
    def first(self) -> Job:
        return self._chunks[0][0]

    def add(self, jobs: Sequence[Job]) -> None:
        """They must be in order among themselves. Those that fall into one gap go in together."""
        chunks, key, done = self._chunks, self._key, 0
        self._size += len(jobs)
        while done < len(jobs):
            if not chunks or key(chunks[-1][-1]) < key(jobs[done]):
                if not chunks:
                    chunks.append([])
                chunks[-1] += jobs[done:]
                self._split(len(chunks) - 1)
                return
            index, at = self._place_of(jobs[done])
            end = bisect.bisect_left(jobs, key(chunks[index][at]), done + 1, key=key)
            chunks[index][at:at], done = jobs[done:end], end
            self._split(index)

    def remove(self, job: Job) -> None:
        chunks = self._chunks
        index, at = (0, 0) if chunks[0][0] is job else self._place_of(job)
        while chunks[index][at] is not job:  # An id that was forgotten and used again can make two keys equal.
            index, at = (index, at + 1) if at + 1 < len(chunks[index]) else (index + 1, 0)
        del chunks[index][at]
        if not chunks[index]:
            del chunks[index]
        self._size -= 1

    def count_before(self, job: Job) -> int:
        """The job need not be among them."""
        index, at = self._place_of(job)
        return sum(map(len, self._chunks[:index])) + at

    def _place_of(self, job: Job) -> tuple[int, int]:
        """The chunk, and the index in it, of the first job that is not before this one."""
        chunks, key, own = self._chunks, self._key, self._key(job)
        index = bisect.bisect_left(chunks, own, key=lambda chunk: key(chunk[-1]))
        return index, bisect.bisect_left(chunks[index], own, key=key) if index < len(chunks) else 0

    def _split(self, index: int) -> None:
        if len(chunk := self._chunks[index]) > 2 * CHUNK:
            self._chunks[index : index + 1] = [chunk[at : at + CHUNK] for at in range(0, len(chunk), CHUNK)]


class JobOrder:
    """A set of jobs, each with a number that orders it. Partitions and ids break ties."""

    def __init__(self) -> None:
        self.numbers: dict[Job, int] = {}
        self._jobs = SortedJobs(self._key_of)

    def __iter__(self) -> Iterator[Job]:
        return iter(self._jobs)

    def set(self, job: Job, number: int | None) -> None:
        """With None, takes the job out."""
        if self.numbers.get(job) != number:
            self.set_all((job,), number)

    def set_all(self, jobs: Sequence[Job], number: int | None) -> None:
        """The same for jobs of one partition, in the order of their ids."""
        numbers, remove = self.numbers, self._jobs.remove
        if numbers:
            for job in jobs:
                if job in numbers:
                    remove(job)
                    del numbers[job]
            if not numbers:
                numbers.clear()  # A dict keeps its peak size, which here can be that of a whole backlog.
        if number is not None:
            numbers.update(dict.fromkeys(jobs, number))
            self._jobs.add(jobs)

    def _key_of(self, job: Job) -> tuple[int, int, str]:
        return self.numbers[job], job.job_set.partition, job.id
