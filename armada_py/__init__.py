"""A batch job scheduler whose only source of truth is a message log.

The names in `__all__` are the public interface. Each is imported on first use, so that the command starts quickly.
"""

TYPE_CHECKING = False  # As typing's, which takes longer to import than all the rest of this file.

if TYPE_CHECKING:
    from armada_py.api.calls import Outcome
    from armada_py.client.asynchronous import AsyncClient, AsyncJobHandle
    from armada_py.client.blocking import Client, JobHandle
    from armada_py.client.submitter import Submitter
    from armada_py.debugging import Replay, simulate
    from armada_py.embedded import LocalCluster
    from armada_py.errors import (
        ArmadaError,
        AuthenticationError,
        InvalidInputError,
        LimitError,
        NotFoundError,
        PermissionDeniedError,
        StorageError,
        UnavailableError,
    )
    from armada_py.functions.executor import ClusterExecutor
    from armada_py.functions.future import JobError, JobFuture
    from armada_py.replay.moments import Moment
    from armada_py.replay.simulation.results import Outcomes
    from armada_py.replay.verify import Verification
    from armada_py.spec.health import HealthCheck
    from armada_py.spec.job import JobSpec
    from armada_py.spec.services import Role, ServiceSpec
    from armada_py.state.states import JobState, RunState
    from armada_py.views.answers import Explanation, Preview, ShareInfo
    from armada_py.views.info import EventInfo, JobInfo, JobSetInfo, NodeInfo, QueueInfo, RunInfo
    from armada_py.views.workloads import (
        Capacity,
        DeploymentInfo,
        Endpoint,
        Prices,
        QuotaInfo,
        RoleInfo,
        ServiceInfo,
        StoreInfo,
        UsageInfo,
    )

__all__ = [
    "ArmadaError",
    "AsyncClient",
    "AsyncJobHandle",
    "AuthenticationError",
    "Capacity",
    "Client",
    "ClusterExecutor",
    "DeploymentInfo",
    "Endpoint",
    "EventInfo",
    "Explanation",
    "HealthCheck",
    "InvalidInputError",
    "JobError",
    "JobFuture",
    "JobHandle",
    "JobInfo",
    "JobSetInfo",
    "JobSpec",
    "JobState",
    "LimitError",
    "LocalCluster",
    "Moment",
    "NodeInfo",
    "NotFoundError",
    "Outcome",
    "Outcomes",
    "PermissionDeniedError",
    "Preview",
    "Prices",
    "QueueInfo",
    "QuotaInfo",
    "Replay",
    "Role",
    "RoleInfo",
    "RunInfo",
    "RunState",
    "ServiceInfo",
    "ServiceSpec",
    "ShareInfo",
    "StorageError",
    "StoreInfo",
    "Submitter",
    "UnavailableError",
    "UsageInfo",
    "Verification",
    "simulate",
]

# Lightest first: a name is taken from the first of these that has it.
_HOMES = (
    "errors",
    "state.states",
    "spec.job",
    "spec.services",
    "views.workloads",
    "views.answers",
    "views.info",
    "api.calls",
    "client.submitter",
    "client.blocking",
    "client.asynchronous",
    "functions.future",
    "functions.executor",
    "embedded",
    "debugging",
)


def __getattr__(name: str) -> object:
    import importlib

    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("armada-py")
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (importlib.import_module(f"{__name__}.{home}") for home in _HOMES)
    found = globals()[name] = next(getattr(module, name) for module in modules if hasattr(module, name))
    return found


def __dir__() -> list[str]:
    return __all__
