import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from armada_py.errors import InvalidInputError
from armada_py.spec.job import JobSpec, indexes_of
from armada_py.spec.names import check_client_id, check_names

POD = {"containers": [{"name": "main", "command": ["true"]}]}


def test_values_are_kept_in_one_form(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = JobSpec([Path("/bin/echo"), "hi"], cpu=0.5, memory=2**30, gpu=2, timeout="1.1h", lifetime=0.2, workdir="out")
    assert job.command == ("/bin/echo", "hi")
    assert job.quantities() == {"cpu": "0.5", "memory": "1073741824", "nvidia.com/gpu": "2"}
    assert (job.timeout, job.lifetime) == (3960, 1)
    assert job.workdir == str(tmp_path / "out")


def test_a_job_does_not_change_with_what_it_was_made_from():
    words, env = ["echo"], {"A": "1"}
    job = JobSpec(words, env=env)
    words.append("later")
    env["A"] = "2"
    assert (job.command, job.env) == (("echo",), {"A": "1"})
    with pytest.raises(AttributeError):
        job.cpu = 2


def test_only_the_command_is_positional():
    with pytest.raises(TypeError):
        JobSpec("true", "name")


@pytest.mark.parametrize(("given", "kept"), [(0.49, 0), (0.5, 1), (2.5, 3), (1e30, 2**32 - 1)])
def test_priority_is_rounded_and_clamped(given, kept):
    assert JobSpec("true", priority=given).priority == kept


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"command": None}, "a job needs a command or a pod spec"),
        ({"command": " "}, "command: must not be empty"),
        ({"command": []}, "command: must not be empty"),
        ({"command": b"ls"}, "command: expected text or a list of words"),
        ({"command": ["sleep", 1]}, "command[1]: expected text, found 1"),
        ({"command": ["a\0b"]}, 'command[0]: "a\\x00b" contains a NUL'),
        ({"name": "\udcff"}, 'name: "\\udcff" is not valid Unicode'),
        ({"labels": {"\udcff": "x"}}, 'labels: "\\udcff" is not valid Unicode'),
        ({"labels": {1: "x"}}, "labels: expected text as a key"),
        ({"cpu": -1}, 'cpu: "-1" is negative'),
        ({"cpu": True}, "cpu: expected a quantity"),
        ({"cpu": float("nan")}, "cpu: expected a quantity"),
        ({"cpu": 10**5000}, "cpu: expected a quantity"),
        ({"memory": "512m"}, 'memory: "512m" is less than 1Mi'),
        ({"gpu": 0.5}, 'gpu: "0.5" is not a whole number of GPUs'),
        ({"cpu": 1, "resources": {"cpu": 2}}, "resources.cpu: is already set by cpu"),
        ({"env": {"A=B": "c"}}, 'env.A=B: "A=B" cannot name a variable'),
        ({"env": ["A=B"]}, "env: expected a mapping, found a list"),
        ({"retries": -1}, "retries: expected a whole number from 0"),
        ({"retries": 1.5}, "retries: expected a whole number, found 1.5"),
        ({"timeout": 0}, "timeout: expected a time above zero"),
        ({"lifetime": "soon"}, 'lifetime: "soon" is not a length of time'),
        ({"grace_period": "6m"}, "grace_period: a grace period is 1 to 300 seconds"),
        ({"array": 0}, "array: expected a whole number from 1 to 1,000,000"),
        ({"array": 1_000_001}, "array: expected a whole number from 1 to 1,000,000"),
        ({"priority": -1}, "priority: -1 is negative"),
        ({"array": "5-1"}, 'array: "5-1" ends before it begins'),
        ({"array": "1-9:0"}, 'array: "1-9:0" has a step of 0'),
        ({"array": "1-3,3"}, "array: an index is given twice"),
        ({"array": "0-1000000"}, "array: has more than the limit"),
        ({"array": range(10**12)}, "array: has more than the limit"),
        ({"array": "2,500"}, 'array: a comma in "2,500" could mark thousands. Write 2500, or'),
        ({"array": "1-100,000"}, "array: a comma in"),
        ({"not_before": "20270301"}, 'not_before: "20270301" could be a date, a Unix time or seconds'),
        ({"not_before": 1_800_000_000}, 'not_before: "1800000000" could be a date'),
        ({"resources": {"gpu": 1}}, 'resources.gpu: here a GPU is "nvidia.com/gpu"'),
        ({"array": []}, "array: must not be empty"),
        ({"items": []}, "items: must not be empty"),
        ({"items": ["a"], "array": 2}, "items: cannot stand beside array"),
        ({"max_parallel": 2}, "max_parallel: has no effect without an array"),
        ({"gang": 2, "array": 2}, "gang: cannot stand beside an array"),
        ({"gang": 1001}, "gang: expected a whole number from 1 to 1,000"),
        ({"gang_uniformity": "rack"}, "gang_uniformity: has no effect without gang"),
        ({"retry_delay": 5}, "retry_delay: has no effect without retries"),
        ({"retries": 1, "retry_on": "outofmemry"}, 'retry_on[0]: "outofmemry" is not an exit code or a cause. Did you'),
        ({"retries": 1, "retry_on": [256]}, "retry_on[0]: expected a whole number from 1 to 255"),
        ({"retries": 1, "retry_memory_factor": 1}, "retry_memory_factor: expected a factor above 1"),
        ({"not_before": "2027-13-01"}, "not_before: expected a time such as"),
        ({"not_before": "9999-01-01"}, "not_before: is after the year 2200"),
        ({"tolerations": "a:Sometimes"}, 'tolerations[0]: "Sometimes" is not an effect'),
        ({"after": [""]}, "after[0]: must not be empty"),
        ({"client_id": "x" * 97, "array": 101}, "client_id: "),
        ({"at_most_once": 1}, "at_most_once: expected true or false"),
        ({"pod_spec": POD}, "command: cannot stand beside a pod spec"),
        (
            {"command": None, "pod_spec": {"container": []}},
            'pod_spec.container: unknown key. Did you mean "containers"?',
        ),
    ],
)
def test_a_bad_value_names_its_field(fields, message):
    with pytest.raises(InvalidInputError) as error:
        JobSpec(**{"command": "true"} | fields)
    assert str(error.value).startswith(message)
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)


@pytest.mark.parametrize(
    ("array", "indexes"),
    [(3, [0, 1, 2]), ("3", [0, 1, 2]), ("1-3", [1, 2, 3]), ("0-20:10", [0, 10, 20]), ("7, 2-3", [7, 2, 3]), ([5], [5])],
)
def test_an_arrays_indexes(array, indexes):
    assert list(indexes_of(JobSpec("true", array=array))) == indexes


def test_names_are_limited_in_bytes():
    check_names("q" * 512, "s" * 1023)
    check_client_id("é" * 50)
    with pytest.raises(InvalidInputError, match="has 102 bytes; the limit is 100"):
        check_client_id("é" * 51)


@pytest.mark.parametrize(
    ("queue", "job_set", "message"),
    [
        ("", "s", "queue: must not be empty"),
        ("q", "", "job_set: must not be empty"),
        ("q\0", "s", "queue: .* NUL"),
        ("q" * 513, "s", "queue: .* the limit is 512"),
        ("q", "s" * 1024, "job_set: .* the limit is 1,023"),
    ],
    ids=range(5),
)
def test_bad_names(queue, job_set, message):
    with pytest.raises(InvalidInputError, match=message):
        check_names(queue, job_set)


def test_describing_a_job_imports_neither_yaml_nor_kubernetes():
    code = (
        "import sys, armada_py.spec.terms, armada_py.spec.submit; armada_py.spec.job.JobSpec('true', cpu=1);"
        "print([name for name in ('yaml', 'armada_client') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("field", "typed", "meant"),
    [
        ("avoid_nodes", "n1, n2", ["n1", "n2"]),
        ("tolerations", "gpu,team=ml", ["gpu", "team=ml"]),
        ("retry_on", "75,timeout", [75, "timeout"]),
        ("array", "100,200", [100, 200]),
        ("array", "2, 500", [2, 500]),
        ("not_before", "2027-03-01 22:00 UTC", "2027-03-01T22:00+00:00"),
    ],
)
def test_a_value_may_be_typed_as_on_a_command_line(field, typed, meant):
    assert JobSpec("true", retries=1, **{field: typed}) == JobSpec("true", retries=1, **{field: meant})
