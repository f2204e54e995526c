from typing import Annotated, Literal

import msgspec
import pytest

from armada_py.errors import InvalidInputError
from armada_py.policy.config import SchedulerConfig
from armada_py.spec.document import load_settings


class Pool(msgspec.Struct, frozen=True):
    nodes: Annotated[int, msgspec.Meta(ge=1)]
    spare: int = 0

    def __post_init__(self):
        if self.spare > self.nodes:
            raise ValueError("more spare nodes than nodes")


class Settings(msgspec.Struct, rename="camel"):
    name: str = "unnamed"
    lease_timeout_s: Annotated[float, msgspec.Meta(gt=0)] = 60
    strict: bool = False
    mode: Literal["fast", "safe"] = "safe"
    memory: int | str | None = None
    main: Pool | None = None
    ports: tuple[int, ...] = ()
    users: list[str] = []
    pools: dict[str, Pool] = {}


def test_fields_decide_the_types(write):
    text = """
name: 010
lease_timeout_s: 1.5
STRICT: yes
mode: fast
memory: 4Gi
main: {nodes: 2}
ports: [80]
users: [no]
pools:
  GPU: {Nodes: 3, spair: 1}
"""
    assert load_settings(write(text, "c.yaml"), Settings) == (
        Settings("010", 1.5, True, "fast", "4Gi", Pool(2), (80,), ["no"], {"GPU": Pool(3)}),
        ['c.yaml:11: pools.GPU.spair: unknown key, ignored. Did you mean "spare"?'],
    )


def test_an_empty_file_gives_the_defaults(write):
    assert load_settings(write("# nothing yet"), Settings) == (Settings(), [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nleaseTimeoutS: 0", "2: leaseTimeoutS: expected float > 0.0"),
        ("mode: slow", '1: mode: expected fast or safe, found "slow"'),
        ("ports:\n- 1\n- x", '3: ports[1]: expected a whole number, found "x"'),
        ("pools:\n  a:\n    nodes: 0", "3: pools.a.nodes: expected int >= 1"),
        ("\nmain: {spare: 1}", '2: main: "nodes" is missing'),
        ("main: {nodes: 1, spare: 2}", "1: main: more spare nodes than nodes"),
        ("name: a\n---\nname: b", "3: a settings file has only one document"),
    ],
)
def test_an_error_names_file_line_and_cause(write, text, message):
    with pytest.raises(InvalidInputError) as error:
        load_settings(write(text, "c.yaml"), Settings)
    assert str(error.value) == f"c.yaml:{message}"


def test_a_name_with_nothing_under_it_has_the_defaults(write):
    config, _ = load_settings(write("pools:\n  gpu:\n"), SchedulerConfig)
    assert list(config.all_pools) == ["default", "gpu"]


def test_a_key_is_suggested_as_the_manual_spells_it(write):
    _, [warning] = load_settings(write("priorityClases: {}"), SchedulerConfig)
    assert warning.endswith('Did you mean "priorityClasses"?')


def test_gpus_cannot_float_under_their_short_name(write):
    with pytest.raises(InvalidInputError, match='"gpu" cannot float'):
        load_settings(write("pools: {default: {floating: {gpu: 2}}}"), SchedulerConfig)
