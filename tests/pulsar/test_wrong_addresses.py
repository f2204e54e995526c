"""A wrong URL or setting is named in one line, and never repeated, since it may hold a secret."""

import pytest

from armada_py.errors import InvalidInputError, UnavailableError
from armada_py.log.pulsar.address import Address
from armada_py.log.pulsar.credentials import read_token
from armada_py.log.pulsar_settings import PulsarSettings
from tests.commands import armada
from tests.rigs.fixtures import needs
from tests.rigs.service import free_port


@pytest.mark.parametrize(
    ("url", "service", "topic"),
    [
        ("pulsar://a/events", "pulsar://a:6650", "public/default/events"),
        ("PULSAR+SSL://a,[::1]:7/t/n/Events/", "pulsar+ssl://a:6651,[::1]:7", "t/n/Events"),
    ],
)
def test_a_url_names_brokers_and_a_topic(url, service, topic):
    address = Address.parse(url)
    assert (address.service_url, address.topic) == (service, f"persistent://{topic}")


@pytest.mark.parametrize(
    ("url", "settings", "cause"),
    [
        ("kafka://SECRET", {}, '"kafka" is no kind of log'),
        ("token=SECRET", {}, "this is no kind of log"),
        ("pulsar://me:SECRET@{}/events", {}, "takes no user, password or query"),
        ("pulsar://{}/events?token=SECRET", {}, "takes no user, password or query"),
        ("pulsar://{}", {}, "does not name a topic"),
        ("pulsar://{}/SECRET/events", {}, "does not name a topic"),
        ("pulsar://{}/../../events", {}, "does not name a topic"),
        ("pulsar://127.0.0.1:SECRET/events", {}, "wrong host or port"),
        ("pulsar://{}/events-partition-0", {}, "is the name of a part of a log"),
        ("pulsar://{}/events", {"admin": "http://me:SECRET@127.0.0.1"}, "with no password"),
        ("pulsar://{}/events", {"admin": "127.0.0.1:8080"}, "must be http://HOST:PORT"),
        ("pulsar://{}/events", {"token": "SECRET\nmore"}, "characters that no token has"),
        ("pulsar://{}/events", {"token_file": "SECRET"}, "cannot read Pulsar's token file: No such file"),
        ("pulsar://{}/events", {"token": "SECRET", "token_file": "file"}, "not both"),
        ("pulsar+ssl://{}/events", {"tls_ca": __file__}, "holds no PEM certificate"),
    ],
)
async def test_bad_input_is_refused_before_connecting(opening, url, settings, cause):
    with pytest.raises(InvalidInputError, match=cause) as raised:
        await opening(url.format(f"127.0.0.1:{free_port()}"), **settings)
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_a_token_file_is_read_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "token").write_bytes("a.b.c\r\n".encode(encoding))
    assert read_token(PulsarSettings(token_file=str(tmp_path / "token"))) == "a.b.c"


def test_a_closed_port_is_one_line(monkeypatch):
    monkeypatch.setenv("ARMADA_PULSAR_TOKEN", "SECRET")
    where = f"127.0.0.1:{free_port()}"
    done = armada("log", "cat", "--log", f"pulsar://{where}/events", code=None)
    assert done.returncode
    assert (done.stdout, done.stderr) == ("", f"error: cannot reach Pulsar at {where}: connection refused\n")


@pytest.mark.parametrize(
    ("url", "admin", "cause"),
    [
        ("pulsar://{web}", None, "cannot reach Pulsar at .*speaks another protocol"),
        ("pulsar+ssl://{broker}", None, "cannot reach Pulsar at .*(speaks another protocol|TLS failed)"),
        ("pulsar://{broker}", "http://{broker}", "cannot reach Pulsar's admin API .*speaks another protocol"),
        ("pulsar://{broker}", "https://{web}", "cannot reach Pulsar's admin API .*TLS failed"),
        ("pulsar://{broker}", "http://{web}/elsewhere", "does not answer as Pulsar's admin API does"),
    ],
)
async def test_a_port_that_speaks_something_else_is_named(opening, pulsar_admin, url, admin, cause):
    ports = {"broker": needs("pulsar").partition("://")[2], "web": pulsar_admin.partition("://")[2]}
    with pytest.raises((UnavailableError, InvalidInputError), match=cause):
        await opening(f"{url.format(**ports)}/never-made", admin=admin and admin.format(**ports))


async def test_one_live_broker_among_those_named_is_enough(log, opening, pulsar_topic):
    assert (await opening(pulsar_topic.replace("://", f"://127.0.0.1:{free_port()},"))).id == log.id
