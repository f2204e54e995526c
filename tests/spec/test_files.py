import io
import json
import re
from pathlib import Path

import pytest
from armada_client.armada.submit_pb2 import IngressConfig, ServiceConfig
from armada_client.k8s.io.api.core.v1.generated_pb2 import PodSpec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from armada_py.errors import InvalidInputError
from armada_py.spec.files import load_job_file
from armada_py.spec.job import JobSpec
from armada_py.spec.queue_files import load_queue_file

ROOT = Path(__file__).parents[2]


def jobs_in(path):
    loaded = load_job_file(path)
    assert loaded.warnings == []
    return [job for batch in loaded.batches for job in batch.jobs]


def test_the_short_form(write):
    text = """
queue: q
jobSetId: 007
jobs:
  - {name: n, command: a b, cpu: 0.5, memory: 1Gi, gpu: 1, resources: {Licence: 2}, env: {a: no, A: , B: null},
     workdir: /w, retries: 2, timeout: 5m, lifetime: 90, gracePeriod: 3, array: 1e2, priority: 1.5, clientId: c,
     priorityClassName: armada-preemptible, labels: {L: 1.10}, annotations: {x: y}, namespace: ns,
     externalJobUri: u, atMostOnce: yes, concurrencySafe: True}
"""
    (batch,) = load_job_file(write(text)).batches
    assert (batch.queue, batch.job_set, batch.queue_place) == ("q", "007", "jobs.yaml:2: queue")
    assert batch.jobs == [
        JobSpec(
            "a b",
            name="n",
            cpu=0.5,
            memory="1Gi",
            gpu=1,
            resources={"Licence": 2},
            env={"a": "no", "A": "", "B": "null"},
            workdir="/w",
            retries=2,
            timeout=300,
            lifetime=90,
            grace_period=3,
            array=100,
            priority=2,
            client_id="c",
            priority_class="armada-preemptible",
            labels={"L": "1.10"},
            annotations={"x": "y"},
            namespace="ns",
            external_job_uri="u",
            at_most_once=True,
            concurrency_safe=True,
        )
    ]


def test_armadas_form(write):
    text = """
jobs:
  - priority: -1
    ingress: [{ports: [80], tlsEnabled: true, useClusterIP: true}]
    services: [{type: Headless, ports: [80]}, {type: 1}]
    podSpecs:
      - volumes:
          - {name: a, emptyDir: {}}
          - {name: b, configMap: {name: settings, defaultMode: 0644}}
        containers:
          - name: main
            args: [010]
            resources: {limits: {cpu: 1}}
            readinessProbe: {httpGet: {port: 80}}
            livenessProbe: {tcpSocket: {port: http}}
"""
    (job,) = jobs_in(write(text))
    config_map = {"localObjectReference": {"name": "settings"}, "defaultMode": 0o644}
    main = {
        "name": "main",
        "args": ["010"],
        "resources": {"limits": {"cpu": {"string": "1"}}},
        "readinessProbe": {"handler": {"httpGet": {"port": {"type": 0, "intVal": 80}}}},
        "livenessProbe": {"handler": {"tcpSocket": {"port": {"type": 1, "strVal": "http"}}}},
    }
    volumes = [
        {"name": "a", "volumeSource": {"emptyDir": {}}},
        {"name": "b", "volumeSource": {"configMap": config_map}},
    ]
    assert job.pod_spec == PodSpec(volumes=volumes, containers=[main])
    assert job.ingress == (IngressConfig(ports=[80], tls_enabled=True, use_clusterIP=True),)
    assert job.services == (ServiceConfig(type="Headless", ports=[80]), ServiceConfig(type="Headless"))
    assert job.priority == 0


def test_words_stay_as_typed(write):
    words = ("echo", "no", "010", "1e3", "null", "~", "1.10", "0x1F", "2026-01-02", "1:30", "<<")
    assert jobs_in(write(f"jobs: [{{command: [{', '.join(words)}]}}]"))[0].command == words


def test_keys_in_any_case_and_null_for_unset(write):
    (batch,) = load_job_file(
        write("QUEUE: q\njob_set_id: s\nJobs: [{COMMAND: x, Client-ID: c, cpu: ~, after: ~}]")
    ).batches
    assert (batch.queue, batch.job_set, batch.jobs) == ("q", "s", [JobSpec("x", client_id="c")])


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later(write):
    text = """
x-note: anything
small: &small {CPU: 1, retries: 1}
large: &large {cpu: 8, Retries: 8, memory: 8Gi}
jobs:
  - {Cpu: 2, <<: [*small, *large], command: x}
"""
    assert jobs_in(write(text)) == [JobSpec("x", cpu=2, retries=1, memory="8Gi")]


def test_each_document_is_a_batch(write):
    text = "---\n# blank\n---\nqueue: a\njobs: [{command: x}]\n---\n\ufeffjobs: [{command: y}]\n---\n"
    batches = load_job_file(write(text)).batches
    assert [(batch.queue, batch.jobs[0].command) for batch in batches] == [("a", "x"), (None, "y")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "utf-32-le"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings(write, encoding, newline):
    text = "jobs:\n  - command: |\n      echo é😀\n      true\n".replace("\n", newline)
    assert jobs_in(write(text.encode(encoding)))[0].command == "echo é😀\ntrue\n"


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters(codec="utf-8", min_codepoint=1) | st.sampled_from('"\\\x85\u2028\x7f😀')), st.booleans())
def test_json_keeps_any_text(write, word, ensure_ascii):
    text = "\t" + json.dumps({"jobs": [{"command": ["echo", word, 1.5]}]}, indent="\t", ensure_ascii=ensure_ascii)
    assert jobs_in(write(text))[0].command == ("echo", word, "1.5")


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"queue: q\njobs: [{command: x}]")))
    assert load_job_file("-").batches[0].queue_place == "<stdin>:1: queue"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: the file is empty"),
        ("# nothing\n---\n", "1: the file is empty"),
        ("- command: x", '1: expected a mapping with a list of "jobs", found a list'),
        ("job: []", '1: the list of "jobs" is missing. The key "job" is unknown. Did you mean "jobs"?'),
        ("\njobs: []", "2: jobs: the list is empty"),
        ("queue: ''\njobs: []", "1: queue: must not be empty"),
        ("jobs:\n- echo", "2: jobs[0]: expected a job"),
        ("jobs:\n- comand: x", '2: jobs[0]: a job needs a command or a pod spec. The key "comand" is unknown.'),
        (
            "jobs:\n- command: x\n  Memory: '4GB '",
            '3: jobs[0].Memory: "4GB " is not a quantity. Did you mean 4G or 4Gi?',
        ),
        ('{"jobs": [\n{"command": "x",\n"cpu": -1}]}', '3: jobs[0].cpu: "-1" is negative'),
        ('{"jobs": [{"command": "\\ud83d"}]}', '1: jobs[0].command: "\\ud83d" is not valid Unicode'),
        ('{"jobs": [],\n"jobs": []}', "2: jobs: repeats the key on line 1"),
        ("jobs:\n- command: x\n  command: y", "3: jobs[0].command: repeats the key on line 2"),
        ("jobs:\n- command: x\n  Command: y", '3: jobs[0].Command: repeats the key "command"'),
        ("d: &d\n  cpu: 1\n  CPU: 2\njobs: [{<<: *d}]", '3: jobs[0].CPU: repeats the key "cpu"'),
        ("d: &d\n  cpu: x\njobs: [{<<: *d, command: x}]", '2: jobs[0].cpu: "x" is not a quantity'),
        ("jobs:\n- command:\n  - a\n  - [b]", "4: jobs[0].command[1]: expected text, found a list"),
        ("jobs:\n- command: x\n  priority: -1", "3: jobs[0].priority: -1 is negative"),
        ("jobs:\n- command: x\n  after: [a]", '3: jobs[0].after[0]: "a" is not a job id, or the name of a job here'),
        (
            "jobs:\n- {name: a, command: x, after: b}\n---\njobs:\n- {name: b, command: x, afterAny: a}",
            '2: jobs[0].after[0]: this makes a cycle: "a" after "b" after "a"',
        ),
        ("jobs:\n- {name: a, command: x}\n- {command: x, after: a, afterFailure: a}", "3: jobs[1].afterFailure[0]: "),
        ("jobs:\n- command: x\n  itemsFrom: missing.txt", "3: jobs[0].itemsFrom: "),
        ("jobs:\n- {name: a, command: x, array: 20001}\n- {command: x, after: a}", "3: jobs[1].after: this makes more"),
        ("jobs:\n- name: a\n  podSpec: {}", "3: jobs[0].podSpec: has no containers"),
        ("jobs:\n- podSpecs: [{}, {}]", "2: jobs[0].podSpecs: a job has exactly one pod spec"),
        (
            "jobs:\n- podSpecs:\n  - containers:\n    - resources:\n        Limits: {memory: 1}",
            '5: jobs[0].podSpecs[0].containers[0].resources.Limits.memory: "1" is less than 1Mi',
        ),
        ("jobs:\n- podSpec:\n    hostPID: maybe", "3: jobs[0].podSpec.hostPID: expected true or false"),
        (
            "jobs:\n- command: x\n  services: [{type: Big}]",
            "3: jobs[0].services[0].type: expected NodePort or Headless",
        ),
        ("jobs:\n- command: ! grep x", '2: jobs[0].command: the tag "!" is not supported'),
        ("jobs:\n- command: !%ed%a0%80 x", "2: jobs[0].command: a tag is not valid UTF-8"),
        ("jobs:\n- command: {{ x }}", "2: jobs[0].command: a key must be text"),
        ("jobs:\n- <<: x", '2: jobs[0]: "<<" takes a mapping'),
        ("jobs: *j", '1: jobs: the alias "*j" names no earlier anchor'),
        ("jobs: &j [*j]", '1: jobs[0]: the alias "*j" is inside the value that it names'),
        ("jobs:\n- command: \x1b", '2: YAML does not allow the character "\\x1b"'),
        (b"jobs:\n- command: caf\xe9", "2: the byte 0xe9 is not UTF-8 text. Save the file as UTF-8."),
    ],
)
def test_an_error_names_file_line_and_cause(write, text, message):
    with pytest.raises(InvalidInputError) as error:
        load_job_file(write(text))
    assert str(error.value).startswith(f"jobs.yaml:{message}")


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("jobs:\n\t- command: x", "Indent with spaces"),
        ("jobs:\n- command: echo a: b", "put quotes around text"),
        ("queue:\xa0q\njobs: []", "no-break space"),
        ('// why\n{"jobs": []}', 'starts with "#"'),
        ("\n```yaml\njobs: []", "Markdown fence"),
    ],
)
def test_a_syntax_error_hints_at_usual_causes(write, text, hint):
    with pytest.raises(InvalidInputError, match=f"^jobs.yaml:2: not valid YAML or JSON: .*{hint}"):
        load_job_file(write(text))


def test_files_that_cannot_be_read(write):
    with pytest.raises(InvalidInputError, match=r"^absent\.yaml: cannot be read: No such file"):
        load_job_file("absent.yaml")
    with pytest.raises(InvalidInputError, match=r"^\.: is a folder"):
        load_job_file(".")


def doubling(pair):
    return "a0: &a0 {x: y}\n" + "".join(f"a{n + 1}: &a{n + 1} {pair.replace('@', f'*a{n}')}\n" for n in range(70))


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: "#" * ((32 << 20) + 1), "limit of 32 MiB"),
        (lambda: "[" * 65 + "]" * 65, "limit of 64 levels"),
        (lambda: "- " * 100_000, "limit of 64 levels"),
        (lambda: '{"a": ' * 100_000, "limit of 64 levels"),
        (lambda: doubling("[@]"), "limit of 64 levels"),
        (lambda: doubling("[@, @]"), "limit of 5,000,000 values"),
        (lambda: doubling("{<<: [@, @]}"), "limit of 5,000,000 values"),
        (lambda: f"a: &a {'x' * 60_000}\njobs:\n" + "- command: *a\n" * 3000, "limit of 128 MiB"),
        (lambda: f"jobs:\n- command: {'x' * 65_536}", "2: jobs.0..command: .* the limit is 65,535"),
        (lambda: "jobs: [{command: x, array: 600000}]\n---\n" * 2, "3: jobs.0.: .* limit of 1,000,000 jobs"),
    ],
)
def test_limits(write, make, limit):
    with pytest.raises(InvalidInputError, match=limit):
        load_job_file(write(make()))


def test_unknown_keys_warn_once_with_the_nearest_known_key(write):
    text = """
qeue: &q a
jobs:
  - &job
    requiredNodeLabels: {a: b}
    podSpec:
      containers:
        - imagee: x
  - *job
  - {command: x, memry: 1Gi, zzz: 1}
"""
    assert load_job_file(write(text)).warnings == [
        'jobs.yaml:2: qeue: unknown key, ignored. Did you mean "queue"?',
        "jobs.yaml:5: jobs[0].requiredNodeLabels: has no effect",
        'jobs.yaml:8: jobs[0].podSpec.containers[0].imagee: unknown key, ignored. Did you mean "image"?',
        'jobs.yaml:10: jobs[2].memry: unknown key, ignored. Did you mean "memory"?',
        "jobs.yaml:10: jobs[2].zzz: unknown key, ignored.",
    ]


def test_warnings_are_bounded(write):
    warnings = load_job_file(write("jobs:\n" + "- {command: x, zzz: 1}\n" * 130)).warnings
    assert warnings[100:] == ["jobs.yaml: 30 more warnings are not shown"]


@pytest.mark.parametrize(("name", "count"), [("hello", 3), ("array", 8), ("pod", 1)])
def test_examples(name, count):
    assert sum(job.array or 1 for job in jobs_in(ROOT / "examples" / f"{name}.yaml")) == count


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_items_come_from_the_lines_of_a_file_beside_the_job_file(tmp_path, encoding):
    (tmp_path / "items.txt").write_bytes("a b\r\n\r\n$(é)\r\n".encode(encoding))
    (tmp_path / "jobs.yaml").write_text("jobs: [{command: x, itemsFrom: items.txt}]")
    assert jobs_in(tmp_path / "jobs.yaml")[0].items == ("a b", "$(é)")


def test_every_block_in_the_manual_loads(write):
    *job_files, queue_file = re.findall(
        r"```yaml\n(.*?)```", (ROOT / "docs/job-files.md").read_text("utf-8"), re.DOTALL
    )
    assert [len(jobs_in(write(block))) for block in job_files] == [2, 1, 2]
    queues, warnings = load_queue_file(write(queue_file))
    assert ([each.queue.name for each in queues], warnings) == (["research"], [])
