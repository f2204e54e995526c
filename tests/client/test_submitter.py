import pytest

from armada_py import ArmadaError, InvalidInputError, JobSpec, LocalCluster, Submitter, UnavailableError
from tests.client.rig import fail_appends


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    with LocalCluster(data, cpus=2) as client, Submitter(data) as submitter:
        yield client, submitter


def test_jobs_submitted_with_no_server_run_once_one_starts(tmp_path):
    with Submitter(tmp_path / "new") as submitter:
        job_ids = submitter.submit_many([JobSpec("echo $ARMADA_ARRAY_INDEX", array=2)])
    with LocalCluster(tmp_path / "new", cpus=2) as client:
        assert [client.handle(job).output() for job in client.wait(job_ids)] == ["0\n", "1\n"]


def test_a_running_server_sees_the_job_at_once(both):
    client, submitter = both
    assert client.handle(submitter.submit("true")).wait().succeeded


def test_a_job_for_an_unknown_queue_is_rejected(both):
    client, submitter = both
    info = client.handle(submitter.submit("true", queue="nowhere")).wait()
    assert (info.state, info.message) == ("rejected", 'queue "nowhere" does not exist')


def test_a_duplicate_names_its_original_and_never_runs(both):
    client, submitter = both
    first, second = client.wait([submitter.submit("true", client_id="once") for _ in range(2)])
    assert (first.state, second.state, second.duplicate_of, second.runs) == ("succeeded", "rejected", first.job_id, 0)
    assert client.submit("true", client_id="once").job_id == first.job_id


def test_an_append_that_may_have_failed_makes_one_job(both, name, monkeypatch):
    client, submitter = both
    errors = [UnavailableError("no answer")] * 2
    fail_appends(monkeypatch, name, errors, stored=True)
    job_id = submitter.submit("true", job_set=name)
    assert ([job.job_id for job in client.jobs(job_set=name)], errors) == ([job_id], [])


def test_only_sequences_are_published(both):
    with pytest.raises(InvalidInputError, match="EventSequence"):
        both[1].publish([b"bytes"])


def test_a_closed_submitter_says_so(tmp_path):
    with Submitter(tmp_path) as submitter:
        pass
    submitter.close()
    with pytest.raises(ArmadaError, match="closed"):
        submitter.submit("true")
