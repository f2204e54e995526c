"""The commands for quotas, prices and usage."""

from typing import TYPE_CHECKING, Annotated

import typer

from armada_py.cli.options import Data, Format, Output, Queue, Url, pairs, split_commas
from armada_py.text import counted, printable

if TYPE_CHECKING:
    from armada_py.api.calls import Api

_FIGURES = ("runs", "cpu_hours", "memory_gib_hours", "gpu_hours", "cost")


def show_quotas(
    queue: Annotated[str | None, typer.Argument(metavar="[QUEUE]", show_default=False)] = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """List quotas, or those that bind one queue, with how much of each is taken."""
    from armada_py.api.calls import ListQueues
    from armada_py.api.workload_calls import ListQuotas
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import print_json, print_table
    from armada_py.cli.queues import QueueChoice

    async def show(api: "Api") -> None:
        found = await api.call(ListQuotas())
        if queue is not None:
            parents = {each.name: each.parent for each in await api.call(ListQueues())}
            path = [(await QueueChoice([queue]).queues(api))[0].name]
            while (parent := parents.get(path[-1])) and parent not in path:
                path.append(parent)
            found = [each for each in found if each.queue in path]
        rows = [(each.queue, name, each.used[name], most) for each in found for name, most in each.quota.items()]
        print_json(found) if output is Format.JSON else print_table(("queue", "resource", "used", "quota"), rows)

    with_api(url, data, show, only_reads=True)


def set_quota(
    queue: Annotated[str, typer.Argument(metavar="QUEUE")],
    amounts: Annotated[list[str], typer.Argument(metavar="RESOURCE=Q... | none")],
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Replace a queue's quota: the most that its live jobs may ask for, such as cpu=64 gpu=8 jobs=1000."""
    from armada_py.api.workload_calls import SetQuota
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json
    from armada_py.spec.limits import as_quota

    request = SetQuota(
        queue, {} if amounts == ["none"] else as_quota(pairs("quota", split_commas(amounts)), ("quota",))
    )
    call(url, data, request)
    done = f"{'Set' if request.quota else 'Removed'} the quota of queue {printable(queue)}"
    print_json(request) if output is Format.JSON else print(done)


def check_quota(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A job file, or - for standard input.")],
    queue: Queue = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Check that the jobs of a file are within their quotas, and submit nothing."""
    from armada_py.api.calls import DEFAULT_JOB_SET
    from armada_py.cli import job_files
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import print_json
    from armada_py.client.submitting import check_quotas

    work = job_files.read_work(file, queue, None, DEFAULT_JOB_SET)
    with_api(url, data, lambda api: check_quotas(api, work.submissions), only_reads=True)
    done = f"{printable(file)} is within its quotas: {counted(work.count, 'job')}"
    print_json({"jobs": work.count}) if output is Format.JSON else print(done)


def prices(output: Output = Format.TEXT, data: Data = None, url: Url = None) -> None:
    """Show the regular and the spot price of each resource, for an hour."""
    from armada_py.api.workload_calls import GetPrices
    from armada_py.cli.connecting import call
    from armada_py.cli.printing import print_json, print_table

    found = call(url, data, GetPrices(), only_reads=True)
    if output is Format.JSON:
        return print_json(found)
    rows = [(name, f"{price:g}", f"{price * found.spot_rate:g}") for name, price in found.regular.items()]
    print_table(("resource", "regular", "spot"), rows)
    return print(f"the spot rate is {found.spot_rate:g}, and the notice {found.spot_notice_seconds:g} s")


def set_spot_rate(
    rate: Annotated[str, typer.Argument(metavar="RATE | default")],
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Set the spot price, as a fraction of the regular one."""
    from armada_py.api.workload_calls import SetSpotRate
    from armada_py.cli.connecting import call
    from armada_py.spec.values import as_number

    call(url, data, SetSpotRate(None if rate == "default" else as_number(rate, ("rate",), "a number such as 0.3")))
    prices(output, data, url)


def usage(
    since: Annotated[
        str | None, typer.Option(metavar="DAY", help="The first day, in UTC: 2027-03-01, or today.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="DAY", help="The last day.")] = None,
    queue: Queue = None,
    owner: Annotated[str | None, typer.Option(metavar="USER", help="Only this user's jobs.")] = None,
    output: Output = Format.TEXT,
    data: Data = None,
    url: Url = None,
) -> None:
    """Report the resource time and cost of runs, by queue and owner."""
    from armada_py.api.workload_calls import GetPrices
    from armada_py.cli.connecting import with_api
    from armada_py.cli.printing import print_json, print_table, remark
    from armada_py.client.workloads import asking_for_usage

    request = asking_for_usage(since, until, queue, owner)

    async def show(api: "Api") -> None:
        found = await api.call(request)
        if output is Format.JSON:
            return print_json(found)
        rows = [(each.queue, each.owner, *(getattr(each, name) for name in _FIGURES)) for each in found]
        if len(rows) > 1:
            rows.append(("total", "", *(sum(getattr(each, name) for each in found) for name in _FIGURES)))
        headings = ("queue", "owner", "runs", "cpu hours", "memory GiB hours", "gpu hours", "cost")
        print_table(headings, [(*row[:3], *(f"{figure:,.4f}" for figure in row[3:])) for row in rows])
        if found and not any(each.cost for each in found) and not (await api.call(GetPrices())).regular:
            remark("note: nothing costs anything until scheduler.prices is set")
        return None

    with_api(url, data, show, only_reads=True)
