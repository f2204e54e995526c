"""Services on a virtual clock, with replicas that behave as their commands say."""

import types
from collections import Counter

import pytest

from armada_py import InvalidInputError, JobSpec, Role, ServiceSpec
from armada_py.events import Event, build
from armada_py.events.build import NS_PER_S
from armada_py.policy.service_status import service_info
from armada_py.server.services import _roles_to_return_to
from armada_py.spec.program import program_of
from armada_py.spec.services import service_message, stamp_revision
from armada_py.state.failures import error_for
from armada_py.state.states import Cause
from tests.histories import Cluster, registered


class Site(Cluster):
    """A replica is healthy after a second. A `bad` one fails then, and a `brief` one two seconds later."""

    def __init__(self):
        super().__init__()
        self.control(registered("n1", cpu=100))

    @property
    def service(self):
        return self.state.control.services["web"]

    def apply(self, seconds=20, count=3, **roles):
        spec = ServiceSpec(
            "web", {name: Role(JobSpec([word]), count) for name, word in roles.items()}, "default", 100, 100
        )
        applied = service_message(spec)
        for role in applied.roles:
            stamp_revision(role.template)
        applied.generation = applied.version = self.service.generation + 1 if self.state.control.services else 1
        self.control(Event(serviceApplied=applied))
        return self.pass_time(seconds)

    def pass_time(self, seconds):
        for _ in range(seconds):
            self.settle()
            self.now_ns += NS_PER_S
            for job, run in self.live_runs:
                word, age_s = command_of(job.shape.data), (self.now_ns - run.leased_ns) // NS_PER_S
                if run.stop:
                    self.about(job, build.run_cancelled(job.id, run.id))
                elif word.startswith("bad") or (word == "brief" and age_s >= 3):
                    self.about(job, build.run_failed(job.id, run.id, error_for(Cause.ERROR, "oops")))
                elif not run.progress:
                    self.about(
                        job, Event(jobRunProgressed={"job_id": job.id, "run_id": run.id, "stamp": 1, "healthy": True})
                    )
        self.settle()
        info = service_info(self.index, self.service, self.now_ns)
        return types.SimpleNamespace(status=info.status, serving=[(each.role, each.version) for each in info.endpoints])


def command_of(shape):
    return program_of(shape).main[0].argv[0]


def test_replicas_that_are_rejected_are_submitted_ever_more_slowly():
    site = Site()
    site.control(Event(quotaSet={"queue": "default", "quota": {"jobs": "2"}}))
    site.apply(200, main="good")
    assert 5 <= sum(job.state == "rejected" for job in site.jobs.values()) <= 15
    site.control(Event(quotaSet={"queue": "default"}))
    assert site.pass_time(125).status == "ready"


def test_a_version_that_is_healthy_only_briefly_stalls_and_the_old_one_makes_up_the_minimum():
    site = Site()
    site.apply(main="good")
    site.apply(30, main="brief")
    for _ in range(200):
        seen = site.pass_time(1)
        assert (seen.status, seen.serving.count(("main", 1))) == ("stalled", 3)
    assert len(site.jobs) < 20


def test_a_role_that_is_removed_serves_until_the_others_are_ready():
    site = Site()
    site.apply(old="good")
    assert vars(site.apply(new="bad")) == {"status": "stalled", "serving": [("old", 1)] * 3}
    assert vars(site.apply(new="good")) == {"status": "ready", "serving": [("new", 3)] * 3}


@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        ([{"web": "one", "db": "one"}, {"web": "bad"}], 0),
        ([{"web": "one", "api": "one"}, {"web": "two", "api": "bad"}], 0),
        ([{"web": "one"}, {"web": "one", "x": "bad"}, {"web": "one", "x": "bad too"}], 0),
        ([{"web": "one"}, {"web": "two"}, {"web": "bad"}], 1),
        ([{"web": "one"}, {"web": "two"}], 0),
        ([{"web": "one"}, {"web": "bad"}, {"web": "one"}], None),
    ],
)
def test_a_rollback_goes_to_the_last_other_version_that_was_wholly_healthy(versions, expected):
    site = Site()
    for roles in versions:
        site.apply(**roles)
    if expected is None:
        with pytest.raises(InvalidInputError, match="no other version that has been wholly healthy"):
            _roles_to_return_to(site.service, None)
    else:
        assert {role.name: command_of(role.template) for role in _roles_to_return_to(site.service, None)} == versions[
            expected
        ]


def test_replicas_spread_over_the_nodes_with_room_and_are_as_even_after_a_rollout():
    site = Site()
    site.control(registered("n2", cpu=100), registered("n3", cpu=100), registered("small", cpu=1))
    for word in ("first", "second"):
        assert site.apply(seconds=30, count=7, main=word).status == "ready"
        counts = Counter(run.node for _, run in site.live_runs)
        assert counts["small"] <= 1
        assert sorted(counts[node] for node in ("n1", "n2", "n3")) == [2, 2, 3 - counts["small"]]


def test_the_replicas_of_a_deleted_service_are_told_so():
    site = Site()
    site.apply(main="good")
    site.control(Event(serviceDeleted={"name": "web"}))
    site.settle()
    assert [run.stop.message for _, run in site.live_runs] == ["its service was deleted"] * 3
