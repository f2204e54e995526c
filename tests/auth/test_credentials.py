"""Named tokens, passwords, anonymous callers and executors' tokens, on real servers."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from armada_py import (
    AuthenticationError,
    ClusterExecutor,
    InvalidInputError,
    JobSpec,
    NotFoundError,
    PermissionDeniedError,
)
from armada_py.api import calls, executor_calls
from armada_py.api.token_calls import CreateToken, ListTokens, RevokeToken, digest_of, new_token
from armada_py.events import Event
from tests.auth.rig import basic, door_of
from tests.commands import armada, serving, started
from tests.docs import run_page
from tests.waiting import until


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.setenv("ARMADA_PORT", "0")
    monkeypatch.setenv("ARMADA_HTTP_PORT", "0")
    assert "Traceback" not in run_page("docs/security.md", tmp_path)


def test_making_a_token_can_be_repeated_but_never_brings_one_back(door):
    request = CreateToken("twice", digest_of(token := new_token()), user="tess", groups=["support"])
    assert door.ask(request) == door.ask(request)
    who = door.who(f"Bearer {token}")
    assert (who.user, who.groups, who.permissions) == ("tess", ["everyone", "support"], ["cancel_any_jobs"])
    assert [door.ask(RevokeToken("twice")) for _ in range(2)] == [True, False]
    with pytest.raises(InvalidInputError):
        door.ask(request)
    assert door.who(door.token("twice")).user == "twice"
    with pytest.raises(AuthenticationError, match='token "twice" has been revoked'):
        door.who(f"Bearer {token}")


def test_of_several_tokens_made_under_one_name_at_once_one_works(door):
    tokens = [new_token() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        made = [pool.submit(door.ask, CreateToken("raced", digest_of(token))) for token in tokens]
        told = [each.exception() is None for each in made]
        works = [pool.submit(door.who, f"Bearer {token}").exception() is None for token in tokens]
    assert (told, sum(told)) == (works, 1)


def test_a_token_expires(door):
    with pytest.raises(AuthenticationError, match='token "brief" has expired'):
        door.who(door.token("brief", lifetime_s=1e-6))
    assert door.who(door.token("lasting", lifetime_s=3600)).user == "lasting"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": ""}, "name: must not be empty"),
        ({"name": "a\x1b[2J"}, "name: .* control character"),
        ({"user": "anonymous"}, "callers who show no credentials"),
        ({"groups": [""]}, "group: must not be empty"),
        ({"permissions": ["watch_all"]}, 'Did you mean "watch_all_events"'),
        ({"executor": "box", "permissions": ["admin"]}, "an executor's token has no"),
        ({"lifetime_s": float("inf")}, "lifetime_s"),
        ({"digest": "short"}, "digest"),
    ],
)
def test_a_wrong_token_is_not_made(door, fields, cause):
    before = door.ask(ListTokens())
    with pytest.raises(InvalidInputError, match=cause):
        door.ask(CreateToken(**{"name": "wrong", "digest": digest_of(new_token())} | fields))
    assert door.ask(ListTokens()) == before


def test_a_revocation_ends_a_stream_even_an_admins(door):
    header = door.token("streaming", permissions=["admin"])
    with door.client(door.owner) as owner:
        owner.submit("true", job_set="revoked").wait()
        events = door.answers(calls.ReadEvents("default", "revoked", follow=True), header)
        until(lambda: next(events)[-1].event == "succeeded")
        door.ask(RevokeToken("streaming"))
        owner.submit("true", job_set="revoked")
    with pytest.raises(AuthenticationError, match="revoked"):
        next(events)


def test_basic_takes_a_users_password_or_any_token(door, password):
    assert door.who(basic("bea", password)).groups == ["everyone", "support"]
    assert door.who(basic("whoever", door.token("browser").split()[1])).user == "browser"
    for header in (basic("bea", password[:-1]), basic("eve", password), basic("bea", "")):
        with pytest.raises(AuthenticationError, match=r"^the user or the password is wrong$"):
            door.who(header)


def test_a_second_server_knows_tokens_and_revocations_at_once_and_narrows_anonymous_callers(door, tmp_path):
    earlier, first = door.token("earlier"), door.server.data
    env = os.environ | {"ARMADA_AUTH_ANONYMOUS": "watch_all_events"}
    flags = ("--log", first / "log.db", "--db", first / "views.db", "--allow-anonymous")
    with started("server", "--data", tmp_path, "--port", 0, "--http-port", 0, *flags, env=env) as process:
        url = process.stdout.readline().split()[2]
        with door_of(SimpleNamespace(url=url, token=(tmp_path / "token").read_text().strip())) as second:
            assert second.who(earlier).user == "earlier"
            for number in range(5):
                header = door.token(f"shared-{number}")
                assert second.who(header).user == f"shared-{number}"
                door.ask(RevokeToken(f"shared-{number}"))
                with pytest.raises(AuthenticationError, match="revoked"):
                    second.who(header)
            assert "default" in [queue.name for queue in second.ask(calls.ListQueues(), "")]
            with pytest.raises(PermissionDeniedError, match='user "anonymous" lacks the verb submit'):
                second.ask(calls.CheckQueue("default"), "")
            with pytest.raises(AuthenticationError, match="the token is wrong"):
                second.who(door.owner)


def test_tokens_outlast_a_restart_and_a_trimmed_log(tmp_path):
    with serving(tmp_path, "--cpus", 0) as server, door_of(server) as door:
        kept, gone = door.token("kept"), door.token("gone")
        door.ask(RevokeToken("gone"))
    armada("log", "trim", "--data", tmp_path, "--older-than", "0s")
    with serving(tmp_path, "--cpus", 0) as server, door_of(server) as door:
        assert door.who(kept).user == "kept"
        with pytest.raises(AuthenticationError, match="revoked"):
            door.who(gone)


def test_an_executors_token_runs_its_own_jobs_and_touches_no_others(door, tmp_path):
    header = door.token("box-token", executor="box")
    env = os.environ | {"ARMADA_TOKEN": header.split()[1]}
    words = ("executor", "--url", door.server.url, "--data", tmp_path, "--http-port", 0, "--cpus", 1, "--name", "box")
    with door.client(door.owner) as owner, started(*words, "--label", "box=yes", "--taint", "box", env=env) as process:
        assert process.stdout.readline().startswith("ready")
        own = owner.submit(JobSpec("env", node_selector={"box": "yes"}, tolerations=["box"]))
        assert own.wait().succeeded
        assert "ARMADA_JOB_ID" in own.output()
        assert env["ARMADA_TOKEN"] not in own.output()

        door.queue("boxed", fay="submit watch")
        place = {"queue": "boxed", "node_selector": {"box": "yes"}, "tolerations": ["box"]}
        with door.client(door.token("fay")) as fay, ClusterExecutor(fay, **place) as pool:
            assert pool.submit(abs, -7).result() == 7

        other = owner.submit("sleep 600")
        until(lambda: other.info().state == "running")
        run_id = other.runs()[0].run_id
        who = executor_calls.Identity(**json.loads((tmp_path / "executors/1/identity.json").read_text())["who"])
        success = Event(jobRunSucceeded={"job_id": other.job_id, "run_id": run_id}).SerializeToString()
        door.ask(executor_calls.Report(who, [success]), header)
        door.ask(executor_calls.PutOutput(who, run_id, 0, 9, [(1, b"forged")]), header)
        with pytest.raises(PermissionDeniedError, match='cannot act as executor "local"'):
            door.ask(executor_calls.Report(executor_calls.Identity("local"), [success]), header)
        assert other.runs()[0].state == "running"
        assert b"forged" not in b"".join(path.read_bytes() for path in door.server.data.glob("output.db*"))
        other.cancel()

        door.ask(RevokeToken("box-token"))
        owner.submit(JobSpec("true", node_selector={"box": "yes"}, tolerations=["box"]))
        assert process.wait(60) == 1
        assert process.stderr.read().endswith('error: token "box-token" has been revoked\n')
    door.ask(calls.RemoveExecutor("box", force=True))


def test_no_secret_is_on_the_log_in_an_export_in_a_file_or_in_a_log_line(door, issuer, password, tmp_path):
    header, signed, mistyped = door.token("careful", permissions=["admin"]), issuer.token(), "hunter2-as-a-name"
    expired, token = issuer.token(exp=1), header.split()[1]
    door.queue("open", olga="submit", bea="submit")
    for each in (header, f"Bearer {signed}", basic("bea", password)):
        with door.client(each) as client:
            client.submit("true", queue="open")
    said = []
    for wrong in (f"{header}x", f"Bearer {expired}", basic(mistyped, password), f"Token {token}", token):
        with pytest.raises(AuthenticationError) as error:
            door.who(wrong)
        with door.http("GET", "/v1/batched/queues", wrong) as response:
            said += [str(error.value), response.read().decode()]
    with pytest.raises(NotFoundError) as error:
        door.ask(RevokeToken(token))
    door.server.armada("log", "export", tmp_path / "export")
    said += [str(error.value), door.server.stderr, door.server.ready_line, repr(door.ask(ListTokens()))]
    files = [path for path in (tmp_path / "export", *door.server.data.rglob("*")) if path.is_file()]
    everything = b"".join([*(path.read_bytes() for path in files if path.name != "token"), *map(str.encode, said)])
    assert digest_of(token).encode() in (tmp_path / "export").read_bytes()
    assert re.search("refused a call.*OIDC token has expired", door.server.stderr)
    secrets = [*door.secrets, signed, expired, password, basic("bea", password).split()[1], mistyped]
    assert [secret for secret in secrets if secret.encode() in everything] == []
