"""Pages over plain HTTP, as a browser would ask for them."""

import contextlib
import html
import http.client
import re
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

HOSTILE = "=<img src=x onerror=alert(1)>\"'&amp;"


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def job_ids(self):
        return re.findall(r'<tr id="job-(\w+)"', self.text)

    def link(self, attribute):
        found = re.search(f'{attribute} href="([^"]*)"', self.text)
        return found and html.unescape(found[1])

    def field(self, name):
        return html.unescape(re.search(f'name="{name}" value="([^"]*)"', self.text)[1])


def link_of(server):
    return re.search(r"Open the dashboard: (\S+)", server.stderr)[1]


class Visitor:
    def __init__(self, link, **headers):
        self.link = link
        self.origin = link.partition("/sign-in")[0]
        self.headers = headers

    def send(self, verb, path, form=None, **headers):
        headers = (
            {"Accept": "text/html", **({"Origin": self.origin} if verb == "POST" else {})} | self.headers | headers
        )
        with contextlib.closing(http.client.HTTPConnection(urlsplit(self.origin).netloc, timeout=60)) as connection:
            given = {name.replace("_", "-"): value for name, value in headers.items() if value is not None}
            connection.request(verb, path, form and urlencode(form, doseq=True), given)
            response = connection.getresponse()
            answer = Answer(response.status, response.headers, response.read().decode())
        if cookie := re.match(r"armada-session[^;]*", answer.headers.get("Set-Cookie", "")):
            self.headers["Cookie"] = cookie[0]
        return answer

    def get(self, path, **query):
        return self.send("GET", f"{path}?{urlencode(query)}" if query else path)

    def post(self, path, **form):
        return self.send("POST", path, form)

    def follow_link(self):
        assert self.get(self.link.removeprefix(self.origin)).status == 303
        return self
