"""The text of a file that a person wrote, in whichever Unicode encoding their editor chose."""

import json
import os
import sys
from pathlib import Path

from armada_py.errors import InvalidInputError
from armada_py.text import printable

MAX_FILE_BYTES = 32 << 20

STANDARD_INPUT = "-"


def source_name(path: str | os.PathLike[str]) -> str:
    """What messages call the file."""
    name = os.fspath(path)
    return "<stdin>" if name == STANDARD_INPUT else printable(name)


def read_source(path: str | os.PathLike[str]) -> str:
    """The file's text, with plain line feeds and without byte-order marks."""
    name = source_name(path)
    try:
        data = _read_bytes(path)
    except IsADirectoryError:
        raise InvalidInputError(f"{name}: is a folder, not a file") from None
    except OSError as error:
        raise InvalidInputError(f"{name}: cannot be read: {error.strerror or error}") from None
    except ValueError as error:
        raise InvalidInputError(f"{name}: cannot be read: {error}") from None
    if len(data) > MAX_FILE_BYTES:
        raise InvalidInputError(f"{name}: is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    # Files that were joined with `cat` have a byte-order mark at the start of each part.
    return _decoded(data, name).replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")


def read_lines(path: str | os.PathLike[str]) -> list[str]:
    """The lines that are not blank, without the space around them."""
    lines = [text for line in read_source(path).split("\n") if (text := line.strip())]
    if not lines:
        raise InvalidInputError(f"{source_name(path)}: has no lines")
    return lines


def _read_bytes(path: str | os.PathLike[str]) -> bytes:
    # A pipe has no size to ask for, so read one byte more than the limit allows.
    if os.fspath(path) == STANDARD_INPUT:
        if sys.stdin is None:
            raise OSError("standard input is closed")
        return sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    with Path(path).open("rb") as file:
        return file.read(MAX_FILE_BYTES + 1)


def _decoded(data: bytes, name: str) -> str:
    # YAML tells encodings apart as JSON does: by a byte-order mark, or by the zeros around the first character.
    encoding = json.detect_encoding(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, errors="replace").count("\n") + 1
        expected = "-".join(encoding.upper().split("-")[:2])
        raise InvalidInputError(
            f"{name}:{line}: the byte 0x{error.object[error.start]:02x} is not {expected} text. Save the file as UTF-8."
        ) from None
