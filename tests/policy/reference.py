"""The rules of placement, written to be read: for each lease, everything is worked out afresh from the state.

It has fair share, classes, pools, limits, constraints, best fit, gangs, dependencies and arrays. It neither preempts
nor reserves. It shares no code with the policy but the parsing of jobs and settings.
"""

from collections import Counter
from fractions import Fraction
from typing import NamedTuple

from armada_py.events import pb
from armada_py.policy.config import config_from
from armada_py.spec.limits import parse_limits
from armada_py.spec.quantities import CPU, GPU, MEMORY, PODS, parse_milli
from armada_py.state.states import Cause


class Placed(NamedTuple):
    job: object
    node: str
    pool: str


def needs(job):
    amounts = Counter(dict(job.shape.terms.requirements.resources) | {PODS: 1000})
    amounts[MEMORY] = job.memory_milli or amounts[MEMORY]
    return +amounts


class Reference:
    def __init__(self, cluster):
        self.cluster = cluster
        self.control = cluster.state.control
        self.config = config_from(self.control.config_json)
        self.nodes = {node.name: node for each in self.control.executors.values() for node in each.nodes}
        self.pool_of = {node.name: each.pool for each in self.control.executors.values() for node in each.nodes}
        self.floating = {name for pool in self.config.pools.values() for name in pool.floating}
        self.placed = [Placed(job, run.node, run.pool) for job, run in cluster.live_runs]
        self.uncounted = {job for job, run in cluster.live_runs if run.stop or run.borrowed}

    def leases(self):
        """The node of each job that the next round starts."""
        before = len(self.placed)
        for priority in sorted({each.priority for each in self.config.all_classes.values()}, reverse=True):
            for pool in self.config.all_pools:
                while options := self._options(priority, pool):
                    self.placed += min(options, key=lambda members: self._order(members[0]))
        return {each.job.id: each.node for each in self.placed[before:]}

    def waiting(self):
        """The gangs and lone jobs that need only room, each as a list of members by rank."""
        started = {each.job for each in self.placed}
        units = {}
        for job in sorted(self.cluster.jobs.values(), key=_place_in_line):
            if self._is_ready(job) and job not in started:
                units.setdefault(job.seat.gang if job.seat else job.id, []).append(job)
        whole = [each for each in units.values() if len(each) == (each[0].seat.size if each[0].seat else 1)]
        firsts = [members[0] for members in whole]
        return [
            sorted(members, key=lambda job: job.seat.rank if job.seat else 0)
            for members in whole
            if not any(queue.cordoned for queue in self.lineage(members[0])) and self._is_within_cap(members[0], firsts)
        ]

    def is_home(self, job, pool):
        named = [job.shape.terms.requirements.pool, *(queue.pool for queue in reversed(self.lineage(job)))]
        return next(filter(None, named), pool) == pool

    def priority(self, job):
        return self.config.class_of(job.shape.terms.requirements.priority_class).priority

    def lineage(self, job):
        queues = [self.control.queues[job.job_set.queue]]
        while queues[0].parent:
            queues.insert(0, self.control.queues[queues[0].parent])
        return queues

    def open_nodes(self, pool):
        return [name for name in self.nodes if self.pool_of[name] == pool and name not in self.control.cordons]

    def free(self, name, placed):
        room = Counter({PODS: 10**18} | self.nodes[name].capacity_milli)
        for each in placed:
            if each.node == name:
                room.subtract(needs(each.job))
        return room

    def fits(self, job, name, placed):
        node, room = self.nodes[name], self.free(name, placed)
        has_room = all(room[each] >= amount for each, amount in needs(job).items() if each not in self.floating)
        return has_room and not job.shape.terms.requirements.constraints.objection(name, node.labels, node.taints)

    def pack(self, members, pool, names):
        """Tries the nodes where they have not failed, and then all."""
        runs = [run for job in members for run in job.runs]
        failed_on = {run.node for run in runs if (run.stop or run.ending).cause not in (Cause.PREEMPTED, Cause.GANG)}
        untried = [name for name in names if name not in failed_on]
        return self._pack(members, pool, untried) or self._pack(members, pool, names)

    def is_allowed(self, members, pool, also=()):
        job, after = members[0], [*self.placed, *also, *(Placed(each, "", pool) for each in members)]
        class_name = job.shape.terms.requirements.priority_class
        of_class = [
            each
            for each in after
            if (each.job.job_set.queue, each.job.shape.terms.requirements.priority_class)
            == (job.job_set.queue, class_name)
        ]
        rules = [(self.config.class_of(class_name).limits, of_class), (dict.fromkeys(self.floating, "100%"), after)]
        rules += [
            (queue.limits, [each for each in after if queue in self.lineage(each.job)]) for queue in self.lineage(job)
        ]
        return all(
            self._is_within(limit, pool, counted)
            for limits, counted in rules
            for limit in parse_limits(limits, ())
            if any(limit.resource in needs(each) for each in members)
        )

    def _is_within(self, limit, pool, placed):
        if limit.fraction is None:
            return sum(needs(each.job)[limit.resource] for each in placed) <= limit.milli
        total = sum(
            node.capacity_milli.get(limit.resource, 0)
            for name, node in self.nodes.items()
            if self.pool_of[name] == pool
        )
        total += parse_milli(self.config.all_pools[pool].floating.get(limit.resource, "0"))
        used = sum(needs(each.job)[limit.resource] for each in placed if each.pool == pool)
        return used <= total * Fraction(str(limit.fraction))

    def _options(self, priority, pool):
        units = [each for each in self.waiting() if self.priority(each[0]) == priority and self.is_home(each[0], pool)]
        packed = (self.pack(each, pool, self.open_nodes(pool)) for each in units if self.is_allowed(each, pool))
        return list(filter(None, packed))

    def _pack(self, members, pool, names):
        def difficulty(job):
            return sum(self.fits(job, name, ()) for name in names), *(-needs(job)[each] for each in (GPU, CPU, MEMORY))

        order, gang = sorted(members, key=difficulty), members[0].shape.terms.gang
        label = gang.uniformity_label if gang else ""
        for start in self._by_fit(order[0], names, self.placed):
            value = self.nodes[start].labels.get(label)
            alike = [name for name in names if not label or (value and self.nodes[name].labels.get(label) == value)]
            chosen = {}
            for job in order:
                if fitting := self._by_fit(job, alike, [*self.placed, *chosen.values()]):
                    chosen[job] = Placed(job, fitting[0], pool)
            if len(chosen) == len(members):
                return [chosen[job] for job in members]
        return []

    def _by_fit(self, job, names, placed):
        def slack(name):
            room = self.free(name, placed)
            return room[GPU], room[CPU], self.nodes[name].capacity_milli[MEMORY], name

        return sorted((name for name in names if self.fits(job, name, placed)), key=slack)

    def _order(self, placed):
        """Down the tree of queues by weighted share, and then by place in line."""
        path, totals = self._path(placed.job), Counter()
        for name in self.open_nodes(placed.pool):
            totals.update({each: amount for each, amount in self.nodes[name].capacity_milli.items() if each != PODS})
        counted = [each.job for each in self.placed if each.pool == placed.pool and each.job not in self.uncounted]
        ranks = []
        for depth, (name, factor) in enumerate(path, 1):
            held = sum((needs(job) for job in counted if self._path(job)[:depth] == path[:depth]), Counter())
            ranks.append((max(held[each] / total for each, total in totals.items()) * factor, factor, name))
        return ranks, _place_in_line(placed.job)

    def _path(self, job):
        return [*((queue.name, queue.priority_factor) for queue in self.lineage(job)), ("", 1)]

    def _is_ready(self, job):
        if job.state != "queued" or not job.validated or job.cancel or job.doom or job.not_before_ns:
            return False
        for parent in job.shape.terms.after.parents if job.shape.terms.after else ():
            state = self.cluster.jobs[parent.job_id].state
            wanted = {pb.Dependency.SUCCESS: state == "succeeded", pb.Dependency.FAILURE: state != "succeeded"}
            if not state.ended or not wanted.get(parent.on, True):
                return False
        return True

    def _is_within_cap(self, job, ready):
        terms = job.shape.terms
        before = [*(each.job for each in self.placed), *ready[: ready.index(job)]]
        return (
            not terms.max_parallel
            or sum(each.shape.terms.array_id == terms.array_id for each in before) < terms.max_parallel
        )


def _place_in_line(job):
    return job.priority, job.submitted_ns, job.id
