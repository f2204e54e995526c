import itertools
import time
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ulid import ULID

from armada_py.events import Event, build, ids, pb
from tests.histories import job_id, run_id

numbers = st.integers(1, (1 << 128) - 1)
JOB, RUN = job_id(7), run_id(9)


@given(numbers)
def test_job_ids_agree_with_python_ulid(number):
    text = str(ULID.from_int(number)).lower()
    assert ids.is_job_id(text)
    assert ids.ulid_number(text) == number
    assert ids.job_id_from(ids.to_message(number)) == text


@given(numbers)
def test_run_ids_agree_with_uuid(number):
    text = str(uuid.UUID(int=number))
    assert ids.is_run_id(text)
    assert ids.uuid_number(text) == number
    assert ids.run_id_from(ids.to_message(number)) == text


def test_a_uuid_message_is_two_big_endian_halves_and_names_nothing_when_unset():
    assert ids.to_message(3 << 64 | 5) == pb.Uuid(high64=3, low64=5)
    assert ids.job_id_from(pb.Uuid()) == ids.run_id_from(pb.Uuid()) == ids.job_id_of(Event()) == ""


@pytest.mark.parametrize("text", ["", JOB[1:], JOB + "0", JOB + "\n", "8" + JOB[1:], JOB[:-1] + "u", JOB[:-1] + "A"])
def test_other_text_is_no_job_id_and_gets_no_old_form(text):
    assert not ids.is_job_id(text)
    assert build.cancel(text).cancelJob == pb.CancelJob(job_id=text)


def test_new_job_ids_ascend_and_carry_the_time():
    before_ms = time.time_ns() // 1_000_000
    drawn = list(itertools.islice(ids.new_job_ids(), 3000))
    assert drawn == sorted(set(drawn))
    assert all(map(ids.is_job_id, drawn))
    assert ULID.from_str(drawn[0].upper()).milliseconds >= before_ms


def test_ranges_drawn_at_the_same_moment_do_not_overlap():
    assert len({next(ids.new_job_ids()) for _ in range(200)}) == 200


def test_run_ids_that_count_up_from_a_seed_stay_version_4():
    assert {uuid.UUID(int=int.from_bytes(ids.new_run_seed()) + (1 << 40)).version for _ in range(200)} == {4}


ERROR = pb.Error(terminal=True)
BUILT = [
    *(each(JOB) for each in (build.cancel, build.preempt, build.validated, build.succeeded, build.cancelled)),
    *(each(JOB, 1) for each in (build.reprioritise, build.reprioritised, build.requeued)),
    *(each(JOB, RUN) for each in (build.run_assigned, build.run_running, build.run_succeeded, build.run_cancelled)),
    build.submit(JOB, pb.SubmitJob()),
    build.rejected(JOB, "no"),
    build.duplicate(JOB, job_id(8)),
    build.leased(JOB, RUN, "executor", "node", "pool", 1),
    build.stop_requested(JOB, RUN, pb.JobRunStopRequested.PREEMPTED),
    build.run_failed(JOB, RUN, ERROR),
    build.run_preempted(JOB, RUN),
]


@pytest.mark.parametrize("event", BUILT, ids=lambda event: event.WhichOneof("event"))
def test_builders_write_ids_in_every_form_that_the_event_has(event):
    body = getattr(event, event.WhichOneof("event"))
    forms = {"job_id": JOB, "run_id": RUN}
    forms |= {"job_uuid": ids.to_message(1 << 120 | 7), "run_uuid": ids.to_message(1 << 120 | 9)}
    assert ids.job_id_of(event) == JOB
    for name in body.DESCRIPTOR.fields_by_name:
        if expected := forms.get(name.removeprefix("preempted_").removeprefix("new_")):
            assert getattr(body, name) == expected


def test_a_marker_names_its_leader_in_both_forms():
    marker = build.marker(2, pb.Epoch(counter=4, leader=RUN), 1).events[0].partitionMarker
    assert (marker.partition, marker.group_id, ids.run_id_from(marker.group_uuid)) == (2, RUN, RUN)


def test_a_sequence_dates_only_the_events_that_are_undated():
    events = [build.cancel(JOB), build.dated(build.cancel(JOB), 2_000_000_003)]
    dates = [event.created.ToNanoseconds() for event in build.sequence("q", "s", events, 5_000_000_007).events]
    assert dates == [5_000_000_007, 2_000_000_003]
