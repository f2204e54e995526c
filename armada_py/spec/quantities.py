"""Amounts of resources and lengths of time, as people write them."""

import functools
import re

from armada_py.errors import InvalidInputError
from armada_py.text import quoted

CPU = "cpu"
MEMORY = "memory"
DISK = "ephemeral-storage"
GPU = "nvidia.com/gpu"
STORAGE = "storage/"
"""Followed by a type, for what `#DW` directives ask for."""
PODS = "pods"
"""Every run takes one. A node that does not say how many it has has any number."""

MAX_MILLI = 2**63 - 1

# Longer text is no real amount, and the bound keeps the arithmetic on it small.
_MAX_LENGTH = 64
_NUMBER = r"[0-9]+\.?[0-9]*|\.[0-9]+"
_QUANTITY = re.compile(rf"([+-]?)({_NUMBER})(?:([KMGTPE]i)|[eE]([+-]?[0-9]+)|([numkMGTPE]?))")
_NEAR_QUANTITY = re.compile(rf"({_NUMBER}) *(?:([KMGTP])(I?)B?|B|BYTES|CPUS?|CORES?|GPUS?)")
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY_UNITS = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_BYTE_UNITS = _BINARY_UNITS | {suffix: 10**power for suffix, power in _POWERS_OF_TEN.items() if power >= 0}
_BYTE_RESOURCES = (MEMORY, DISK, STORAGE, "hugepages-")

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+) *(ms|[smhd]) *")


@functools.lru_cache(maxsize=4096)
def parse_milli(text: str) -> int:
    """A Kubernetes quantity such as `500m`, `4Gi` or `1e3` in thousandths of its unit, rounded up."""
    match = _QUANTITY.fullmatch(text.strip()) if len(text) <= _MAX_LENGTH else None
    if match is None:
        raise InvalidInputError(f"{quoted(text)} is not a quantity. {_quantity_hint(text)}")
    sign, number, binary, exponent, decimal = match.groups()
    whole, _, fraction = number.partition(".")
    digits = int(whole + fraction) * _BINARY_UNITS.get(binary, 1)
    if sign == "-" and digits:
        raise InvalidInputError(f"{quoted(text)} is negative")
    power = 3 - len(fraction) + (int(exponent) if exponent else _POWERS_OF_TEN[decimal or ""])
    # Beyond these powers every amount is too large or rounds up to one, and the exact power could take minutes.
    power = max(-2 * _MAX_LENGTH, min(power, 2 * _MAX_LENGTH))
    milli: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    if milli > MAX_MILLI:
        raise InvalidInputError(f"{quoted(text)} is too large")
    return milli


def _quantity_hint(text: str) -> str:
    match = _NEAR_QUANTITY.fullmatch(text[:_MAX_LENGTH].strip().upper())
    if match is None:
        return "Write one like 2, 500m or 4Gi."
    number, letter, binary = match.groups()
    if not letter:
        return f"Did you mean {number}?"
    if binary:
        return f"Did you mean {number}{letter}i?"
    return f"Did you mean {number}{letter.replace('K', 'k')} or {number}{letter}i?"


def is_in_bytes(resource: str) -> bool:
    return resource.startswith(_BYTE_RESOURCES)


def format_milli(resource: str, milli: int) -> str:
    """The shortest usual way to write an amount of `resource` exactly. `parse_milli` reads it back."""
    units, thousandths = divmod(milli, 1000)
    if thousandths:
        return f"{milli}m"
    if not units or not is_in_bytes(resource):
        return str(units)
    size, suffix = max((size, suffix) for suffix, size in _BYTE_UNITS.items() if units % size == 0)
    return f"{units // size}{suffix}"


def parse_seconds(text: str) -> float:
    """A length of time such as `90`, `90s`, `5m` or `1h30m`. A bare number counts seconds."""
    trimmed = text.strip()
    if re.fullmatch(_NUMBER, trimmed[:_MAX_LENGTH]):
        trimmed += "s"
    if not 0 < len(trimmed) <= _MAX_LENGTH or _DURATION_PART.sub("", trimmed):
        raise InvalidInputError(f"{quoted(text)} is not a length of time. Write one like 90, 90s, 5m, 1h30m or 2d.")
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(trimmed))
