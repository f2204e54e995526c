"""`/metrics` of real processes: what each role tells, to whom, and what a real Prometheus makes of it."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import urllib.parse

import pytest
from starlette.requests import Request

from armada_py import Client, JobSpec
from armada_py.api import token_calls
from armada_py.api.folder import DataFolder
from armada_py.errors import UnavailableError
from armada_py.server.roles import Role, run_roles
from armada_py.server.settings import Settings
from armada_py.server.web.metrics import MetricsPage
from tests.cli.daemons import Daemon, get
from tests.commands import ROOT, armada, serving
from tests.docs import run_page
from tests.metrics.prometheus import EXAMPLES, Scrape, program, promtool, scrape
from tests.waiting import until

QUEUE = "secret-queue"


def http_of(server):
    return re.search(r"HTTP: ([^)]+)", server.ready_line)[1]


def token_for(server, name, *flags):
    return server.armada("create", "token", name, *flags).stdout.strip()


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("metrics") / "data", "--cpus", 2) as server:
        server.armada("create", "queue", QUEUE)
        with Client(data=server.data) as client:
            specs = [JobSpec("true", array=2), JobSpec("exit 3", retries=1), JobSpec(["/no/such/program"])]
            client.wait(client.submit_many(specs, queue=QUEUE))
            client.submit("true", queue=QUEUE).wait()
        server.reader = token_for(server, "prometheus", "--permission", "read_metrics")
        yield server


def test_what_happened_is_counted(up):
    read = scrape(http_of(up), up.reader)
    assert read("jobs_submitted_total") == read("jobs_ended_total") == read("tombstones") == 5
    assert read("jobs_ended_total", state="failed") == 2
    assert [read("job_failures_total", cause=each) for each in ("error", "start_failed", "timeout")] == [1, 1, 0]
    assert read("run_failures_total", cause="error") == 2
    assert read("time_to_lease_seconds_count") == read("time_to_lease_seconds_bucket", le="+Inf") == 6
    assert 0 < read("scheduler_round_seconds_count", phase="publish") < read("scheduler_round_seconds_count")
    assert read("api_calls_total", call="Submit", code="OK") == 2
    assert read("queue_jobs", queue=QUEUE) == read("jobs") == read("log_lag_seconds") == 0
    assert read("pool_capacity", resource="cpu") == 2
    assert not any(name.startswith("storage/") for name in read.values_of("resource"))
    promtool("check", "metrics", text=read.text)


def test_the_page_and_the_rules_name_what_is_served(up):
    families = scrape(http_of(up), up.reader).families.values()
    served = {each.name + "_total" * (each.type == "counter") for each in families if "_process_" not in each.name}
    assert set(re.findall(r"^\| `(armada_\w+)`", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE)) == served
    used = re.findall(r"armada_\w+", (EXAMPLES / "alerts.yaml").read_text())
    assert {re.sub("_(bucket|count)$", "", name) for name in used} <= served


def test_names_are_only_for_those_with_the_permission(up):
    url = http_of(up)
    unnamed = scrape(url)
    assert unnamed("scheduler_leader") == 1
    assert not unnamed.values_of("queue") | unnamed.values_of("pool")
    assert QUEUE not in unnamed.text
    assert QUEUE in scrape(url, up.token).values_of("queue")
    assert scrape(url, "wrong") == 401
    assert scrape(url)("api_unauthenticated_total") == unnamed("api_unauthenticated_total") + 1
    assert scrape(url, token_for(up, "watcher", "--permission", "watch_all_events")) == 403
    assert scrape(url, token_for(up, "machine", "--executor", "machine")) == 403
    assert scrape(url)("api_calls_total", call="ReadMetrics", code="PERMISSION_DENIED") == 2
    revoked = token_for(up, "revoked", "--permission", "read_metrics")
    up.armada("delete", "token", "revoked")
    assert scrape(url, revoked) == 401


@pytest.mark.parametrize(("granted", "queues"), [("[read_metrics]", {"default", "(other)"}), ("[]", set())])
def test_anonymous_callers_see_names_if_that_is_granted_them(tmp_path, granted, queues):
    (tmp_path / "c.yaml").write_text(f"allowAnonymous: true\nauth: {{anonymous: {granted}}}")
    with serving(tmp_path / "data", "--cpus", 0, "--config", tmp_path / "c.yaml") as server:
        assert scrape(http_of(server)).values_of("queue") == queues


async def test_while_the_log_is_away_a_scrape_says_so_and_names_nothing(tmp_path, monkeypatch):
    async def away():
        raise UnavailableError("the broker is away")

    async with run_roles(DataFolder(tmp_path), Settings(port=0), [Role.SERVER]) as running:
        token, page = token_calls.new_token(), MetricsPage(running.vitals, allows_anonymous=False)
        await running.api.call(token_calls.CreateToken("p", token_calls.digest_of(token), permissions=["read_metrics"]))
        request = Request({"type": "http", "headers": [(b"authorization", f"Bearer {token}".encode())]})
        with page.counting():
            before = Scrape((await page.answer(request)).body.decode())
            monkeypatch.setattr(running.vitals.follower.log, "ends", away)
            during = Scrape((await asyncio.wait_for(page.answer(request), 30)).body.decode())
            monkeypatch.undo()
    assert (before("ready"), before("queue_jobs")) == (1, 0)
    assert (during("ready"), during("queue_jobs"), during("jobs")) == (0, None, 0)


def test_each_role_tells_its_own_and_only_the_leader_counts(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*words, **options):
            stack.callback((daemon := Daemon(*words, **options)).stop)
            return daemon

        server = start("server", "--data", tmp_path).ready()
        leader = start("scheduler", "--data", tmp_path).ready()
        until(lambda: scrape(leader.http_url)("scheduler_leader"))
        token = {"ARMADA_TOKEN": (tmp_path / "token").read_text().strip()}
        executor = start("executor", "--url", server.url, "--data", tmp_path / "e", "--cpus", 1, env=token)
        standby = start("scheduler", "--data", tmp_path).ready()
        with Client(data=tmp_path) as client:
            client.submit("true")
        until(lambda: scrape(leader.http_url)("jobs_ended_total") == 1)
        assert scrape(server.http_url)("view_lag_messages", view="jobs") > 0
        ingester = start("ingester", "--data", tmp_path).ready()
        until(lambda: scrape(server.http_url)("view_lag_messages") == 0)
        until(lambda: scrape(standby.http_url)("tombstones") == 1)
        daemons = [server, leader, standby, ingester, executor.ready()]
        reads = [scrape(each.http_url, token["ARMADA_TOKEN"]) for each in daemons]
    roles = ["server", "scheduler", "scheduler", "ingester", "executor"]
    assert [each.values_of("role") for each in reads] == [{role} for role in roles]
    assert [each("jobs_ended_total") for each in reads] == [None, 1, 0, None, None]
    assert [each("scheduler_leader") for each in reads] == [None, 1, 0, None, None]
    assert [bool(each.values_of("queue")) for each in reads] == [True, False, False, False, False]
    assert (reads[0]("api_open_streams"), reads[3]("ingester_partitions"), reads[4]("executor_renewed")) == (1, 8, 1)
    assert all(name.startswith("armada_") for each in reads for name in each.families)


def test_prometheus_scrapes_with_the_example_and_evaluates_its_rules(up, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    (tmp_path / "token").write_text(f"{up.reader}\n")
    config = tmp_path / "prometheus.yaml"
    promtool("check", "config", config)
    text = config.read_text().replace("127.0.0.1:8080", http_of(up).removeprefix("http://"))
    config.write_text(text.replace("scrape_interval: 15s", "{scrape_interval: 1s, evaluation_interval: 1s}"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def asked(path):
        with contextlib.suppress(OSError):
            status, body = get(f"http://{address}/api/v1/{path}")
            return status == 200 and json.loads(body)["data"]

    def rules():
        return [rule for group in asked("rules")["groups"] for rule in group["rules"]]

    flags = [f"--config.file={config}", f"--web.listen-address={address}", f"--storage.tsdb.path={tmp_path}/tsdb"]
    with subprocess.Popen([program("prometheus"), *flags], cwd=tmp_path) as prometheus:
        try:
            query = urllib.parse.quote(f'armada_queue_jobs{{cluster="main",queue="{QUEUE}"}}')
            until(lambda: (asked(f"query?query={query}") or {}).get("result"), timeout=60)
            until(lambda: {(rule["health"], rule["state"]) for rule in rules()} == {("ok", "inactive")})
        finally:
            prometheus.terminate()


def test_a_run_does_not_load_the_client_library():
    done = armada("run", "--", "true", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "armada_py.server.roles" in done.stderr
    assert "prometheus_client" not in done.stderr


def test_the_pages_examples_run(tmp_path):
    assert "Traceback" not in run_page("docs/metrics.md", tmp_path)
