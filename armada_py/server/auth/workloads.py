"""What the routes for services, stores, quotas and usage need. Each of those belongs to a queue."""

from typing import Any

from armada_py.api import workload_calls as calls
from armada_py.server.auth.access import Access
from armada_py.server.auth.callers import Verb
from armada_py.server.auth.needs import Need, require_jobs
from armada_py.server.services import known


def on_service(*verbs: Verb) -> Need:
    async def check(access: Access, request: Any) -> None:
        service = known(access.core, request.name, lambda queue: access.may(Verb.WATCH, queue))
        for verb in verbs:
            access.require_on(verb, service.queue)

    return Need(check)


async def _applying(access: Access, request: calls.ApplyService) -> None:
    """The answer shows the service, and a change of it cancels replicas."""
    for verb in (Verb.SUBMIT, Verb.CANCEL, Verb.WATCH):
        access.require_on(verb, request.queue)


async def _resizing(access: Access, request: calls.Resize) -> None:
    for verb in (Verb.SUBMIT, Verb.REPRIORITIZE):
        await require_jobs(access, verb, [request.job_id])


async def _watched(access: Access, answers: list[Any]) -> list[Any]:
    return [each for each in answers if access.may(Verb.WATCH, each.queue)]


async def _seen(access: Access, answers: list[Any]) -> list[Any]:
    return [each for each in answers if access.sees(each.queue)]


async def _asking_for_usage(access: Access, request: calls.GetUsage) -> None:
    if request.queue is not None:
        access.require_on(Verb.WATCH, request.queue)


APPLYING = Need(_applying)
CHANGING = on_service(Verb.SUBMIT, Verb.CANCEL, Verb.WATCH)
RESIZING = Need(_resizing)
OF_WATCHED_QUEUES = Need(after=_watched)
OF_SEEN_QUEUES = Need(after=_seen)
USAGE = Need(_asking_for_usage, _watched)
