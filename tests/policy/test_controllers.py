import pytest

from armada_py.events import Event
from armada_py.events.build import NS_PER_S
from armada_py.events.message import Message
from armada_py.policy.explaining import Explainer
from armada_py.policy.index import Index
from armada_py.policy.rounds import decide
from armada_py.policy.service_status import service_info
from armada_py.replay.redacted import redacted
from armada_py.replay.verify import verify
from armada_py.state import snapshot
from armada_py.state.fold import fold
from tests.policy.estates import Estate, lived
from tests.replay.tapes import tape_of

SEEDS = range(15)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_restored_scheduler_decides_the_same_and_no_node_is_overcommitted(seed):
    estate = Estate(seed)
    for plan in estate.live():
        assert plan == decide(Index(snapshot.decode(snapshot.encode(estate.state, ""))[0]), estate.facts())
        explainer = Explainer(estate.index, estate.now_ns)
        assert all(explainer.explain(job).lines for job in estate.jobs.values() if not job.state.ended)
        for room in estate.index.nodes.rooms:
            assert all(room.used.get(name, 0) <= milli for name, milli in room.node.capacity_milli.items())


@pytest.mark.parametrize("seed", SEEDS)
def test_once_the_faults_cease_every_service_is_ready_every_job_ends_and_a_repeat_changes_nothing(seed):
    estate = Estate(seed)
    list(estate.live())
    estate.control(Event(spotRateSet={"rate": 0.1}))
    estate.settle()
    for _ in range(30):
        estate.apply_stalled_again()
        estate.now_ns += 15 * NS_PER_S
        estate.settle()
        estate.execute(is_kind=True)
    control = estate.state.control
    assert estate.settle() == []
    assert {service_info(estate.index, each, 0).status for each in control.services.values()} <= {"ready"}
    live = [job for job in estate.jobs.values() if not job.state.ended]
    assert len(live) == sum(role.count for each in control.services.values() for role in each.roles)
    assert sum(bool(job.shape.terms.node) for job in estate.jobs.values()) == sum(
        len(each.nodes) for each in control.deployments.values()
    )
    for old in list(estate.messages):
        folded = fold(estate.state, Message(old.partition, estate.state.partitions[old.partition].ordinal, old.payload))
        assert (folded.changes, folded.control) == ({}, False)


@pytest.mark.parametrize("seed", SEEDS[:8])
def test_the_log_verifies_also_when_it_is_trimmed_and_redacted(seed):
    for tape in (tape_of(lived(seed)), tape_of(lived(seed), trimmed=len(lived(seed)) // 2)):
        verdict = verify(tape)
        assert (verdict.findings, verdict.rounds > 0) == ([], True)
        assert verify(redacted(tape)) == verdict
