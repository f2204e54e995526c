import pytest

from armada_py.events import Event, build
from armada_py.events.build import NS_PER_S
from tests.histories import Cluster, configured, job_id, registered, submits


@pytest.fixture
def night():
    """A minute apart: a fills both slots, b preempts one of its jobs, that stops, b's job fails, and a's end."""
    cluster = Cluster()

    def then(*events, **address):
        cluster.now_ns += 60 * NS_PER_S
        cluster.publish(*events, **address)
        cluster.settle()

    def report(number, builder, *arguments):
        job = cluster.jobs[job_id(number)]
        then(builder(job.id, job.runs[-1].id, *arguments), queue=job.job_set.queue, job_set=job.job_set.name)

    cluster.control(configured(), registered("n1", cpu=2), *(Event(queueUpserted={"name": name}) for name in "ab"))
    then(*submits(1, array=2, priority_class="armada-preemptible", requeue_if_preempted=True), queue="a", job_set="s")
    then(*submits(3, name="urgent"), queue="b", job_set="t")
    report(2, build.run_preempted)
    report(3, build.run_failed, build.pb.Error(terminal=True, podError={"message": "exited with code 3"}))
    report(1, build.run_succeeded)
    report(2, build.run_succeeded)
    return cluster
