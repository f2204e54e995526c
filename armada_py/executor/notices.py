"""Holds back the order to stop a spot run until its notice is over, whatever back end runs it."""

import asyncio
import time
from collections.abc import Callable

from msgspec.structs import replace

from armada_py.api.executor_calls import Lease, Orders
from armada_py.events.build import NS_PER_S


class Notices:
    def __init__(self, obey: Callable[[Orders], None]) -> None:
        self._obey = obey
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def softened(self, orders: Orders) -> Orders:
        """The orders to obey now. The rest follow by themselves."""
        if self._timers:
            named = (*orders.ended, *(lease.run_id for lease in orders.leases))
            self.forget(list(self._timers) if orders.is_complete else named)
        if not any(lease.stop for lease in orders.leases):
            return orders
        return replace(orders, leases=list(map(self._held_back, orders.leases)))

    def forget(self, run_ids: list[str] | tuple[str, ...] | None = None) -> None:
        for run_id in list(self._timers) if run_ids is None else run_ids:
            if timer := self._timers.pop(run_id, None):
                timer.cancel()

    def _held_back(self, lease: Lease) -> Lease:
        ends_ns = lease.stop.notice_ends_ns if lease.stop and lease.assigned else 0
        if (left_s := (ends_ns - time.time_ns()) / NS_PER_S) <= 0:
            return lease
        self._timers[lease.run_id] = asyncio.get_running_loop().call_later(left_s, self._obey, Orders([lease]))
        return replace(lease, stop=None, notice_ends_ns=ends_ns)
