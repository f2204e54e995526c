"""How a function, its arguments and its outcome are written: a line with the version, a line of JSON, and a pickle."""

import io
import json
import os
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO

from armada_py.errors import StorageError

PYTHON = f"{sys.implementation.name} {sys.version_info.major}.{sys.version_info.minor}"
"""A function travels as byte code, which only the same version can run."""

_HEADER = b"armada-pickle 1\n"


def packed(pickle: bytes, **facts: object) -> bytes:
    return b"".join((_HEADER, json.dumps(facts).encode(), b"\n", pickle))


def packed_input(pickle: bytes, **facts: object) -> bytes:
    """Its digest goes on the log. The salt keeps anyone who reads that from testing guesses at the arguments."""
    return packed(pickle, python=PYTHON, salt=os.urandom(16).hex(), **facts)


def opened(data: bytes) -> tuple[dict[str, Any], BinaryIO]:
    file = io.BytesIO(data)
    return facts_in(file), file


def facts_in(file: BinaryIO) -> dict[str, Any]:
    """Leaves the file at the start of its pickle."""
    if file.readline(len(_HEADER)) != _HEADER:
        raise StorageError("it is in a format that this release does not know. Use the same armada-py on every machine")
    facts: dict[str, Any] = json.loads(file.readline())
    return facts


def call_each(function: Callable[..., Any], chunk: Iterable[tuple[Any, ...]]) -> list[Any]:
    return [call(function, args, {}) for args in chunk]


def call(function: Callable[..., Any], args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
    value = function(*args, **kwargs)
    if isinstance(value, types.CoroutineType):
        import asyncio

        return asyncio.run(value)
    return value
