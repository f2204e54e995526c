"""A search, an order and a place in a list, as a URL holds them."""

import base64
import re
from collections.abc import Collection
from datetime import datetime

import msgspec

from armada_py.errors import InvalidInputError
from armada_py.events.build import NS_PER_S
from armada_py.server.web.dashboard.visits import Visit
from armada_py.spec.quantities import parse_seconds
from armada_py.state.model import MAX_INT
from armada_py.state.states import Cause, JobState
from armada_py.text import quoted, suggestion
from armada_py.views.search import ANNOTATION, Order, Place, Search

FILTERS = {
    "q": "text",
    "queue": "queue",
    "job_set": "job set",
    "owner": "owner",
    "node": "node",
    "annotation": "annotation",
    "cause": "cause",
    "since": "submitted since",
    "until": "submitted before",
    "ended_since": "ended since",
}
"""The URL's name for each, and the page's."""

_PARAMETERS = (*FILTERS, "state", "sort", "group", "all", "page", "after", "before", "at")
_MOST_WORDS = 20
_LENGTH = re.compile(r"([0-9.]+[a-z]+)+")


def search_of(visit: Visit) -> Search:
    _check_parameters(visit)
    given = visit.parameters
    key, equals, value = given.get("annotation", "").partition("=")
    if "annotation" in given and not (key and equals):
        raise InvalidInputError(f"annotation: write {quoted(given['annotation'])} as KEY=VALUE")
    if len(words := dict.fromkeys(given.get("q", "").split())) > _MOST_WORDS:
        raise InvalidInputError(f"a search can have {_MOST_WORDS} words, and this has {len(words):,}")
    return Search(
        queue=given.get("queue"),
        job_set=given.get("job_set"),
        states=tuple(JobState(one_of(name, list(JobState), "state")) for name in states_in(visit)),
        since_ns=_time_ns(visit, "since"),
        until_ns=_time_ns(visit, "until"),
        ended_since_ns=_time_ns(visit, "ended_since"),
        owner=given.get("owner"),
        node=given.get("node"),
        cause=one_of(given["cause"].replace(" ", "_"), list(Cause), "cause") if "cause" in given else None,
        annotation=(key, value) if key else None,
        words=tuple(words),
        everywhere=given.get("all", "0") != "0",
    )


def states_in(visit: Visit) -> list[str]:
    return " ".join(visit.request.query_params.getlist("state")).replace(",", " ").lower().split()


def _check_parameters(visit: Visit) -> None:
    """A filter that was passed over would match more jobs than its writer meant, to download or to cancel."""
    for name in visit.parameters:
        one_of(name, _PARAMETERS, "parameter")
    if repeated := repeated_in(visit):
        raise InvalidInputError(f"{repeated}: it is given more than once, and a search can have only one")


def repeated_in(visit: Visit) -> str | None:
    given = visit.request.query_params.multi_items()
    return next(
        (name for name, value in given if name != "state" and value not in ("", visit.parameters.get(name))), None
    )


def order_of(visit: Visit, choices: Collection[str], default: str, *, by_annotation: bool = False) -> Order:
    """A minus before the name means from the largest down."""
    text = visit.parameters.get("sort", default)
    return Order(one_of(text.removeprefix("-"), choices, "sort", by_annotation=by_annotation), text.startswith("-"))


def one_of(text: str, choices: Collection[str], name: str, *, by_annotation: bool = False) -> str:
    if text in choices or (by_annotation and text.startswith(ANNOTATION) and text != ANNOTATION):
        return text
    advice = suggestion(text, choices) or f" Choose from {', '.join(choices)}{f', {ANNOTATION}KEY' * by_annotation}."
    raise InvalidInputError(f"{name}: there is no {quoted(text)}.{advice}")


def place_text(place: Place) -> str:
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(place)).decode().rstrip("=")


def place_of(visit: Visit, name: str, order: Order) -> Place | None:
    if name not in visit.parameters:
        return None
    try:
        place: Place = msgspec.msgpack.decode(base64.urlsafe_b64decode(visit.parameters[name] + "=="), type=Place)
        if isinstance(place[0], str) == order.is_of_text and all(
            isinstance(x, str) or abs(x) <= MAX_INT for x in place
        ):
            return place
    except (ValueError, msgspec.DecodeError):
        pass
    raise InvalidInputError(f"{name}: this is no place in this list. Was the link cut short?")


def _time_ns(visit: Visit, name: str) -> int | None:
    """A length of time counts back from now."""
    if not (text := visit.parameters.get(name, "").strip()):
        return None
    try:
        if _LENGTH.fullmatch(text[:40]):
            at_ns = visit.clock.now_ns - round(parse_seconds(text) * NS_PER_S)
        else:
            when = datetime.fromisoformat(text.upper())
            at_ns = round((when if when.tzinfo else when.replace(tzinfo=visit.clock.zone)).timestamp() * 1e6) * 1000
    except (ValueError, OverflowError):
        forms = "such as 2027-03-01 22:00, or how long ago, such as 90m or 2d"
        raise InvalidInputError(f"{FILTERS[name]}: {quoted(text)} is not a time. Write one {forms}") from None
    return min(max(at_ns, 0), MAX_INT)
