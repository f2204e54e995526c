"""Limits and quotas, as people write them: quantities, or for a limit a percentage of each pool."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

from armada_py.spec import values
from armada_py.spec.fields import FieldError, Where
from armada_py.spec.quantities import CPU, GPU, MEMORY, PODS
from armada_py.spec.rules import check_amount
from armada_py.text import quoted

JOBS = "jobs"
"""What a quota calls the number of live jobs."""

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
    return [_limit(name, limits[name].strip(), (*where, name)) for name in sorted(limits)]


def as_quota(value: object, where: Where) -> dict[str, str]:
    quota = {name: values.as_quantity(each, (*where, name)) for name, each in values.as_mapping(value, where).items()}
    for name, text in quota.items():
        _quota(name, text, (*where, name))
    return quota


def quota_in(quota: Mapping[str, str]) -> dict[str, int]:
    """In thousandths, without any entry that is wrong."""
    amounts = {}
    for name in sorted(quota):
        with contextlib.suppress(FieldError):
            resource, amounts[resource] = _quota(name, quota[name], ())
    return amounts


def _quota(name: str, text: str, where: Where) -> tuple[str, int]:
    milli = values.as_milli(text, where)
    if _LOOKALIKES.get(name.lower()) != PODS:
        return _limit(name, text, where).resource, milli
    if name != JOBS or milli % 1000:
        raise FieldError(where, f'write a quota of jobs as a whole number, under "{JOBS}"')
    return JOBS, milli


def resource_named(name: str, where: Where) -> str:
    resource = _SHORT_NAMES.get(name, name)
    if not resource:
        raise FieldError(where, "a resource needs a name")
    if (meant := _LOOKALIKES.get(resource.lower(), resource)) != resource:
        raise FieldError(where, f"{quoted(resource)} is not a resource. Did you mean {quoted(meant)}?")
    return resource


def _limit(name: str, text: str, where: Where) -> Limit:
    resource = resource_named(name, where)
    if not text.endswith("%"):
        milli = values.as_milli(text, where)
        return Limit(resource, check_amount(resource, text, where) if milli and resource == MEMORY else milli)
    percent = values.as_number(text[:-1], where, "a number before the %")
    if not 0 <= percent <= 100:
        raise values.wrong_type(text, where, "a percentage from 0% to 100%")
    return Limit(resource, 0, percent / 100)
