"""`why` and `rerun`: what to ask when a job has not run, or has not succeeded."""

from typing import Annotated

import typer

from armada_py.cli.inspecting import JobId
from armada_py.cli.options import Data, Format, Output, States, Url, split_commas
from armada_py.errors import InvalidInputError


def why(job_id: JobId, output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Say what a job is waiting for, or why it ended."""
    from armada_py.api import calls
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json

    explanation = call(url, data, calls.Why(job_id.lower()), only_reads=True)
    print_json(explanation) if output is Format.JSON else print(explanation)


def rerun(
    words: Annotated[list[str], typer.Argument(metavar="QUEUE JOB_SET | JOB...")],
    state: States = None,
    into: Annotated[
        str | None, typer.Option(metavar="JOB_SET", help="By default, the job set that they are in.")
    ] = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Submit again the failed and preempted jobs of a job set, or the jobs that are named.

    The rest of their gangs and the jobs that were waiting for them come along. Asking twice runs nothing twice.
    """
    from armada_py.api import calls
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json
    from armada_py.client.arguments import states_of
    from armada_py.events.ids import is_job_id

    if len(words) == 2 and not is_job_id(words[0].lower()):
        request = calls.Rerun(job_set=(words[0], words[1]), states=states_of(split_commas(state)), into=into)
    elif state:
        raise InvalidInputError("--state goes with a job set: armada rerun QUEUE JOB_SET --state STATE")
    elif not is_job_id(words[0].lower()):
        raise InvalidInputError("name a queue and a job set, or the ids of jobs: armada rerun QUEUE JOB_SET")
    else:
        request = calls.Rerun([word.lower() for word in words], into=into)
    reruns = call(url, data, request)
    if output is Format.JSON:
        return print_json({"job_ids": list(reruns.values()), "reruns": reruns})
    return print("\n".join(f"Job {old} runs again as {new}" for old, new in reruns.items()) or "Nothing to run again")
