"""A file, then the environment, then flags; and where an error says that a wrong value came from."""

import re
from typing import Annotated

import msgspec
import pytest

from armada_py.api.overrides import variables, with_environment
from armada_py.cli.settings import settings_from
from armada_py.errors import InvalidInputError
from armada_py.server.settings import Settings
from armada_py.spec.fields import camel_case
from tests.commands import ROOT
from tests.docs import blocks

FILE = """\
port: 1
httpPort: 1
partitions: 1
scheduler: {leaseTimeoutS: 11, maxLostRuns: 11}
executor:
  resources: {a: 1}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content="", env=None, **flags):
        (tmp_path / "c.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        for name, value in (env or {}).items():
            monkeypatch.setenv(name, value)
        return settings_from("c.yaml", flags)

    return load


def test_flags_win_over_the_environment_and_that_over_the_file(load):
    env = {"ARMADA_PORT": "2", "ARMADA_HTTP_PORT": "2", "ARMADA_PARTITIONS": "", "ARMADA_SCHEDULER_MAX_LOST_RUNS": "2"}
    settings = load(FILE, env, port=3, http_port=None, resource={"b": "3"}, pulsar_admin="http://admin")
    assert (settings.port, settings.http_port, settings.partitions) == (3, 2, 1)
    assert (settings.scheduler.lease_timeout_s, settings.scheduler.max_lost_runs) == (11, 2)
    assert (settings.executor.resources, settings.pulsar.admin) == ({"a": "1", "b": "3"}, "http://admin")


def test_the_environment_can_name_the_file_and_a_flag_another(load, tmp_path):
    (tmp_path / "other.json").write_text('{"port": 7, "httpPort": 7}')
    assert load("port: 8", {"ARMADA_CONFIG": "other.json"}) == Settings(port=8)
    assert settings_from(None, {}) == Settings(port=7, http_port=7)


@pytest.mark.parametrize(
    "saved",
    [
        FILE.encode("utf-8-sig"),
        FILE.replace("\n", "\r\n").encode("utf-16"),
        FILE.replace("httpPort", "HTTP_PORT").replace("leaseTimeoutS", "lease-timeout-s"),
        FILE.replace("{a: 1}", "*offered").replace("port: 1", "x-offer: &offered {a: 1}\nport: '1'"),
    ],
    ids=["byte-order mark", "windows", "other spellings", "anchors"],
)
def test_a_file_means_the_same_however_it_was_saved(load, saved):
    assert load(saved) == load(FILE) != Settings()


@pytest.mark.parametrize(
    ("content", "env", "flags", "message"),
    [
        ("\nport: 70000", {}, {}, "c.yaml:2: port: expected int <= 65535"),
        ("\nlgo: x.db\ndb: y.db", {}, {}, 'c.yaml:2: lgo: unknown key. Did you mean "log"?'),
        ("scheduler:\n  lease: 5\n", {}, {}, "c.yaml:2: scheduler.lease: unknown key."),
        ("port: 1\nPort: 2", {}, {}, "c.yaml:2: Port: repeats the key"),
        ("executor:\n  cpus: 1\n  memory: 4GB", {}, {}, 'c.yaml:3: executor.memory: "4GB" is not a quantity'),
        ("\nlog: kafka://me:hunter2@host/x", {}, {}, 'c.yaml:2: log: "kafka" is no kind of log'),
        ("\nlog: pulsar://me:hunter2@host/x", {}, {}, "c.yaml:2: log: the log's URL takes no user"),
        ("\ndb: host=x password=hunter2", {}, {}, "c.yaml:2: db: "),
        ("\nserverToken: hunter2", {}, {}, "c.yaml:2: serverToken: it needs 16 or more"),
        ("", {"ARMADA_TLS": "maybe"}, {}, 'ARMADA_TLS: expected true or false, found "maybe"'),
        ("", {"ARMADA_DB": "mysql://me:hunter2@host/x"}, {}, 'ARMADA_DB: "mysql" is no kind of database'),
        ("", {"ARMADA_LOG": "token=hunter2"}, {}, "ARMADA_LOG: "),
        ("", {"ARMADA_EXECUTOR_RESOURCES": "a=lots"}, {}, 'ARMADA_EXECUTOR_RESOURCES: a: "lots" is not'),
        ("", {"ARMADA_EXECUTOR_RESOURCES": "a"}, {}, "ARMADA_EXECUTOR_RESOURCES: expected a mapping"),
        ("", {"ARMADA_EXECUTOR_PASS_ENV": "[a"}, {}, "ARMADA_EXECUTOR_PASS_ENV: "),
        ("", {}, {"cpus": "1", "memory": "lots"}, '--memory: "lots" is not a quantity'),
        ("", {}, {"log": "pulsar://host"}, "--log: the log's URL does not name a topic"),
        ("", {}, {"host": ""}, "--host: it is empty"),
    ],
)
def test_a_wrong_value_is_named_with_its_origin_and_no_secret(load, content, env, flags, message):
    with pytest.raises(InvalidInputError) as error:
        load(content, env, **flags)
    assert str(error.value).startswith(message)
    assert "hunter2" not in str(error.value)


def test_a_misspelt_variable_gets_a_warning_and_those_of_kubernetes_none(load, capsys):
    env = {"ARMADA_PORT": "tcp://armada:50051", "ARMADA_PULSAR_SERVICE_HOST": "x", "ARMADA_PULSAR_TOKN": "hunter2"}
    assert load("httpPort: 1", env) == Settings(http_port=1)
    assert capsys.readouterr().err == 'warning: ARMADA_PULSAR_TOKN is no setting. Did you mean "ARMADA_PULSAR_TOKEN"?\n'


@pytest.mark.parametrize("content", ["", "# log: pulsar://host/events\n"])
def test_a_file_with_nothing_in_it_gets_a_warning(load, content, capsys):
    assert load(content) == Settings()
    assert capsys.readouterr().err == "warning: c.yaml changes no setting\n"


@pytest.mark.parametrize(
    ("host", "uses_tls"),
    [("127.0.0.2", False), ("::1", False), ("LocalHost", False), ("0.0.0.0", True), ("127.example.com", True)],
)
def test_tls_is_on_beyond_loopback(host, uses_tls):
    assert Settings(host=host).uses_tls is uses_tls


class Span(msgspec.Struct, frozen=True):
    low: int = 0
    high: int = 1

    def __post_init__(self):
        if self.low > self.high:
            raise ValueError("low is above high")


class Nested(msgspec.Struct, frozen=True):
    span: Span = msgspec.field(default_factory=Span)
    optional: Span | None = None
    pools: dict[str, Span] = {}
    steps: Annotated[tuple[int, ...], msgspec.Meta(max_length=3)] | None = None
    ladder: tuple[Span, ...] = ()
    text: str = ""


def test_variables_reach_settings_of_any_shape_and_a_sections_apply_together(monkeypatch):
    env = {"SPAN_LOW": "5", "SPAN_HIGH": "9", "OPTIONAL": "high=4", "POOLS": "{gpu: {high: 2}}", "STEPS": "1, 2"}
    for name, value in (env | {"LADDER": "[{high: 3}, {}]", "TEXT": "[a,b=c"}).items():
        monkeypatch.setenv(f"ARMADA_{name}", value)
    wanted = Nested(Span(5, 9), Span(0, 4), {"gpu": Span(0, 2)}, (1, 2), (Span(0, 3), Span()), "[a,b=c")
    assert with_environment(Nested()) == wanted
    monkeypatch.setenv("ARMADA_SPAN_HIGH", "4")
    with pytest.raises(InvalidInputError, match=r"^ARMADA_SPAN_LOW, ARMADA_SPAN_HIGH: low is above high$"):
        with_environment(Nested())


def test_the_manuals_example_loads_and_its_reference_has_every_setting(load):
    [example] = blocks("docs/cluster.md", "yaml")
    assert load(example).scheduler.lease_timeout_s == 120
    listed = set(re.findall(r"^\| `([\w.]+)` \|", (ROOT / "docs/cluster.md").read_text(), re.MULTILINE))
    sections = ("scheduler", "limits", "jobs", "kubernetes")  # Each has a page of its own.
    paths = [path[:1] if path[0] in sections else path for path, _ in variables(Settings).values()]
    assert {".".join(map(camel_case, path)) for path in paths} <= listed
