import random
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings

from armada_py.errors import InvalidInputError, NotFoundError
from armada_py.events import build
from armada_py.events.build import NS_PER_S
from armada_py.replay.moments import Moment
from armada_py.replay.story import story
from tests.histories import START_NS, Cluster, histories, interleaved, job_id, seeds, submit
from tests.replay.tapes import tape_of


def states(moment):
    return [job.state for job in moment.jobs()]


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("+30s", []),
        ("+90s", ["leased", "leased"]),
        ("+150s", ["leased", "leased", "queued"]),
        ("+210s", ["leased", "queued", "leased"]),
        ("-30s", ["succeeded", "leased", "failed"]),
        (None, ["succeeded", "succeeded", "failed"]),
        ("1/0", ["queued", "queued"]),
        (str(START_NS // NS_PER_S + 90), ["leased", "leased"]),
        (datetime.fromtimestamp(START_NS // NS_PER_S + 90, UTC).isoformat().lower(), ["leased", "leased"]),
    ],
)
def test_the_jobs_at_a_moment(night, when, expected):
    assert states(Moment(tape_of(night.messages), when)) == expected


def test_a_time_that_was_shown_names_the_moment_just_after_its_event(night):
    tape = tape_of(night.messages)
    *_, last = Moment(tape).jobs()
    assert states(Moment(tape, last.submitted)) == ["leased", "leased", "queued"]


@pytest.mark.parametrize(
    ("when", "message"),
    [("noon", "is not a point in the log"), ("2/99", "has no message 99"), ("+x", "length of time")],
)
def test_a_point_that_is_none_is_refused(night, when, message):
    with pytest.raises(InvalidInputError, match=message):
        Moment(tape_of(night.messages), when)


def test_nodes_queues_and_why_are_as_they_were(night):
    tape = tape_of(night.messages)
    moment = Moment(tape, "+210s")
    assert moment.nodes()[0].allocated == {"cpu": "2"}
    assert [(each.name, each.queued, each.running, each.actual_share) for each in moment.queues()][:2] == [
        ("a", 1, 1, 0.5),
        ("b", 0, 1, 0.5),
    ]
    assert moment.why(job_id(2)).lines[:2] == [
        'queued for 29s; it is first in queue "a"',
        "needs 1 cpu; the only node has no cpu free",
    ]
    assert Moment(tape, "+150s").why(job_id(3)).reason == "preempting"
    assert Moment(tape).why(job_id(3)).message == "exited with code 3"
    with pytest.raises(NotFoundError, match="by then"):
        Moment(tape, "+90s").why(job_id(3))


def test_the_difference_between_two_moments(night):
    tape = tape_of(night.messages)
    earlier, later = Moment(tape, "+90s"), Moment(tape, "+210s")
    difference = later.since(earlier)
    assert {key: (each.before and each.before.state, each.after.state) for key, each in difference.jobs.items()} == {
        job_id(2): ("leased", "queued"),
        job_id(3): (None, "leased"),
    }
    assert (list(difference.queues), difference.nodes) == (["a", "b"], {})
    with pytest.raises(InvalidInputError, match="later than"):
        earlier.since(later)


def test_one_absurd_date_does_not_hide_the_rest_of_its_partition():
    cluster = Cluster()
    cluster.publish(submit(1))
    cluster.publish(build.dated(submit(2), START_NS * 2))
    cluster.publish(submit(3))
    assert Moment(tape_of(cluster.messages), "+1s").counts["queued"] == 3


def test_a_story_says_what_a_job_waited_for_and_who_displaced_it(night):
    tape = tape_of(night.messages)
    assert [line.text for line in story(tape, job_id(2))] == [
        'submitted by ann to queue "a", job set "s", with array index 1; asks for 1 cpu',
        "accepted",
        'run 1 is leased to node "n1", after waiting under 1s',
        f'run 1 is told to stop (preempted) by armada-scheduler: job {job_id(3)} of queue "b" needed the room:'
        ' "a" held 100% with a fair share of 50%, and "b" held 0% with a fair share of 50%',
        "run 1 is preempted after 2m",
        "queued again",
        "waits: needs 1 cpu; the only node has no cpu free",
        'run 2 is leased to node "n1", after waiting 1m',
        "run 2 succeeded after 2m",
        "succeeded after 2 runs",
    ]
    assert f'preempts job "{job_id(2)}"' in [line.text for line in story(tape, job_id(3))]


@settings(max_examples=15)
@given(histories, seeds.map(random.Random))
def test_any_log_in_any_mix_gives_the_same_moments_and_a_story_for_each_job(history, rng):
    tapes = tape_of(history), tape_of(interleaved(history, rng))
    message = rng.choice(history)
    for when in (None, f"+{rng.randrange(200)}s", f"{message.partition}/{message.ordinal}"):
        first, second = (Moment(tape, when) for tape in tapes)
        assert (list(first.jobs()), first.nodes(), first.queues()) == (
            list(second.jobs()),
            second.nodes(),
            second.queues(),
        )
        assert sum(first.counts.values()) == len(states(first))
    for job in list(Moment(tapes[0]).jobs())[:5]:
        assert story(tapes[0], job.job_id) == story(tapes[1], job.job_id) != []


def test_a_story_takes_up_where_a_trimmed_log_begins_and_says_where_it_breaks_off(night):
    before = [Moment(tape_of(night.messages), when).messages for when in ("+90s", "+210s")]
    texts = [line.text for line in story(tape_of(night.messages[: before[1]], trimmed=before[0]), job_id(2))]
    assert texts[1] == 'is leased on node "n1" where the trimmed log begins, in run 1'
    assert texts[2].startswith("run 1 is told to stop")
    assert texts[-1] == "is still queued where the log ends"


@pytest.mark.parametrize("when", ["2020-01-01", "-1d", "0/0"])
def test_a_moment_that_was_trimmed_away_is_refused(night, when):
    with pytest.raises(InvalidInputError, match="trimmed"):
        Moment(tape_of(night.messages, trimmed=5), when)


def test_a_log_that_is_trimmed_to_its_end_keeps_its_time(night):
    moment = Moment(tape_of(night.messages), "+90s")
    *_, last = moment.jobs()
    assert moment.runs(last) == moment.runs(last.job_id) != []
    assert Moment(tape_of(night.messages[: moment.messages], trimmed=moment.messages)).time == last.submitted


def test_a_moment_may_be_a_number_or_far_outside_the_log(night):
    tape = tape_of(night.messages)
    assert states(Moment(tape, START_NS / NS_PER_S + 90)) == ["leased", "leased"]
    assert len(Moment(tape, "+99999999999d").since("-999999d").jobs) == 3
