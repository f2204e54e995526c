"""What an executor offers, where that is not simply all that its machine has."""

import re
import shutil
from pathlib import Path
from typing import Annotated

import msgspec

from armada_py.api.executor_calls import LOCAL_EXECUTOR
from armada_py.errors import InvalidInputError
from armada_py.executor.machine import detect
from armada_py.executor.output import file_name
from armada_py.spec.constraints import parse_taint
from armada_py.spec.directives import ALL_STORAGE, TYPES
from armada_py.spec.fields import FieldError
from armada_py.spec.names import check_executor_name, check_place
from armada_py.spec.quantities import CPU, DISK, GPU, MAX_MILLI, MEMORY, STORAGE, parse_milli
from armada_py.spec.values import as_milli
from armada_py.text import quoted


class Offer(msgspec.Struct, frozen=True):
    capacity_milli: dict[str, int]
    """Empty if the executor takes no work."""
    gpus: list[str]
    """As `CUDA_VISIBLE_DEVICES` names them."""


class Disk(msgspec.Struct, frozen=True):
    """What backs one type of storage. By default, the executor's own folder and all that is free there."""

    path: str = ""
    capacity: str | None = None

    def __post_init__(self) -> None:
        if self.capacity is not None:
            as_milli(self.capacity, ("capacity",))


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
    storage: dict[str, Disk] | None = None
    """By type. By default every type is offered."""
    ports: str = "24000-24999"
    port_cooldown_s: Annotated[float, msgspec.Meta(ge=0, le=86400)] = 60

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
        if not self.port_numbers:
            raise FieldError(("ports",), f"{quoted(self.ports)} is not a range of ports such as 24000-24999")
        for name in self._disks.keys() - TYPES:
            raise FieldError(("storage", name), f"is not a type of storage. There are {', '.join(TYPES)}")
        if GPU in self.resources:
            raise FieldError(("resources",), f"set {GPU} with `gpus`, so that each one gets a device")

    @property
    def output_limit_bytes(self) -> int:
        return parse_milli(self.output_limit) // 1000

    @property
    def port_numbers(self) -> range:
        match = re.fullmatch(" *([1-9][0-9]{0,4}) *(?:- *([0-9]{1,5}) *)?", self.ports)
        numbers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        return numbers if numbers.stop <= 1 << 16 else range(0)

    def storage_roots(self, folder: Path, name: str) -> dict[str, Path]:
        """For the executor of this name and folder. Several may share a configured path."""
        paths = {kind: disk.path and Path(disk.path).expanduser().absolute() for kind, disk in self._disks.items()}
        return {
            kind: path / f"armada-{file_name(name)}" if path else folder / "storage" for kind, path in paths.items()
        }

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
            DISK: min(shutil.disk_usage(folder).total, 1 << 53) * 1000,
            **self._storage_milli(folder),
        }
        return Offer({resource: milli for resource, milli in (found | self._overrides()).items() if milli}, gpus)

    @property
    def _disks(self) -> dict[str, Disk]:
        return dict.fromkeys(TYPES, Disk()) if self.storage is None else self.storage

    def _storage_milli(self, folder: Path) -> dict[str, int]:
        """Types with no capacity of their own share the free space of their disk, so that counts once in the total."""
        offered, parts = {}, dict[object, int]()
        for kind, disk in sorted(self._disks.items()):
            path = Path(disk.path).expanduser() if disk.path else folder
            if not path.is_dir():
                raise InvalidInputError(f"storage.{kind}.path: {quoted(str(path), 200)} is not a folder")
            free_bytes = min(shutil.disk_usage(path).free, 1 << 50) >> 20 << 20
            milli = offered[STORAGE + kind] = 1000 * free_bytes if disk.capacity is None else parse_milli(disk.capacity)
            parts[path.stat().st_dev if disk.capacity is None else kind] = milli
        return offered | {ALL_STORAGE: min(sum(parts.values()), MAX_MILLI)}

    def _overrides(self) -> dict[str, int]:
        named = {resource: as_milli(text, ("resources", resource)) for resource, text in self.resources.items()}
        basic = {CPU: ("cpus", self.cpus), MEMORY: ("memory", self.memory)}
        return named | {name: as_milli(text, (key,)) for name, (key, text) in basic.items() if text is not None}
