"""What one caller may do, by its global permissions and the queues' definitions as they are now."""

import functools
from collections.abc import Iterable

from armada_py.api.armada_queues import api_queue
from armada_py.errors import NotFoundError, PermissionDeniedError
from armada_py.events import ids
from armada_py.server.auth.callers import ON_ANY_QUEUE, Caller, Permission, Verb
from armada_py.server.core import Core
from armada_py.spec.names import no_such_queue
from armada_py.state.model import Queue
from armada_py.text import quoted

_CLOCK_SKEW_MS = 3_600_000
_OVER_QUEUES = (*ON_ANY_QUEUE.values(), Permission.CREATE_QUEUE, Permission.DELETE_QUEUE, Permission.CORDON_QUEUE)


class Access:
    """For one request. The state must be fresh before it is asked."""

    def __init__(self, core: Core, caller: Caller) -> None:
        self.core = core
        self.caller = caller
        self._subjects = {("User", caller.name), *(("Group", group) for group in caller.groups)}
        if caller.executor:  # Its token's name may also be a user's.
            self._subjects = set()
        self._relied_on: set[tuple[Verb, str]] = set()

    def may(self, verb: Verb, queue: str) -> bool:
        return self.everywhere(verb) or verb in self.verbs_on(queue)

    def everywhere(self, verb: Verb) -> bool:
        return self.caller.has(ON_ANY_QUEUE[verb])

    def verbs_on(self, queue: str) -> set[str]:
        """Those that the queue itself grants. A deleted queue grants none."""
        if (found := self.core.state.control.queues.get(queue)) is None:
            return set()
        return {verb for subjects, verbs in _grants(found.details) if subjects & self._subjects for verb in verbs}

    def sees(self, queue: str) -> bool:
        """Whether it may know the queue's definition and load."""
        return any(map(self.caller.has, _OVER_QUEUES)) or bool(self.verbs_on(queue))

    def watched_queues(self) -> tuple[str, ...] | None:
        """None stands for all, deleted ones too."""
        if self.everywhere(Verb.WATCH):
            return None
        return tuple(queue for queue in self.core.state.control.queues if self.may(Verb.WATCH, queue))

    def require(self, permission: Permission) -> None:
        if not self.caller.has(permission):
            raise self.refusal(f"lacks the permission {permission}")

    def require_on(self, verb: Verb, queue: str) -> None:
        if not self.may(verb, queue):
            self.require_known(queue)
            raise self.refusal(
                f"lacks the verb {verb} on queue {quoted(queue)}, and the permission {ON_ANY_QUEUE[verb]}"
            )
        self._relied_on.add((verb, queue))

    def require_known(self, queue: str) -> None:
        """A spelling is suggested only from the queues that the caller sees."""
        queues = self.core.state.control.queues
        if queue not in queues:
            raise NotFoundError(no_such_queue(queue, filter(self.sees, queues)))

    async def require_on_jobs(self, verb: Verb, job_ids: Iterable[str]) -> list[str]:
        """Returns the ids that no job has."""
        if self.everywhere(verb):
            return []
        homes = await self.queues_of(job_ids)
        for job_id, queues in homes.items():
            if not all(self.may(verb, queue) for queue in queues):
                raise self.refusal(
                    f"lacks the verb {verb} on the queue of job {quoted(job_id)}, "
                    f"and the permission {ON_ANY_QUEUE[verb]}"
                )
            self._relied_on.update((verb, queue) for queue in queues)
        return [job_id for job_id, queues in homes.items() if not queues]

    async def queues_of(self, job_ids: Iterable[str], *, are_new: bool = False) -> dict[str, set[str]]:
        """Submitters choose ids, so one id may be in several queues. New ids seldom need the database."""
        homes: dict[str, set[str]] = {job_id: set() for job_id in job_ids}
        ended = set[str]()
        for partition in self.core.state.partitions:
            for job_id in homes.keys() & partition.jobs.keys():
                homes[job_id].add(partition.jobs[job_id].job_set.queue)
            ended |= homes.keys() & partition.tombstones.keys()
        if ended:  # A job that the state has forgotten ended long ago, so the views have it or have pruned it.
            await self.core.fresh_views()
        newest = self._newest_forgotten() if are_new else None
        wanted = [
            each
            for each, queues in homes.items()
            if each in ended or not (queues or (newest is not None and each >= newest))
        ]
        for job_id, queue in await self.core.queries.queues_of(wanted):
            homes[job_id].add(queue)
        return homes

    def _newest_forgotten(self) -> str:
        """An id begins with the time when it was made, which is before its job ended."""
        horizon_ns = max(partition.horizon_ns for partition in self.core.state.partitions)
        return ids.ulid_text((horizon_ns // 1_000_000 + _CLOCK_SKEW_MS) << 80) if horizon_ns else ""

    def require_executor(self, name: str) -> None:
        if not self.caller.executor:
            self.require(Permission.EXECUTE_JOBS)
        elif self.caller.executor != name:
            raise self.refusal(f"cannot act as executor {quoted(name)}. Start it with the --name that its token has")

    def recheck(self) -> None:
        """For a stream, which must not outlast what it was granted."""
        for verb, queue in tuple(self._relied_on):
            self.require_on(verb, queue)

    def refusal(self, what: str) -> PermissionDeniedError:
        caller = self.caller
        who = f"the token of executor {quoted(caller.executor)}" if caller.executor else f"user {quoted(caller.name)}"
        return PermissionDeniedError(f"{who} {what}")


@functools.lru_cache(maxsize=4096)
def _grants(details: bytes) -> list[tuple[frozenset[tuple[str, str]], tuple[str, ...]]]:
    return [
        (frozenset((subject.kind, subject.name) for subject in entry.subjects), tuple(entry.verbs))
        for entry in api_queue(Queue("", details=details)).permissions
    ]
