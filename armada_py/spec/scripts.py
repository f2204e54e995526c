"""The `#DW` lines at the head of the script that a command runs."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from armada_py.spec.directives import PREFIX, directives_in

_HEAD_BYTES = 64 << 10
_INTERPRETERS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "python", "python3"})


def script_of(command: Any) -> str | Sequence[str]:
    """The path of the file that it runs, if it names one; or the directives of a script that is given as text."""
    if isinstance(command, str):
        if PREFIX in command:
            return directives_in(command.splitlines())
        command = command.split(maxsplit=2)
    if not command:
        return ""
    if len(command) == 1 or command[0].rpartition("/")[2] not in _INTERPRETERS:
        return str(command[0]) if "/" in command[0] else ""
    if command[1] != "-c":
        return str(command[1])
    return directives_in(command[2].splitlines()) if len(command) > 2 and PREFIX in command[2] else ""


def directives_of(command: Any, workdir: str) -> Sequence[str]:
    """A file is read where the job is submitted. One that is not there has none."""
    if not isinstance(script := script_of(command), str) or not script:
        return script
    try:
        if not (path := Path(workdir, script)).is_file():
            return ()
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return ()
    return directives_in(head.decode(json.detect_encoding(head), errors="replace").splitlines())
