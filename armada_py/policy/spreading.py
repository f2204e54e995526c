"""Keeping the replicas of a role apart, so that the loss of a node takes few of them."""

from collections import Counter
from collections.abc import Iterator

from armada_py.policy.index import Index
from armada_py.policy.services import revision_of, role_of
from armada_py.policy.shelves import mask_of
from armada_py.state.model import Job, JobSet


class Spread:
    """As of one round. Only replicas of the same revision count, so a rollout ends as evenly as a first start."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._counts: dict[tuple[JobSet, str, str], Counter[int]] = {}

    def crowded(self, replica: Job) -> Iterator[int]:
        """Sets of nodes to keep it off if there is room elsewhere: all that have one of its like, then ever fewer."""
        counts = self._of(replica)
        for least in sorted(set(counts.values())):
            yield mask_of(node for node, count in counts.items() if count >= least)

    def add(self, replica: Job, node: int) -> None:
        self._of(replica)[node] += 1

    def _of(self, replica: Job) -> Counter[int]:
        key = _likeness(replica)
        if key not in self._counts:
            others = self._index.services.replicas.get((replica.job_set.queue, replica.job_set.name), ())
            runs = (run for job in others if _likeness(job) == key for run in job.live_runs if not run.stop)
            rooms = (self._index.nodes.by_place.get((run.executor, run.node)) for run in runs)
            self._counts[key] = Counter(room.number for room in rooms if room and room.number >= 0)
        return self._counts[key]


def _likeness(replica: Job) -> tuple[JobSet, str, str]:
    return replica.job_set, role_of(replica), revision_of(replica)
