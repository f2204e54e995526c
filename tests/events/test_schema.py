import base64
import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from armada_client.k8s.io.api.core.v1 import generated_pb2 as core
from armada_client.k8s.io.api.networking.v1 import generated_pb2 as networking
from google.protobuf.descriptor_pb2 import FieldDescriptorProto
from google.protobuf.json_format import MessageToDict

from armada_py.events import EventSequence, ids, pb
from armada_py.log.recording import open_recording
from tests.replay.tapes import replay

ROOT = Path(__file__).parents[2]
DATA = Path(__file__).with_name("data")
FIELDS = ROOT.parent / "shared/wire/fields.tsv"
VECTORS = [json.loads(line) for line in (DATA / "vectors.jsonl").read_text().splitlines()]
KUBERNETES = {
    "pod_spec": core.PodSpec,
    "service": core.ServiceSpec,
    "configMap": core.ConfigMap,
    "ingress": networking.IngressSpec,
}

each_vector = pytest.mark.parametrize("vector", VECTORS, ids=lambda each: f"{each['generation']}-{each['event']}")


def sequence_of(vector):
    return EventSequence.FromString(base64.b64decode(vector["base64"]))


def as_armada_shows(ours, theirs, name=""):
    """Our JSON under Armada's names, with what we keep as bytes decoded."""
    if isinstance(ours, dict):
        renamed = {key.replace("_uuid", "_id"): value for key, value in ours.items()}
        return {key: as_armada_shows(value, theirs[key], key) for key, value in renamed.items()}
    if isinstance(ours, list):
        return [as_armada_shows(*pair) for pair in zip(ours, theirs, strict=True)]
    if name in KUBERNETES:
        return MessageToDict(KUBERNETES[name].FromString(base64.b64decode(ours)))
    return theirs if name in ("pod_requirements_overlay", "scheduling_info") and ours else ours


@each_vector
def test_a_vector_round_trips_with_no_unknown_field(vector):
    sequence = sequence_of(vector)
    sequence.DiscardUnknownFields()
    assert sequence.ByteSize() == len(base64.b64decode(vector["base64"]))
    assert EventSequence.FromString(sequence.SerializeToString()) == sequence_of(vector)


@each_vector
def test_a_vector_decodes_as_it_does_for_armada(vector):
    ours = MessageToDict(sequence_of(vector), preserving_proto_field_name=True)
    assert as_armada_shows(ours, vector["decoded"]) == vector["decoded"]


@each_vector
def test_the_job_of_an_event_is_found_in_either_generation(vector):
    body = vector["decoded"]["events"][0][vector["event"]]
    expected = body.get("job_id") or body.get("preempted_job_id") or body.get("new_job_id") or ""
    if isinstance(expected, dict):
        expected = ids.ulid_text(int(expected["high64"]) << 64 | int(expected["low64"]))
    assert ids.job_id_of(sequence_of(vector).events[0]) == expected
    assert bool(expected) != (vector["event"] in ("cancelJobSet", "reprioritiseJobSet", "partitionMarker"))


@pytest.mark.parametrize("generation", ["2023", "2026"])
async def test_a_history_folds_to_its_expected_states(generation):
    with open_recording(DATA / f"history-{generation}.pb") as recording:
        replayed = await replay(recording.whole())
    keys = ("queue", "job_set", "state", "priority", "runs")
    found = {job.job_id: {key: getattr(job, key) for key in keys} for job in replayed.jobs}
    assert found == json.loads((DATA / f"history-{generation}.expected.json").read_text())


@pytest.fixture
def armada_fields():
    if not FIELDS.exists():
        pytest.skip("the table of Armada's fields is not in this checkout")
    return list(csv.DictReader(FIELDS.read_text().splitlines(), delimiter="\t"))


def type_of(field):
    if field.message_type and field.message_type.GetOptions().map_entry:
        return "map<{}, {}>".format(*map(type_of, field.message_type.fields))
    named = field.message_type or field.enum_type
    scalar = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    return "repeated " * field.is_repeated + (named.full_name.removeprefix("armada_py.events.") if named else scalar)


def message_named(name):
    return pb.DESCRIPTOR.pool.FindMessageTypeByName(f"armada_py.events.{name}")


def test_every_field_of_armadas_has_its_number_name_and_type(armada_fields):
    for row in armada_fields:
        if row["type"] == "(enum value)":
            enum = pb.DESCRIPTOR.enum_types_by_name[row["message"].removeprefix("enum ")]
            assert enum.values_by_name[row["field"]].number == int(row["number"])
        elif row["type"] == "(no fields)":
            assert not message_named(row["message"]).fields
        else:
            field = message_named(row["message"]).fields_by_number[int(row["number"])]
            kind = row["type"].replace("k8s.io.apimachinery.pkg.api.resource.", "")
            assert type_of(field) == ("bytes" if kind.startswith(("k8s.io", "schedulerobjects")) else kind), row
            assert field.name == (row["field"].replace("_id", "_uuid") if kind == "Uuid" else row["field"]), row
            oneof = field.containing_oneof.name if field.containing_oneof else ""
            assert ("" if oneof.startswith("_") else oneof) == row["oneof"], row


def test_our_own_fields_in_armadas_messages_start_at_1000(armada_fields):
    theirs = {(row["message"], row["number"]) for row in armada_fields if row["type"] != "(enum value)"}
    fields = [(name, field.number) for name, _ in theirs for field in message_named(name).fields]
    assert min(number for name, number in fields if (name, str(number)) not in theirs) == 1000


def test_the_check_of_generated_code_passes_until_the_schema_changes(tmp_path):
    for folder in ("schemas", "armada_py/events"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    command = [sys.executable, tmp_path / "schemas/generate.py", "--check"]
    assert subprocess.run(command).returncode == 0
    with (tmp_path / "schemas/events.proto").open("a") as schema:
        schema.write("message Added {}\n")
    stale = subprocess.run(command, capture_output=True, text=True)
    assert stale.returncode == 1
    assert "is stale" in stale.stderr
