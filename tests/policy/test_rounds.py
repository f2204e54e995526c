import random
import sys
from collections import Counter, defaultdict

import pytest
from armada_client.armada.submit_pb2 import Queue
from hypothesis import given, settings
from msgspec.structs import replace

from armada_py.events import Event, EventSequence, build, pb
from armada_py.policy import rounds
from armada_py.policy.index import Index
from armada_py.policy.rounds import decide, facts_of
from armada_py.state.fold import fold
from armada_py.state.model import MAX_INT
from tests.histories import (
    Cluster,
    absurd,
    check,
    configured,
    histories,
    in_random_batches,
    interleaved,
    job_id,
    lives,
    orderly_histories,
    registered,
    restored,
    seeds,
    state_after,
    submit,
    submits,
)

quick = settings(max_examples=25)
JOB = job_id(1)


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.control(registered("n1", cpu=2))
    return cluster


def kinds(sequences):
    return [event.WhichOneof("event") for sequence in sequences for event in sequence.events]


@quick
@given(seeds)
def test_no_node_is_ever_overcommitted(seed):
    for cluster in lives(seed):
        used = defaultdict(Counter)
        for job, run in cluster.live_runs:
            used[run.executor].update(dict(job.shape.terms.requirements.resources))
        for name, executor in cluster.state.control.executors.items():
            assert used[name] <= Counter(executor.nodes[0].capacity_milli)


@quick
@given(seeds)
def test_once_executors_behave_every_job_ends(seed):
    *_, cluster = lives(seed)
    cluster.control(registered("n1", cpu=2), registered("n2", cpu=3, licence=1), Event(queueUpserted={"name": "other"}))
    cluster.settle()
    while cluster.live_runs:
        job, run = cluster.live_runs[0]
        cluster.about(job, build.run_succeeded(job.id, run.id))
        cluster.settle()
    assert [job.id for job in cluster.jobs.values() if not job.state.ended] == []


@settings(max_examples=60)
@given(histories, seeds.map(random.Random))
def test_an_index_that_is_kept_up_decides_as_one_built_from_a_snapshot(history, rng):
    cluster = Cluster()
    for batch in in_random_batches(interleaved(history, rng), rng):
        cluster.index.update([fold(cluster.state, message) for message in batch])
        cluster.now_ns += rng.randrange(20) * build.NS_PER_S
        afresh = Index(restored(cluster.state))
        assert decide(cluster.index, cluster.facts()) == decide(afresh, cluster.facts())


@settings(max_examples=10)
@given(orderly_histories)
def test_every_recorded_round_comes_out_the_same_when_it_is_run_again(history):
    recorded = defaultdict(list)
    for message in history:
        if (sequence := EventSequence.FromString(message.payload)).HasField("round"):
            recorded[sequence.round.number].append((message.partition, sequence))
    assert recorded
    for sequences in recorded.values():
        record = sequences[0][1].round
        state = state_after(each for each in history if each.ordinal < record.positions[each.partition])
        assert decide(Index(state), facts_of(record)).sequences == sequences
        assert [each.round.part for _, each in sequences] == list(range(record.parts))


@settings(max_examples=150)
@given(seeds)
def test_on_any_log_rounds_reach_a_fixed_point(seed):
    rng, cluster = random.Random(seed), Cluster()
    cluster.control(registered("n1", cpu=3))
    for batch in in_random_batches(absurd(seed), rng):
        for message in batch:
            cluster.append(message.partition, message.payload)
        cluster.now_ns += rng.choice([1, 1, 40, 10**6]) * build.NS_PER_S
        cluster.settle({"n1": rng.choice([0, 0, 2])})
        assert (cluster.wake_ns or MAX_INT) > cluster.now_ns
    check(cluster.state)


def test_rounds_reach_a_fixed_point_while_their_clock_is_behind_the_horizon(cluster):
    ahead_ns = cluster.now_ns + 1000
    cluster.publish(submit(1), job_set="u")
    cluster.control(Event(tombstonesExpired={"horizon_ns": ahead_ns}))
    cluster.publish(build.dated(build.reprioritise(JOB, 5), ahead_ns), job_set="u")
    cluster.settle({"n1": pb.EXECUTOR_SILENT})
    assert cluster.jobs[JOB].reprioritised_by is None
    assert cluster.state.control.executors["n1"].status == pb.EXECUTOR_SILENT


HUGE = "x" * (9 << 19)
OUTSIZED = {
    "executor": lambda: build.executor_registered(HUGE, "pool", {"node": {"cpu": 1000}}),
    "pool": lambda: build.executor_registered("e", HUGE, {"node": {"cpu": 1000}}),
    "node": lambda: build.executor_registered("e", "pool", {HUGE: {"cpu": 1000}}),
    "reason": lambda: build.cancel_set(reason=HUGE),
    "client id": lambda: build.submit(job_id(2), pb.SubmitJob(deduplication_id=HUGE)),
    "annotation": lambda: build.submit(job_id(2), pb.SubmitJob(objectMeta={"annotations": {HUGE: ""}})),
    "config": lambda: Event(schedulerConfigured={"config_json": "[" * len(HUGE)}),
}


@pytest.mark.parametrize("what", OUTSIZED)
def test_text_that_nearly_fills_a_message_does_not_stop_rounds(cluster, what):
    cluster.publish(submit(1), OUTSIZED[what](), job_set="u")
    cluster.settle()
    assert cluster.jobs[JOB].state in ("leased", "cancelled")


def test_an_unknown_queue_rejects_a_job_only_once_the_log_has_been_read_past_it(cluster):
    cluster.publish(submit(1), queue="late")
    cluster.publish(submit(2), queue="never")
    plan = cluster.round()
    assert (plan.sequences, plan.unsettled) == ([], True)
    cluster.control(Event(queueUpserted={"name": "late"}))
    cluster.publish(submit(3), queue="never")
    assert cluster.round().unsettled
    assert [(job.validated, job.state) for job in cluster.jobs.values()] == [
        (True, "leased"),
        (False, "rejected"),
        (False, "queued"),
    ]


def test_a_job_is_leased_in_the_message_that_accepts_it_and_deciding_leaves_no_trace(cluster):
    cluster.publish(submit(1))
    [(_, sequence)] = decide(cluster.index, cluster.facts()).sequences
    assert kinds([sequence]) == ["jobValidated", "jobRunLeased"]
    assert not cluster.index.lines.entries


def test_a_round_of_the_first_policy_leases_only_what_the_log_has_accepted(cluster):
    cluster.publish(submit(1))
    plans = [cluster.carry_out(decide(cluster.index, replace(cluster.facts(), policy_version=1))) for _ in range(3)]
    assert [kinds(each for _, each in plan.sequences) for plan in plans] == [["jobValidated"], ["jobRunLeased"], []]
    assert plans[0].sequences[0][1].round.policy_version == 1


def test_no_newcomer_overtakes_one_that_came_with_it_and_needs_a_second_round(cluster):
    [node] = cluster.index.nodes.rooms
    cpus = node.node.capacity_milli["cpu"] // 1000
    cluster.publish(submit(1, cpu=cpus, priority=2), submit(2, cpu=cpus, priority=1, lifetime=60))
    cluster.settle()
    assert [job.state for job in cluster.jobs.values()] == ["queued", "leased"]


def test_what_bypassed_the_api_is_checked_all_the_same(cluster):
    cluster.publish(build.submit("JOB", submit(1).submitJob), build.submit(job_id(2), pb.SubmitJob()))
    cluster.append(2, build.sequence("default", "s", [submit(3)], cluster.now_ns).SerializeToString())
    cluster.publish(submit(4), job_set="")
    cluster.publish(submit(5), job_set="u")
    cluster.settle()
    cluster.publish(submit(5), job_set="t")
    jobs = list(cluster.jobs.values())
    cluster.settle()
    causes = ["not a lower-case ULID", "pod", "belongs in partition 1", "must not be empty", "another job set"]
    for job, cause in zip(jobs, causes, strict=True):
        assert job.state == "rejected"
        assert cause in job.ending.message


def test_of_two_submits_of_one_id_in_one_round_only_one_runs(cluster):
    jobs = [job for job_set in "st" for job in cluster.publish(submit(1), job_set=job_set).changes]
    cluster.settle()
    assert sorted(job.state for job in jobs) == ["leased", "rejected"]


def test_the_round_that_finds_an_executor_silent_already_gives_it_no_work(cluster):
    cluster.publish(submit(1), build.validated(JOB))
    assert kinds(cluster.settle({"n1": pb.EXECUTOR_SILENT})) == ["executorStatusChanged"]


def test_a_lost_executor_that_has_just_been_heard_from_keeps_its_runs(cluster):
    cluster.publish(submit(1))
    cluster.settle()
    cluster.control(build.executor_status("n1", pb.EXECUTOR_LOST))
    assert kinds(cluster.settle({"n1": pb.EXECUTOR_READY})) == ["executorStatusChanged"]


def test_a_job_whose_lifetime_is_over_is_not_leased_in_the_round_that_ends_it(cluster):
    cluster.publish(submit(1, lifetime=1), build.validated(JOB))
    cluster.now_ns += build.NS_PER_S
    assert kinds(cluster.settle()) == ["jobErrors"]


def test_a_round_is_bounded_and_the_next_carries_on(cluster, monkeypatch):
    monkeypatch.setattr(rounds, "MAX_JOBS_PER_PHASE", 2)
    cluster.publish(*(submit(number, cpu="100m") for number in range(1, 6)))
    written = [Counter(kinds([sequence])) for sequence in cluster.settle()]
    assert [(each["jobValidated"], each["jobRunLeased"]) for each in written] == [(2, 2), (2, 2), (1, 1)]


def calls_in(function):
    calls = []
    sys.setprofile(lambda *_: calls.append(1))
    try:
        function()
    finally:
        sys.setprofile(None)
    return len(calls)


def test_the_work_of_a_round_does_not_grow_with_the_backlog():
    def work_with(backlog):
        cluster, template = Cluster(), submit(0, lifetime=1000).submitJob
        cluster.control(registered("n1", cpu=2))
        cluster.publish(*(build.submit(job_id(number), template) for number in range(backlog)))
        cluster.settle()
        job, run = cluster.live_runs[0]
        cluster.about(job, build.run_succeeded(job.id, run.id))
        work = calls_in(cluster.settle)
        assert len(cluster.live_runs) == 2
        return work

    assert work_with(5000) < 1.1 * work_with(50)


def test_armadas_limit_for_a_pool_stands_in_place_of_that_for_all_and_of_the_classes(cluster):
    def leased_with(limits):
        definition = Queue(resource_limits_by_priority_class_name={"armada-default": limits})
        cluster.control(Event(queueUpserted={"name": "default", "details": definition.SerializeToString()}))
        cluster.settle()
        return len(cluster.live_runs)

    cluster.control(registered("n1", cpu=10), configured(priority_classes={"armada-default": {"limits": {"cpu": "1"}}}))
    cluster.publish(*submits(1, array=10))
    for_all = {"maximum_resource_fraction": {"cpu": 0.3}}
    by_pool = {"default": {"maximum_resource_fraction": {"cpu": 0.5}}}
    assert [
        leased_with({}),
        leased_with(for_all),
        leased_with(for_all | {"maximum_resource_fraction_by_pool": by_pool}),
    ] == [1, 3, 5]


def test_a_gang_is_judged_whole_even_where_the_round_is_full(cluster, monkeypatch):
    monkeypatch.setattr(rounds, "MAX_JOBS_PER_PHASE", 2)
    cluster.publish(*submits(1, gang=3))
    cluster.settle()
    assert [(job.state, job.validated) for job in cluster.jobs.values()] == [("rejected", False)] * 3


def test_a_chain_of_dependencies_may_be_deeper_than_the_stack(cluster):
    count = sys.getrecursionlimit() + 100
    cluster.publish(*(submit(number, after=job_id(number + 1)) for number in range(1, count)), submit(count))
    cluster.settle()
    assert [job.id for job, _ in cluster.live_runs] == [job_id(count)]


def test_no_tombstone_expires_in_the_round_that_accepts_a_job_which_it_ends(cluster):
    cluster.control(configured(retention_s=60))
    cluster.publish(submit(1), build.cancel(JOB))
    cluster.settle()
    cluster.now_ns += 100 * build.NS_PER_S
    cluster.publish(submit(2, after=JOB), job_set="t")
    cluster.settle()
    assert (cluster.jobs[job_id(2)].state, cluster.state.find(JOB)) == ("cancelled", None)
