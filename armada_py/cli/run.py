"""`armada run`: its arguments. `running` does the work."""

import os
from typing import Annotated, Any

import typer

from armada_py.cli.mistakes import Command
from armada_py.cli.options import Config, Cpus, Data, Format, Gpus, JobSet, Output, Queue, Url, pairs, split_commas
from armada_py.errors import InvalidInputError
from armada_py.text import quoted

_AFTER_DASHES = "armada.command"


class RunCommand(Command):
    """Keeps what follows `--` apart, since that is how a command is told from a file."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            dashes = args.index("--")
            args, ctx.meta[_AFTER_DASHES] = args[:dashes], args[dashes + 1 :]
        return super().parse_args(ctx, args)


def _option(metavar: str, help_text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text, show_default=False)


def run(
    context: typer.Context,
    words: Annotated[list[str] | None, typer.Argument(metavar="FILE | -- COMMAND...", show_default=False)] = None,
    cpu: Annotated[str | None, _option("Q", "CPUs for each job, such as 2 or 500m. By default 1.", "--cpu")] = None,
    memory: Annotated[str | None, _option("Q", "Memory for each job, such as 4Gi. It is enforced.", "--memory")] = None,
    gpu: Annotated[str | None, _option("N", "GPUs for each job.", "--gpu")] = None,
    resource: Annotated[list[str] | None, _option("NAME=Q", "Any other resource.", "--resource")] = None,
    array: Annotated[
        str | None, _option("N|RANGE", "Copies, such as 10 or 1-99:2, each with its ARMADA_ARRAY_INDEX.", "--array")
    ] = None,
    items_from: Annotated[
        str | None, _option("FILE", "A copy for each line, which is its ARMADA_ARRAY_ITEM.", "--items-from")
    ] = None,
    max_parallel: Annotated[int | None, _option("N", "Run no more than N copies at once.", "--max-parallel")] = None,
    gang: Annotated[
        int | None, _option("N", "N copies that start together, each with its ARMADA_GANG_RANK.", "--gang")
    ] = None,
    gang_uniformity: Annotated[
        str | None, _option("LABEL", "All on nodes with one value of it.", "--gang-uniformity")
    ] = None,
    after: Annotated[list[str] | None, _option("JOB,...", "Start once these have succeeded.", "--after")] = None,
    after_failure: Annotated[
        list[str] | None, _option("JOB,...", "Once these have ended without success.", "--after-failure")
    ] = None,
    after_any: Annotated[list[str] | None, _option("JOB,...", "Once these have ended.", "--after-any")] = None,
    not_before: Annotated[
        str | None, _option("TIME", "Such as 2027-03-01T22:00, or 2h from now.", "--not-before")
    ] = None,
    retries: Annotated[int | None, _option("N", "Run a job that fails up to N more times.", "--retries")] = None,
    retry_on: Annotated[
        list[str] | None, _option("CAUSE,...", "Only these causes and exit codes.", "--retry-on")
    ] = None,
    retry_delay: Annotated[
        str | None, _option("S", "Before the first retry. It doubles with each.", "--retry-delay")
    ] = None,
    retry_memory_factor: Annotated[
        float | None, _option("F", "More memory after running out.", "--retry-memory-factor")
    ] = None,
    requeue_if_preempted: Annotated[
        bool, _option("", "Queue it again if it is preempted.", "--requeue-if-preempted")
    ] = False,
    timeout: Annotated[str | None, _option("S", "Stop a run after this long, such as 90 or 5m.", "--timeout")] = None,
    priority: Annotated[float | None, _option("P", "Lower runs first.", "--priority")] = None,
    priority_class: Annotated[str | None, _option("NAME", "Such as armada-preemptible.", "--priority-class")] = None,
    pool: Annotated[str | None, _option("NAME", "By default, the queue's.", "--pool")] = None,
    node_selector: Annotated[
        list[str] | None, _option("KEY=VALUE", "A label that its node must have.", "--node-selector")
    ] = None,
    tolerate: Annotated[
        list[str] | None, _option("KEY[=VALUE]", "A taint that its node may have.", "--tolerate")
    ] = None,
    avoid_nodes: Annotated[list[str] | None, _option("NODE,...", "Nodes not to run on.", "--avoid-nodes")] = None,
    directive: Annotated[
        list[str] | None, _option("LINE", "A #DW line, for storage and staging.", "--directive")
    ] = None,
    port: Annotated[list[str] | None, _option("NAME", "A free port, given in ARMADA_PORT_NAME.", "--port")] = None,
    after_start: Annotated[str | None, _option("COMMAND", "Run it once the job has started.", "--after-start")] = None,
    before_stop: Annotated[str | None, _option("COMMAND", "Run it before the job is stopped.", "--before-stop")] = None,
    spot: Annotated[bool, _option("", "Run on spot capacity, which can be reclaimed.", "--spot")] = False,
    spot_price_limit: Annotated[
        float | None, _option("P", "The same, for at most this price an hour.", "--spot-price-limit")
    ] = None,
    spot_protection: Annotated[
        str | None, _option("S", "For how long it is not reclaimed. By default 1h.", "--spot-protection")
    ] = None,
    name: Annotated[str | None, _option("TEXT", "A name to list the job under.", "--name")] = None,
    image: Annotated[str | None, _option("IMAGE", "Run it in this image, on Kubernetes.", "--image")] = None,
    env: Annotated[list[str] | None, _option("NAME[=VALUE]", "A variable. It is stored on the log.", "--env")] = None,
    workdir: Annotated[str | None, _option("DIR", "Where it runs, on the executor's host.", "--workdir")] = None,
    queue: Queue = None,
    job_set: JobSet = None,
    cpus: Cpus = None,
    gpus: Gpus = None,
    config: Config = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Run a command or a job file, show its output, and wait.

    With no server, this runs every role itself, on --cpus slots, in a fresh data folder or --data. It exits 0 only
    if every job succeeded, and a lone job's exit code is passed on. Ctrl-C cancels the jobs.
    """
    command = _command_in(context, words or [])
    given = {
        "cpu": cpu,
        "memory": memory,
        "gpu": gpu,
        "resources": pairs("--resource", resource) or None,
        "array": array,
        "items": _lines(items_from),
        "max_parallel": max_parallel,
        "gang": gang,
        "gang_uniformity": gang_uniformity,
        "after": split_commas(after) or None,
        "after_failure": split_commas(after_failure) or None,
        "after_any": split_commas(after_any) or None,
        "not_before": not_before,
        "retries": retries,
        "retry_on": split_commas(retry_on) or None,
        "retry_delay": retry_delay,
        "retry_memory_factor": retry_memory_factor,
        "requeue_if_preempted": requeue_if_preempted or None,
        "pool": pool,
        "node_selector": pairs("--node-selector", node_selector) or None,
        "tolerations": tolerate or None,
        "avoid_nodes": split_commas(avoid_nodes) or None,
        "timeout": timeout,
        "priority": priority,
        "priority_class": priority_class,
        "directives": directive or None,
        "ports": split_commas(port) or None,
        "after_start": after_start,
        "before_stop": before_stop,
        "spot": (spot and spot_price_limit is None) or None,
        "spot_price_limit": spot_price_limit,
        "spot_protection": spot_protection,
        "name": name,
        "image": image,
        "env": _environment(env) or None,
        "workdir": workdir,
    }
    from armada_py.cli import running

    request = running.Request(
        command=command,
        file="" if command else (words or [""])[0],
        fields={field: value for field, value in given.items() if value is not None},
        queue=queue,
        job_set=job_set,
        as_json=output is Format.JSON,
    )
    raise typer.Exit(running.run(request, url, data, config, {"cpus": cpus, "gpus": gpus}))


def _command_in(context: typer.Context, words: list[str]) -> list[str]:
    command: list[str] = context.meta.get(_AFTER_DASHES, [])
    if command and words:
        raise InvalidInputError(f"give a file or a command, not both: {quoted(words[0])} stands before --")
    if not command and not words:
        raise InvalidInputError("nothing to run. Give a job file, or a command: armada run -- echo hello")
    if len(words) > 1 or (words and words[0] != "-" and "." not in words[0] and not os.path.lexists(words[0])):
        raise InvalidInputError(f"{quoted(' '.join(words))} is not a job file. To run a command, put -- before it")
    if words and _is_a_script(words[0]):
        raise InvalidInputError(f"{quoted(words[0], 200)} is a script, not a job file. To run it, put -- before it")
    return command


def _is_a_script(path: str) -> bool:
    return path.endswith((".sh", ".py")) and os.path.lexists(path)


def _lines(path: str | None) -> list[str] | None:
    from armada_py.spec.source import read_lines

    return None if path is None else read_lines(path)


def _environment(words: list[str] | None) -> dict[str, str]:
    for word in words or ():
        if "=" not in word and word not in os.environ:
            raise InvalidInputError(f"--env: {quoted(word)} is not set here. Write it as NAME=VALUE")
    return pairs("--env", [word if "=" in word else f"{word}={os.environ[word]}" for word in words or ()])
