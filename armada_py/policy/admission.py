"""The verdict on a new job: accepted, rejected with the reason, or a duplicate.

Anyone who can write to the log can submit, so nothing that the API checks is taken on trust here.
"""

from collections.abc import Sequence

from armada_py.errors import InvalidInputError
from armada_py.events import Event, build, ids
from armada_py.events.message import partition_of
from armada_py.policy.nodes import Nodes, Resources
from armada_py.spec.names import check_client_id, check_names
from armada_py.spec.quantities import format_milli
from armada_py.state.model import Job, JobSet, State
from armada_py.text import printable, quoted


class Admission:
    """The verdicts of one round."""

    def __init__(self, state: State, nodes: Nodes, settled: Sequence[int]) -> None:
        self._state = state
        self._nodes = nodes
        self._settled = settled
        self._accepted_ids: set[str] = set()
        self._claims: dict[tuple[str, str], str] = {}
        self._set_problems: dict[JobSet, str] = {}
        self._pools: dict[Resources, list[str]] = {}

    def verdict(self, job: Job) -> Event | None:
        """None if something is missing that may only not have been read yet."""
        claim = (job.job_set.queue, job.client_id)
        if problem := self._fault(job):
            return build.rejected(job.id, problem)
        if job.client_id and (original := self._claims.get(claim) or self._state.claimant(*claim)):
            return build.duplicate(job.id, original)
        resources = job.shape.terms.requirements.resources
        if missing := self._absence(job, resources):
            return build.rejected(job.id, missing) if job.ordinal < self._settled[job.job_set.partition] else None
        self._accepted_ids.add(job.id)
        if job.client_id:
            self._claims[claim] = job.id
        return build.validated(job.id, self._pools_for(resources))

    def _fault(self, job: Job) -> str:
        if job.job_set not in self._set_problems:
            self._set_problems[job.job_set] = self._fault_of_set(job.job_set)
        if problem := self._set_problems[job.job_set] or job.shape.terms.problem:
            return problem
        if not ids.is_job_id(job.id):
            return f"the job id {quoted(job.id)} is not a lower-case ULID"
        if job.id in self._accepted_ids or self._is_id_taken(job):
            return "its id belongs to a job in another job set"
        try:
            if job.client_id:
                check_client_id(job.client_id)
        except InvalidInputError as error:
            return str(error)
        return ""

    def _fault_of_set(self, job_set: JobSet) -> str:
        try:
            check_names(job_set.queue, job_set.name)
        except InvalidInputError as error:
            return str(error)
        home = partition_of(job_set.name, len(self._state.partitions))
        if home != job_set.partition:
            return f"it was published to partition {job_set.partition}, and its job set belongs in partition {home}"
        return ""

    def _is_id_taken(self, job: Job) -> bool:
        for partition in self._state.partitions:
            if job.id in partition.tombstones or ((other := partition.jobs.get(job.id)) and other.validated):
                return True
        return False

    def _absence(self, job: Job, resources: Resources) -> str:
        if job.job_set.queue not in self._state.control.queues:
            return f"queue {quoted(job.job_set.queue)} does not exist"
        # While no node has joined there is nothing to measure a job against, so it waits.
        if self._nodes.kinds and not self._pools_for(resources):
            return _too_large(resources, [dict(kind) for kind in self._nodes.kinds])
        return ""

    def _pools_for(self, resources: Resources) -> list[str]:
        if resources not in self._pools:
            fitting = [pools for kind, pools in self._nodes.kinds.items() if _holds(dict(kind), resources)]
            self._pools[resources] = sorted(set().union(*fitting))
        return self._pools[resources]


def _holds(capacity: dict[str, int], resources: Resources) -> bool:
    return all(capacity.get(resource, 0) >= amount for resource, amount in resources)


def _too_large(resources: Resources, capacities: list[dict[str, int]]) -> str:
    for resource, amount in resources:
        largest = max(capacity.get(resource, 0) for capacity in capacities)
        if amount > largest:
            offer = f"the largest node has {format_milli(resource, largest)}" if largest > 0 else "no node has any"
            return f"it needs {_amount(resource, amount)}, and {offer}"
    return f"it needs {', '.join(_amount(*each) for each in resources)}, and no one node has all of that"


def _amount(resource: str, milli: int) -> str:
    return f"{format_milli(resource, milli)} {printable(resource)}"
