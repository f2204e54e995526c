import pytest
from armada_client.armada.submit_pb2 import IngressConfig, JobSubmitRequestItem
from armada_client.k8s.io.api.core.v1.generated_pb2 import PodSpec
from hypothesis import given, settings
from hypothesis import strategies as st

from armada_py.errors import InvalidInputError
from armada_py.events import pb
from armada_py.spec.constraints import Constraints
from armada_py.spec.job import JobSpec
from armada_py.spec.program import Container, Program, program_of
from armada_py.spec.submit import from_armada_item, templates
from armada_py.spec.terms import Requirements, Retries, Terms, terms_of

GANG_ID, CARDINALITY = "armadaproject.io/gangId", "armadaproject.io/gangCardinality"


def own(*command, **fields):
    return next(templates(JobSpec(*command, **fields))).SerializeToString()


def foreign(pod, **fields):
    """A shape that no default or check has touched."""
    spec = pod if isinstance(pod, bytes) else PodSpec(**pod).SerializeToString()
    return pb.SubmitJob(mainObject={"pod_spec": {"pod_spec": spec}}, **fields).SerializeToString()


def container(requests=None, limits=None, **fields):
    sides = {"requests": requests or {}, "limits": limits or {}}
    resources = {side: {name: {"string": text} for name, text in each.items()} for side, each in sides.items()}
    return {"resources": resources, **fields}


def pod(*arguments, **fields):
    return {"containers": [container(*arguments, **fields)]}


def selecting(**selector):
    required = {"nodeSelectorTerms": [{"matchExpressions": [selector]}]}
    return pod() | {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}


def test_terms_of_a_short_job():
    shape = own("true", cpu="500m", memory="1Mi", gpu=0, retries=2, lifetime="1m", priority_class="armada-preemptible")
    requirements = Requirements((("cpu", 500), ("memory", 1000 << 20)), "armada-preemptible", Constraints(), 0)
    assert terms_of(shape) == Terms(requirements, retries=Retries(2), lifetime_s=60)


def test_containers_and_sidecars_add_up_and_init_containers_count_by_maximum():
    shape = foreign(
        {
            "containers": [container({"cpu": "2", "a": "1"}), container(limits={"a": "1"})],
            "initContainers": [
                container({"cpu": "500m"}, restartPolicy="Always"),
                container({"cpu": "3", "a": "5"}),
                container({"a": "4"}),
            ],
        },
        preemptible=True,
    )
    assert terms_of(shape).requirements == Requirements(
        (("a", 5000), ("cpu", 3500)), "armada-default", Constraints(), 0, preemptible=True
    )


def test_fail_fast_turns_retries_off():
    terms = terms_of(own("true", retries=3, annotations={"armadaproject.io/failFast": "true"}))
    assert (terms.retries.count, terms.fail_fast) == (0, True)


def test_equal_needs_are_one_object():
    first = terms_of(own("echo 1", cpu=1))
    assert terms_of(own("echo 2", cpu="1000m", env={"A": "b"})) is first
    assert terms_of(own("echo 3", retries=1)).requirements is first.requirements


@pytest.mark.parametrize(
    ("spec", "extra", "problem"),
    [
        ({}, {}, "pod_spec: has no containers"),
        (pod(args=["x" * 65_536]), {}, "the limit is 65,535"),
        (pod({"cpu": "lots"}), {}, 'containers[0].resources.requests.cpu: "lots" is not a quantity'),
        (pod(limits={"cpu": "-1"}), {}, 'limits.cpu: "-1" is negative'),
        (pod({"cpu": "2"}, {"cpu": "1"}), {}, "the limit 1 is below the request 2"),
        (pod({"cpu": "1"}, {"cpu": "2"}), {}, "the limit 2 is above the request 1"),
        (pod({"memory": "1023Ki"}), {}, "is less than 1Mi"),
        (pod({"nvidia.com/gpu": "500m"}), {}, "is not a whole number of GPUs"),
        ({"containers": [container({"a": "8Pi"})] * 2}, {}, 'too much "a"'),
        (pod() | {"initContainers": [container({"cpu": "x"})]}, {}, "initContainers[0].resources"),
        (pod(args=["a", "\0"]), {}, "args[1]: "),
        (pod(workingDir="\0"), {}, "workingDir: "),
        (pod(env=[{"name": ""}]), {}, "cannot name a variable"),
        (pod(env=[{"name": "A", "value": "\0"}]), {}, "env[0].value: "),
        (pod({"pods": "2"}), {}, "every job takes one"),
        (pod() | {"terminationGracePeriodSeconds": 301}, {}, "1 to 300 seconds, not 301"),
        (pod() | {"activeDeadlineSeconds": -1}, {}, "-1 is negative"),
        ({"containers": [container(ports=[{"containerPort": 80}])] * 2}, {}, "port 80 is repeated"),
        (
            pod() | {"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{}]}}},
            {},
            "preferred node affinity is not supported",
        ),
        (selecting(operator="Exists"), {}, "has no key"),
        (selecting(key="a", operator="Is"), {}, '"Is" is not an operator'),
        (selecting(key="a", operator="In"), {}, "In cannot take 0 values"),
        (selecting(key="a", operator="Gt", values=["b"]), {}, "Gt takes a whole number"),
        (pod(), {"annotations": {GANG_ID: "g", CARDINALITY: "1001"}}, "at most 1,000 members"),
        (pod(), {"annotations": {CARDINALITY: "2"}}, "is missing, but the job has a gang cardinality"),
        (pod(), {"annotations": {GANG_ID: "g", CARDINALITY: "0"}}, "is not a positive whole number"),
        (pod(), {"annotations": {GANG_ID: "g"}}, "is missing"),
        (pod(), {"annotations": {GANG_ID: "", CARDINALITY: "1"}}, "must not be empty"),
        (pod(), {"annotations": {"a": "x" * 2**20}}, "the limit is 1,048,576"),
        (pod(), {"annotations": {"a": "\0"}}, "annotations.a: "),
        (pod(), {"ingress": [IngressConfig()]}, "ingress[0]: has no ports"),
        (pod(), {"ingress": [IngressConfig(ports=[80])] * 2}, "port 80 is in an earlier ingress too"),
    ],
)
def test_the_log_and_a_submit_are_held_to_the_same_rules(spec, extra, problem):
    options = {"ingress": [each.SerializeToString() for each in extra.get("ingress", [])]}
    assert (
        problem
        in terms_of(foreign(spec, objectMeta={"annotations": extra.get("annotations")}, options=options)).problem
    )
    with pytest.raises(InvalidInputError) as error:
        from_armada_item(JobSubmitRequestItem(pod_spec=spec, **extra), "id")
    assert problem in str(error.value)


@pytest.mark.parametrize(
    "shape",
    [
        foreign(pod()),
        foreign(pod({"cpu": "1"}, {"cpu": "1000m"})),
        foreign(selecting(key="a", operator="Gt", values=["3"])),
        foreign(pod(), objectMeta={"annotations": {GANG_ID: "g", CARDINALITY: "1"}}),
    ],
    ids=["no command or resources", "one amount spelt twice", "required affinity", "a gang of one"],
)
def test_valid_foreign_jobs(shape):
    terms = terms_of(shape)
    assert (terms.problem, terms.requirements.resources) == ("", (("cpu", 1000),))


@pytest.mark.parametrize(
    ("shape", "problem"),
    [
        (b"\xff", "the job does not decode"),
        (foreign(b"\xff"), "pod_spec: does not decode as a Kubernetes pod spec"),
        (foreign(pod(), options={"ingress": [b"\xff"]}), "ingress[0]: does not decode"),
        (foreign(pod(), objects=[{"pod_spec": {}}]), "pod_spec: a job has exactly one pod spec"),
        (
            foreign(pod(command=["@@"])).replace(b"@@", b"\xff\xfe"),
            "pod_spec.containers[0].command[0]: is not valid UTF-8",
        ),
        (foreign(pod({"@@": "1"})).replace(b"@@", b"\xff\xfe"), "requests: is not valid UTF-8"),
    ],
    ids=range(6),
)
def test_what_only_a_foreign_producer_can_write(shape, problem):
    assert terms_of(shape).problem.endswith(problem)
    assert program_of(shape).namespace == "default"


def test_an_invalid_job_still_has_its_needs():
    terms = terms_of(foreign(pod({"cpu": "3"}) | {"priorityClassName": "theirs", "terminationGracePeriodSeconds": 999}))
    assert terms.problem
    assert terms.requirements == Requirements((("cpu", 3000),), "theirs", Constraints(), 0)


RICH = foreign(
    selecting(key="a", operator="In", values=["b"])
    | pod({"cpu": "1", "memory": "1Gi"}, command=["echo", "hi"], env=[{"name": "A", "value": "b"}], name="m"),
    objectMeta={"name": "n", "annotations": {"a": "b"}},
)


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(st.dictionaries(st.integers(0, len(RICH) - 1), st.integers(0, 255), max_size=3))
def test_a_damaged_shape_is_rejected_or_can_be_started(damage):
    shape = bytes(damage.get(index, byte) for index, byte in enumerate(RICH))
    terms, program = terms_of(shape), program_of(shape)
    assert terms.problem.isprintable()
    assert terms.problem or (program.main and not any("\0" in word for each in program.main for word in each.argv))


def test_program_of_a_pod():
    main = container(
        {"memory": "1Mi", "nvidia.com/gpu": "2"},
        name="main",
        image="busybox",
        command=["echo"],
        args=["$(A)"],
        workingDir="/w",
        env=[{"name": "A", "value": "b"}, {"name": "S", "valueFrom": {"secretKeyRef": {"key": "k"}}}],
        envFrom=[{"prefix": "P"}],
    )
    spec = {
        "initContainers": [container(name="proxy", command=["serve"], restartPolicy="Always")],
        "containers": [main],
        "volumes": [{"name": "v"}],
        "activeDeadlineSeconds": 60,
    }
    assert program_of(foreign(spec, objectMeta={"name": "n"}, options={"services": [b""]})) == Program(
        name="n",
        namespace="default",
        init=(Container("proxy", "", ("serve",), (), "", 0, sidecar=True),),
        main=(Container("main", "busybox", ("echo", "$(A)"), (("A", "b"),), "/w", 1 << 20, sidecar=False),),
        timeout_s=60,
        grace_s=1,
        gpus=2,
        ignored=("volumes", "envFrom", "env valueFrom", "services"),
    )


def test_empty_fields_as_go_writes_them_are_not_reported_as_ignored():
    assert program_of(foreign(pod() | {"nodeName": "", "securityContext": {}})).ignored == ()
