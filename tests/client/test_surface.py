"""Programs are written against these names, arguments and keys. Add to `surface.txt`, and never take away."""

import enum
import inspect
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

import armada_py
from armada_py import AsyncClient, AsyncJobHandle, Client, JobHandle


def arguments(function):
    signature = inspect.signature(function)
    bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
    return str(inspect.Signature([parameter for parameter in bare if parameter.name != "self"]))


def members(kind):
    own = [each for each in kind.__mro__ if each is kind or each.__name__.endswith("Workloads")]
    return {name: member for each in own for name, member in vars(each).items() if not name.startswith("_")}


def surface():
    for name in armada_py.__all__:
        kind = getattr(armada_py, name)
        if inspect.isfunction(kind):
            yield f"{name}{arguments(kind)}"
            continue
        if issubclass(kind, Exception):
            yield f"{name} is {', '.join(base.__name__ for base in kind.__bases__)}"
        elif issubclass(kind, enum.Enum):
            yield f"{name} is one of {', '.join(kind)}"
        elif issubclass(kind, msgspec.Struct):
            yield f"{name} has the keys {', '.join(kind.__struct_encode_fields__)}"
        elif not name.endswith(("Handle", "Future", "Moment", "Outcomes")):  # Callers never make one of these.
            yield f"{name}{arguments(kind)}"
        for attribute, member in members(kind).items():
            if inspect.isfunction(member):
                yield f"{name}.{attribute}{arguments(member)}"
            elif isinstance(member, property) or (attribute == "job_id" and name.endswith("Handle")):
                yield f"{name}.{attribute}"


def test_the_public_surface_is_as_recorded():
    assert list(surface()) == Path(__file__).with_name("surface.txt").read_text().splitlines()


@pytest.mark.parametrize("pair", [(Client, AsyncClient), (JobHandle, AsyncJobHandle)])
def test_both_clients_have_the_same_methods_types_and_documentation(pair):
    def methods(kind):
        return {
            name: (str(inspect.signature(member)).replace("Async", ""), member.__doc__)
            for name, member in members(kind).items()
            if inspect.isfunction(member)
        }

    assert methods(pair[0]) == methods(pair[1])


def test_describing_a_job_does_not_import_grpc():
    source = "import sys; from armada_py import ArmadaError, JobSpec; JobSpec('true'); print('grpc' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "False\n"
