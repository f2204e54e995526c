import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from armada_py import AsyncClient, InvalidInputError, JobSpec
from armada_py.client import listing, submitting
from armada_py.events import ids
from armada_py.spec.submit import Lookalikes, templates

WORDS = st.sampled_from(["a", "b c", "é", "{JobId}"])
FIELDS = st.builds(
    dict,
    command=WORDS | st.lists(WORDS, min_size=1, max_size=3),
    name=st.none() | WORDS,
    env=st.none() | st.dictionaries(WORDS, WORDS, max_size=2),
    client_id=st.none() | WORDS,
    cpu=st.sampled_from([None, None, None, 2]),
) | st.builds(dict, name=WORDS, pod_spec=st.just({"containers": [{"name": "c", "command": ["true"]}]}))


@given(st.lists(FIELDS, max_size=12))
def test_a_job_has_the_same_bytes_whatever_came_before_it(jobs):
    lookalikes = Lookalikes("/here")
    for job in (JobSpec(**fields) for fields in jobs):
        assert lookalikes.serialised(job) == next(templates(job, default_workdir="/here")).SerializeToString()


def test_a_command_is_put_in_the_place_of_the_last_even_if_its_bytes_stand_elsewhere_too():
    lookalikes, commands = (
        Lookalikes(""),
        [["a", "b"], ["c", "d"], ["e", "f"], ["gh", ""], ["ijkl"], ["é"], ["mn"], "o"],
    )
    for job in (JobSpec(each, name=name) for name in (None, "\x1a\x01c\x1a\x01d") for each in commands * 2):
        assert lookalikes.serialised(job) == next(templates(job)).SerializeToString()


def test_a_job_that_is_too_large_is_refused_after_its_like():
    with pytest.raises(InvalidInputError, match=r"command: .*the limit is 65,535"):
        submitting.requests_for([submitting.Submission("q", "s", [JobSpec("a"), JobSpec("a" * 70_000)])])


def test_half_a_million_jobs_are_cut_into_requests_that_any_server_takes():
    requests = submitting.requests_for([submitting.Submission("q", "s", [JobSpec("true", array=500_000)])])
    sizes = [
        (sum(len(each.events) for each in request), sum(each.ByteSize() for each in request), request[-1].events[-1])
        for request in map(submitting.Request.sequences, requests)
    ]
    assert sum(count for count, _, _ in sizes) == requests.total == 500_000
    assert max(size for _, size, _ in sizes) < 5 << 20
    last = sizes[-1][-1].submitJob
    assert (last.array_index, ids.job_id_from(last.job_uuid)) == (499_999, last.job_id)


def test_progress_is_told_after_each_request(client, name, monkeypatch, capsys):
    monkeypatch.setattr(submitting, "JOBS_PER_REQUEST", 10)
    jobs, where, steps = [JobSpec(f"echo {number}") for number in range(25)], {"queue": "held", "job_set": name}, []

    def note(done, total):
        steps.append((done, total, len(client.jobs(job_set=name))))

    handles = client.submit_many(jobs, **where, progress=note)
    assert steps == [(10, 25, 10), (20, 25, 20), (25, 25, 25)]
    assert [job.command[-1] for job in client.jobs(job_set=name)] == [job.command for job in jobs]
    assert handles._repr_html_().count("queued") == listing.SHOWN
    assert "and 5 more" in handles._repr_html_()
    client.submit_many(jobs, **where)
    assert "submitted" not in capsys.readouterr().err
    asyncio.run(AsyncClient._over(client._do).submit_many(jobs, **where, progress=True))
    assert capsys.readouterr().err.endswith(f"20 of 25 jobs\rsubmitted [{'#' * 30}] 25 of 25 jobs\n")
    with pytest.raises(InvalidInputError, match="progress: expected True, False or a function"):
        client.submit_many(jobs, progress="yes")
