"""The dashboard in Chromium, on a real server."""

import csv
import re
import shutil
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from armada_py import Client, JobSpec
from tests.commands import Server, serving, started
from tests.dashboard.browsing import HOSTILE, link_of

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")

_OFFLINE = ("gpu", "quic", "background-networking", "component-update", "sync")
_PATIENCE_MS = 30_000
expect.set_options(timeout=_PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[f"--disable-{each}" for each in _OFFLINE]
        )


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("browser"), "--cpus", 4) as server:
        yield server


@pytest.fixture
def client(server):
    """No test leaves the next one less room."""
    with Client(data=server.data) as client:
        yield client
        if live := [job for job in client.jobs() if not job.state.ended]:
            client.cancel(live)
            client.wait(live)


@pytest.fixture
def open_page(browser):
    """No page may fail in its script, break its security policy, show a dialog or ask another host for anything."""
    contexts, faults = [], []

    def open_page(link, path=None, **options):
        origin = link.partition("/sign-in")[0]
        contexts.append(browser.new_context(base_url=origin, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
        page.goto(link)
        if path:
            page.goto(path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def visit(open_page, server):
    return lambda path=None, **options: open_page(link_of(server), path, **options)


@pytest.fixture
def parked(client, request):
    """A queue of the test's own, whose jobs wait."""
    client.create_queue(name := request.node.name[5:30], cordoned=True)
    return name


def press(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).click()


def states(page):
    return page.locator("#rows .state")


def test_a_new_user_sees_a_first_job_arrive_and_is_told_when_the_server_goes(open_page, tmp_path):
    server = Server(tmp_path, "--cpus", 1)
    try:
        page = open_page(link_of(server))
        expect(page.get_by_text("No jobs yet")).to_be_visible()
        assert "code=" not in page.url
        server.armada("run", "--", "sh", "-c", "exit 3", code=3)
        expect(page.locator("#failures")).to_contain_text("exited with code 3")
        expect(page.locator("#tiles")).to_contain_text(re.compile(r"Failed\s+1\s"))
        expect(page.locator("#history rect.failed")).to_have_count(1)
        expect(page.locator("#capacity")).to_contain_text("0 of 1 · 1 free")
        expect(page.locator("#health")).to_contain_text("jobs 0")
        press(page, "error", "link")
        expect(states(page)).to_have_text(["failed"])
    finally:
        assert server.stop() == 0
    expect(page.locator("#pulse")).to_have_text("Reconnecting")
    with serving(tmp_path, "--cpus", 0, "--http-port", re.search(r":(\d+)/", page.url)[1]) as server:
        page.get_by_label("Token or password").fill(server.token)
        page.keyboard.press("Enter")
        expect(states(page)).to_have_text(["failed"])


def test_over_tls_the_session_is_never_sent_in_the_clear(open_page, tmp_path):
    with serving(tmp_path, "--cpus", 0, "--tls") as server:
        page = open_page(link_of(server), "/nodes", ignore_https_errors=True)
        expect(page.get_by_text("No nodes yet")).to_be_visible()
        assert [each["secure"] for each in page.context.cookies() if "session" in each["name"]] == [True]
        press(page, "Sign out")
        expect(page.get_by_role("heading")).to_have_text("Sign in")


def test_a_search_is_made_with_the_controls_and_kept_in_the_url(visit, client, parked):
    specs = [JobSpec("true", name=f"fit-{n}", priority=9 - n, annotations={"team": "ab"[n % 2]}) for n in range(5)]
    client.submit_many([*specs, JobSpec("true", name="other")], queue=parked)
    page, names = visit("/jobs"), ".fill a:first-child"
    page.get_by_text("Filters").click()
    page.get_by_label("Queue", exact=True).fill(parked)
    page.get_by_label("Submitted since").fill("1h")
    page.get_by_label("queued", exact=True).check()
    press(page, "Apply")
    page.get_by_role("searchbox").fill("fit-")
    press(page, "Find")
    expect(page.locator(names)).to_have_count(5)
    page.locator("#group-menu summary").click()
    press(page, "team", "link")
    expect(page.locator("#groups tbody tr")).to_have_text([re.compile(r"a\s+3\s"), re.compile(r"b\s+2\s")])
    press(page, "a", "link")
    press(page, "Priority", "link")
    expect(page.locator(names)).to_have_text(["fit-4", "fit-2", "fit-0"])
    expect(visit(page.url).locator(names)).to_have_text(["fit-4", "fit-2", "fit-0"])
    with page.expect_download() as download:
        press(page, "CSV", "link")
    with download.value.path().open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["fit-0", "fit-2", "fit-4"]


def test_updates_keep_the_reader_s_rows_ticks_focus_and_scrolling(visit, client, parked):
    jobs = client.submit_many([JobSpec("true", array=50)], queue=parked)
    page = visit(f"/jobs?queue={parked}")
    client.submit("true", name="seen at once", queue=parked)
    expect(page.get_by_role("link", name="seen at once")).to_be_visible()
    page.get_by_role("searchbox").fill("half a wo")
    row = page.locator(f"#job-{jobs[3].job_id}")
    row.get_by_role("checkbox").check()
    place = row.bounding_box()["y"], page.evaluate("scrollY")
    client.submit_many([JobSpec("true", name="held back", array=10)], queue=parked)
    jobs[3].cancel()
    expect(row.locator(".state")).to_have_text("cancelled")
    expect(row.get_by_role("checkbox")).to_be_checked()
    expect(row.get_by_role("checkbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("half a wo")
    assert (row.bounding_box()["y"], page.evaluate("scrollY")) == place
    assert place[1] > 0
    page.get_by_text("The list has changed").click()
    expect(page.get_by_role("link", name="held back")).to_have_count(10)


def test_a_selection_is_reprioritised_and_cancelled_by_keyboard_alone(visit, client, parked):
    jobs = client.submit_many([JobSpec("true", array=4)], queue=parked)
    page = visit(f"/jobs?queue={parked}")

    def choose(keys, action):
        for key in keys:
            page.keyboard.press(key)
        for _ in range(99):
            if page.evaluate("document.activeElement.value") == action:
                return page.keyboard.press("Enter")
            page.keyboard.press("Shift+Tab")
        raise AssertionError(f"the keyboard does not reach {action}")

    choose("jxjjx", "reprioritize")
    expect(page.get_by_role("heading")).to_have_text("Reprioritise 2 jobs?")
    expect(page.get_by_label("New priority")).to_be_focused()
    page.keyboard.type("7\n")
    expect(page.locator("#notice")).to_have_text("Reprioritised 2 jobs.")
    assert [job.info().priority for job in jobs] == [0, 7, 0, 7]
    page.go_back()
    expect(states(page)).to_have_count(4)
    choose("jx", "cancel")
    expect(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.type("not needed\n")
    expect(states(page)).to_have_text(["cancelled", "queued", "queued", "queued"])
    assert jobs[3].info().message == "not needed"
    page.wait_for_load_state()
    page.keyboard.type(f"/{jobs[0].job_id.upper()}\n")
    expect(page.locator("#why")).to_contain_text("cordoned")


def test_all_that_match_are_preempted_with_no_script(visit, client):
    spec = JobSpec("echo up; exec sleep 600", array=2, priority_class="armada-preemptible")
    jobs = client.submit_many([spec, JobSpec("true", cpu=4)], job_set="victims")
    for job in jobs[:2]:
        next(job.follow_output())
    page = visit("/jobs?job_set=victims", java_script_enabled=False)
    page.get_by_label("All 3 that match").check()
    press(page, "Preempt")
    expect(page.get_by_text("1 job left out")).to_be_visible()
    press(page, "Preempt 2 jobs")
    assert [job.state for job in client.wait(jobs)] == ["preempted", "preempted", "succeeded"]


def test_a_job_s_page_follows_it_from_waiting_through_a_retry_to_its_end(visit, client, tmp_path):
    wait = f"until [ -e {tmp_path}/$1 ]; do sleep 0.05; done"
    script = f"w() {{ {wait}; }}; echo run $ARMADA_ATTEMPT; printf 10%%; w $ARMADA_ATTEMPT; printf '\\r99%%\\n'"
    first, job, *gang = client.submit_many(
        [
            JobSpec(["sh", "-c", wait, "sh", "0"], name="prepare"),
            JobSpec(f"{script}; echo bad >&2; w end; exit 3", name="train", after=["prepare"], retries=1),
            JobSpec("true", name="score", after=["train"], gang=2),
        ]
    )
    page = visit(f"/jobs/{job.job_id}")
    expect(page.locator("#why")).to_contain_text(f"Waits for job {first.job_id} to succeed")
    expect(page.locator("#dependencies a")).to_have_text(["prepare", "score[0]", "score[1]"])
    page.get_by_text("All of it").click()
    (tmp_path / "0").touch()
    expect(page.locator(".output")).to_have_text("run 1 10%")
    (tmp_path / "1").touch()
    expect(page.locator(".output")).to_have_text("run 1 99% bad")
    expect(page.locator(".output .stderr")).to_have_text("bad")
    for name in ("2", "end"):
        (tmp_path / name).touch()
    expect(page.locator("#why")).to_contain_text("Failed after 2 runs: exited with code 3")
    expect(page.locator(".output")).to_have_text("run 2 99% bad")
    expect(page.locator("#story")).to_contain_text(re.compile("Run 1 failed.*Queued again.*Run 2 started", re.DOTALL))
    expect(page.locator("#runs tbody tr")).to_have_count(2)
    expect(page.get_by_text("retries: 1")).to_be_visible()
    client.wait(gang)
    press(page, "score[1]", "link")
    expect(page.locator("#gang .state")).to_have_text(["cancelled"] * 2)
    page.go_back()
    press(page, "Run again")
    press(page, "Run it again")
    expect(page.locator("#notice")).to_have_text("Submitted 3 jobs again.")
    assert job.job_id not in page.url


def test_live_output_joins_a_character_or_a_colour_that_was_written_in_halves(visit, client, tmp_path):
    script = r"printf 'a\303'; w 1; printf '\251\033[3'; w 2; printf 1mc"
    job = client.submit(f"w() {{ until [ -e {tmp_path}/$1 ]; do sleep 0.05; done; }}; {script}")
    next(job.follow_output())
    page = visit(f"/jobs/{job.job_id}")
    for number, text in enumerate(("a", "aé", "aéc"), 1):
        expect(page.locator(".output")).to_have_text(text)
        (tmp_path / str(number)).touch()


def test_nodes_and_queues_show_what_runs_and_can_be_cordoned(visit, client, parked):
    client.submit("sleep 600", name="tenant", cpu=3, queue=parked)
    page = visit("/queues")
    press(page, f"Uncordon queue {parked}")
    press(page, "Uncordon")
    expect(page.locator(f"#queue-{parked}")).to_contain_text("75%")
    page.get_by_role("navigation", name="Pages").get_by_text("Nodes").click()
    expect(page.locator("#nodes")).to_contain_text("3 of 4 · 1 free")
    expect(page.get_by_role("link", name="tenant")).to_be_visible()
    press(page, "Cordon executor local")
    page.get_by_label("Reason").fill("new disk")
    press(page, "Cordon")
    expect(page.locator("#nodes")).to_contain_text(re.compile("Cordoned: new disk.*3 of 4 · 0 free", re.DOTALL))
    assert client.nodes()[0].status == "cordoned"
    press(page, "Uncordon executor local")
    press(page, "Uncordon")
    expect(page.locator("#nodes .state")).to_have_text("ready")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 360)])
def test_every_page_fits_its_screen_in_its_colours_and_shows_users_text_as_text(visit, client, scheme, width):
    text = HOSTILE + "w" * 150
    spec = JobSpec(["sh", "-c", 'echo "$0"; exec sleep 600', text], name=text, annotations={"note": text})
    running, ended = client.submit_many([spec, spec], job_set=text)
    ended.cancel(text)
    ended.wait()
    next(running.follow_output())
    page = visit(color_scheme=scheme, viewport={"width": width, "height": 700}, timezone_id="Asia/Tokyo")
    expect(page.locator("#foot")).to_have_text("Times are in Asia/Tokyo.")
    lists = (
        "/jobs",
        "/jobs?group=annotation:note",
        "/jobs?group=job_set",
        f"/jobs?q={HOSTILE[:20]}&sort=annotation:note",
    )
    for path in ("/", *lists, "/nodes", f"/jobs/{running.job_id}", f"/jobs/{ended.job_id}", "/queues", "/jobs/none"):
        page.goto(path)
        assert (HOSTILE in page.locator("main").inner_text()) == (path not in ("/queues", "/jobs/none")), path
        assert page.locator("main img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path
        red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
        assert (red > 128) == (scheme == "light")


def test_a_phone_shows_the_column_that_a_list_is_sorted_by(visit, client, parked):
    client.submit("true", queue=parked)
    page = visit(viewport={"width": 360, "height": 700})
    for query in ("sort=priority", "sort=job_set", "sort=ended", "sort=cause", "group=queue&sort=queued"):
        page.goto(f"/jobs?queue={parked}&{query}")
        expect(page.locator("th[aria-sort]")).to_be_in_viewport()
        assert page.locator("th:visible").count() == page.locator("td:visible").count(), query


def test_a_recording_has_the_same_pages_and_a_slider(open_page, server, client, parked, tmp_path):
    job = client.submit("true", name="recorded", queue=parked)
    waited = client.submit("true").wait().finished
    client.update_queue(parked, cordoned=False)
    job.wait()
    server.armada("log", "export", tmp_path / "a.log")
    with started("replay", tmp_path / "a.log", "--serve", "--http-port", 0, "--until", waited.isoformat()) as replay:
        page = open_page(replay.stdout.readline().split()[2])
        page.get_by_role("navigation", name="Pages").get_by_text("Jobs").click()
        press(page, "recorded", "link")
        expect(page.locator("#why")).to_contain_text("cordoned")
        expect(page.locator("main button")).to_have_count(0)
        page.get_by_role("slider").press("Home")
        expect(page.get_by_text("It had not been submitted by then")).to_be_visible()
        page.get_by_role("slider").press("End")
        expect(page.locator("h1 .state")).to_have_text("succeeded")
        page.reload()
        expect(page.locator("h1 .state")).to_have_text("succeeded")
        press(page, "Play")
        expect(page).to_have_url(re.compile(r"at=[0-9.]+$"))
        expect(page.get_by_text("It had not been submitted by then")).to_be_visible()
        replay.send_signal(signal.SIGINT)
        assert (replay.wait(60), replay.stderr.read()) == (0, "")
    page.get_by_role("slider").press("Home")
    expect(page.locator("#time")).to_contain_text("The replay does not answer")
