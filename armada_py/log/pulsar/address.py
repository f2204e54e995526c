"""A log's URL, and the names of the topics that it stands for."""

import re

import msgspec

from armada_py.errors import InvalidInputError

_FORM = "pulsar://HOST:PORT/TOPIC or pulsar://HOST:PORT/TENANT/NAMESPACE/TOPIC, with pulsar+ssl:// for TLS"
_DEFAULT_PORTS = {"pulsar": 6650, "pulsar+ssl": 6651}
_HOST = re.compile(r"(?P<name>[\w-]{1,63}(\.[\w-]{1,63})*\.?|\[[0-9a-fA-F:.]+\])(:(?P<port>\d{1,5}))?", re.ASCII)
_NAME = re.compile(r"\w[\w.=:-]*", re.ASCII)
_RESERVED = re.compile(r"-partition-|-armada-(catalog|base|signals)$")


class Address(msgspec.Struct, frozen=True):
    scheme: str
    hosts: tuple[tuple[str, int], ...]
    namespace: str
    """With its tenant, as in `public/default`."""
    name: str

    @classmethod
    def parse(cls, url: str) -> "Address":
        """No message repeats the URL, since a wrong one may hold a secret."""
        scheme, _, rest = url.partition("://")
        if (scheme := scheme.lower()) not in _DEFAULT_PORTS:
            raise InvalidInputError(f"the log's URL has the wrong scheme: write {_FORM}")
        if "@" in rest or "?" in rest:
            raise InvalidInputError("the log's URL takes no user, password or query: a token is a setting of its own")
        hosts, *path = rest.removesuffix("/").split("/")
        if len(path) not in (1, 3) or not all(map(_NAME.fullmatch, path)):
            raise InvalidInputError(f"the log's URL does not name a topic: write {_FORM}")
        if _RESERVED.search(path[-1]):
            raise InvalidInputError(f"{path[-1]} is the name of a part of a log: give the partitioned topic itself")
        parsed = tuple(_parse_host(host, _DEFAULT_PORTS[scheme]) for host in hosts.split(","))
        return cls(scheme, parsed, "/".join(path[:-1]) or "public/default", path[-1])

    @property
    def uses_tls(self) -> bool:
        return self.scheme == "pulsar+ssl"

    @property
    def service_url(self) -> str:
        return f"{self.scheme}://" + ",".join(f"{host}:{port}" for host, port in self.hosts)

    @property
    def topic(self) -> str:
        return f"persistent://{self.namespace}/{self.name}"

    @property
    def catalog_topic(self) -> str:
        return f"{self.topic}-armada-catalog"

    @property
    def base_topic(self) -> str:
        return f"{self.topic}-armada-base"

    @property
    def signals_topic(self) -> str:
        return f"non-{self.topic}-armada-signals"


def _parse_host(text: str, default_port: int) -> tuple[str, int]:
    if not (match := _HOST.fullmatch(text)) or not 0 < (port := int(match["port"] or default_port)) < 65536:
        raise InvalidInputError(f"the log's URL has a wrong host or port: write {_FORM}")
    return match["name"], port
