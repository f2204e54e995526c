"""Prices of resources, each for an hour: of a CPU or a GPU, or of a gibibyte of whatever is counted in bytes."""

import math
from collections.abc import Iterable, Mapping

from armada_py.spec import values
from armada_py.spec.fields import Where
from armada_py.spec.limits import resource_named
from armada_py.spec.quantities import GPU, is_in_bytes

MAX_PRICE = 1e9
MAX_SPOT_RATE = 1000


def check_prices(prices: Mapping[str, float], where: Where) -> None:
    for name, price in prices.items():
        resource_named(name, (*where, name))
        if not 0 <= price <= MAX_PRICE:
            raise values.wrong_type(price, (*where, name), f"a price from 0 to {MAX_PRICE:g}")


def hourly_price(prices: Mapping[str, float], resources: Iterable[tuple[str, int]]) -> float:
    return math.fsum(
        prices.get(name, prices.get("gpu", 0) if name == GPU else 0) * units_of(name, milli)
        for name, milli in resources
    )


def units_of(resource: str, milli: int) -> float:
    return milli / (1000 << 30 if is_in_bytes(resource) else 1000)
