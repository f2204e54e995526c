"""A round's part for services and deployments: the jobs that the scheduler itself submits and cancels."""

from collections.abc import Iterator
from typing import NamedTuple

from armada_py.events import Event, build
from armada_py.policy import deployments
from armada_py.policy.asks import NEVER
from armada_py.policy.index import Index

_MAX_SERVICES = 100
"""Keeps a round short. Its events wake the next one, which carries on."""


class Request(NamedTuple):
    """Events for a job set, in the name of a user."""

    queue: str
    job_set: str
    user: str
    events: list[Event]


class Controllers:
    def __init__(self, index: Index, now_ns: int, job_ids: Iterator[str]) -> None:
        self.requests: list[Request] = []
        self.control: list[Event] = []
        self.wake_ns = min((at_ns for at_ns in index.services.due_ns.values() if at_ns > now_ns), default=NEVER)
        for key in index.services.due(now_ns)[:_MAX_SERVICES]:
            self._tend(index, key, now_ns, job_ids)
        if deployment := index.deploying:
            move = deployments.next_move(index, deployment, job_ids)
            if isinstance(move, list):
                self.requests.append(Request(deployment.queue, deployment.name, deployment.owner, move))
            else:
                self.control.append(move)

    def _tend(self, index: Index, key: tuple[str, str], now_ns: int, job_ids: Iterator[str]) -> None:
        rolls = index.services.rolls(key)
        reason = "its service no longer has its role" if rolls else "its service was deleted"
        cancels = [build.cancel(job.id, reason) for job in index.services.strays(key)]
        for roll in rolls:
            cancels += roll.cancels(now_ns)
            submits, review = roll.launches(now_ns, job_ids)
            self.requests += [Request(*key, roll.service.owner, submits)] if submits else []
            self.control += [Event(roleReviewed=review)] if review else []
        self.requests += [Request(*key, build.SCHEDULER, cancels)] if cancels else []
