"""What a job or a gang asks for, with the settings applied. Equal asks are one object, and compare by identity."""

import weakref
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from armada_py.events.build import NS_PER_S
from armada_py.policy.config import SchedulerConfig
from armada_py.policy.shelves import Resources, added
from armada_py.spec.backends import settled
from armada_py.spec.quantities import CPU, GPU, MEMORY, PODS
from armada_py.spec.terms import Requirements
from armada_py.state.model import MAX_INT, Job

NEVER = MAX_INT


class Ask:
    __slots__ = (
        "__weakref__",
        "amounts",
        "class_name",
        "constraints",
        "cpus",
        "gpus",
        "has_steps",
        "label",
        "may_borrow",
        "needs",
        "parts",
        "pool",
        "preemptible",
        "priority",
        "timeout_s",
        "total",
    )

    def __init__(self, requirements: Requirements, resources: Resources, config: SchedulerConfig) -> None:
        priority_class = config.class_of(requirements.priority_class)
        floating = {name for pool in config.pools.values() for name in pool.floating}
        self.class_name = requirements.priority_class
        self.priority = priority_class.priority - requirements.is_spot  # Any regular job of its class outranks it.
        self.preemptible = priority_class.preemptible or requirements.preemptible
        self.pool = requirements.pool
        self.may_borrow = not (requirements.at_most_once or requirements.is_spot)
        self.has_steps = requirements.has_steps
        self.constraints = requirements.constraints
        self.timeout_s = requirements.timeout_s
        self.needs: Resources = tuple(each for each in resources if each[0] not in floating)
        """Of one node, besides a pod slot."""
        self.total: Resources = (*resources, (PODS, 1000))
        """With floating resources, pods and all members, as limits count it."""
        self.amounts = dict(self.total)
        self.cpus, self.gpus = self.amounts.get(CPU, 0), self.amounts.get(GPU, 0)
        self.parts: tuple[Ask, ...] = ()
        """For a gang, each member's own, by rank."""
        self.label = ""
        """For a gang, a label whose value all its nodes share."""

    @property
    def members(self) -> tuple["Ask", ...]:
        return self.parts or (self,)

    def end_ns(self, leased_ns: int) -> int:
        """When a run will have ended by its timeout."""
        return min(leased_ns + self.timeout_s * NS_PER_S, NEVER) if self.timeout_s else NEVER


class Asks:
    def __init__(self, config: SchedulerConfig, *, has_kubernetes: bool) -> None:
        self._config = config
        self.has_kubernetes = has_kubernetes
        self._known: weakref.WeakValueDictionary[object, Ask] = weakref.WeakValueDictionary()

    def of(self, job: Job, memory_milli: int) -> Ask:
        """`memory_milli` is what its memory has grown to, or 0."""
        requirements = job.shape.terms.requirements
        key = (requirements, memory_milli) if memory_milli else requirements
        if (ask := self._known.get(key)) is None:
            ask = self._known[key] = self._settled(requirements, memory_milli)
        return ask

    def for_requirements(self, requirements: Requirements) -> Ask:
        """Of a job that has not been submitted."""
        return self._settled(requirements, 0)

    def _settled(self, requirements: Requirements, memory_milli: int) -> Ask:
        backend = settled(requirements.constraints.backend, has_kubernetes=self.has_kubernetes)
        requirements = replace(requirements, constraints=requirements.constraints._replace(backend=backend))
        key = (requirements, memory_milli) if memory_milli else requirements
        if (ask := self._known.get(key)) is None:
            resources = requirements.resources
            if memory_milli:
                resources = tuple(sorted((dict(resources) | {MEMORY: memory_milli}).items()))
            ask = self._known[key] = Ask(requirements, resources, self._config)
        return ask

    def of_all(self, members: Sequence[Job], memories_milli: Mapping[Job, int] = {}) -> Ask:
        """Of a gang's members by rank, or of one job; with other amounts of memory, if any are given."""
        parts = tuple(self.of(member, memories_milli.get(member, member.memory_milli)) for member in members)
        if len(parts) == 1:
            return parts[0]
        terms = members[0].shape.terms
        key = (parts, terms.gang.uniformity_label if terms.gang else "")
        if (ask := self._known.get(key)) is None:
            ask = self._known[key] = Ask(terms.requirements, (), self._config)
            ask.parts, ask.label = key
            ask.amounts = added({}, (each for part in parts for each in part.total))
            ask.total = tuple(ask.amounts.items())
            ask.may_borrow = all(part.may_borrow for part in parts)
        return ask
