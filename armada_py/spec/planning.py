"""The values that say when a job runs and how often: arrays, dependencies, start times and retries."""

import itertools
import os
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from armada_py.spec import rules, values
from armada_py.spec.fields import FieldError, Where, folded
from armada_py.text import quoted, suggestion

MAX_ARRAY = 1_000_000

_RANGE = re.compile(r" *([0-9]{1,10})(?: *- *([0-9]{1,10})(?: *: *([0-9]{1,10}))?)? *")
_THOUSANDS = re.compile(r" *(?:[0-9]+ *- *)?(?:[1-9][0-9]?(?:,[0-9]{3})|[1-9][0-9]{0,2}(?:,0[0-9]{2})+) *")
"""Such as `2,500`, `100,000` or `1-1,000`, and not `100,200`."""
_MAX_BARE_SECONDS = 10**7
"""A longer number is more likely a date such as 20270301, or a Unix time."""
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_YEAR = 2200


def as_array(value: object, where: Where) -> int | Sequence[int]:
    """A count; or the indexes, as a range, a list, or text such as `1-100`, `0-30:10` or `2,4,7-9`."""
    if isinstance(value, str) and _THOUSANDS.fullmatch(value):
        advice = f"Write {value.strip().replace(',', '')}, or put a space after a comma that parts indexes."
        raise FieldError(where, f"a comma in {quoted(value)} could mark thousands. {advice}")
    if isinstance(value, str) and re.search("[0-9] *[-,]", value):
        parts = [_range(part, value, where) for part in value.split(",") if part.strip()]
    elif isinstance(value, range):
        parts = [value[: MAX_ARRAY + 1]]
    elif isinstance(value, list | tuple):
        numbers = (values.as_int(each, (*where, at), 0, values.MAX_UINT32) for at, each in enumerate(value))
        parts = [range(number, number + 1) for number in numbers]
    else:
        return values.as_int(value, where, 1, MAX_ARRAY)
    _check_count(sum(map(len, parts)), where)
    for part in filter(None, parts):
        for end in (part[0], part[-1]):
            values.as_int(end, where, 0, values.MAX_UINT32)
    indexes = parts[0] if len(parts) == 1 else tuple(itertools.chain(*parts))
    if len(parts) > 1 and len(set(indexes)) < len(indexes):
        raise FieldError(where, "an index is given twice")
    return indexes


def _range(part: str, text: str, where: Where) -> range:
    match = _RANGE.fullmatch(part)
    if not match:
        raise values.wrong_type(text, where, "a count, or indexes such as 1-100, 0-30:10 or 2,4,7-9")
    first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
    if last < first or not step:
        raise FieldError(where, f"{quoted(part.strip())} {'has a step of 0' if not step else 'ends before it begins'}")
    return range(first, last + 1, step)


def as_items(value: object, where: Where) -> tuple[str, ...]:
    items = values.as_list(value, where)
    _check_count(len(items), where)
    texts = values.as_texts(items, where)
    for index, text in enumerate(texts):
        rules.check_item(text, (*where, index))
    return texts


def _check_count(count: int, where: Where) -> None:
    if not 0 < count <= MAX_ARRAY:
        raise FieldError(where, f"has more than the limit of {MAX_ARRAY:,} members" if count else "must not be empty")


def as_words(value: object, where: Where) -> tuple[str, ...]:
    """A list, or one by itself. A job's handle stands for its id."""
    is_one = isinstance(value, str | os.PathLike) or hasattr(value, "job_id")
    items = [value] if is_one else values.as_list(value, where)
    words = tuple(values.as_text(getattr(item, "job_id", item), (*where, at)) for at, item in enumerate(items))
    if "" in words:
        raise FieldError((*where, words.index("")), "must not be empty")
    return words


def split_commas(value: object) -> object:
    """Text with commas in it as a list, which is how flags take one."""
    return [word.strip() for word in value.split(",")] if isinstance(value, str) and "," in value else value


def as_moment(value: object, where: Where, sign: int = 1) -> datetime:
    """A date and time, local unless it names a zone; or a length of time from now, or with a `sign` of -1 before."""
    if _is_long_number(value):
        advice = "Write a time such as 2027-03-01T22:00, or a length with its unit."
        raise FieldError(where, f"{quoted(str(value))} could be a date, a Unix time or seconds from now. {advice}")
    try:
        if isinstance(value, str) and re.match(" *[0-9]{4}-", value):
            value = datetime.fromisoformat(re.sub(" *UTC$", "Z", value.strip().upper()))
        elif not isinstance(value, datetime):
            seconds = value.total_seconds() if isinstance(value, timedelta) else values.as_whole_seconds(value, where)
            value = datetime.now(UTC) + timedelta(seconds=sign * seconds)
        moment = value.astimezone(UTC)
    except (FieldError, OverflowError, ValueError):
        raise values.wrong_type(
            value, where, f"a time such as 2027-03-01T22:00, or one {'from' if sign > 0 else 'before'} now such as 2h"
        ) from None
    if moment.year > _LAST_YEAR:
        raise FieldError(where, f"is after the year {_LAST_YEAR}")
    return moment


def _is_long_number(value: object) -> bool:
    try:
        return values.as_number(value, ()) >= _MAX_BARE_SECONDS
    except FieldError:
        return False


def nanoseconds_of(moment: datetime) -> int:
    return max((moment - _EPOCH) // timedelta(microseconds=1) * 1000, 0)


def as_retry_on(value: object, where: Where) -> tuple[str | int, ...]:
    """Causes and exit codes."""
    value = split_commas(value)
    items = [value] if isinstance(value, str | int) else values.as_list(value, where)
    return tuple(_retry_cause(item, (*where, index)) for index, item in enumerate(items))


def _retry_cause(value: object, where: Where) -> str | int:
    if not isinstance(value, str) or value.lstrip("-").isdigit():
        return values.as_int(value, where, 1, 255)
    for cause in rules.RETRY_CAUSES:
        if folded(value) == folded(cause):
            return cause
    advice = suggestion(value, rules.RETRY_CAUSES) or f" There are {', '.join(rules.RETRY_CAUSES)}."
    raise FieldError(where, f"{quoted(value)} is not an exit code or a cause.{advice}")


def as_memory_factor(value: object, where: Where) -> float:
    factor = values.as_number(value, where)
    if not 1 < factor <= rules.MAX_MEMORY_FACTOR:
        raise values.wrong_type(value, where, f"a factor above 1 and up to {rules.MAX_MEMORY_FACTOR}")
    return factor
