"""What a run costs, and which spot jobs the price shuts out."""

from sortedcontainers import SortedList

from armada_py.events.build import NS_PER_S
from armada_py.policy.asks import NEVER
from armada_py.policy.config import SchedulerConfig
from armada_py.policy.ordering import JobOrder
from armada_py.policy.steps import unstopped_runs
from armada_py.spec.prices import hourly_price
from armada_py.state.model import Control, Job, Run


class Market:
    def __init__(self) -> None:
        self.prices: dict[str, float] = {}
        self.spot_rate = 0.0
        self.outbid = JobOrder()
        """The spot jobs that run although the price has passed their bids, by the end of their protection."""
        self._jobs: dict[Job, int | None] = {}
        """Every live spot job, with the end of its protection if it runs."""
        self._ends_ns: SortedList[int] = SortedList()

    def register(self, config: SchedulerConfig, control: Control) -> list[Job]:
        """Returns the jobs that must be filed anew."""
        old = self.prices, self.spot_rate
        self.prices = config.prices
        self.spot_rate = config.spot_rate if control.spot_rate is None else control.spot_rate
        return [] if old == (self.prices, self.spot_rate) else list(self._jobs)

    def refile(self, job: Job) -> None:
        if (old_ns := self._jobs.pop(job, None)) is not None:
            self._ends_ns.remove(old_ns)
        end_ns = max((protected_until_ns(job, run) for run in unstopped_runs(job)), default=None)
        if not job.state.ended:
            self._jobs[job] = end_ns
        if end_ns is not None:
            self._ends_ns.add(end_ns)
        self.outbid.set(job, end_ns if end_ns is not None and self.outbidding(job) else None)

    def next_unprotected_ns(self, now_ns: int) -> int:
        return next(self._ends_ns.irange(now_ns, inclusive=(False, True)), NEVER)

    def price_of(self, job: Job) -> float:
        """For an hour, if it started now."""
        terms = job.shape.terms
        return round(hourly_price(self.prices, terms.requirements.resources) * (self.spot_rate if terms.spot else 1), 9)

    def outbidding(self, job: Job) -> str:
        """Why a spot job's bid is not enough, if it is not."""
        spot = job.shape.terms.spot
        assert spot
        if not spot.price_limit:
            return f"the spot price is {self.spot_rate:g} times the regular price" * (self.spot_rate > 1)
        price = self.price_of(job)
        return f"its spot price is {price:g} an hour, and its limit {spot.price_limit:g}" * (price > spot.price_limit)


def protected_until_ns(job: Job, run: Run) -> int:
    spot = job.shape.terms.spot
    return min(run.leased_ns + spot.protection_s * NS_PER_S, NEVER) if spot else 0
