"""Arrays with a cap on how many members run at once. Only as many as could start stand in line."""

from sortedcontainers import SortedList

from armada_py.policy.asks import Ask
from armada_py.policy.lines import Entry, Lines, entry_of
from armada_py.state.model import Job, JobSet


class Throttle:
    def __init__(self) -> None:
        self.running: set[Job] = set()
        self.lined: SortedList[Entry] = SortedList()
        self.held: SortedList[Entry] = SortedList()
        self.entries: dict[Job, Entry] = {}


class Throttles:
    def __init__(self, lines: Lines) -> None:
        self._lines = lines
        self._throttles: dict[tuple[JobSet, str, int], Throttle] = {}
        self._changed: set[tuple[JobSet, str, int]] = set()

    def of(self, job: Job) -> Throttle | None:
        return self._throttles.get(_key(job))

    def refile(self, job: Job, ask: Ask | None) -> None:
        """`ask` is given if only the cap could keep the job out of line. Call `balance` afterwards."""
        self._changed.add(_key(job))
        throttle = self.of(job) or self._throttles.setdefault(_key(job), Throttle())
        if entry := throttle.entries.pop(job, None):
            throttle.lined.discard(entry)
            throttle.held.discard(entry)
        self._lines.discard(job)
        if ask:
            throttle.entries[job] = entry = entry_of(job, ask)
            throttle.held.add(entry)
        if not ask and job.live_runs:
            throttle.running.add(job)
        else:
            throttle.running.discard(job)

    def balance(self) -> None:
        while self._changed:
            key = self._changed.pop()
            throttle = self._throttles[key]
            lined, held, room = throttle.lined, throttle.held, max(key[2] - len(throttle.running), 0)
            while lined and (len(lined) > room or (held and held[0] < lined[-1])):
                held.add(entry := lined.pop())
                self._lines.discard(entry[-2])
            while held and len(lined) < room:
                lined.add(entry := held.pop(0))
                self._lines.put((entry[-2],), entry[-1])
            if not throttle.entries and not throttle.running:
                del self._throttles[key]


def _key(job: Job) -> tuple[JobSet, str, int]:
    return job.job_set, job.shape.terms.array_id, job.shape.terms.max_parallel
