"""`armada deploy`, `capacity` and `get stores`."""

from typing import Annotated

import typer

from armada_py.cli.options import Cpu, Data, Format, Gpu, JobMemory, Output, Queue, Resources, Url, pairs
from armada_py.text import counted, printable, size


def deploy(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A deployment file, or - for standard input.")],
    count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="In all, or for FILL and EACH on each node.")
    ] = None,
    strategy: Annotated[str | None, typer.Option(metavar="NAME", help="AUTO, FILL, EACH, GLOBAL or DRAINED.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="For AUTO the most on a node; for FILL and EACH, how many nodes."),
    ] = None,
    queue: Queue = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Spread copies of a job over the nodes. If not all fit now, none is submitted."""
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json, remark
    from armada_py.client.workloads import deploying
    from armada_py.spec.deployments import as_strategy
    from armada_py.spec.names import MAX_COPIES
    from armada_py.spec.standing_files import load_deployment_file
    from armada_py.spec.values import as_int

    flags = {
        "count": count and as_int(count, ("count",), 1, MAX_COPIES),
        "strategy": strategy and as_strategy(strategy, ("strategy",)),
        "limit": limit,
        "queue": queue,
    }
    request, warnings = load_deployment_file(file, {name: value for name, value in flags.items() if value is not None})
    for warning in warnings:
        remark(f"warning: {warning}")
    done = call(url, data, deploying(request))
    if output is Format.JSON:
        return print_json(done)
    places = ", ".join(f"{count} on {node}" for node, count in done.nodes.items())
    return print(printable(f"Deployed {counted(len(done.job_ids), 'job')} to job set {done.name}: {places}"))


def capacity(
    cpu: Cpu = None,
    memory: JobMemory = None,
    gpu: Gpu = None,
    resource: Resources = None,
    pool: Annotated[str | None, typer.Option(metavar="NAME", help="By default, the queue's.")] = None,
    node_selector: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A label of its node.")] = None,
    tolerate: Annotated[list[str] | None, typer.Option(metavar="KEY[=VALUE]", help="A taint of its node.")] = None,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="For a job that runs as a pod.")] = None,
    queue: Queue = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Say how many jobs of a shape there is room for now, and where."""
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json, print_table
    from armada_py.client.workloads import measuring
    from armada_py.spec.job import JobSpec
    from armada_py.state.model import DEFAULT_QUEUE

    shape = JobSpec(
        ["true"],
        cpu=cpu,
        memory=memory,
        gpu=gpu,
        resources=pairs("--resource", resource),
        pool=pool,
        node_selector=pairs("--node-selector", node_selector),
        tolerations=tolerate,
        image=image,
    )
    found = call(url, data, measuring(shape, DEFAULT_QUEUE if queue is None else queue))
    if output is Format.JSON:
        return print_json(found)
    print_table(("node", "fit"), found.nodes.items())
    return print(printable(f"room for {counted(found.total, 'job')}" + f", since {found.limit}" * bool(found.limit)))


def stores(output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """List persistent stores."""
    from armada_py.api.workload_calls import ListStores
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json, print_table

    found = call(url, data, ListStores(), only_reads=True)
    rows = [(each.name, each.queue, each.type, size(each.capacity_bytes), each.node, each.created_by) for each in found]
    headings = ("store", "queue", "type", "capacity", "node", "created by")
    print_json(found) if output is Format.JSON else print_table(headings, rows)
