"""Spot capacity: a job that pays less, and may be asked to leave."""

import math
from typing import NamedTuple

from armada_py.events import pb
from armada_py.spec import values
from armada_py.spec.fields import FieldError, Where, folded

NO_SPOT, WITH_PRICE_LIMIT, AS_PRICE_GO = "NoSpot", "SpotWithPriceLimit", "SpotAsPriceGo"
DEFAULT_PROTECTION_S = 3600

_MAX_PROTECTION_S = 6 * 3600
_STRATEGIES = {folded(name): name for name in (NO_SPOT, WITH_PRICE_LIMIT, AS_PRICE_GO)}


class Spot(NamedTuple):
    price_limit: float
    """For an hour. With 0, the job bids up to the regular price."""
    protection_s: int


def as_strategy(value: object, where: Where) -> str:
    if isinstance(value, str) and folded(value) in _STRATEGIES:
        return _STRATEGIES[folded(value)]
    try:
        return AS_PRICE_GO if values.as_bool(value, where) else NO_SPOT
    except FieldError:
        raise values.wrong_type(value, where, f"true, false, {NO_SPOT}, {WITH_PRICE_LIMIT} or {AS_PRICE_GO}") from None


def as_price_limit(value: object, where: Where) -> float:
    if (limit := values.as_number(value, where)) <= 0:
        raise values.wrong_type(value, where, "a price above 0")
    return limit


def as_protection(value: object, where: Where) -> int:
    seconds = 0 if value in (0, "0", "0s") else values.as_whole_seconds(value, where)
    if seconds > _MAX_PROTECTION_S:
        raise values.wrong_type(value, where, "a time from 0 to 6h")
    return seconds


def check_spot(spot: pb.Spot) -> None:
    if not 0 <= spot.price_limit < math.inf:
        raise values.wrong_type(spot.price_limit, ("spot_price_limit",), "a price above 0")
    as_protection(spot.protection_s, ("spot_protection",))
