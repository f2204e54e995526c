import pytest
from armada_client.k8s.io.api.core.v1.generated_pb2 import PodSpec

from armada_py import InvalidInputError, JobSpec
from armada_py.api.executor_calls import Lease
from armada_py.events import Event, EventSequence
from armada_py.executor.kubernetes.pod import pod_for
from armada_py.spec.backends import FUNCTION_INPUTS, Backend
from armada_py.spec.files import load_job_file
from armada_py.spec.kubernetes import KubernetesSettings
from armada_py.spec.pods import pod_in
from armada_py.spec.program import program_of
from armada_py.spec.submit import templates
from armada_py.spec.terms import terms_of

BOXED = {"name": "a", "image": "i", "command": ["c"]}


@pytest.mark.parametrize(
    ("job", "backend"),
    [
        (JobSpec("true"), Backend.PROCESSES),
        (JobSpec(image="i"), Backend.PODS),
        (JobSpec(pod_spec={"containers": [BOXED]}), Backend.EITHER),
        (JobSpec(pod_spec={"containers": [BOXED], "initContainers": [{"command": ["c"]}]}), Backend.PROCESSES),
        (JobSpec(pod_spec={"containers": [BOXED]}, annotations={FUNCTION_INPUTS: ""}), Backend.PROCESSES),
    ],
)
def test_what_can_run_a_job(job, backend):
    assert terms_of(next(templates(job)).SerializeToString()).requirements.constraints.backend is backend


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("{image: i, podSpec: {containers: [{}]}}", "jobs[0].image: cannot stand beside a pod spec"),
        ("{image: i, afterStart: x}", "jobs[0].image: a job with hooks has to run as processes"),
        ('{image: i, command: "#DW jobdw type=xfs capacity=1GB name=tmp\\nls"}', "a job with directives has to run as"),
        ('{image: "", command: ls}', "jobs[0].image: must not be empty"),
        ("{image: i, configMaps: {a: {b: c}}}", "jobs[0].configMaps: has no effect without a pod spec"),
        ("{podSpec: {hostnameOverride: a}}", "jobs[0].podSpec.hostnameOverride: cannot be carried"),
        ("{podSpec: {containers: [{lifecycle: {stopSignal: SIGINT}}]}}", "lifecycle.stopSignal: cannot be carried"),
    ],
)
def test_what_would_be_lost_is_refused_with_its_place(tmp_path, text, error):
    (tmp_path / "jobs.yaml").write_text(f"jobs:\n- {text}")
    with pytest.raises(InvalidInputError, match=r"jobs\.yaml:2: ") as raised:
        load_job_file(tmp_path / "jobs.yaml")
    assert error in str(raised.value)


def check(job, *, has_kubernetes):
    sequence = EventSequence(queue="queue", events=[Event(submitJob=next(templates(job)))])
    KubernetesSettings().check_all([sequence], has_kubernetes=has_kubernetes)


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ({"after_start": "x"}, "pod_spec: a job with hooks has to run as processes"),
        ({"ports": ["http"]}, "a job with ports has to"),
        ({"directives": ["#DW jobdw type=xfs capacity=1GB name=tmp"]}, "a job with directives has to"),
        ({"pod_spec": {"containers": [BOXED], "initContainers": [{"command": ["c"]}]}}, r"initContainers\[0\]: has no"),
        *(({"namespace": name}, "namespace: .* is not 1 to 63") for name in ("..", "a/b", "A", "a-", "a\n", "a" * 64)),
    ],
)
def test_beside_kubernetes_a_job_with_an_image_is_a_pod_or_is_refused(keys, error):
    job = JobSpec(**{"pod_spec": {"containers": [BOXED]}} | keys)
    check(job, has_kubernetes=False)
    with pytest.raises(InvalidInputError, match=error):
        check(job, has_kubernetes=True)


def test_a_script_in_an_image_is_not_the_submitters_file_of_that_name(tmp_path):
    (tmp_path / "job.sh").write_text("#DW jobdw type=xfs capacity=1GB name=tmp\n")
    jobs = [JobSpec(["sh", "job.sh"], workdir=tmp_path, image=image) for image in (None, "i")]
    assert [len(next(templates(job)).options.directives) for job in jobs] == [1, 0]


def test_the_submitters_folder_is_for_processes_only():
    submit = next(templates(JobSpec(pod_spec={"containers": [BOXED]}), default_workdir="/here"))
    assert pod_in(submit).containers[0].workingDir == ""
    assert program_of(submit.SerializeToString()).main[0].workdir == "/here"


def test_a_field_that_only_a_newer_client_knows_stays_in_the_pod():
    unknown = b"\xca\x02\x04name"
    spec = PodSpec.FromString(PodSpec(containers=[BOXED]).SerializeToString() + unknown)
    shape = next(templates(JobSpec(pod_spec=spec))).SerializeToString()
    lease = Lease("run", "job", "queue", "set", "executor", "node", "pool", 1, 0, shape, False, False, False, None)
    assert pod_for(lease, KubernetesSettings(), {}, (), []).spec.SerializeToString().endswith(unknown)
