"""Quotas, prices and usage."""

import math
import time
from collections.abc import Iterable, Sequence

from armada_py.api import workload_calls as calls
from armada_py.errors import InvalidInputError, LimitError
from armada_py.events import Event, EventSequence, pb
from armada_py.policy.quotas import copy_of
from armada_py.policy.shelves import added
from armada_py.server.core import Core
from armada_py.spec.limits import as_quota
from armada_py.spec.prices import MAX_SPOT_RATE
from armada_py.spec.quantities import format_milli
from armada_py.spec.terms import charge_of
from armada_py.state.shapes import Shape
from armada_py.views.usage import DAILY_USAGE, tally_of, usage
from armada_py.views.workloads import Prices, QuotaInfo, UsageInfo


async def set_quota(core: Core, request: calls.SetQuota, user: str) -> None:
    quota = as_quota(request.quota, ("quota",))
    await core.fresh_state()
    core.queue(request.queue)
    await core.publish_control(Event(quotaSet=pb.QuotaSet(queue=request.queue, quota=quota)), user)


async def list_quotas(core: Core, _request: calls.ListQuotas, _user: str) -> list[QuotaInfo]:
    await core.fresh_state()
    quotas = core.index.quotas
    return [
        QuotaInfo(
            queue=queue,
            quota={name: format_milli(name, milli) for name, milli in most.items()},
            used={name: format_milli(name, quotas.asked.get(queue, {}).get(name, 0)) for name in most},
        )
        for queue, most in sorted(quotas.most.items())
    ]


async def check_quota(core: Core, request: calls.CheckQuota, _user: str) -> bool:
    await core.fresh_state()
    core.queue(request.queue)
    if not all(0 <= milli < math.inf for milli in request.amounts.values()):
        raise InvalidInputError("an amount is not a number from 0 up")
    require_quota(core, [(request.queue, {name: int(milli) for name, milli in request.amounts.items()})])
    return bool(core.index.quotas.above(request.queue))


def require_quota(core: Core, charges: Iterable[tuple[str, dict[str, int]]]) -> None:
    """For all these queues together, some of which may share a parent's."""
    used = copy_of(core.index.quotas.asked)
    for queue, charge in charges:
        if excess := core.index.quotas.take(queue, charge.items(), used):
            raise LimitError(excess)


def charges_of(core: Core, sequences: Sequence[EventSequence]) -> dict[str, dict[str, int]]:
    """By queue. A submit that is repeated because its answer was lost is not charged again."""
    charges: dict[str, dict[str, int]] = {}
    for sequence in (each for each in sequences if core.index.quotas.above(each.queue)):
        for body in (event.submitJob for event in sequence.events if not core.state.find(event.submitJob.job_id)):
            bare = pb.SubmitJob(mainObject=body.mainObject, objectMeta=body.objectMeta, options=body.options)
            terms = Shape(bare.SerializeToString(deterministic=True), False, False).terms
            added(charges.setdefault(sequence.queue, {}), charge_of(terms.requirements))
    return charges


async def set_spot_rate(core: Core, request: calls.SetSpotRate, user: str) -> None:
    if request.rate is not None and not 0 <= request.rate <= MAX_SPOT_RATE:
        raise InvalidInputError(f"a spot rate is from 0 to {MAX_SPOT_RATE:,}, and {request.rate:g} is not")
    await core.publish_control(Event(spotRateSet=pb.SpotRateSet(rate=request.rate)), user)


async def get_prices(core: Core, _request: calls.GetPrices, _user: str) -> Prices:
    await core.fresh_state()
    market, notice_s = core.index.market, core.index.config.spot_notice_s
    return Prices(regular=dict(market.prices), spot_rate=market.spot_rate, spot_notice_seconds=notice_s)


async def get_usage(core: Core, request: calls.GetUsage, _user: str) -> list[UsageInfo]:
    """A job that ends during the call may be in neither the views nor the state, and is in the next answer."""
    await core.fresh_views([DAILY_USAGE.name])
    index = core.index
    jobs = {job for runs in index.runs.values() for job in runs.values()} | index.requeued
    # With no server, a run that the log shows as live ended at some time that nobody knows.
    now_ns = time.time_ns() if core.is_live else 0
    days = range(request.first_day, request.last_day + 1)
    found = await usage(
        core.queries.database, days, lambda: tally_of((job for job in jobs if not job.state.ended), now_ns)
    )
    found = [each for each in found if request.queue in (None, *index.queues.standing(each.queue).path)]
    found = [each for each in found if request.owner in (None, each.owner)]
    if request.queue is not None and not found:
        core.queue(request.queue)
    return found
