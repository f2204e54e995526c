"""TLS, tokens and outages, on a broker that these tests have to themselves."""

import asyncio
import contextlib
import os
import random
import signal
import uuid

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from armada_py import Submitter
from armada_py.errors import AuthenticationError, UnavailableError
from armada_py.events.message import Record
from armada_py.log.protocol import Base, start_of
from armada_py.log.pulsar import connection
from armada_py.log.retrying import persistently
from tests.commands import armada, serving
from tests.log.reading import payloads, read, take
from tests.pulsar.outside import Rest
from tests.rigs.fixtures import needs
from tests.rigs.pulsar import Broker
from tests.waiting import eventually


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    needs("pulsar")
    folder, authority = tmp_path_factory.mktemp("broker"), trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None)
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "key.pem").write_bytes(key.private_bytes(*form))
    with Broker(folder, certificate=folder / "cert.pem", key=folder / "key.pem", secret_key=os.urandom(32)) as broker:
        yield broker


@pytest.fixture
def url(broker):
    return f"{broker.url}/events-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def trusting(broker):
    return {"tls_ca": str(broker.folder / "ca.pem"), "token": broker.token()}


@pytest.fixture
async def log(opening, broker, url, trusting):
    return await opening(url, 1, admin=broker.admin_url, **trusting)


def test_a_job_runs_over_tls_with_a_token_that_is_never_shown(broker, url, trusting, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(broker.token() + "\n")
    monkeypatch.setenv("ARMADA_PULSAR_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("ARMADA_PULSAR_TLS_CA", trusting["tls_ca"])
    monkeypatch.setenv("ARMADA_LOG_LEVEL", "debug")
    with serving(tmp_path / "data", "--cpus", 1, "--log", url, "--pulsar-admin", broker.admin_url) as server:
        with Submitter(log=url) as submitter:
            job_id = submitter.submit("env", job_set="secure")
        server.armada("wait", "default", "secure")
        environment = server.armada("logs", job_id).stdout
    assert "ARMADA_JOB_ID" in environment
    assert "PULSAR_TOKEN" not in environment
    assert broker.token() not in server.stderr


def test_a_wrong_token_is_one_line_without_the_token(broker, url, trusting, monkeypatch):
    monkeypatch.setenv("ARMADA_PULSAR_TOKEN", broker.token()[:-4] + "AAAA")
    monkeypatch.setenv("ARMADA_PULSAR_TLS_CA", trusting["tls_ca"])
    done = armada("log", "cat", "--log", url, code=None)
    where = broker.url.partition("://")[2]
    assert done.returncode
    assert done.stdout + done.stderr == f"error: Pulsar at {where} refused the token: it is wrong, or has expired\n"


async def test_each_wrong_credential_is_named(opening, broker, url, trusting):
    with pytest.raises(AuthenticationError, match="wants a token, and none was given"):
        await opening(url, **trusting | {"token": None})
    with pytest.raises(AuthenticationError, match=r"certificate of Pulsar at .* is not trusted"):
        await opening(url, **trusting | {"tls_ca": None})
    with pytest.raises(AuthenticationError, match=r"certificate of Pulsar at .* is not trusted: Hostname mismatch"):
        await opening(url.replace("127.0.0.1", "localhost"), **trusting)
    with pytest.raises(AuthenticationError, match=r"certificate of Pulsar's admin API .* is not trusted"):
        await opening(url, admin=broker.admin_url.replace("127.0.0.1", "localhost"), **trusting)
    with pytest.raises(UnavailableError, match="Check the scheme and the port"):
        await opening(url.replace("+ssl", ""))


async def test_a_role_needs_produce_and_consume_and_no_more(opening, broker, trusting):
    url, as_worker = f"{broker.url}/public/granted/events", trusting | {"token": broker.token("worker")}
    made = await opening(url, 1, admin=broker.admin_url, **trusting)
    with pytest.raises(AuthenticationError, match="role needs `produce` and `consume`"):
        await opening(url, **as_worker)
    rest = Rest(broker.admin_url, broker.token(), trusting["tls_ca"])
    rest.call("POST", "namespaces/public/granted/permissions/worker", ["produce", "consume"])
    log, heard = await opening(url, **as_worker), asyncio.Queue()
    await log.listen(heard.put_nowait)
    log.broadcast(b"signal")
    await log.append([Record(0, b"a")])
    assert (log.id, payloads(await read(log)), await heard.get()) == (made.id, {0: [b"a"]}, b"signal")
    with pytest.raises(AuthenticationError, match="does not let the token's role"):
        await opening(url, admin=broker.admin_url, **as_worker)


async def test_with_the_admin_url_the_tenants_administrator_is_enough(opening, broker, trusting):
    rest, as_owner = Rest(broker.admin_url, broker.token(), trusting["tls_ca"]), {"token": broker.token("owner")}
    rest.call("PUT", "tenants/owned", {"adminRoles": ["owner"], "allowedClusters": ["standalone"]})
    log = await opening(f"{broker.url}/owned/batch/events", 1, admin=broker.admin_url, **trusting | as_owner)
    for payload in (b"a", b"b"):
        await log.append([Record(0, payload)])
        rest.unload(f"{broker.url}/owned/batch/events")
    await log.trim(base := Base({0: (await read(log))[-1].after}, b"state"))
    assert await log.base() == base


async def test_a_broker_that_stalls_is_sent_a_bounded_amount_and_the_caller_is_told(log, broker, monkeypatch):
    await log.append([Record(0, b"before")])
    rng = random.Random(1)
    sent = [rng.randbytes(100_000) for _ in range(200)]
    os.kill(broker.pid, signal.SIGSTOP)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(connection, "PATIENCE_S", 1)
            outcomes = await asyncio.gather(
                log.append([Record(0, payload) for payload in sent]), log.ends(), return_exceptions=True
            )
    finally:
        os.kill(broker.pid, signal.SIGCONT)
    assert [type(outcome) for outcome in outcomes] == [UnavailableError] * 2
    await log.append([Record(0, b"after")])
    before, *stored, after = payloads(await read(log))[0]
    assert (before, stored, after) == (b"before", sent[: len(stored)], b"after")
    assert len(stored) <= 21  # 2 MiB


async def test_sigkill_loses_nothing_and_a_token_that_is_refused_after_it_can_be_replaced(
    log, broker, opening, url, trusting, tmp_path, monkeypatch
):
    heard, file = asyncio.Queue(), tmp_path / "token"
    file.write_text(broker.token())
    rotating = await opening(url, **trusting | {"token": None, "token_file": str(file)})
    await (await opening(url, **trusting)).listen(heard.put_nowait)
    async with contextlib.aclosing(log.follow(start_of(log))) as batches:
        await log.append([Record(0, b"seen")])
        await take(batches, 1)
        await log.append([Record(0, b"acknowledged")])
        broker.kill()
        file.write_text(broker.token()[:-4] + "AAAA")
        following = asyncio.create_task(take(batches, 2))
        await asyncio.to_thread(broker.start)
        await persistently("append", lambda: log.append([Record(0, b"after")]))
        assert payloads(await following) == {0: [b"acknowledged", b"after"]}
    assert payloads(await read(log))[0][:3] == [b"seen", b"acknowledged", b"after"]
    await eventually(lambda: log.broadcast(b"again") or not heard.empty())

    with monkeypatch.context() as patch:
        patch.setattr(connection, "PATIENCE_S", 4)
        with pytest.raises(UnavailableError, match="refused the token"):
            await rotating.append([Record(0, b"refused")])
    file.write_text(broker.token())
    await rotating.append([Record(0, b"rotated")])
    assert payloads(await read(log))[0][-2:] == [b"after", b"rotated"]
