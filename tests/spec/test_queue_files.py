import pytest
from armada_client.armada.submit_pb2 import Queue

from armada_py.errors import InvalidInputError
from armada_py.spec.queue_files import load_queue_file


def test_armadactls_queue_file(write):
    text = """
apiVersion: armadaproject.io/v1beta1
kind: Queue
name: a
priorityFactor: 2.5
cordoned: true
permissions: [{subjects: [{kind: User, name: ann}], verbs: [cancel]}]
resourceLimitsByPriorityClassName: {armada-default: {maximumResourceFraction: {cpu: 0.5}}}
userOwners: [bob]
lables: {a: b}
---
name: b
"""
    queues, warnings = load_queue_file(write(text, "q.yaml"))
    assert [each.queue for each in queues] == [
        Queue(
            name="a",
            priority_factor=2.5,
            cordoned=True,
            permissions=[{"subjects": [{"kind": "User", "name": "ann"}], "verbs": ["cancel"]}],
            resource_limits_by_priority_class_name={"armada-default": {"maximum_resource_fraction": {"cpu": 0.5}}},
        ),
        Queue(name="b", priority_factor=1),
    ]
    assert sorted(warnings) == [
        'q.yaml:10: lables: unknown key, ignored. Did you mean "labels"?',
        'q.yaml:9: userOwners: has no effect. Use "permissions".',
    ]


def test_parents_come_first_and_our_own_keys_are_read(write):
    text = "name: team\nParent: lab\npool: gpu\nlimits: {gpu: 8, cpu: 25%}\n---\nname: lab"
    (lab, team), warnings = load_queue_file(write(text, "q.yaml"))
    assert (lab.queue.name, team[1:], warnings) == ("lab", ("lab", "gpu", {"gpu": "8", "cpu": "25%"}, None), [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: the file is empty"),
        ("kind: Queue", '1: the queue\'s "name" is missing'),
        ("name: a\nkind: Pod", '2: kind: expected "Queue", found "Pod"'),
        ("name: a\npriorityFactor: 0", "2: priorityFactor: expected a number of at least 1"),
        ("name: a\nlabels: {a: ''}", "2: labels.a: a label needs both a key and a value"),
        ("name: a\npermissions:\n- verbs: [fly]", "3: permissions[0].verbs[0]: expected one of submit,"),
        ("name: a\npermissions:\n- subjects: [{kind: Team}]", "3: permissions[0].subjects[0].kind: expected one of"),
        ("name: a\n---\nname: a", '3: name: an earlier document defines "a" too'),
        ("name: a\nparent: b\n---\nname: b\nparent: a", '5: parent: "b" would be under itself'),
        ("name: a\nlimits: {gpus: 8}", '2: limits.gpus: "gpus" is not a resource. Did you mean "gpu"?'),
        ("name: a\nlimits: {CPU: 8}", '2: limits.CPU: "CPU" is not a resource. Did you mean "cpu"?'),
        ("name: a\nlimits: {memory: 64}", '2: limits.memory: "64" is less than 1Mi'),
        ("name: a\nlimits: {cpu: 120%}", "2: limits.cpu: expected a percentage from 0% to 100%"),
    ],
)
def test_an_error_names_file_line_and_cause(write, text, message):
    with pytest.raises(InvalidInputError) as error:
        load_queue_file(write(text, "q.yaml"))
    assert str(error.value).startswith(f"q.yaml:{message}")
