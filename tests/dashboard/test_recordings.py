"""The pages on recorded logs, at moments taken in any order."""

import asyncio
import contextlib
import random
import re
from collections import Counter

import pytest

from armada_py.replay.moments import Moment
from armada_py.server.web.app import showing
from armada_py.server.web.dashboard import recording as recording_module
from armada_py.server.web.dashboard.recording import Recording
from armada_py.views.search import GROUPINGS, SORTS
from tests.commands import armada
from tests.dashboard.browsing import Visitor
from tests.histories import Cluster, absurd, plausible, registered
from tests.replay.tapes import tape_of
from tests.views.test_search import varied


@contextlib.asynccontextmanager
async def visiting(tape):
    async with Recording.of(tape, "a.log") as recording, showing(recording, 0) as (dashboard, url):
        visitor = Visitor(dashboard.link(url, recording.token))
        assert (await asyncio.to_thread(visitor.get, "/")).status == 401
        yield recording, await asyncio.to_thread(visitor.follow_link)


@pytest.mark.parametrize("bookmark_bytes", [1 << 20, 1], ids=["without bookmarks", "with them"])
async def test_each_moment_is_as_replay_has_it_whichever_came_before(monkeypatch, bookmark_bytes):
    monkeypatch.setattr(recording_module, "_LEAST_BYTES_PER_BOOKMARK", bookmark_bytes)
    tape = tape_of(plausible(3))
    async with visiting(tape) as (recording, visitor):
        _, start_ns, end_ns = recording.recording
        for at_ns in [*random.Random(0).sample(range(start_ns, end_ns), 8), start_ns, end_ns]:
            path = recording.path_to(at_ns).replace("/", "/jobs")
            page = await asyncio.to_thread(visitor.get, path)
            moment = Moment(tape, f"{at_ns // 10**9}.{at_ns % 10**9:09}")
            assert page.job_ids == [job.job_id for job in moment.jobs()][::-1]
            shown = Counter({state: int(n) for state, n in re.findall(r'class="key (\w+)".*<b>(\d+)</b>', page.text)})
            assert shown == Counter(moment.counts)
        assert (await asyncio.to_thread(visitor.post, "/act", action="cancel", jobs=page.job_ids[0])).status == 400
        assert (await asyncio.to_thread(visitor.get, "/", at="-1")).status == 400


async def test_the_charts_count_live_and_ended_jobs_alike():
    tape = tape_of(varied().messages)
    async with visiting(tape) as (recording, visitor):
        page = await asyncio.to_thread(visitor.get, "/", window="24h")
        last_s = recording.recording.end_ns // 10**9 // 1440 * 1440
    shown = [int(each) for each in re.findall(r'class="column"[^>]*><title>[^<]*: (\d+)</title>', page.text)]
    counts = [Moment(tape, f"{last_s - back * 1440 + 1439}.999999999").counts for back in range(59, -1, -1)]
    assert shown == [each["queued"] + each["leased"] for each in counts] + [each["running"] for each in counts]
    assert len(set(shown)) > 9


async def test_the_whole_name_of_a_node_finds_no_other():
    cluster = Cluster()
    cluster.control(*(registered(name, cpu=1) for name in ("n1", "n10", "n2")))
    async with visiting(tape_of(cluster.messages)) as (_, visitor):
        pages = [await asyncio.to_thread(visitor.get, "/nodes", q=text) for text in ("n1", "1", "N")]
    assert [re.findall(r'id="node-(\w+)', page.text) for page in pages] == [["n1"], ["n1", "n10"], ["n1", "n10", "n2"]]


async def test_a_trimmed_log_shows_the_jobs_that_were_live_at_its_start():
    tape = tape_of(plausible(3), trimmed=50)
    async with visiting(tape) as (_, visitor):
        for at, when in (("0", "+0s"), ("999999", None)):
            page = await asyncio.to_thread(visitor.get, "/jobs", at=at)
            assert [] != page.job_ids == [job.job_id for job in Moment(tape, when).jobs()][::-1]


@pytest.mark.parametrize(
    "history", [(), plausible(1), *map(absurd, range(4))], ids=lambda each: f"{len(each)} messages"
)
async def test_every_page_shows_any_log(history):
    paths = ["/", "/?window=1y", "/?at=0", "/nodes", "/queues", "/jobs.csv"]
    paths += [*(f"/jobs?group={by}" for by in GROUPINGS), *(f"/jobs?sort={by}" for by in SORTS)]

    def statuses(visitor):
        jobs = re.findall(r'href="(/jobs/[^"]+)"', visitor.get("/jobs").text)
        assert bool(jobs) == bool(history)
        return {path: visitor.get(path).status for path in paths + jobs}

    async with visiting(tape_of(history)) as (_, visitor):
        found = await asyncio.to_thread(statuses, visitor)
    assert found == dict.fromkeys(found, 200)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--serve --verify", "do not go together"), ("--serve --queue q", "do not go"), ("--http-port 0", "goes with")],
)
def test_flags_that_serving_would_pass_over_are_refused(flags, cause):
    assert cause in armada("replay", "a.log", *flags.split(), code=1).stderr
