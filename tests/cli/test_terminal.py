import contextlib
import json
import os
import pty
import signal

import pytest

from tests.commands import started

HOSTILE = "a\x1b]0;title\x07\x9b2J\u202e\nb"


class Terminal:
    def __init__(self, process, screen):
        self.process, self.screen, self.shown = process, screen, b""

    def read(self, up_to=None):
        """Until that text is shown, or else to the end."""
        with contextlib.suppress(OSError):
            while not (up_to and up_to.encode() in self.shown) and (more := self.screen.read(4096)):
                self.shown += more
        return self.shown.decode()


@contextlib.contextmanager
def on_a_terminal(*words):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    with os.fdopen(ours, "rb", 0) as screen, started(*words, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        yield Terminal(process, screen)


def test_a_bar_shows_progress_and_is_erased_before_output_and_at_the_end(server, gate, tmp_path):
    jobs = [{"command": "true"}, {"name": "slow", "command": f"{gate.command}; echo done"}]
    (tmp_path / "jobs.json").write_text(json.dumps({"jobs": jobs}))
    with on_a_terminal("run", "--data", server.data, tmp_path / "jobs.json") as terminal:
        assert f"{'█' * 12}{'░' * 12} 1/2" in terminal.read("1 running, 1 succeeded")
        gate.open()
        output, summary, rest = [line.rpartition("\r\x1b[K")[2] for line in terminal.read().split("\r\n")]
    assert (output, rest) == ("slow | done", "")
    assert summary.startswith("2 jobs in")


def test_closing_the_terminal_cancels_the_jobs(server, client, job_set):
    with on_a_terminal("run", "--data", server.data, "--job-set", job_set, "--", "sleep", 600) as terminal:
        terminal.read("1 running")
        terminal.screen.close()
        terminal.process.send_signal(signal.SIGHUP)
        terminal.process.wait(30)
    assert [job.state for job in client.jobs(job_set=job_set)] == ["cancelled"]


@pytest.mark.parametrize("words", ["jobs", "jobs -o json", "get job {}", "logs {}", "log cat", "cancel {}\x1b]0;title"])
def test_hostile_text_stays_text(server, client, words):
    job = client.submit(["echo", HOSTILE], name=HOSTILE)
    job.wait()
    with on_a_terminal("--data", server.data, *words.format(job.job_id).split()) as terminal:
        shown = terminal.read()
    assert "]0;title" in shown
    assert not {"\x1b", "\x9b"} & set(shown)
