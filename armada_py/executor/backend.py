"""What the agent needs of whatever carries out its leases: local processes, or a Kubernetes cluster."""

from typing import Protocol

from armada_py.api.executor_calls import Lease, Orders


class Backend(Protocol):
    async def adopt(self, leases: list[Lease]) -> None:
        """Takes over or stops whatever an earlier executor left."""

    async def run(self) -> None:
        """Does its own chores, without end."""

    def obey(self, orders: Orders) -> None: ...

    def renew(self, deadline_s: float) -> None:
        """The leases hold until this monotonic time."""

    def begin_leaving(self, *, everything: bool) -> int:
        """Stops the runs that may not outlive us, or `everything`. Returns how many go on because their jobs ask to."""

    async def until_stopped(self) -> None: ...

    async def until_reported(self) -> None: ...

    async def close(self) -> None: ...
