"""A server's TLS as a client meets it, and what is said when the two do not fit."""

import json
import re

import pytest
import trustme

from armada_py import AuthenticationError, Client, InvalidInputError, UnavailableError
from tests.commands import armada, serving


@pytest.fixture(scope="module")
def certified(tmp_path_factory):
    """A server with a certificate for 127.0.0.1, whose authority is in `ca.pem` beside its data folder."""
    folder, authority = tmp_path_factory.mktemp("certified"), trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    issued.private_key_pem.write_to_path(folder / "key.pem")
    flags = ("--cpus", 0, "--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem")
    with serving(folder / "data", *flags) as server:
        yield server


def queues_at(url, server):
    with Client(url, token=server.token) as client:
        return [queue.name for queue in client.queues()]


def test_an_operators_certificate_is_trusted_through_its_authority_and_for_its_name(certified, monkeypatch):
    with pytest.raises(AuthenticationError, match=r"certificate of .* is not trusted"):
        queues_at(certified.url, certified)
    monkeypatch.setenv("ARMADA_TLS_CA", str(certified.data.with_name("ca.pem")))
    assert queues_at(certified.url, certified) == ["default"]
    with pytest.raises(AuthenticationError, match="is made out to another name"):
        queues_at(certified.url.replace("127.0.0.1", "localhost"), certified)


@pytest.mark.parametrize(("name", "cause"), [("key.pem", "holds no PEM certificate"), ("none.pem", "No such file")])
def test_a_wrong_file_of_authorities_is_named(certified, monkeypatch, name, cause):
    monkeypatch.setenv("ARMADA_TLS_CA", str(certified.data.with_name(name)))
    with pytest.raises(InvalidInputError, match=f"^ARMADA_TLS_CA: .*{name}.*{cause}"):
        queues_at(certified.url, certified)


def test_the_wrong_protocol_for_a_port_is_named(certified, server):
    wrong = {
        certified.url.removeprefix("tls://"): "If it uses TLS",
        f"tls://{server.url}": "it does not speak TLS",
        re.search(r"HTTP: (\S+)\)", server.ready_line)[1]: "the server's HTTP port",
    }
    for url, cause in wrong.items():
        with pytest.raises(UnavailableError, match=cause):
            queues_at(url, server)


def test_a_servers_own_certificate_is_known_by_its_fingerprint_across_restarts(tmp_path):
    with serving(tmp_path, "--cpus", 0, "--tls") as server:
        address, _, fingerprint = server.url.rpartition("/")
        assert queues_at(server.url, server) == ["default"]
        with pytest.raises(AuthenticationError, match="does not have the fingerprint"):
            queues_at(f"{address}/{'0' * len(fingerprint)}", server)
        assert json.loads(armada("jobs", "--data", tmp_path, "-o", "json").stdout) == []
    with serving(tmp_path, "--cpus", 0, "--tls") as server:
        assert server.url.endswith(fingerprint)
