"""What an executor offers, where that is not simply all that its machine has."""

import shutil
from pathlib import Path
from typing import Annotated

import msgspec

from armada_py.api.executor_calls import LOCAL_EXECUTOR
from armada_py.executor.machine import detect
from armada_py.spec.constraints import parse_taint
from armada_py.spec.fields import FieldError
from armada_py.spec.names import check_executor_name, check_place
from armada_py.spec.quantities import CPU, GPU, MEMORY, parse_milli
from armada_py.spec.values import as_milli

_DISK = "ephemeral-storage"


class Offer(msgspec.Struct, frozen=True):
    capacity_milli: dict[str, int]
    """Empty if the executor takes no work."""
    gpus: list[str]
    """As `CUDA_VISIBLE_DEVICES` names them."""


class ExecutorSettings(msgspec.Struct, frozen=True):
    name: str | None = None
    cpus: str | None = None
    memory: str | None = None
    gpus: Annotated[int, msgspec.Meta(ge=0, le=1024)] | None = None
    resources: dict[str, str] = {}
    pool: str = ""
    labels: dict[str, str] = {}
    taints: list[str] = []
    address: str = ""
    """How the other members of a gang reach this machine. By default, its host name."""
    output_limit: str = "16Mi"
    """For each run."""
    pass_env: list[str] = []
    """Variables of the executor's own environment that jobs may see, beyond the harmless few that they always do."""

    def __post_init__(self) -> None:
        self._overrides()
        check_place(self.pool, self.address)
        for index, taint in enumerate(self.taints):
            parse_taint(taint, ("taints", index))
        if self.name is not None:
            check_executor_name(self.name)
        if self.name == LOCAL_EXECUTOR:
            raise FieldError(("name",), f'"{LOCAL_EXECUTOR}" is kept for the executor inside `armada up`')
        if as_milli(self.output_limit, ("output_limit",)) < 1024_000:
            raise FieldError(("output_limit",), "must be at least 1Ki")
        if GPU in self.resources:
            raise FieldError(("resources",), f"set {GPU} with `gpus`, so that each one gets a device")

    @property
    def output_limit_bytes(self) -> int:
        return parse_milli(self.output_limit) // 1000

    @property
    def takes_no_work(self) -> bool:
        return self._overrides().get(CPU) == 0

    def offer(self, folder: Path) -> Offer:
        if self.takes_no_work:
            return Offer({}, [])
        machine = detect()
        gpus = machine.gpus
        if self.gpus is not None:
            gpus = gpus[: self.gpus] if self.gpus <= len(gpus) else [str(index) for index in range(self.gpus)]
        found = {
            CPU: max(machine.cpu_milli, 1000),  # A job takes one by default, and must fit a small container too.
            MEMORY: machine.memory_bytes * 1000,
            GPU: len(gpus) * 1000,
            _DISK: min(shutil.disk_usage(folder).total, 1 << 53) * 1000,
        }
        return Offer({resource: milli for resource, milli in (found | self._overrides()).items() if milli}, gpus)

    def _overrides(self) -> dict[str, int]:
        named = {resource: as_milli(text, ("resources", resource)) for resource, text in self.resources.items()}
        basic = {CPU: ("cpus", self.cpus), MEMORY: ("memory", self.memory)}
        return named | {name: as_milli(text, (key,)) for name, (key, text) in basic.items() if text is not None}
