"""The broker as anyone else sees it: through pulsar-client's public layer and the admin API, with none of our code."""

import contextlib
import json
import ssl
import urllib.request

import pulsar


def topic_name(url):
    path = url.split("/", 3)[3]
    return "persistent://" + (path if "/" in path else f"public/default/{path}")


@contextlib.contextmanager
def client_for(url):
    client = pulsar.Client("/".join(url.split("/")[:3]), logger=pulsar.ConsoleLogger(pulsar.LoggerLevel.Error))
    try:
        yield client
    finally:
        client.close()


def stored(url, partition):
    """The messages of one partition."""
    with client_for(url) as client:
        reader = client.create_reader(f"{topic_name(url)}-partition-{partition}", pulsar.MessageId.earliest)
        messages = []
        while reader.has_message_available():
            messages.append(reader.read_next(30_000))
        return messages


class Rest:
    def __init__(self, url, token=None, authorities=None):
        self._url = url
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        https = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authorities))
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), https)

    def call(self, method, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self._url}/admin/v2/{path}", data, self._headers, method=method)
        with self._opener.open(request, timeout=30) as response:
            return json.loads(response.read() or "null")

    def topic(self, method, url, rest, body=None):
        """`rest` follows the topic's name, as in `/partitions` or `-partition-0/stats`."""
        return self.call(method, topic_name(url).replace("://", "/") + rest, body)

    def has(self, url):
        """Whether any topic's name begins with this one's."""
        names = self.call("GET", "persistent/public/default") + self.call(
            "GET", "persistent/public/default/partitioned"
        )
        return any(name.startswith(topic_name(url)) for name in names)

    def ledgers(self, url, partition=0):
        return [each["ledgerId"] for each in self.topic("GET", url, f"-partition-{partition}/internalStats")["ledgers"]]

    def unload(self, url, partition=0):
        """Cuts every client off the partition, and ends its ledger."""
        self.topic("PUT", url, f"-partition-{partition}/unload")
