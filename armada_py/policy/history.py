"""Past usage: each queue's share of each pool, averaged with a half-life.

The log holds the last sample. A share is taken to stay as it was until the next, so a steady cluster writes none.
"""

from armada_py.events import Event, pb
from armada_py.events.build import NS_PER_S
from armada_py.policy.asks import NEVER
from armada_py.policy.index import Index
from armada_py.policy.shares import Shares

_SAMPLES_PER_HALF_LIFE = 100
_SHARE_DIGITS = 4
_PAST_DIGITS = 9
"""Rounding hides the last bits of a power, in which platforms differ."""


def pasts(index: Index, pool: str, now_ns: int) -> dict[str, float]:
    control, half_life_s = index.state.control, index.config.usage_half_life_s
    if not half_life_s:
        return {}
    kept = 0.5 ** (max(now_ns - control.usage_ns, 0) / NS_PER_S / half_life_s)
    return {
        queue: round(usage.share + (usage.past - usage.share) * kept, _PAST_DIGITS)
        for queue, usage in control.usage.get(pool, {}).items()
    }


def sample(index: Index, now_ns: int) -> tuple[Event | None, int]:
    """The sample that is due, or else when one will be."""
    control, half_life_s = index.state.control, index.config.usage_half_life_s
    if not half_life_s:
        return None, NEVER
    shares = {pool: _shares(index, pool) for pool in index.pools}
    recorded = {
        pool: {queue: usage.share for queue, usage in control.usage.get(pool, {}).items() if usage.share}
        for pool in shares
    }
    if shares == recorded:
        return None, NEVER
    due_ns = control.usage_ns + int(half_life_s * NS_PER_S / _SAMPLES_PER_HALF_LIFE)
    if now_ns < due_ns:
        return None, due_ns
    sampled = pb.UsageSampled(at_ns=now_ns)
    for pool, by_queue in shares.items():
        past = {queue: each for queue, each in pasts(index, pool, now_ns).items() if each >= 10**-_SHARE_DIGITS}
        for queue in sorted(by_queue.keys() | past.keys()):
            sampled.usages.add(pool=pool, queue=queue, share=by_queue.get(queue, 0), past=past.get(queue, 0))
    return Event(usageSampled=sampled), NEVER


def _shares(index: Index, pool: str) -> dict[str, float]:
    shares = Shares(index, pool, {})
    rounded = ((queue, round(min(shares.path(queue)[-1].share, 1), _SHARE_DIGITS)) for queue in index.held)
    return {queue: share for queue, share in rounded if share}
