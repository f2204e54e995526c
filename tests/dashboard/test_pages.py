"""Signing in, permissions, other sites, bad input and downloads."""

import csv
import io
import json
import re
import subprocess
import sys

import pytest

from armada_py import Client, JobSpec
from armada_py.api import token_calls
from armada_py.server.auth.passwords import hash_password
from armada_py.server.web.dashboard.site import PAGES
from tests.auth.rig import door_of
from tests.commands import serving, started
from tests.dashboard.browsing import HOSTILE, Visitor, link_of
from tests.docs import run_page
from tests.waiting import until

SECRETS = re.compile("secret-queue|secret-set|secret-name|secret-output")


@pytest.fixture(scope="module")
def door(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    (folder / "c.json").write_text(json.dumps({"auth": {"users": {"bea": {"passwordHash": hash_password("Tür: 1")}}}}))
    with serving(folder / "data", "--cpus", 4, "--config", folder / "c.json") as server, door_of(server) as door:
        yield door


@pytest.fixture(scope="module")
def client(door):
    with door.client(door.owner) as client:
        yield client


@pytest.fixture
def visitor(door):
    return Visitor(link_of(door.server))


@pytest.fixture
def owner(visitor):
    return visitor.follow_link()


@pytest.fixture(scope="module")
def jobs(door, client):
    """One that failed and one that runs, in a queue that `ann` has no verb on; and one of hers that waits for that."""
    door.queue("secret-queue")
    door.queue("open", ann="watch cancel", bea="watch")
    where = {"queue": "secret-queue", "job_set": "secret-set", "name": "secret-name"}
    failed = client.submit("echo secret-output; exit 1", **where)
    running = client.submit("echo secret-output; exec sleep 600", **where)
    failed.wait()
    next(running.follow_output())
    return failed.job_id, running.job_id, client.submit("true", queue="open", after=[running.job_id]).job_id


@pytest.fixture(scope="module")
def ann(door):
    return Visitor(link_of(door.server), Authorization=door.token("ann"))


def test_the_page_s_commands_run(tmp_path):
    assert "Traceback" not in run_page("docs/dashboard.md", tmp_path)


def test_a_run_loads_nothing_of_the_dashboard_and_a_server_no_templates():
    check = "import sys, armada_py.cli.{}; assert not [name for name in sys.modules if name.startswith({!r})]"
    for module, unwanted in (("running", "armada_py.server.web"), ("serving", "jinja2")):
        subprocess.run([sys.executable, "-c", check.format(module, unwanted)], check=True)


def test_a_lone_server_prints_no_link_and_says_that_no_ingester_writes(tmp_path):
    with started("server", "--data", tmp_path, "--port", 0, "--http-port", 0, "--allow-anonymous") as server:
        url = re.search(r"http://[^)]+", server.stdout.readline())[0]
        with Client(data=tmp_path) as client:
            client.submit("true")
        page = Visitor(url).get("/").text
        assert "The views are behind the log" in page
        assert re.search('class="key failed">jobs <b>1</b>', page)
        server.terminate()
        assert "code=" not in server.stderr.read()


def test_every_page_wants_credentials_and_refuses_an_executor_s(door, visitor, jobs):
    executor = door.token("machine", executor="machine")
    for verb, path in PAGES:
        for header, status in ((None, 401), ("Bearer wrong", 401), (executor, 403)):
            answer = visitor.send(verb, path.replace("{job_id:path}", jobs[0]), Authorization=header)
            assert (answer.status, SECRETS.search(answer.text)) == (status, None), path
            assert "default-src 'none'" in answer.headers["Content-Security-Policy"]


def test_the_link_signs_in_to_pages_alone_until_signing_out(door, visitor):
    assert door.server.token not in visitor.link
    assert visitor.get("/sign-in", code="wrong é").status == 401
    answer = visitor.get(visitor.link.removeprefix(visitor.origin))
    assert {"HttpOnly", "SameSite=lax"} <= set(answer.headers["Set-Cookie"].split("; "))
    assert door.server.token not in visitor.headers["Cookie"]
    assert [visitor.get(path).status for path in ("/", "/v1/queue/default")] == [200, 401]
    cookie = visitor.headers["Cookie"]
    visitor.post("/sign-out")
    assert visitor.send("GET", "/", Cookie=cookie).status == 401


def test_a_token_or_a_password_signs_in_and_a_revocation_signs_out(door, visitor):
    refused = visitor.post("/sign-in", user="bea", secret="wrong-one")
    assert (refused.status, "password is wrong" in refused.text, "wrong-one" in refused.text) == (401, True, False)
    then = visitor.get("/jobs", state="failed").field("next")
    assert visitor.post("/sign-in", user="bea", secret="Tür: 1", next=then).headers["Location"] == "/jobs?state=failed"
    assert ">bea<" in visitor.get("/").text
    visitor.post("/sign-in", secret=door.token("brief").removeprefix("Bearer "))
    assert all("You may not watch any queue" in visitor.get(path).text for path in ("/", "/jobs"))
    door.ask(token_calls.RevokeToken("brief"))
    answer = visitor.get("/")
    assert (answer.status, "has been revoked" in answer.text) == (401, True)


@pytest.mark.parametrize("target", ["//elsewhere.example", "https://elsewhere.example", "/\\elsewhere", "/\t/x", ""])
def test_signing_in_leads_to_no_other_site(door, visitor, target):
    assert visitor.post("/sign-in", secret=door.server.token, next=target).headers["Location"] == "/"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": None},
        {"Sec_Fetch_Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
    ],
    ids=str,
)
def test_another_site_cannot_post_a_form(owner, client, jobs, headers):
    assert owner.send("POST", "/act", {"action": "cancel", "jobs": jobs[2]}, **headers).status == 403
    assert client.handle(jobs[2]).info().state == "queued"


def test_another_site_can_link_to_a_page_and_not_embed_it(owner):
    asked = [
        owner.send("GET", "/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest=each) for each in ("document", "iframe")
    ]
    assert [answer.status for answer in asked] == [200, 403]
    assert owner.send("GET", "/", Host="rebound.example").status == 403


def test_no_page_shows_a_queue_that_its_reader_may_not_watch(ann, owner, jobs):
    groups = [f"/jobs?group={by}" for by in ("queue", "job_set")]
    for path in ("/", "/jobs", "/jobs?q=secret", "/jobs.csv", "/nodes", "/queues", f"/jobs/{jobs[2]}", *groups):
        answer = ann.send("GET", path, X_Pinned=",".join(jobs))
        assert (answer.status, SECRETS.search(answer.text)) == (200, None), path
        assert SECRETS.search(owner.get(path).text), path
    assert ann.send("GET", "/jobs?queue=open", X_Pinned=",".join(jobs)).job_ids == [jobs[2]]
    for path in (
        f"/jobs/{jobs[0]}",
        f"/output/{jobs[0]}",
        f"/output/{jobs[1]}?offset=0",
        "/jobs.csv?queue=secret-queue",
    ):
        assert (ann.get(path).status, owner.get(path).status) == (403, 200), path
    assert ann.get("/jobs", queue="secret-queue").status == 403
    assert "1 job of other queues" in ann.get("/nodes").text


def test_each_change_needs_what_the_api_needs(ann, client, jobs):
    failed, running, own = jobs
    forms = [
        {"action": "cancel", "jobs": f"{own} {running}"},
        {"action": "preempt", "jobs": own},
        {"action": "reprioritize", "jobs": own, "priority": 1},
        {"action": "rerun", "name": failed},
        {"action": "cordon-queue", "name": "open"},
        {"action": "cordon-executor", "name": "local"},
    ]
    assert [ann.post("/act", **form).status for form in forms] == [403] * len(forms)
    assert [client.handle(each).info().state for each in (running, own)] == ["running", "queued"]
    assert re.findall(
        r'name="action" value="([^"]*)', "".join(ann.get(each).text for each in ("/jobs", "/nodes", "/queues"))
    ) == ["cancel"]
    assert ann.post("/confirm", action="cancel", job=list(jobs)).field("jobs") == own
    assert "you lack the verb reprioritize" in ann.post("/confirm", action="reprioritize", every=1).text


def test_a_confirmation_changes_only_the_jobs_that_it_counted(door, owner, client):
    client.create_queue("parked", cordoned=True)
    counted = client.submit_many([JobSpec("true", array=3)], queue="parked")
    asked = owner.post("/confirm?queue=parked", action="cancel", every=1)
    late = client.submit("true", queue="parked")
    assert "Cancel 3 jobs?" in asked.text
    assert owner.post("/act", action="cancel", jobs=asked.field("jobs"), reason="tidy").status == 303
    assert {(job.state, job.message) for job in client.wait(counted)} == {("cancelled", "tidy")}
    assert late.info().state == "queued"
    again = owner.post("/confirm?queue=parked", action="preempt", every=1).text
    assert ("3 jobs left out" in again, "1 job left out" in again, "no job to preempt" in again) == (True,) * 3


def test_a_confirmation_counts_the_jobs_that_fall_with_those_chosen(owner, client):
    client.create_queue("dominoes", cordoned=True)
    specs = [
        JobSpec("true", name="gang", gang=3),
        JobSpec("true", name="next", after=["gang"], array=2),
        JobSpec("true", after=["next"], gang=2),
        JobSpec("true", after_any=["next"]),
        JobSpec("true", after_failure=["gang"]),
    ]
    jobs = client.submit_many(specs, queue="dominoes")
    until(lambda: all(job.why().reason == "dependency" for job in jobs[3:]))  # The scheduler has accepted them.
    asked = owner.post("/confirm", action="cancel", job=jobs[0].job_id).text
    assert ("Cancel 1 job?" in asked, "stops 2 more jobs" in asked, "cancels 4 dependent" in asked) == (True,) * 3
    assert "warning" not in owner.post("/confirm", action="reprioritize", job=jobs[0].job_id).text
    assert "warning" not in owner.post("/confirm?queue=dominoes", action="cancel", every=1).text
    jobs[0].cancel()
    client.wait(jobs[:7])
    assert [job.info().state for job in jobs] == ["cancelled"] * 7 + ["queued"] * 2


def test_a_job_is_found_by_the_name_that_is_shown(owner, client):
    jobs = client.submit_many([JobSpec("true", name="fit", array=2), JobSpec("echo hi", array=2)], job_set="members")
    names = re.findall(r'<a href="/jobs/\w+">([^<]*)', owner.get("/jobs", job_set="members").text)
    assert [owner.get("/jobs", job_set="members", q=name).job_ids for name in names[::-1]] == [[j.job_id] for j in jobs]


def test_the_overview_shows_a_queue_under_the_one_whose_share_includes_it(owner, client):
    client.create_queue("whole")
    client.create_queue("a-part", parent="whole")
    job = client.submit("echo up; exec sleep 600", queue="a-part", cpu=2)
    next(job.follow_output())
    for path in ("/", "/queues"):
        rows = re.findall(r'class="depth-(\d)">.*?>([\w-]+)</a>', owner.get(path).text, re.DOTALL)
        assert rows[rows.index(("0", "whole")) + 1] == ("1", "a-part"), path
    job.cancel()
    job.wait()


def test_a_job_offers_preemption_only_if_it_can_be_preempted(owner, client, jobs):
    job = client.submit("echo up; exec sleep 600", priority_class="armada-preemptible")
    next(job.follow_output())
    offered = ['value="preempt"' in owner.get(f"/jobs/{each}").text for each in (job.job_id, *jobs)]
    assert offered == [True, False, False, False]
    job.cancel()
    job.wait()


def test_a_node_tells_apart_the_jobs_that_its_reader_may_not_watch(ann, client, jobs):
    job = client.submit("echo up; exec sleep 600", queue="open")
    next(job.follow_output())
    page = ann.get("/nodes").text
    assert (job.job_id in page, "and 1 job of other queues" in page, " more<" in page) == (True, True, False)
    job.cancel()
    job.wait()


def test_all_needs_no_value(owner):
    assert "looked at every job" in owner.get(owner.get("/jobs?all").headers["Location"]).text
    assert "looked at every job" not in owner.get("/jobs?all=0").text


def test_the_pages_of_a_list_lead_forward_and_back(owner, client):
    client.create_queue("long", cordoned=True)
    job_ids = [job.job_id for job in client.submit_many([JobSpec("true", array=120)], queue="long")]
    pages = [owner.get("/jobs", queue="long")]
    while later := pages[-1].link('rel="next"'):
        client.submit("true", queue="long")
        pages.append(owner.get(later))
    assert [job_id for page in pages for job_id in page.job_ids] == job_ids[::-1]
    assert owner.get(pages[2].link('rel="prev"')).job_ids == pages[1].job_ids
    assert pages[0].link('rel="prev"') is None


def test_the_csv_has_every_match_and_no_formula(owner, client):
    client.create_queue("sheet", cordoned=True)
    names = [HOSTILE, "+1", "-1", "@SUM(A1)", " =1", "a,b;c", "é"]
    client.submit_many(
        [JobSpec(["=cmd", "two\nlines"], name=name, annotations={"k": name}) for name in names], queue="sheet"
    )
    client.submit_many([JobSpec("true", array=2100)], queue="sheet")
    answer = owner.get("/jobs.csv", queue="sheet", state="queued")
    rows = list(csv.DictReader(io.StringIO(answer.text)))
    assert [row["job_id"] for row in rows] == [job.job_id for job in client.jobs(queue="sheet")]
    assert [row["name"] for row in rows[:7]] == [*(f"'{name}" for name in names[:5]), *names[5:]]
    assert [json.loads(row["annotations"])["k"] for row in rows[:7]] == names
    assert (rows[0]["command"], rows[0]["priority"]) == ("'=cmd 'two\\nlines'", "0")
    assert answer.headers["Content-Disposition"].startswith("attachment")


def test_a_job_s_staging_state_and_ports_are_on_its_page_and_in_the_csv(owner, client):
    spec = JobSpec("sleep 600", directives=["#DW jobdw type=xfs capacity=1MiB name=tmp"], ports=["http"])
    job = client.submit(spec)
    info = until(lambda: (info := job.info()).workflow_state == "PreRun" and info.ports and info)
    page = owner.get(f"/jobs/{job.job_id}").text
    assert 'aria-current="step">PreRun<' in page
    assert '"command">#DW jobdw type=xfs' in page
    assert f"http {info.ports['http']}" in page
    [row] = csv.DictReader(io.StringIO(owner.get("/jobs.csv", q=job.job_id).text))
    assert (row["workflow_state"], json.loads(row["ports"])) == ("PreRun", info.ports)
    job.cancel()


def test_long_output_shows_its_end_and_downloads_whole(owner, client):
    job = client.submit("seq 100000; printf '\\033[31mred\\033[0m 10%%\\r99%%\\n\\a\\377'")
    job.wait()
    page = owner.get(f"/jobs/{job.job_id}").text
    assert "only in the download" in page
    assert ("\n100000\n99%\n\\x07\ufffd" in page, "\n5\n" in page) == (True, False)
    news = json.loads(owner.get(f"/output/{job.job_id}", offset=0).text)
    assert news["pieces"][-1][1].endswith("red 10%\r99%\n\\x07\ufffd")
    assert json.loads(owner.get(f"/output/{job.job_id}", offset=news["offset"]).text)["pieces"] == []
    counted = client.submit("seq 100000")
    counted.wait()
    assert owner.get(f"/output/{counted.job_id}").text == counted.output()


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/jobs?state=runing", 400, "Did you mean &#34;running"),
        ("/jobs?since=yesterday", 400, "is not a time"),
        ("/jobs?until=9x", 400, "is not a time"),
        ("/jobs?since=0001-01-01&until=9999-12-31", 400, "is not a time"),
        ("/jobs?since=99999999999999d&until=9000-01-01", 200, "Jobs"),
        ("/jobs?jobset=none", 400, "Did you mean &#34;job_set"),
        ("/jobs.csv?status=failed", 400, "Did you mean &#34;state"),
        ("/jobs?queue=open&queue=default&owner=", 400, "queue: it is given more than once"),
        ("/jobs.csv?annotation=a=1&annotation=b=2", 400, "more than once"),
        ("/jobs?state=Failed,+queued&cause=out+of+memory", 200, 'value="failed" checked'),
        ("/jobs?annotation=team", 400, "as KEY=VALUE"),
        ("/jobs?sort=job_id;--", 400, "Choose from submitted"),
        ("/jobs?group=queue&sort=time", 400, "sort: there is no"),
        ("/jobs?group=annotation:", 400, "annotation:KEY"),
        ("/jobs?group=queue&page=0", 400, "page: "),
        ("/jobs?after=%ff", 400, "no place in this list"),
        ("/jobs?before=laFhAKAAAA", 400, "no place in this list"),
        ("/jobs?queue=opne", 200, "Did you mean &#34;open"),
        ("/jobs?q=%00%25%27%ed%a0%80&owner=%00&annotation=%00=%00&sort=annotation:%7B%00", 200, "No job matches"),
        ("/jobs?q=" + "+".join(map(str, range(99))), 400, "20 words"),
        ("/jobs.csv?cause=luck", 400, "Cause: there is no"),
        ("/?window=2y", 400, "is none of 1m"),
        ("/nodes?page=99999999999999999999", 400, "is not a number"),
        ("/nodes?q=%3Cem%3E", 200, "No node matches"),
        ("/jobs/%3Cem%3E%ff", 404, "Unknown job &#34;&lt;em&gt;"),
        ("/jobs/", 303, ""),
        ("/output/none?offset=0", 404, "Unknown job"),
        ("/output/none?offset=0&held=x", 400, "Held: "),
        ("/static/..%2fsite.py", 404, "There is no page"),
        ("/elsewhere", 404, "There is no page"),
    ],
)
def test_a_wrong_address_gets_a_page_that_names_the_cause(owner, jobs, path, status, cause):
    answer = owner.get(path)
    assert (answer.status, cause in answer.text, "<em>" in answer.text) == (status, True, False), answer.text[-1500:]


def test_a_wrong_form_changes_nothing(owner, client, jobs):
    forms = [
        ("/act", {"action": "reprioritize", "jobs": jobs[2], "priority": "soon"}, 400),
        ("/act", {"action": "reprioritize", "jobs": jobs[2], "priority": "nan"}, 400),
        ("/act", {"action": "cancel", "jobs": f"{jobs[2]} none"}, 404),
        ("/act", {"action": "cancel", "jobs": jobs[2], "reason": "x" * 2000}, 400),
        ("/act", {"action": "cancel", "jobs": jobs[2], "more": "x" * 3_000_000}, 413),
        ("/act", {"action": "delete"}, 400),
        ("/act", {"action": "cordon-queue", "name": "none"}, 404),
        ("/confirm", {"action": "cancel"}, 400),
        ("/confirm?jobset=none", {"action": "cancel", "every": 1}, 400),
    ]
    assert [owner.post(path, **form).status for path, form, _ in forms] == [status for *_, status in forms]
    assert (client.handle(jobs[2]).info().state, client.handle(jobs[2]).info().priority) == ("queued", 0)
