"""A limit on a resource, as people write it: a quantity, or a percentage of each pool."""

from collections.abc import Mapping
from typing import NamedTuple

from armada_py.spec import values
from armada_py.spec.fields import FieldError, Where
from armada_py.spec.quantities import CPU, GPU, MEMORY, PODS
from armada_py.spec.rules import check_amount
from armada_py.text import quoted

_SHORT_NAMES = {"gpu": GPU}
_LOOKALIKES = {
    **dict.fromkeys(("cpu", "cpus", "core", "cores"), CPU),
    **dict.fromkeys(("memory", "mem", "ram"), MEMORY),
    **dict.fromkeys(("gpu", "gpus"), "gpu"),
    **dict.fromkeys(("pod", "pods", "jobs"), PODS),
}
"""Any name can be a resource, so a limit on one of these would be accepted and hold nothing back."""


class Limit(NamedTuple):
    resource: str
    milli: int
    fraction: float | None = None
    """In place of `milli`."""


def as_limits(value: object, where: Where) -> dict[str, str]:
    """From a mapping to numbers or text."""
    limits = {
        name: amount if isinstance(amount, str) else values.as_quantity(amount, (*where, name))
        for name, amount in values.as_mapping(value, where).items()
    }
    parse_limits(limits, where)
    return {name: str(amount) for name, amount in limits.items()}


def parse_limits(limits: Mapping[str, str], where: Where) -> list[Limit]:
    return [_limit(_SHORT_NAMES.get(name, name), limits[name].strip(), (*where, name)) for name in sorted(limits)]


def _limit(resource: str, text: str, where: Where) -> Limit:
    if not resource:
        raise FieldError(where, "a resource needs a name")
    if (meant := _LOOKALIKES.get(resource.lower(), resource)) != resource:
        raise FieldError(where, f"{quoted(resource)} is not a resource. Did you mean {quoted(meant)}?")
    if not text.endswith("%"):
        milli = values.as_milli(text, where)
        return Limit(resource, check_amount(resource, text, where) if milli and resource == MEMORY else milli)
    percent = values.as_number(text[:-1], where, "a number before the %")
    if not 0 <= percent <= 100:
        raise values.wrong_type(text, where, "a percentage from 0% to 100%")
    return Limit(resource, 0, percent / 100)
