"""Which jobs still wait for others, and which wait in vain.

A job is accepted only if its parents exist, and ends as soon as one of them ends the wrong way; no tombstone expires
while such an end is pending. So a forgotten parent ended the right way, unless the API has stamped in otherwise.
"""

from collections.abc import Iterable

from armada_py.events import pb
from armada_py.spec.terms import After
from armada_py.state.model import Job, State, Tombstone
from armada_py.state.states import JobState

_Key = tuple[After, tuple[tuple[str, str], ...]]


def is_met(on: int, outcome: str) -> bool:
    return on == pb.Dependency.ANY or (outcome == JobState.SUCCEEDED) == (on != pb.Dependency.FAILURE)


def unmet(parent: str, outcome: str) -> str:
    """What to tell a job whose parent has ended the wrong way."""
    if outcome == JobState.SUCCEEDED:
        return f"it was to run if job {parent} failed, and that job succeeded"
    how = "failed" if outcome == JobState.FAILED else f"was {outcome[:20]}"
    return f"it was to run if job {parent} succeeded, and that job {how}"


def lookup(state: State, job_id: str) -> Job | Tombstone | None:
    """If two job sets were given the id, this is the job that the scheduler accepted or may yet accept."""
    found = [each for part in state.partitions if (each := part.jobs.get(job_id) or part.tombstones.get(job_id))]
    return min(found, key=_standing, default=None)


def _standing(found: Job | Tombstone) -> int:
    if isinstance(found, Job):
        return 0 if found.validated else 2
    return 3 if found.outcome is JobState.REJECTED else 1


class Wait:
    """The jobs that have the same parents, as the members of an array do."""

    def __init__(self, key: _Key) -> None:
        after, originals = key[0], dict(key[1])
        self.conditions: dict[str, list[int]] = {}
        for parent in after.parents:
            self.conditions.setdefault(originals.get(parent.job_id, parent.job_id), []).append(parent.on)
        self._stamped = {parent.job_id: parent.outcome for parent in after.parents if parent.outcome}
        self.live: set[str] = set()
        self.broken: dict[str, str] = {}
        self.children: set[Job] = set()

    def judge(self, parent: str, found: Job | Tombstone | None) -> None:
        self.live.discard(parent)
        self.broken.pop(parent, None)
        if isinstance(found, Job):
            self.live.add(parent)
            return
        outcome = found.outcome if found else self._stamped.get(parent)
        if outcome and not all(is_met(on, outcome) for on in self.conditions[parent]):
            self.broken[parent] = outcome

    @property
    def status(self) -> tuple[bool, bool]:
        return bool(self.live), bool(self.broken)


class Graph:
    def __init__(self, state: State) -> None:
        self._state = state
        self._waits: dict[_Key, Wait] = {}
        self._joined: dict[Job, _Key] = {}
        self.watching: dict[str, set[Wait]] = {}
        """By parent."""

    def wait_of(self, job: Job) -> Wait | None:
        return self._waits[self._joined[job]] if job in self._joined else None

    def refile(self, job: Job, after: After) -> Wait | None:
        if not job.validated or job.runs or job.state.ended:
            self._leave(job)
            return None
        key = self._joined.setdefault(job, (after, job.originals))
        if key not in self._waits:
            wait = self._waits[key] = Wait(key)
            for parent in wait.conditions:
                self.watching.setdefault(parent, set()).add(wait)
                wait.judge(parent, lookup(self._state, parent))
        self._waits[key].children.add(job)
        return self._waits[key]

    def rejudge(self, job_ids: Iterable[str]) -> list[Job]:
        """Takes jobs that may have changed, and returns the dependants for which that makes a difference."""
        before: dict[Wait, tuple[bool, bool]] = {}
        for parent in job_ids:
            if parent in self.watching:
                found = lookup(self._state, parent)
                for wait in self.watching[parent]:
                    before.setdefault(wait, wait.status)
                    wait.judge(parent, found)
        return [child for wait, status in before.items() if wait.status != status for child in wait.children]

    def _leave(self, job: Job) -> None:
        if (key := self._joined.pop(job, None)) is None:
            return
        wait = self._waits[key]
        wait.children.remove(job)
        if not wait.children:
            del self._waits[key]
            for parent in wait.conditions:
                self.watching[parent].remove(wait)
                if not self.watching[parent]:
                    del self.watching[parent]
