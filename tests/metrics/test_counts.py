"""The counts against the state that they stand for, and the labels against any number and kind of names."""

import random
from collections import Counter

from hypothesis import given, settings

from armada_py.events import Event, build
from armada_py.events.build import NS_PER_S
from armada_py.server.metrics import families
from armada_py.server.metrics.tally import Tally
from armada_py.state.fold import fold
from armada_py.state.model import State
from tests.histories import PARTITIONS, Cluster, histories, in_random_batches, lives, registered, seeds, submit, submits
from tests.metrics.prometheus import Scrape, promtool

HOSTILE = ['a"b\\', "{x}=1,# HELP", "日本語 ✓", "<script>", "=1+1"]
UNFIT = ["line\nbreak", "\x1b[2J", "\u2028", "x" * 1000, families.OTHER]


def live(tally):
    return {(state, queue): count for state, counts in tally.live.items() for queue, count in counts.items()}


def named(cluster):
    return Scrape(families.as_text(list(families.named(cluster.index, Tally(cluster.state, bool)))).decode())


@settings(max_examples=25)
@given(histories, seeds)
def test_live_jobs_are_counted_right_on_any_log_through_any_batching_and_from_any_start(history, seed):
    state = State(PARTITIONS)
    leader, tallies = Tally(state, lambda: True), []
    for messages in in_random_batches(history, random.Random(seed)):
        tallies.append(Tally(state, lambda: False))
        batch = [fold(state, message) for message in messages]
        expected = Counter((job.state, job.job_set.queue) for each in state.partitions for job in each.jobs.values())
        for tally in (leader, *tallies[:1], *tallies[1:][-3:]):
            tally.on_batch(batch)
            assert live(tally) == expected
    assert not any(tally.submitted or tally.ended or any(tally.waits.counts) for tally in tallies)


@settings(max_examples=25)
@given(seeds)
def test_a_leader_counts_each_job_lease_and_failure_once(seed):
    *_, cluster = lives(seed)
    state, jobs = State(PARTITIONS), {}
    tally = Tally(state, lambda: True)
    for message in cluster.messages:
        folded = fold(state, message)
        jobs.update(folded.changes)
        tally.on_batch([folded])
    ended = [job for job in jobs if job.state.ended]
    assert tally.submitted == len(jobs)
    assert tally.ended == Counter(job.state for job in ended)
    assert tally.job_failures == Counter(job.ending.cause for job in ended if job.ending)
    assert sum(tally.waits.counts) == sum(len(job.runs) for job in jobs)
    runs = [run for job in ended for run in job.runs]
    for job in (job for job in jobs if not job.state.ended and not job.shape.concurrency_safe):
        runs += job.runs if job.state == "queued" else job.runs[:-1]  # The scheduler has acted on their ends.
    assert tally.run_failures == Counter(run.ending.cause for run in runs if run.ending)


def test_the_time_to_lease_runs_from_the_submit():
    cluster = Cluster()
    cluster.publish(submit(1))
    cluster.now_ns += 90 * NS_PER_S
    cluster.control(registered("n1", cpu=1))
    cluster.settle()
    state = State(PARTITIONS)
    tally = Tally(state, lambda: True)
    for message in cluster.messages:
        tally.on_batch([fold(state, message)])
    assert round(tally.waits.total_s) == 90
    assert tally.waits.bounds_s[tally.waits.counts.index(1)] == 300


def test_of_very_many_queues_the_busiest_have_series_and_the_rest_are_summed():
    cluster = Cluster()
    cluster.control(registered("n1", cpu=2), *(Event(queueUpserted={"name": f"q{n}"}) for n in range(100_000)))
    for number in range(150):
        cluster.publish(*submits(1000 * (number + 1), array=2 + (number >= 50)), queue=f"q{99_000 + number}")
    scrape = named(cluster)
    assert scrape.values_of("queue") == {families.OTHER, *(f"q{99_050 + n}" for n in range(families.MAX_QUEUES))}
    assert (scrape("queue_jobs", queue=families.OTHER), scrape("queue_jobs")) == (100, 400)
    assert len(scrape.samples) < 8 * families.MAX_QUEUES


def test_names_stay_text_and_those_unfit_for_a_label_get_none():
    cluster = Cluster()
    resources = dict.fromkeys([*UNFIT, *(f"a{n}" for n in range(1000)), "cpu"], 1000)
    cluster.control(build.executor_registered("n1", "default", {"n1": resources}), registered("n2", "made-up", cpu=1))
    cluster.control(*(Event(queueUpserted={"name": name}) for name in HOSTILE + UNFIT))
    for number, queue in enumerate([*HOSTILE, *UNFIT, "never created"], 1):
        cluster.publish(submit(number), queue=queue)
    scrape = named(cluster)
    assert scrape.values_of("queue") == {*HOSTILE, "default", families.OTHER}
    assert scrape("queue_jobs", queue=families.OTHER) == len(UNFIT) + 1
    assert scrape.values_of("pool") == {"default"}
    assert "cpu" in scrape.values_of("resource")
    assert len(scrape.values_of("resource")) == families.MAX_RESOURCES
    promtool("check", "metrics", text=scrape.text)


def test_shares_are_the_schedulers():
    cluster = Cluster()
    cluster.control(registered("n1", cpu=4), Event(queueUpserted={"name": "late"}))
    cluster.publish(*submits(1, array=3))
    cluster.settle()
    cluster.publish(*submits(10, array=8), queue="late")
    cluster.settle()
    scrape = named(cluster)
    ratios = [scrape(f"queue_{name}_ratio", queue="late") for name in ("share", "fair_share", "demand")]
    assert ratios == [0.25, 0.5, 2]
    assert scrape("queue_jobs", queue="late", state="queued") == 7
    assert scrape("pool_allocated", resource="cpu") == scrape("pool_capacity", resource="cpu") == 4
