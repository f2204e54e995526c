"""The `#DW` lines at the head of the script that a command runs."""

import functools
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from armada_py.spec.directives import PREFIX, directives_in

_HEAD_BYTES = 64 << 10
_PROBE_BYTES = 8
_MAX_WORDS = 16
_INTERPRETER = re.compile(r"(?:.*/)?(?:(?:ba|da|z|k)?sh|python[0-9.]*|perl|Rscript|julia|env|exec)")
_FLAG_WITH_VALUE = re.compile(r"[-+][a-zA-Z]*[oO]|-[WX]")


def script_of(command: Any) -> str | Sequence[str]:
    """The path of the file that it runs, if it names one; or the directives of a script that is given as text."""
    if isinstance(command, str):
        if PREFIX in command:
            return directives_in(command.splitlines())
        command = command.split(maxsplit=_MAX_WORDS)
    if not command or not _is_interpreter(command[0]):
        return str(command[0]) if command and "/" in command[0] else ""
    words = iter(command[1:_MAX_WORDS])
    for word in words:
        if word == "-m":
            break
        if word.startswith("-") and word.endswith("c") and word[1] != "-":
            return directives_in(text.splitlines()) if PREFIX in (text := next(words, "")) else ""
        if _FLAG_WITH_VALUE.fullmatch(word):
            next(words, "")
        elif not word.startswith(("-", "+")) and "=" not in word and not _is_interpreter(word):
            return str(word)
    return ""


@functools.lru_cache(maxsize=256)
def _is_interpreter(word: str) -> bool:
    return bool(_INTERPRETER.fullmatch(word))


def directives_of(command: Any, workdir: str | None) -> Sequence[str]:
    """A file is read where the job is submitted. One that is not there has none, nor has any without `workdir`."""
    if not isinstance(script := script_of(command), str) or not script:
        return script
    try:
        if workdir is None or not (path := Path(workdir, script)).is_file():
            return ()
        with path.open("rb") as file:
            head = file.read(_PROBE_BYTES)
            encoding = json.detect_encoding(head)
            if head.decode(encoding, errors="ignore").lstrip()[:1] not in ("", "#"):
                return ()  # A binary, as a rule.
            head += file.read(_HEAD_BYTES - len(head))
    except OSError:
        return ()
    return directives_in(head.decode(encoding, errors="replace").splitlines())
