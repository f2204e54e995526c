"""armadactl's global flags, which may stand anywhere, and its commands that reach no server."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

from armada_py.cli.options import Format, Output
from armada_py.errors import InvalidInputError
from armada_py.text import printable

FILE_VARIABLE = "ARMADACTL_CONFIG"
_USUAL_FILE = "~/.armadactl.yaml"

_CLIENT_COMMANDS = frozenset(
    {
        *("submit", "watch", "create", "update", "get", "delete", "cancel", "reprioritize", "preempt", "cordon"),
        *("uncordon", "jobs", "wait", "logs", "why", "rerun", "nodes", "status", "drain", "whoami"),
    }
)
"""They have no `--config` of their own, and always talk to a server that someone else has started."""
_OUR_FLAGS = ("--url", "--data")
_THEIR_FLAGS = ("--armadaUrl", "--context", "--config")
_SPELT_OUT_SWITCH = re.compile(
    r"(--(?:cordon|dry-run|inverse|only-cordoned|all-priority-classes|raw|exit-if-inactive))=(true|false)"
)

HELP = "armadactl's --armadaUrl HOST:PORT, --context NAME and --config FILE work too."


def translated(words: list[str]) -> list[str]:
    """The command line without armadactl's global flags. The server that they name is put in the environment."""
    theirs, rest, command, left = dict[str, str](), list[str](), "", iter(words)
    for word in left:
        flag, equals, value = word.partition("=")
        is_client = command in ("", "config") or command in _CLIENT_COMMANDS
        if word == "--" or (command == "run" and not word.startswith("-")):
            rest += [word, *left]
        elif flag in _THEIR_FLAGS and is_client:
            theirs[flag] = value if equals else next(left, "")
            if not theirs[flag]:
                raise InvalidInputError(f"{flag} needs a value")
        elif is_client and (switch := _SPELT_OUT_SWITCH.fullmatch(word)):
            rest += [switch[1]] if switch[2] == "true" else ["--uncordon"] * (switch[1] == "--cordon")
        else:
            if not command and not word.startswith("-") and not (rest and rest[-1] in _OUR_FLAGS):
                command = word
            rest.append(word)
    _choose_server(command, theirs, {word.partition("=")[0] for word in rest})
    return rest


def _choose_server(command: str, theirs: dict[str, str], others: set[str]) -> None:
    if "--config" in theirs:
        os.environ[FILE_VARIABLE] = theirs["--config"]
    if command in ("", "config", "version", "docs") or (command != "run" and others & {"-h", "--help"}):
        return
    is_named = not others.isdisjoint(_OUR_FLAGS)
    if theirs and command not in (*_CLIENT_COMMANDS, "run"):
        raise InvalidInputError(
            f"{next(iter(theirs))} before `{printable(command)}` is armadactl's, and has no use there"
        )
    if theirs and is_named:
        raise InvalidInputError(f"{next(iter(theirs))} is armadactl's way to name a server: leave out --url and --data")
    is_named = is_named or bool(os.environ.get("ARMADA_URL") or os.environ.get("ARMADA_DATA"))
    if theirs or (command in _CLIENT_COMMANDS and not is_named and _file().is_file()):
        from armada_py.cli import contexts

        has_file = "--config" in theirs or "--context" in theirs or _file().is_file()
        file = contexts.load(_file()) if has_file else contexts.File()
        connection = file.connection(theirs.get("--context"))
        if url := theirs.get("--armadaUrl", connection.armada_url):
            os.environ.update(contexts.environment_for(url, connection))
        elif theirs or file.contexts:
            advice = " Choose a context with `armada config use-context`." if file.contexts else ""
            raise InvalidInputError(f"{_file()} gives no armadaUrl.{advice}")


def _file() -> Path:
    return Path(os.path.expanduser(os.environ.get(FILE_VARIABLE) or _USUAL_FILE))  # noqa: PTH111 - it never raises


def get_contexts(output: Output = Format.TEXT) -> None:
    """List the contexts."""
    from armada_py.cli import contexts
    from armada_py.cli.printing import print_json

    file = contexts.load(_file())
    if output is Format.JSON:
        return print_json({"current": file.current_context or None, "contexts": sorted(file.contexts)})
    names = (name + " (current)" * (name == file.current_context) for name in sorted(file.contexts))
    return print(printable(f"Available contexts: {', '.join(names)}"))


def current_context(output: Output = Format.TEXT) -> None:
    """Show the context that commands use."""
    from armada_py.cli import contexts
    from armada_py.cli.printing import print_json

    name = contexts.load(_file()).current_context
    print_json({"current": name or None}) if output is Format.JSON else print(printable(f"Current context: {name}"))


def use_context(name: Annotated[str, typer.Argument(metavar="NAME")]) -> None:
    """Choose the context that commands use."""
    from armada_py.cli import contexts

    contexts.make_current(_file(), name)
    print(printable(f"Current context set to {name}"))


def version() -> None:
    """Show the version."""
    import armada_py

    print(f"armada {armada_py.__version__}")


def docs(context: typer.Context) -> None:
    """List the commands, as --help does."""
    print(context.find_root().get_help())


def retry_policy(_: Annotated[list[str] | None, typer.Argument(hidden=True)] = None) -> None:
    """Not supported."""
    raise InvalidInputError("there are no retry policies here. Give each job `retries` and `retryOn` instead")
