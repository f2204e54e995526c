"""A plain HTTP client, as a script that calls Armada's gateway would have."""

import contextlib
import http.client
import json
import re
from typing import Any, NamedTuple


class Answer(NamedTuple):
    status: int
    headers: Any
    lines: list

    @property
    def json(self):
        [value] = self.lines
        return value


class Rest:
    def __init__(self, server, authorization=None, tls=None):
        """With the folder's token, unless `authorization` is another header's value or empty."""
        self.address = re.search(r"HTTP: https?://(\S+)\)", server.ready_line)[1]
        authorization = f"Bearer {server.token}" if authorization is None else authorization
        self.headers = {"Authorization": authorization} if authorization else {}
        self._tls = tls

    def connection(self):
        if self._tls:
            return http.client.HTTPSConnection(self.address, timeout=60, context=self._tls)
        return http.client.HTTPConnection(self.address, timeout=60)

    @contextlib.contextmanager
    def open(self, verb, path, body=None, **headers):
        """Yields the response, unread. A dict or a list is sent as JSON."""
        with contextlib.closing(self.connection()) as connection:
            data = json.dumps(body) if isinstance(body, dict | list) else body
            connection.request(verb, path, data, self.headers | {k.replace("_", "-"): v for k, v in headers.items()})
            with connection.getresponse() as response:
                yield response

    def send(self, verb, path, body=None, **headers):
        with self.open(verb, path, body, **headers) as response:
            return Answer(response.status, response.headers, [json.loads(line) for line in response])

    def ok(self, verb, path, body=None):
        answer = self.send(verb, path, body)
        assert answer.status == 200, answer.lines
        return answer.json

    def submit(self, queue, *items, job_set="set"):
        answer = self.ok("POST", "/v1/job/submit", submission(queue, *items, job_set=job_set))
        return [each["jobId"] for each in answer["jobResponseItems"]]


def item(script="true", **fields):
    amounts = {"cpu": "100m", "memory": "64Mi"}
    container = {"name": "main", "image": "busybox", "command": ["sh", "-c", script]}
    container["resources"] = {"requests": amounts, "limits": amounts}
    return {"namespace": "team", "podSpec": {"containers": [container]}} | fields


def submission(queue, *items, job_set="set"):
    return {"queue": queue, "jobSetId": job_set, "jobRequestItems": list(items)}


def events_until(response, kind):
    """Each as its id, its kind and its fields."""
    events = []
    while not events or events[-1][1] != kind:
        result = json.loads(response.readline())["result"]
        [(name, fields)] = result["message"].items()
        events.append((result["id"], name, fields))
    return events
