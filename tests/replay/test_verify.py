import os
import random

import pytest
from hypothesis import given, settings

from armada_py.events import EventSequence, build
from armada_py.events.message import Record
from armada_py.policy.rounds import POLICY_VERSION, decide
from armada_py.replay.verify import verify
from tests.commands import ROOT, armada
from tests.histories import (
    Cluster,
    absurd,
    eventful,
    interleaved,
    job_id,
    numbered,
    orderly_histories,
    registered,
    run_id,
    seeds,
    submit,
    submits,
)
from tests.replay.tapes import tampered, tape_of


def other_policy(sequence):
    if sequence.HasField("round"):
        sequence.round.policy_version = 99


def rewritten(messages, change):
    sequences = [EventSequence.FromString(message.payload) for message in messages]
    for sequence in sequences:
        change(sequence)
    return numbered(
        [Record(each.partition, new.SerializeToString()) for each, new in zip(messages, sequences, strict=True)]
    )


@settings(max_examples=25)
@given(orderly_histories, seeds.map(random.Random))
def test_a_true_log_verifies_in_any_mix_trimmed_or_cut_short(history, rng):
    rounds = {EventSequence.FromString(each.payload).round.number for each in history} - {0}
    whole = verify(tape_of(interleaved(history, rng)))
    assert (whole.findings, whole.rounds) == ([], len(rounds))
    mixed, cut = interleaved(history, rng), rng.randrange(1, len(history))
    assert verify(tape_of(mixed, trimmed=cut)).findings == []
    assert verify(tape_of(mixed[:cut])).findings == []


@settings(max_examples=40)
@given(seeds)
def test_any_log_can_be_checked(seed):
    verification = verify(tape_of(absurd(seed)))
    assert verification.rounds == 0
    assert verification.ok == (not verification.findings)


def test_a_changed_lease_is_found_with_its_position_and_both_sides(night):
    tape, position = tampered(
        night.messages, "jobRunLeased", lambda _, event: setattr(event.jobRunLeased, "node_id", "n2")
    )
    [finding] = verify(tape).findings
    nodes = [side["jobRunLeased"]["node_id"] for side in (finding.recorded, finding.expected)]
    assert (finding.position, nodes) == (position, ["n2", "n1"])


def test_a_missing_preemption_is_found(night):
    tape, position = tampered(
        night.messages, "jobRunStopRequested", lambda sequence, event: sequence.events.remove(event)
    )
    [finding] = verify(tape).findings
    assert (finding.position, finding.recorded, finding.expected["job_id"]) == (position, None, job_id(2))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda sequence, _: sequence.Clear(), "is missing, although its scheduler went on"),
        (lambda sequence, _: setattr(sequence, "job_set_name", "v"), "under another heading"),
        (lambda sequence, _: setattr(sequence.round, "now_ns", 5), "comes out differently"),
    ],
)
def test_a_round_that_has_lost_or_changed_a_message_is_found(night, change, message):
    assert message in verify(tampered(night.messages, "jobRunStopRequested", change)[0]).findings[0].message


def test_a_whole_round_that_is_missing_is_found(night):
    tape, _ = tampered(night.messages, "jobErrors", lambda sequence, _: sequence.Clear())
    assert not verify(tape).ok


@pytest.mark.parametrize("version", [POLICY_VERSION, 99])
def test_an_overcommitted_node_is_found_whichever_policy_decided(version):
    cluster = Cluster()
    cluster.control(registered("n1", cpu=2))
    cluster.publish(*submits(1, array=3))
    cluster.settle()

    def lease_one_more(sequence, _):
        sequence.events.append(build.leased(job_id(3), run_id(3), "n1", "n1", "default", 1))
        sequence.round.policy_version = version

    tape, position = tampered(cluster.messages, "jobRunLeased", lease_one_more)
    *others, last = verify(tape).findings
    assert (last.position, last.message) == (
        position,
        f'node "n1" is overcommitted: with job {job_id(3)}, runs hold 3 cpu of its 2',
    )
    assert len(others) == (version == POLICY_VERSION)


@pytest.mark.parametrize(
    ("jobs", "leased", "message"),
    [
        (submits(1), [1, 1], "an earlier run of it is live"),
        (submits(1, gang=2), [1], "1 of the 2 members"),
        ([submit(1), submit(2, after=job_id(1))], [2], "which it is after"),
    ],
)
def test_leases_from_no_round_are_held_to_the_invariants(jobs, leased, message):
    cluster = Cluster()
    cluster.control(registered("n1", cpu=9))
    cluster.publish(*jobs)
    cluster.round()
    for number, job in enumerate(leased, 1):
        cluster.publish(build.leased(job_id(job), run_id(number), "n1", "n1", "default", number))
    assert message in verify(tape_of(cluster.messages)).findings[0].message


def test_rounds_of_another_policy_get_the_invariants_only_and_that_is_said(night):
    verification = verify(tape_of(rewritten(night.messages, other_policy)))
    assert (verification.ok, verification.rounds, verification.leases) == (True, 0, 4)
    assert "had another policy version: only the invariants" in verification.notes[0]


def test_a_round_that_a_crash_cut_short_and_a_deposed_leaders_late_round_are_no_faults():
    cluster = Cluster()
    cluster.control(registered("n1", cpu=9))
    for number, job_set in enumerate("st", 1):
        cluster.publish(submit(number, lifetime=60), job_set=job_set)  # So that accepting takes a round of its own.

    def lead(counter):
        for partition in range(3):
            cluster.append(
                partition, build.marker(partition, build.pb.Epoch(counter=counter), cluster.now_ns).SerializeToString()
            )

    def write(counter, sequences):
        for partition, sequence in sequences:
            sequence.epoch.counter = counter
            cluster.append(partition, sequence.SerializeToString())

    lead(1)
    first, second = decide(cluster.index, cluster.facts()).sequences
    write(1, [first, first])
    lead(2)
    while sequences := decide(cluster.index, cluster.facts()).sequences:
        write(2, sequences)
        cluster.rounds += 1
    write(1, [second])
    verification = verify(tape_of(cluster.messages))
    assert (verification.findings, verification.rounds, verification.leases) == ([], 3, 2)


@pytest.mark.parametrize("name", ["history-2023.pb", "history-2026.pb"])
def test_armadas_own_logs_get_the_invariants_only_and_that_is_said(name):
    assert "only the invariants were checked" in armada("replay", ROOT / "tests/events/data" / name, "--verify").stdout


def test_the_command_fails_on_a_difference_and_its_verdict_does_not_depend_on_the_hash_seed(night, tmp_path):
    tape_of(eventful(1)).export(tmp_path / "true")
    tape, position = tampered(
        night.messages, "jobRunLeased", lambda _, event: setattr(event.jobRunLeased, "node_id", "n2")
    )
    tape.export(tmp_path / "false")
    outputs = [
        armada("replay", tmp_path / "true", "--verify", "-o", "json", env=os.environ | {"PYTHONHASHSEED": seed}).stdout
        for seed in "12"
    ]
    assert outputs[0] == outputs[1]
    lines = armada("replay", tmp_path / "false", "--verify", code=1).stdout.splitlines()
    assert [line.split(":")[0].strip() for line in lines] == [f"FAILED at {position}", "recorded", "expected"]


def test_a_round_cannot_escape_by_claiming_to_have_read_past_the_end(night):
    def overreach(sequence):
        if sequence.round.number == 1:
            sequence.round.positions[0] = 999

    assert "read less of the log" in verify(tape_of(rewritten(night.messages, overreach))).findings[0].message


def test_a_message_that_does_not_decode_is_not_passed_over_in_silence(night):
    night.append(0, b"\xff")
    assert verify(tape_of(night.messages)).notes == ["Passed over: 1 message that did not decode."]
