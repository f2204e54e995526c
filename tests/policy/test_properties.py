"""What must hold of any cluster, whatever is submitted to it."""

import itertools
import random
from collections import Counter

import pytest
from hypothesis import given, settings

from armada_py.events import build
from armada_py.events.build import NS_PER_S
from armada_py.policy.explaining import Explainer
from armada_py.policy.index import Index
from armada_py.policy.placement import PATIENCE_NS, Placement
from armada_py.policy.rounds import decide
from armada_py.state import gangs
from armada_py.state.fold import fold
from tests.histories import (
    Cluster,
    absurd,
    check,
    configured,
    in_random_batches,
    interleaved,
    registered,
    restored,
    seeds,
    submit,
    submits,
)
from tests.policy.reference import Placed, Reference
from tests.policy.worlds import World, eventful, settled_worlds

many = settings(max_examples=40)


def events_of(sequences, kind):
    return [getattr(event, kind) for sequence in sequences for event in sequence.events if event.HasField(kind)]


def rounds_of(seed, **features):
    """Yields a world and the plan for it, which is carried out afterwards."""
    world = World(seed, **features)
    for _ in range(100):
        if world.rng.random() < 0.45:
            world.step()
        plan = decide(world.index, world.facts())
        yield world, [sequence for _, sequence in plan.sequences]
        world.carry_out(plan)


@many
@given(seeds)
def test_the_reference_policy_leases_the_same_jobs_to_the_same_nodes(seed):
    world = World(seed, preempts=False, reserves=False, has_clocks=False)
    world.pass_time = lambda: None
    for _ in range(12):
        for _ in range(5):
            world.step()
        while True:
            nodes = world.index.nodes
            found = {
                member.id: nodes.rooms[node].node.name
                for lease in Placement(world.index, world.now_ns).leases
                for member, node in zip(gangs.members_of(lease.job), lease.chosen, strict=True)
            }
            assert found == Reference(world).leases()
            plan = world.round()
            if not plan.sequences and not plan.unsettled:
                break


@many
@given(seeds)
def test_no_lease_overcommits_a_node_or_breaks_a_limit(seed):
    for world, sequences in rounds_of(seed):
        reference = Reference(world) if (leases := events_of(sequences, "jobRunLeased")) else None
        for lease in leases:
            job = world.jobs[lease.job_id]
            assert lease.node_id in reference.open_nodes(lease.pool)
            assert reference.fits(job, lease.node_id, reference.placed)
            assert reference.is_allowed([job], lease.pool)
            assert reference.is_home(job, lease.pool) != lease.borrowed
            reference.placed.append(Placed(job, lease.node_id, lease.pool))


@many
@given(seeds)
def test_a_gang_is_leased_in_one_message_and_never_runs_in_part(seed):
    for world, sequences in rounds_of(seed):
        for sequence in sequences:
            seats = [world.jobs[each.job_id].seat for each in events_of([sequence], "jobRunLeased")]
            if any(seats):
                assert [(seat.gang, seat.rank) for seat in seats] == [(seats[0].gang, n) for n in range(seats[0].size)]
        for job, run in world.live_runs:
            if job.seat and not run.stop:
                members = [each for each in world.jobs.values() if each.seat and each.seat.gang == job.seat.gang]
                assert all(each.state not in ("queued", "failed", "cancelled", "preempted") for each in members)


@many
@given(seeds)
def test_no_room_idles_that_a_job_could_use_without_breaking_a_limit_or_a_reservation(seed):
    for world in settled_worlds(seed, has_clocks=False):
        reference = Reference(world)
        waiting = reference.waiting()
        promised = [
            Placed(job, node, reference.pool_of[node])
            for members in waiting
            if members[0].reservation
            for job, (_, node) in zip(members, members[0].reservation.places, strict=False)
        ]
        # What is left of a limit is kept for a job that has waited this long.
        if any(members[0].changed_ns + PATIENCE_NS <= world.now_ns for members in waiting):
            return
        for members, pool in itertools.product(waiting, world.pools):
            others = [each for each in promised if each.job not in members]
            nodes = [name for name in reference.open_nodes(pool) if name not in {each.node for each in others}]
            if reference.is_home(members[0], pool) and reference.is_allowed(members, pool, others):
                assert not reference.pack(members, pool, nodes)


@many
@given(seeds)
def test_a_settled_cluster_stays_settled(seed):
    *_, world = settled_worlds(seed, steps=25, has_clocks=False)
    preempted = Counter()
    while stopping := [job.id for job, run in world.live_runs if run.stop]:
        preempted.update(stopping)
        assert max(preempted.values()) <= 3
        world.obey(1)
        world.settle()
    for seconds in (1, 100, 10_000, 100_000):
        world.now_ns += seconds * NS_PER_S
        written = world.settle()
        if events_of(written, "jobRunLeased"):  # A reservation has moved, and left room.
            assert events_of(written, "jobReserved")
            return
        assert not events_of(written, "jobRunStopRequested")


@many
@given(seeds)
def test_preemption_takes_only_what_it_may_and_no_more_than_it_needs(seed):
    for world, sequences in rounds_of(seed):
        stops = [stop for stop in events_of(sequences, "jobRunStopRequested") if stop.for_job_id]
        reference = Reference(world) if stops else None
        for stop in stops:
            victim, claimant = world.jobs[stop.job_id], world.jobs[stop.for_job_id]
            gap = reference.priority(claimant) - reference.priority(victim)
            if not victim.runs[-1].borrowed:
                assert victim.shape.terms.requirements.priority_class in ("low", "soft")
                assert gap > 0 or (gap == 0 and victim.job_set.queue != claimant.job_set.queue)
        if not stops or events_of(sequences, "jobRunLeased") or len({stop.for_job_id for stop in stops}) > 1:
            continue
        promised = {job.id: job.reservation.places for job in world.index.reserved if job.reservation.preempting}
        for body in events_of(sequences, "jobReserved"):
            promised[body.job_id] = [("", place.node_id) for place in body.places] * body.preempting
        places = promised.pop(claimant.id)
        if any(promised.values()):
            continue
        stopping = {job for job, run in world.live_runs if run.stop}
        for spared in [None, *stops]:
            gone = {each for stop in stops if stop is not spared for each in gangs.members_of(world.jobs[stop.job_id])}
            placed = [each for each in reference.placed if each.job not in gone | stopping]
            fits = []
            for member, (_, node) in zip(gangs.members_of(claimant), places, strict=True):
                fits.append(reference.fits(member, node, placed))
                placed.append(Placed(member, node, ""))
            assert all(fits) == (spared is None)


@many
@given(seeds)
def test_no_job_waits_that_could_start_by_preempting_a_lower_class(seed):
    for world in settled_worlds(seed, reserves=False, has_clocks=False):
        reference = Reference(world)
        waiting = reference.waiting()
        if any(run.stop for _, run in world.live_runs) or any(
            each[0].changed_ns + PATIENCE_NS <= world.now_ns for each in waiting
        ):
            continue
        for (job, *others), pool in itertools.product(waiting, world.pools):
            if not others and reference.is_home(job, pool) and reference.is_allowed([job], pool):
                firm = [
                    each
                    for each in reference.placed
                    if not each.job.runs[-1].borrowed
                    and not (
                        _class_of(each.job) in ("low", "soft")
                        and reference.priority(each.job) < reference.priority(job)
                    )
                ]
                assert not any(reference.fits(job, node, firm) for node in reference.open_nodes(pool))


def _class_of(job):
    return job.shape.terms.requirements.priority_class


@many
@given(seeds)
def test_once_executors_behave_and_limits_are_lifted_every_job_ends(seed):
    *_, world = settled_worlds(seed, steps=25)
    for pool in world.pools:
        event = registered(f"big-{pool}", pool, cpu=99, memory=999 << 30, **{"nvidia.com/gpu": 99})
        event.executorRegistered.nodes[0].labels["rack"] = "a"
        world.control(event)
    world.control(*(build.Event(queueUpserted={"name": name}) for name in list(world.state.control.queues)))
    world.control(
        configured(
            **world.settings | {"pools": {pool: {"floating": {"licence": "9"}} for pool in ("default", "spare")}}
        )
    )
    for _ in range(200):
        world.settle()
        for job, run in world.live_runs:
            world.about(job, build.run_succeeded(job.id, run.id))
        world.now_ns += 30 * NS_PER_S
    assert [job.id for job in world.jobs.values() if not job.state.ended] == []


@many
@given(seeds)
def test_an_index_that_is_kept_up_decides_and_explains_as_one_built_from_a_snapshot(seed):
    rng, cluster = random.Random(seed), Cluster()
    for batch in in_random_batches(interleaved(eventful(seed), rng), rng):
        cluster.index.update([fold(cluster.state, message) for message in batch])
        cluster.now_ns += rng.randrange(20) * NS_PER_S
        afresh = Index(restored(cluster.state))
        assert decide(cluster.index, cluster.facts()) == decide(afresh, cluster.facts())
        assert explanations(cluster.index, cluster.now_ns) == explanations(afresh, cluster.now_ns)
        check(cluster.state)


def explanations(index, now_ns):
    explainer = Explainer(index, now_ns)
    return {job.id: explainer.explain(job) for each in index.state.partitions for job in each.jobs.values()}


@many
@given(seeds)
def test_every_waiting_job_of_a_settled_cluster_has_a_reason(seed):
    for world in settled_worlds(seed, steps=25):
        for explanation in explanations(world.index, world.now_ns).values():
            assert all(explanation.lines)
            assert explanation.state != "queued" or explanation.reason not in ("scheduler", "turn"), explanation


@many
@given(seeds)
def test_any_log_can_be_explained(seed):
    cluster = Cluster()
    cluster.control(registered("n1", cpu=3))
    for batch in in_random_batches(absurd(seed), random.Random(seed)):
        for message in batch:
            cluster.append(message.partition, message.payload)
        assert all(each.message for each in explanations(cluster.index, cluster.now_ns).values())
        cluster.round()


@pytest.mark.parametrize("timeouts", [True, False])
@pytest.mark.parametrize("queue", ["default", "other"])
@pytest.mark.parametrize("large", [{"cpu": 8}, {"cpu": 4, "gang": 4}], ids=["job", "gang"])
def test_a_large_job_starts_in_bounded_time_in_a_stream_of_small_ones(timeouts, queue, large):
    rng, cluster, numbers, ends = random.Random(1), Cluster(), itertools.count(100), {}
    cluster.control(
        *(registered(f"n{number}", cpu=8) for number in range(4)), build.Event(queueUpserted={"name": "other"})
    )
    idle = []
    for tick in range(200):
        cluster.now_ns += 10 * NS_PER_S
        if tick == 30:
            job, *_ = cluster.publish(*submits(1, **large), queue=queue).changes
        while len(cluster.index.lines.entries) < 40:
            cluster.publish(submit(next(numbers), timeout=rng.choice([30, 100, 300]) if timeouts else None, priority=1))
            cluster.settle()
        for small, run in cluster.live_runs:
            if (
                ends.setdefault(run, tick + rng.randint(1, small.shape.terms.requirements.timeout_s // 10 or 30))
                <= tick
            ):
                cluster.about(small, build.run_succeeded(small.id, run.id))
        cluster.settle()
        if tick >= 30 and job.runs:
            break
        idle.append(32 - len(cluster.live_runs))
    assert tick - 30 <= (31 if timeouts else 90)
    assert max(idle) < large["cpu"] * large.get("gang", 1)
