"""Meaningless names in place of a log's own, such that the scheduler would decide the same.

The policy breaks ties by the names of queues, pools, nodes and resources, so those keep their order. A job set keeps
its partition. A name that was invalid stays invalid.
"""

import bisect
import hashlib
import itertools
import os
import re
from collections.abc import Collection

from armada_py.events import ids
from armada_py.events.build import SCHEDULER
from armada_py.events.message import partition_of
from armada_py.policy.config import DEFAULT_POOL, SchedulerConfig
from armada_py.spec.constraints import HOSTNAME_LABEL, NODE_NAME
from armada_py.spec.directives import TYPES, resources_of
from armada_py.spec.limits import JOBS
from armada_py.spec.names import MAX_CLIENT_ID_BYTES
from armada_py.spec.quantities import CPU, GPU, MEMORY, PODS
from armada_py.state.model import DEFAULT_QUEUE

_STORAGE = {resource for each in TYPES for resource in resources_of(each)}
_NUMBER = re.compile("[+-]?[0-9]{1,18}")


class Ordered:
    """Call it with every name, then `settle`, and from then on it gives their aliases."""

    def __init__(self, noun: str, kept: Collection[str] = ()) -> None:
        self._noun = noun
        self._kept = sorted(kept)
        self.aliases = {name: name for name in ("", SCHEDULER, *kept)}

    def __call__(self, name: str) -> str:
        return self.aliases.setdefault(name, "?")

    def settle(self) -> None:
        names = sorted(name for name, alias in self.aliases.items() if alias == "?")
        for number, name in enumerate(names, 1):
            gap, plain = bisect.bisect(self._kept, name), f"{self._noun}-{number:0{len(str(len(names)))}}"
            if bisect.bisect(self._kept, plain) != gap:
                plain = f"{self._kept[gap - 1]}~{plain}" if gap else f"a-{plain}"
            self.aliases[name] = _as_invalid(name, plain)


class Aliases:
    def __init__(self, partitions: int) -> None:
        self._partitions = partitions
        self._key = os.urandom(16)
        self._classes = SchedulerConfig().all_classes
        self.queue = Ordered("queue", [DEFAULT_QUEUE])
        self.pool = Ordered("pool", [DEFAULT_POOL])
        self.node = Ordered("node")
        """Executors and addresses too, since a label may hold any of them."""
        self.resource = Ordered("resource", [CPU, GPU, MEMORY, PODS, "gpu", "ephemeral-storage", JOBS, *_STORAGE])

    def settle(self) -> None:
        for each in (self.queue, self.pool, self.node, self.resource):
            each.settle()

    def opaque(self, name: str) -> str:
        """For what is only ever compared for equality. The key is thrown away, so a guess cannot be checked."""
        if name in ("", SCHEDULER):
            return name
        return _as_invalid(
            name, hashlib.blake2b(name.encode(errors="replace"), key=self._key, digest_size=8).hexdigest()
        )

    def job_set(self, name: str) -> str:
        if name in ("", SCHEDULER):
            return name
        digest, home = self.opaque(name)[:16], partition_of(name, self._partitions)
        candidates = (_as_invalid(name, f"set-{digest}-{salt}") for salt in itertools.count())
        return next(each for each in candidates if partition_of(each, self._partitions) == home)

    def identifier(self, text: str) -> str:
        """Ids say nothing but the time, and order jobs."""
        return text if ids.is_job_id(text) or ids.is_run_id(text) else self.opaque(text)

    def store(self, name: str) -> str:
        return f"s{self.opaque(name)}"

    def priority_class(self, name: str) -> str:
        return name if name in self._classes else self.opaque(name)

    def label(self, key: str) -> str:
        return key if key in (HOSTNAME_LABEL, NODE_NAME) else self.opaque(key)

    def value(self, text: str) -> str:
        """Of a label. A number stays, since affinity can compare it."""
        if text in self.node.aliases:
            return self.node(text)
        return text if _NUMBER.fullmatch(text) else self.opaque(text)


def _as_invalid(name: str, alias: str) -> str:
    """No limit on a name is below a client id's, so only longer ones need to keep their length."""
    size_bytes = len(name.encode(errors="replace"))
    alias += "\0" * ("\0" in name)
    return alias.ljust(size_bytes, "_") if size_bytes > MAX_CLIENT_ID_BYTES else alias
