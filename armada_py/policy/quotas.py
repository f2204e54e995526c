"""Quotas: the most that all the live jobs of a queue, and of the queues under it, may ask for together.

A limit makes jobs wait. A quota refuses them.
"""

from collections.abc import Iterable, Mapping

from armada_py.policy.queues import Queues
from armada_py.policy.shelves import added
from armada_py.spec.limits import quota_in
from armada_py.spec.quantities import format_milli
from armada_py.spec.terms import Requirements, charge_of
from armada_py.state.model import Job, State
from armada_py.text import printable, quoted


class Quotas:
    """Only the jobs that are under a quota are counted."""

    def __init__(self) -> None:
        self.most: dict[str, dict[str, int]] = {}
        self.asked: dict[str, dict[str, int]] = {}
        self.accepted: dict[str, dict[str, int]] = {}
        """The part of `asked` that the scheduler has ruled on."""
        self._above: dict[str, tuple[str, ...]] = {}
        self._counted: dict[Job, tuple[Requirements, bool]] = {}

    def register(self, state: State, queues: Queues) -> None:
        self.most = {name: quota_in(quota) for name, quota in state.control.quotas.items() if name in queues.known}
        paths = {name: queues.standing(name).path for name in queues.known} if self.most else {}
        above = {
            name: over for name, path in paths.items() if (over := tuple(each for each in path if each in self.most))
        }
        if above != self._above:
            self._above, self._counted, self.asked, self.accepted = above, {}, {}, {}
            for job_set in (each for partition in state.partitions for each in partition.job_sets.values()):
                self.refile(job_set.jobs.values() if job_set.queue in above else ())

    def refile(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            if job.job_set.queue in self._above:
                if old := self._counted.pop(job, None):
                    self._count(job, *old, -1)
                if not job.state.ended:
                    self._counted[job] = new = job.shape.terms.requirements, job.validated
                    self._count(job, *new, 1)

    def above(self, queue: str) -> tuple[str, ...]:
        """The queues whose quotas its jobs count against."""
        return self._above.get(queue, ())

    def take(self, queue: str, charge: Iterable[tuple[str, int]], used: dict[str, dict[str, int]]) -> str:
        """Adds the charge to `used`, unless it would pass a quota. Returns why not."""
        amounts = dict(charge)
        for name in self.above(queue):
            for resource, most in self.most[name].items():
                has, more = used.get(name, {}).get(resource, 0), amounts.get(resource, 0)
                if more > 0 and has + more > most:
                    return (
                        f"{self.described(name, resource, used)}, and no room for {format_milli(resource, more)} more"
                    )
        for name in self.above(queue):
            added(used.setdefault(name, {}), amounts.items())
        return ""

    def described(self, queue: str, resource: str, used: Mapping[str, Mapping[str, int]]) -> str:
        most, taken = (format_milli(resource, each.get(queue, {}).get(resource, 0)) for each in (self.most, used))
        return f"queue {quoted(queue)} has a quota of {most} {printable(resource)}, with {taken} taken"

    def _count(self, job: Job, requirements: Requirements, is_accepted: bool, sign: int) -> None:
        for name in self._above[job.job_set.queue]:
            for tally in (self.asked, self.accepted) if is_accepted else (self.asked,):
                added(tally.setdefault(name, {}), charge_of(requirements), sign)


def copy_of(tally: Mapping[str, Mapping[str, int]]) -> dict[str, dict[str, int]]:
    return {name: dict(amounts) for name, amounts in tally.items()}
