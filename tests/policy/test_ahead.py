"""Leasing ahead of free room: when it is done, when it is not, and who holds the room meanwhile."""

import pytest

from armada_py.events import Event, build
from armada_py.policy import ahead
from armada_py.policy.index import Index
from armada_py.replay.verify import verify
from armada_py.state.failures import error_for
from armada_py.state.states import Cause
from tests.histories import Cluster, configured, registered, restored, submit, submits
from tests.replay.tapes import tape_of
from tests.replay.test_simulation import replay_of

MS = 1_000_000


def busy(jobs=400, *, takes_leases_ahead=True, control=(), **spec):
    """One slot, on which the first of many jobs has been leased."""
    cluster, node = Cluster(), registered("n1", cpu=1, **{"nvidia.com/gpu": 1})
    node.executorRegistered.takes_leases_ahead = takes_leases_ahead
    cluster.control(node, Event(queueUpserted={"name": "other"}), *control)
    cluster.publish(*submits(1, array=jobs, **spec))
    cluster.settle()
    return cluster


def run_next(cluster, count=1, length_ns=MS):
    """The executor gets through so many runs before the scheduler hears of any."""
    for job, run in cluster.live_runs[:count]:
        cluster.about(job, build.run_assigned(job.id, run.id), build.run_running(job.id, run.id))
        cluster.now_ns += length_ns
        cluster.about(job, build.run_succeeded(job.id, run.id))
    cluster.settle()


def hand_back(cluster, job, run):
    error = error_for(Cause.LOST)
    error.podLeaseReturned.run_attempted = False
    cluster.about(job, build.run_failed(job.id, run.id, error))


def waiting(cluster):
    return [job.array_index for job, run in cluster.live_runs if run.follows]


def cpus_used(cluster):
    used = [index.nodes.rooms[0].used.get("cpu", 0) for index in (cluster.index, Index(restored(cluster.state)))]
    assert used[0] == used[1]
    return used[0] // 1000


def test_a_lane_grows_while_its_runs_are_short_and_holds_the_room_of_one():
    cluster, depths = busy(), []
    for _ in range(6):
        run_next(cluster, max(len(cluster.live_runs) - 1, 1), length_ns=4 * MS)
        depths.append(len(waiting(cluster)))
        assert cpus_used(cluster) == 1
    assert depths == [2, 5, 9, 17, 24, 24]
    assert waiting(cluster) == list(range(waiting(cluster)[0], waiting(cluster)[-1] + 1))
    assert verify(tape_of(cluster.messages)).ok


def test_the_last_jobs_wait_for_free_room():
    cluster = busy(ahead.KEPT_BACK + 3)
    run_next(cluster)
    assert waiting(cluster) == [2]


@pytest.mark.parametrize(
    "options",
    [
        {"takes_leases_ahead": False},
        {"control": [configured(lease_ahead=False)]},
        {"control": [configured(rate_limit={"jobs_per_s": 1000, "burst": 1000})]},
        {"control": [Event(queueUpserted={"name": "default", "limits": {"cpu": "5"}})]},
        {"priority_class": "armada-preemptible"},
        {"at_most_once": True},
        {"annotations": {"armadaproject.io/failFast": "true"}},
        {"gpu": 1},
        {"retries": 1, "retry_on": ["timeout"]},
        {"control": [configured(max_lost_runs=0)]},
    ],
    ids=lambda options: str(options)[:60],
)
def test_these_are_never_leased_ahead(options):
    cluster = busy(**options)
    run_next(cluster)
    assert [run.follows for _, run in cluster.live_runs] == [""]


def test_longer_jobs_are_not_leased_ahead():
    cluster = busy()
    run_next(cluster, length_ns=ahead.HORIZON_NS + 1)
    assert waiting(cluster) == []


@pytest.mark.parametrize(
    ("home", "spec"),
    [({"queue": "other"}, {}), ({"queue": "other"}, {"cpu": "500m"}), ({"job_set": "t"}, {"priority": 0})],
)
def test_a_newcomer_with_a_better_claim_waits_only_for_the_leases_that_were_out(home, spec):
    cluster = busy(priority=1, control=[Event(queueUpserted={"name": "default", "priority_factor": 2})])
    run_next(cluster)
    [newcomer] = cluster.publish(submit(1000, **spec), **home).changes
    cluster.settle()
    for left in (2, 1, 0):
        assert (newcomer.state, len(cluster.live_runs)) == ("queued", left + 1)
        run_next(cluster)
    assert [(job, run.follows) for job, run in cluster.live_runs] == [(newcomer, "")]


def test_a_cordon_ends_it():
    for cordon in (
        Event(executorSettingsUpserted={"executor_id": "n1", "cordoned": True}),
        Event(queueUpserted={"name": "default", "cordoned": True}),
    ):
        cluster = busy()
        run_next(cluster)
        cluster.control(cordon)
        run_next(cluster)
        assert waiting(cluster) == [2, 3]


def test_the_room_is_held_until_the_last_run_of_the_lane_has_gone_in_whatever_order():
    cluster = busy()
    run_next(cluster)
    cluster.control(Event(queueUpserted={"name": "default", "cordoned": True}))
    (first, its_run), middle, last = cluster.live_runs
    hand_back(cluster, *middle)
    assert cpus_used(cluster) == 1
    cluster.about(first, build.run_succeeded(first.id, its_run.id))
    assert cpus_used(cluster) == 1
    hand_back(cluster, *last)
    assert (cpus_used(cluster), cluster.index.lanes) == (0, {})


def test_a_job_whose_lease_is_withdrawn_is_first_in_line_again_with_no_run_and_is_not_leased_ahead_twice():
    cluster = busy()
    run_next(cluster)
    leased_ahead = cluster.live_runs[1:]
    for job, run in leased_ahead:
        hand_back(cluster, job, run)
    assert cluster.settle() == []
    assert [(job.state, job.runs) for job, _ in leased_ahead] == [("queued", ())] * 2
    run_next(cluster)
    assert [(job, run.follows) for job, run in cluster.live_runs] == [(leased_ahead[0][0], "")]
    assert verify(tape_of(cluster.messages)).ok


def test_a_repeat_of_a_withdrawn_lease_changes_nothing():
    cluster = busy()
    run_next(cluster)
    lease = cluster.messages[-1]
    hand_back(cluster, *cluster.live_runs[-1])
    assert not cluster.append(lease.partition, lease.payload).changes


def test_a_job_that_is_cancelled_while_it_waits_in_a_lane_ends_with_no_run():
    cluster = busy()
    run_next(cluster)
    job, run = cluster.live_runs[-1]
    cluster.about(job, build.cancel(job.id))
    hand_back(cluster, job, run)
    cluster.settle()
    assert (job.state, job.runs) == ("cancelled", ())


def test_figures_and_what_if_count_a_run_from_its_turn(tmp_path):
    cluster = busy(100)
    while cluster.live_runs:
        run_next(cluster, 3)
    assert sum(bool(job.runs[0].follows) for job in cluster.jobs.values()) > 50
    for figures in replay_of(cluster.messages, tmp_path).what_if({}).figures.values():
        assert (figures.span_s, figures.use["cpu"]) == pytest.approx((0.1, 1), rel=0.01)


def test_verifying_finds_a_lease_that_follows_a_smaller_run():
    cluster = busy()
    [(_, run)] = cluster.live_runs
    [large] = cluster.publish(submit(1000, gpu=1)).changes
    lease = build.leased(large.id, "another", "n1", "n1", "default", 1)
    lease.jobRunLeased.follows = run.id
    cluster.about(large, lease)
    assert "overcommitted" in verify(tape_of(cluster.messages)).findings[0].message
