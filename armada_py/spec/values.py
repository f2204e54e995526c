"""Values from Python callers and from files, checked and converted. A file's scalars all arrive as text."""

import contextlib
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from armada_py.errors import InvalidInputError
from armada_py.spec.fields import FieldError, Where, is_null
from armada_py.spec.quantities import parse_milli, parse_seconds
from armada_py.text import quoted

MAX_UINT32 = 2**32 - 1

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_DECIMAL = re.compile(r"[+-]?(?:[0-9][0-9_]*(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def wrong_type(value: object, where: Where, expected: str) -> FieldError:
    return FieldError(where, f"expected {expected}, found {_described(value)}")


def _described(value: object) -> str:
    if is_null(value):
        return "nothing"
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    if isinstance(value, float) or (isinstance(value, int) and value.bit_length() <= 128):
        return repr(value)
    return f"a value of type {type(value).__name__}"


def check_text(text: object, where: Where) -> None:
    """Refuses what protobuf, a process's arguments or a database cannot hold."""
    if not isinstance(text, str):
        # protobuf hands over a Kubernetes message's text as bytes if it does not decode.
        raise FieldError(where, "is not valid UTF-8")
    if "\0" in text:
        raise FieldError(where, f"{quoted(text)} contains a NUL character")
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise FieldError(where, f"{quoted(text)} is not valid Unicode: it has a lone surrogate") from None


def as_text(value: object, where: Where) -> str:
    if isinstance(value, str):
        text = value
    elif isinstance(value, os.PathLike):
        text = os.fsdecode(value)
    else:
        raise wrong_type(value, where, "text")
    check_text(text, where)
    # Unlike str(), this gives a string enum's value and not its name.
    return str.__str__(text)


def as_texts(items: Sequence[object], where: Where) -> tuple[str, ...]:
    texts: tuple[Any, ...] = tuple(items)
    for text in texts:
        if type(text) is not str or not text.isascii() or "\0" in text:
            return tuple([as_text(item, (*where, index)) for index, item in enumerate(texts)])
    return texts


def as_bool(value: object, where: Where) -> bool:
    result = _BOOLEANS.get(value.lower()) if isinstance(value, str) else value
    if not isinstance(result, bool):
        raise wrong_type(value, where, "true or false")
    return result


def as_number(value: Any, where: Where, expected: str = "a number") -> float:
    numeric = _DECIMAL.fullmatch(value.strip()) if isinstance(value, str) else hasattr(value, "__float__")
    if numeric and not isinstance(value, bool):
        with contextlib.suppress(OverflowError, TypeError, ValueError):
            if math.isfinite(number := float(value)):
                return number
    raise wrong_type(value, where, expected)


def as_int(value: object, where: Where, lowest: int, highest: int) -> int:
    number = value if type(value) is int else _whole_number(value, where)
    if not lowest <= number <= highest:
        raise wrong_type(value, where, f"a whole number from {lowest:,} to {highest:,}")
    return number


def _whole_number(value: object, where: Where) -> int:
    if isinstance(value, str) and value.isascii():
        with contextlib.suppress(ValueError):
            return int(value, 0 if value[:2] in ("0x", "0o") else 10)
    number = as_number(value, where, "a whole number")
    if not number.is_integer():
        raise wrong_type(value, where, "a whole number")
    return int(number)


def as_list(value: object, where: Where, expected: str = "a list") -> Sequence[Any]:
    if type(value) is list or (isinstance(value, Sequence) and not isinstance(value, str | bytes)):
        return value
    raise wrong_type(value, where, expected)


def as_command(value: object, where: Where) -> str | tuple[str, ...]:
    if isinstance(value, str):
        command: str | tuple[str, ...] = as_text(value, where)
        program = value.strip()
    else:
        is_path = type(value) is not list and isinstance(value, os.PathLike)  # The second test is the slow one.
        words = [value] if is_path else as_list(value, where, "text or a list of words")
        command = as_texts(words, where)
        program = command[0] if command else ""
    if not program:
        raise FieldError(where, "must not be empty")
    return command


def argv_of(command: Any) -> Sequence[str]:
    """Text is for a shell."""
    return ("sh", "-c", command) if isinstance(command, str) else command or ()


def as_mapping(value: object, where: Where, expected: str = "a mapping") -> Mapping[str, Any]:
    if not isinstance(value, dict | Mapping):
        raise wrong_type(value, where, expected)
    for key in value:
        if not isinstance(key, str):
            raise wrong_type(key, where, "text as a key")
        check_text(key, where)
    return value


def as_text_mapping(value: object, where: Where) -> dict[str, str]:
    return {key: as_text(text, (*where, key)) for key, text in as_mapping(value, where).items()}


def as_milli(text: str, where: Where) -> int:
    try:
        return parse_milli(text)
    except InvalidInputError as error:
        raise FieldError(where, str(error)) from None


def as_quantity(value: object, where: Where) -> str:
    """A number or a quantity, as the text of a valid quantity."""
    if isinstance(value, str):
        text = value
    else:
        text = repr(as_number(value, where, "a quantity such as 2, 500m or 4Gi")).removesuffix(".0")
    as_milli(text, where)
    return text.strip()


def as_whole_seconds(value: object, where: Where) -> int:
    """A positive number of seconds or a length of time such as `5m`, rounded up."""
    try:
        seconds = parse_seconds(value) if isinstance(value, str) else None
    except InvalidInputError as error:
        raise FieldError(where, str(error)) from None
    if seconds is None:
        seconds = as_number(value, where, "seconds or a length of time such as 5m")
    if not 0 < seconds <= MAX_UINT32:
        raise wrong_type(value, where, "a time above zero and below 136 years")
    # Without the rounding, the float error in 1.1h would add a second.
    return max(1, math.ceil(round(seconds, 6)))
