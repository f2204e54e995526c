"""Making a run's pod, exactly once, or finding out why it cannot be made."""

import functools
import time
from http import HTTPStatus
from typing import Any

from google.protobuf.message import DecodeError

from armada_py.errors import InvalidInputError
from armada_py.executor.kubernetes import reports
from armada_py.executor.kubernetes.api import RefusedError, WithdrawnError
from armada_py.executor.kubernetes.objects import Objects, create_objects, objects_for
from armada_py.executor.kubernetes.pod import pod_for, submit_in
from armada_py.executor.kubernetes.statuses import Ending
from armada_py.executor.kubernetes.tracking import Tracked
from armada_py.executor.kubernetes.wire import POD
from armada_py.spec.terms import terms_of
from armada_py.state.states import Cause
from armada_py.text import quoted

STOPPED = Ending(Cause.LOST, "its executor was stopped")

_FIRST_PAUSE_S = 0.1
_LONGEST_PAUSE_S = 5
_INVALID = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)

_terms_for = functools.lru_cache(maxsize=256)(terms_of)


class Creation:
    def __init__(self, run: Tracked, hosts: list[str]) -> None:
        self.is_new = False
        """Whether this made the pod, and did not find it."""
        self.objects: Objects = []
        self._run = run
        self._shared = run.shared
        self._hosts = hosts
        self._unanswered = 0
        """How many requests may have made the pod without our hearing of it."""

    async def run(self) -> Ending | None:
        """Returns how the run ends, unless it has its pod and objects."""
        run = self._run
        if run.lease.assigned and not run.pod:
            await run.look_up()
            if not run.pod:
                message = "its pod was deleted, or never made, while its executor was away"
                return STOPPED if run.must_stop else Ending(Cause.EVICTED, message)
        try:
            pod, self.objects = self._describe()
        except (InvalidInputError, DecodeError) as error:
            # A pod that is adopted goes on, even if the settings have changed.
            return None if run.pod else Ending(Cause.START_FAILED, str(error))
        if not run.pod and (ending := await self._make(pod)):
            return ending
        if not run.lease.assigned:
            self._shared.outbox.put(reports.assigned(run.lease, run.pod), urgent=False)
        if self.objects and not (run.is_over or run.deletion or run.must_stop):
            try:
                self.objects = await create_objects(self._shared.api, self.objects, run.pod)
            except RefusedError as error:
                return _ending_for(error)
        return None

    def _describe(self) -> tuple[Any, Objects]:
        shared, lease = self._shared, self._run.lease
        if problem := _terms_for(lease.shape).problem:
            raise InvalidInputError(problem)
        shared.settings.check(lease.queue, submit_in(lease.shape))
        pod = pod_for(lease, shared.settings, shared.labels, shared.nodes.resources_of(lease.node) or (), self._hosts)
        return pod, objects_for(lease, pod, shared.settings)

    async def _make(self, pod: Any) -> Ending | None:
        run, pause_s, stuck_s = self._run, _FIRST_PAUSE_S, 0.0
        while True:
            ending = STOPPED if run.must_stop else None
            if self._shared.nodes.resources_of(run.lease.node) is None:
                ending = ending or Ending(Cause.RETURNED, f"node {quoted(run.lease.node)} has left the cluster")
            try:
                if not ending:
                    await self._attempt(pod)
            except WithdrawnError:
                pass
            except RefusedError as error:
                stuck_s = stuck_s or time.monotonic() + self._shared.settings.stuck_after_s
                if not _may_pass(error) or time.monotonic() >= stuck_s:
                    ending = _ending_for(error)
                elif pause_s >= 1:
                    run.note(_ending_for(error).message)
            if self._unanswered and not run.pod:
                await run.look_up()
                self._unanswered = 0
            if run.pod or ending:
                return None if run.pod else ending
            run.may_be_created = False
            await run.news(0 if run.must_stop else pause_s)
            pause_s = min(pause_s * 2, _LONGEST_PAUSE_S)

    async def _attempt(self, pod: Any) -> None:
        run, api = self._run, self._shared.api
        for kind, each in self.objects:  # So that no pod starts whose objects are going to be refused.
            await api.create(kind, each, dry_run=True, is_wanted=self._is_wanted)
        if run.lease.at_most_once and not run.lease.assigned:  # The log must say that it may have started.
            self._shared.outbox.put(reports.assigned(run.lease, pod))
            while not (run.lease.assigned or run.must_stop):
                await run.news()
        try:
            made = await api.create(POD, pod, is_wanted=self._may_send)
        except RefusedError as error:
            self._unanswered -= error.status != HTTPStatus.CONFLICT and error.status < HTTPStatus.INTERNAL_SERVER_ERROR
            raise
        self.is_new = True
        if not run.pod:
            run.see(made, False)

    def _is_wanted(self) -> bool:
        return not (self._run.must_stop or self._run.pod) and self._shared.may_launch()

    def _may_send(self) -> bool:
        if is_wanted := self._is_wanted():
            self._unanswered += 1
            self._run.may_be_created = True
        return is_wanted


def _may_pass(error: RefusedError) -> bool:
    """As when the job's last pod is not gone yet, a webhook is down, or a quota is used up."""
    is_over_quota = error.status == HTTPStatus.FORBIDDEN and "quota" in str(error) and "must specify" not in str(error)
    return is_over_quota or error.status == HTTPStatus.CONFLICT or error.status >= HTTPStatus.INTERNAL_SERVER_ERROR


def _ending_for(error: RefusedError) -> Ending:
    """What is invalid is so everywhere. What is forbidden here, another cluster may allow."""
    cause = Cause.START_FAILED if error.status in _INVALID else Cause.RETURNED
    return Ending(cause, f"Kubernetes refused it: {error}")
