"""Limits on how fast jobs start. Each is a token bucket, kept on the log as the time when it will be full again."""

from collections import Counter
from collections.abc import Mapping

from armada_py.events.build import NS_PER_S
from armada_py.policy.asks import NEVER
from armada_py.policy.config import RateLimit, SchedulerConfig


class Rates:
    """As of one round."""

    def __init__(self, config: SchedulerConfig, full_at_ns: Mapping[str, int], now_ns: int) -> None:
        self._config = config
        self._full_at_ns = full_at_ns
        self._now_ns = now_ns
        self._expected: Counter[str] = Counter()
        self.apply = bool(config.rate_limit or config.queue_rate_limit)
        self.spent: dict[str, int] = {}

    def allowed_at_ns(self, queue: str | None, count: int, *, after_expected: bool = False) -> int:
        """With no queue, by the cluster's limit alone. A gang larger than the burst starts when the bucket is full."""
        at_ns = 0
        for key, limit in self._buckets(queue):
            expected = self._expected[key] if after_expected else 0
            left = limit.burst - min(count, limit.burst) - expected
            at_ns = max(at_ns, self._full(key) - left * _interval_ns(limit))
        return min(at_ns, NEVER)

    def spend(self, queue: str, count: int) -> None:
        for key, limit in self._buckets(queue):
            self.spent[key] = min(self._full(key) + count * _interval_ns(limit), NEVER)

    def expect(self, queue: str, count: int) -> None:
        """Counts jobs that will start once their victims are gone, so that no more are stopped than can be replaced."""
        for key, _ in self._buckets(queue):
            self._expected[key] += count

    def _full(self, key: str) -> int:
        return max(self.spent.get(key) or self._full_at_ns.get(key, 0), self._now_ns)

    def _buckets(self, queue: str | None) -> list[tuple[str, RateLimit]]:
        """A new rate has a new bucket, so that raising a limit does not wait for the debt of the old one."""
        limits = (("", self._config.rate_limit), (queue, self._config.queue_rate_limit))
        return [(f"{limit.jobs_per_s:g}/{name}", limit) for name, limit in limits if limit and name is not None]


def _interval_ns(limit: RateLimit) -> int:
    return round(NS_PER_S / limit.jobs_per_s)
