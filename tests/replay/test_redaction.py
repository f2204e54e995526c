import random

from hypothesis import given, settings

from armada_py.events import Event, EventSequence, build
from armada_py.replay.moments import Moment
from armada_py.replay.redacted import redacted
from armada_py.replay.verify import verify
from armada_py.spec.job import JobSpec
from armada_py.spec.submit import templates
from armada_py.state.failures import error_for
from armada_py.state.states import Cause
from tests.histories import Cluster, absurd, configured, job_id, orderly_histories, registered, seeds
from tests.replay.tapes import tape_of

SECRET = "s3cret"


def all_bytes(tape):
    return b"".join(message.payload for message in tape.messages()) + (tape.base.snapshot if tape.base else b"")


def gist(tape):
    return [(job.job_id, job.state, job.runs, job.cause, job.exit_code, job.finished) for job in Moment(tape).jobs()]


@settings(max_examples=25)
@given(orderly_histories, seeds.map(random.Random))
def test_a_redacted_log_verifies_and_tells_the_same(history, rng):
    for tape in (tape_of(history), tape_of(history, trimmed=rng.randrange(1, len(history)))):
        copy = redacted(tape)
        assert verify(copy) == verify(tape)
        assert gist(copy) == gist(tape)


def test_nothing_that_a_user_or_an_operator_wrote_is_left():
    def word(what):
        return f"{what}-{SECRET}"

    cluster = Cluster()
    node = registered(word("node"), word("pool"), cpu=1, **{word("widget"): 1})
    described = node.executorRegistered.nodes[0]
    described.labels[word("key")], described.address = word("value"), word("address")
    described.taints.add(key=word("taint"), value=word("value"), effect="NoSchedule")
    settings = {
        "pools": {word("pool"): {"floating": {word("licence"): "1"}}},
        "priority_classes": {word("class"): {"limits": {word("widget"): "5"}}},
        "queue_rate_limit": {"jobs_per_s": 1, "burst": 9},
        "usage_half_life_s": 100,
    }
    queue = {
        "name": word("queue"),
        "labels": {word("k"): word("v")},
        "pool": word("pool"),
        "details": word("d").encode(),
    }
    token = dict.fromkeys(("digest", "name", "user", "issued_by"), word("token"))
    cluster.control(configured(**settings), node, Event(queueUpserted=queue), Event(tokenIssued=token))
    spec = JobSpec(
        [word("program")],
        **dict.fromkeys(("name", "client_id", "namespace", "external_job_uri"), word("text")),
        **{field: {word("k"): word("v")} for field in ("env", "labels", "annotations")},
        workdir=f"/{SECRET}",
        items=[word("item")] * 3,
        resources={word("widget"): 1, word("licence"): 1},
        priority_class=word("class"),
        node_selector={word("key"): word("value")},
        tolerations=f"{word('taint')}={word('value')}",
        avoid_nodes=word("other"),
        retries=1,
    )
    events = [build.submit(job_id(number), template) for number, template in enumerate(templates(spec), 1)]
    cluster.publish(*events, queue=word("queue"), job_set=word("set"), user=word("user"))
    cluster.publish(build.submit(job_id(9), events[0].submitJob), queue=word("missing"))
    cluster.settle()
    [(job, run)] = cluster.live_runs
    cluster.about(job, build.run_failed(job.id, run.id, error_for(Cause.ERROR, word("error"), node=word("node"))))
    cluster.settle()
    cluster.about(job, build.cancel(job.id, word("reason")))
    cluster.append(0, SECRET.encode())
    cluster.append(0, EventSequence().SerializeToString() + b"\xfa\x7f\x06" + SECRET.encode())
    cluster.control(
        Event(executorSettingsUpserted={"executor_id": word("node"), "cordoned": True, "reason": word("why")})
    )
    for tape in (tape_of(cluster.messages), tape_of(cluster.messages, trimmed=len(cluster.messages))):
        copy = redacted(tape)
        assert SECRET.encode() in all_bytes(tape)
        assert SECRET.encode() not in all_bytes(copy)
        assert verify(copy) == verify(tape)
        assert gist(copy) == gist(tape)


@settings(max_examples=25)
@given(seeds)
def test_no_text_survives_in_any_field_of_any_event(seed):
    history = absurd(seed)
    copy = redacted(tape_of(history))
    assert b"x" * 20 in b"".join(each.payload for each in history)
    assert b"x" * 20 not in all_bytes(copy)
    assert "'\"%é".encode() not in all_bytes(copy)
