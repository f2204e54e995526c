"""The options that commands share."""

from enum import StrEnum
from typing import Annotated

import typer

from armada_py.errors import InvalidInputError
from armada_py.state.states import JobState
from armada_py.text import quoted


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def _not_empty(value: str | None) -> str | None:
    """An unset shell variable must not silently mean the default folder or server."""
    if value == "":
        raise typer.BadParameter("it is empty")
    return value


Data = Annotated[
    str | None,
    typer.Option("--data", metavar="DIR", callback=_not_empty, help="The data folder. Also ARMADA_DATA."),
]
Url = Annotated[
    str | None,
    typer.Option(
        "--url", metavar="HOST:PORT", callback=_not_empty, help="A server. Also ARMADA_URL; the token is ARMADA_TOKEN."
    ),
]
Output = Annotated[Format, typer.Option("--output", "-o", case_sensitive=False, help="How to print the result.")]
Queue = Annotated[str | None, typer.Option("--queue", "-q", metavar="NAME", help="The queue.")]
JobSet = Annotated[str | None, typer.Option("--job-set", metavar="NAME", help="The job set.")]
States = Annotated[
    list[str] | None,
    typer.Option(
        "--state",
        metavar="STATE",
        help="Only jobs in this state. Repeat it, or separate states with commas.",
        autocompletion=lambda: [state.value for state in JobState],
    ),
]
Config = Annotated[str | None, typer.Option("--config", metavar="FILE", help="A YAML or JSON file of settings.")]
Log = Annotated[
    str | None,
    typer.Option(
        "--log",
        metavar="URL",
        callback=_not_empty,
        help="pulsar://HOST:PORT/TOPIC. By default, a file in the data folder.",
    ),
]
Db = Annotated[
    str | None,
    typer.Option(
        "--db", metavar="URL", callback=_not_empty, help="postgresql://... By default, a file in the data folder."
    ),
]
PulsarAdmin = Annotated[
    str | None, typer.Option("--pulsar-admin", metavar="URL", help="To create the topic and set its retention.")
]
Cpus = Annotated[str | None, typer.Option("--cpus", metavar="N", help="CPUs to offer. By default, all.")]
Gpus = Annotated[
    int | None, typer.Option("--gpus", metavar="N", min=0, max=1024, help="GPUs to offer. By default, all.")
]


Cpu = Annotated[str | None, typer.Option("--cpu", metavar="Q", help="CPUs for a job, such as 2 or 500m.")]
JobMemory = Annotated[str | None, typer.Option("--memory", metavar="Q", help="Memory for a job, such as 4Gi.")]
Gpu = Annotated[str | None, typer.Option("--gpu", metavar="N", help="GPUs for a job.")]
Resources = Annotated[list[str] | None, typer.Option("--resource", metavar="NAME=Q", help="Any other resource.")]
Timeout = Annotated[
    str | None, typer.Option("--timeout", metavar="S", help="Give up after this long, such as 90 or 5m.")
]


def seconds_in(flag: str, text: str | None) -> float | None:
    from armada_py.spec.quantities import parse_seconds

    try:
        return None if text is None else parse_seconds(text)
    except InvalidInputError as error:
        raise InvalidInputError(f"{flag}: {error}") from None


def split_commas(values: list[str] | None) -> list[str]:
    return [word.strip() for value in values or () for word in value.split(",")]


def pairs(flag: str, words: list[str] | None) -> dict[str, str]:
    """From `NAME=VALUE` words."""
    parsed = {}
    for word in words or ():
        name, equals, parsed[word.partition("=")[0]] = word.partition("=")
        if not (name and equals):
            raise InvalidInputError(f"{flag}: write {quoted(word)} as NAME=VALUE")
    return parsed
