"""The rules for what a process executor does around a run: hooks, ports, staging and health checks."""

import re

from armada_py.events import pb
from armada_py.spec import values
from armada_py.spec.directives import parse_directives
from armada_py.spec.fields import FieldError, Where
from armada_py.spec.health import check_health
from armada_py.text import quoted

MAX_PORTS = 16

_PORT_NAME = re.compile("[a-z][a-z0-9-]{0,30}")


def has_steps(options: pb.JobOptions) -> bool:
    return bool(
        options.directives or options.ports or options.after_start or options.before_stop or options.HasField("replica")
    )


def port_variable(name: str) -> str:
    return f"ARMADA_PORT_{name.upper().replace('-', '_')}"


def as_directives(value: object, where: Where) -> tuple[str, ...]:
    """A list, or text with one on each line."""
    if isinstance(value, str):
        return tuple(line.strip() for line in values.as_text(value, where).splitlines() if line.strip())
    lines = values.as_list(value, where)
    for index, line in enumerate(lines):
        if not line:
            raise FieldError(
                (*where, index), 'is empty. In YAML, put a directive in quotes, or its "#" begins a comment'
            )
    return tuple(values.as_text(line, (*where, index)).strip() for index, line in enumerate(lines))


def check_steps(options: pb.JobOptions) -> None:
    parse_directives(tuple(options.directives))
    for field in ("after_start", "before_stop"):
        for index, word in enumerate(getattr(options, field)):
            values.check_text(word, (field, index))
    ports = options.ports[:]
    if len(ports) > MAX_PORTS:
        raise FieldError(("ports",), f"there are {len(ports):,}; the limit is {MAX_PORTS}")
    for index, name in enumerate(ports):
        if not _PORT_NAME.fullmatch(name):
            raise FieldError(
                ("ports", index), f"{quoted(name)} is not a name such as http. The executor picks the number"
            )
        if name in ports[:index]:
            raise FieldError(("ports", index), f"{quoted(name)} is repeated")
    if options.replica.HasField("health"):
        check_health(options.replica.health, ports)
