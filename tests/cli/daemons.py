"""Roles as real processes, and their HTTP endpoints."""

import json
import os
import re
import signal
import subprocess
import tempfile
import urllib.error
import urllib.request

from tests.commands import ARMADA
from tests.waiting import until


def get(url, method="GET"):
    """The status code and the body."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        answer = opener.open(urllib.request.Request(url, method=method), timeout=30)
    except urllib.error.HTTPError as error:
        answer = error
    with answer:
        return answer.status, answer.read()


class Daemon:
    """Starts at once, on free ports unless flags name others. `ready()` waits for it, so several can start together."""

    def __init__(self, *words, env=None):
        self._errors = tempfile.TemporaryFile("a+")  # noqa: SIM115 - it lives as long as the daemon
        self.process = subprocess.Popen(
            [ARMADA, *map(str, words)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            env=os.environ | {"ARMADA_PORT": "0", "ARMADA_HTTP_PORT": "0"} | (env or {}),
        )

    def ready(self):
        line = self.process.stdout.readline()
        assert line.startswith("ready "), self.stderr
        self.url, self.http_url = re.match(r"ready a[st] (\S+) \(HTTP: (\S+)\)", line).groups()
        return self

    @property
    def stderr(self):
        self._errors.seek(0)
        return self._errors.read()

    def status(self):
        code, body = get(f"{self.http_url.replace('https:', 'http:')}/ready")  # Probes need no TLS.
        status = json.loads(body)
        assert code == (200 if status["ready"] else 503)
        return status

    def until_ready_over_http(self):
        until(lambda: self.status()["ready"])

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()
            self.process.stdout.close()
