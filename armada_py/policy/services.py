"""The controller of services: it submits and cancels replicas, which are ordinary jobs in the service's job set."""

from collections.abc import Iterable, Iterator
from enum import StrEnum, auto

from armada_py.events import Event, build, pb
from armada_py.events.build import NS_PER_S
from armada_py.policy.asks import NEVER
from armada_py.policy.rollouts import Group, bounds_of, moves_for
from armada_py.spec.terms import terms_of
from armada_py.state.model import Control, Job
from armada_py.state.standing import Record, Role, Service
from armada_py.state.states import JobState

_Key = tuple[str, str]
"""A queue and a service's name."""

_MAX_DELAY_S = 60
_MEMORY_NS = 120 * NS_PER_S
_STRIKES_TO_STALL = 2
_MAX_STRIKES = 8
_MAX_TEXT = 500


class Condition(StrEnum):
    STARTING = auto()
    HEALTHY = auto()
    UNHEALTHY = auto()
    """It was healthy once, and goes on until its backup is."""
    FAILED = auto()
    """It did not become healthy in time."""
    STOPPING = auto()


def condition_of(job: Job) -> Condition:
    run = job.runs[-1] if job.runs and job.state is not JobState.QUEUED else None
    if job.cancel or (run and (run.stop or not run.live)):
        return Condition.STOPPING
    progress = job.progress
    if progress.healthy is None or (run and run.restarts > progress.restarts):
        return Condition.STARTING
    return Condition.HEALTHY if progress.healthy else Condition.UNHEALTHY if progress.was_healthy else Condition.FAILED


def role_of(job: Job) -> str:
    return replica.role if (replica := job.shape.terms.replica) else ""


def revision_of(job: Job) -> str:
    return replica.revision if (replica := job.shape.terms.replica) else ""


class Roll:
    """One role's replicas as they are, and what is to be done about them."""

    def __init__(self, service: Service, role: Role, jobs: Iterable[Job]) -> None:
        self.service, self.role = service, role
        self.record = service.records.get(role.name, Record())
        self.by_condition: dict[Condition, list[Job]] = {condition: [] for condition in Condition}
        for job in sorted(jobs, key=lambda job: job.id):
            self.by_condition[condition_of(job)].append(job)
        healthy, starting = self.by_condition[Condition.HEALTHY], self.by_condition[Condition.STARTING]
        self._latest = [job for job in (*healthy, *starting) if revision_of(job) == role.revision]
        self._old = [job for job in (*healthy, *starting) if revision_of(job) != role.revision]
        self.latest, self.old = _group(self._latest), _group(self._old)
        self.fallback = self._fallback()
        self.bounds = bounds_of(service, role.count, has_old=self.fallback is not None)
        leaving = len(self.by_condition[Condition.STOPPING]) + len(self.by_condition[Condition.FAILED])
        # A stalled revision has shown that its being healthy does not last, so no old replica is given up for it.
        trusted = Group(0, self.latest.size) if self.is_stalled else self.latest
        self.moves = moves_for(self.bounds, trusted, self.old, leaving, may_start_old=self.fallback is not None)

    @property
    def is_ready(self) -> bool:
        """Whether it has the replicas that it should have, all healthy, and no others."""
        counts = (self.latest.healthy, self.old.healthy, sum(map(len, self.by_condition.values())))
        return counts == (self.bounds.latest, self.bounds.wanted - self.bounds.latest, self.bounds.wanted)

    @property
    def due_ns(self) -> int:
        moves = self.moves
        if moves.stop_latest or moves.stop_old or self._has_proved_itself or any(self._dismissals(0)):
            return 0
        launch_ns = self._launches_from_ns if moves.start_latest or moves.start_old else NEVER
        return min([launch_ns, *map(_patience_ends_ns, self.by_condition[Condition.UNHEALTHY])])

    def cancels(self, now_ns: int) -> list[Event]:
        moves = self.moves
        events = [build.cancel(job.id, reason) for job, reason in self._dismissals(now_ns)]
        events += (build.cancel(job.id, "another version replaces it") for job in self._old[::-1][: moves.stop_old])
        events += (build.cancel(job.id, "the role has enough") for job in self._latest[::-1][: moves.stop_latest])
        return events

    def launches(self, now_ns: int, job_ids: Iterator[str]) -> tuple[list[Event], pb.RoleReviewed | None]:
        """The submits, and what to note."""
        moves, role, record, events = self.moves, self.role, self.record, list[Event]()
        review = pb.RoleReviewed(service=self.service.name, role=role.name)
        if self._has_proved_itself:
            review.stable_revision = role.revision
        if (moves.start_latest or moves.start_old) and now_ns >= self._launches_from_ns:
            record = record if record.launched_generation == self.service.generation else Record()
            has_lost_latest = self.latest.size < record.expected
            is_loss = has_lost_latest or bool(moves.start_old and record.launched_generation)
            is_forgiven = not self.is_stalled and now_ns >= record.launched_ns + self._memory_ns
            review.strikes = min((0 if is_forgiven else self.strikes) + is_loss, _MAX_STRIKES)
            review.launched_generation, review.healthy = (
                self.service.generation,
                max(self.latest.healthy, record.healthy),
            )
            review.expected = self.latest.size + moves.start_latest
            delay_s = min(1 << review.strikes >> 2, _MAX_DELAY_S)
            review.launched_ns = min(now_ns + delay_s * NS_PER_S, NEVER)
            not_before_ns = review.launched_ns if delay_s else 0
            for _ in range(moves.start_old):
                assert self.fallback
                events.append(_submit(self.fallback, next(job_ids), 0 if has_lost_latest else not_before_ns))
            events += (_submit(role, next(job_ids), not_before_ns) for _ in range(moves.start_latest))
        return events, review if review.stable_revision or review.launched_generation else None

    @property
    def strikes(self) -> int:
        """How many times lost replicas have been replaced since more of the latest revision were healthy than ever."""
        record = self.record
        is_stuck = record.launched_generation == self.service.generation and self.latest.healthy <= record.healthy
        return record.strikes if is_stuck else 0

    @property
    def is_stalled(self) -> bool:
        return self.strikes >= _STRIKES_TO_STALL and not self.is_proven

    @property
    def _launches_from_ns(self) -> int:
        """A replica that is rejected ends at once, so the delay in the job alone would not slow the next."""
        record = self.record
        return record.launched_ns if record.launched_generation == self.service.generation and record.strikes else 0

    @property
    def _memory_ns(self) -> int:
        """After so long with no loss, earlier ones no longer count."""
        replica = terms_of(self.role.template).replica
        return _MEMORY_NS + (replica.patience_ns if replica and not self.is_proven else 0)

    @property
    def is_proven(self) -> bool:
        """Whether the log says that all its replicas have been healthy on the latest revision."""
        return self.record.stable is not None and self.record.stable.revision == self.role.revision

    @property
    def _has_proved_itself(self) -> bool:
        return 0 < self.role.count <= self.latest.healthy and not self.is_proven

    def _fallback(self) -> Role | None:
        """The revision that old replicas are kept on: the last that was wholly healthy, or else one that is in part."""
        if stable := self.record.stable:
            return stable if stable.revision != self.role.revision else None
        healthy = {revision_of(job) for job in self._old[: self.old.healthy]}
        roles = (role for version in self.service.versions[::-1] for role in version.roles)
        return next((role for role in roles if role.name == self.role.name and role.revision in healthy), None)

    def _dismissals(self, now_ns: int) -> Iterator[tuple[Job, str]]:
        for job in self.by_condition[Condition.FAILED]:
            yield job, f"it never became healthy: {job.progress.message[:_MAX_TEXT]}"
        missing = self.role.count - self.latest.healthy - self.old.healthy
        for place, job in enumerate(self.by_condition[Condition.UNHEALTHY]):
            if place >= missing or _patience_ends_ns(job) <= now_ns:
                backup = "its backup is healthy" if place >= missing else "it waited for its backup in vain"
                yield job, f"it is unhealthy, and {backup}: {job.progress.message[:_MAX_TEXT]}"


class Services:
    """The live replicas of each service, and when each service next needs a round."""

    def __init__(self) -> None:
        self.replicas: dict[_Key, dict[Job, None]] = {}
        self.due_ns: dict[_Key, int] = {}
        self._known: dict[_Key, Service] = {}
        self._changed: set[_Key] = set()

    def register(self, control: Control) -> None:
        known = {(service.queue, service.name): service for service in control.services.values()}
        self._changed.update(key for key in (*known, *self._known) if known.get(key) is not self._known.get(key))
        self._known = known

    def refile(self, job: Job) -> None:
        self._changed.add(key := (job.job_set.queue, job.job_set.name))
        replicas = self.replicas.setdefault(key, {})
        if job.state.ended:
            replicas.pop(job, None)
        else:
            replicas[job] = None
        if not replicas:
            del self.replicas[key]

    def settle(self) -> None:
        """Call it after the others."""
        while self._changed:
            key = self._changed.pop()
            self.due_ns[key] = 0 if self.strays(key) else min((each.due_ns for each in self.rolls(key)), default=NEVER)
            if self.due_ns[key] == NEVER:
                del self.due_ns[key]

    def due(self, now_ns: int) -> list[_Key]:
        """In an order that does not depend on their names. Those that have been deleted come last."""
        due = {key for key, at_ns in self.due_ns.items() if at_ns <= now_ns}
        deleted = sorted(due - self._known.keys(), key=lambda key: min(job.id for job in self.replicas[key]))
        return [key for key in self._known if key in due] + deleted

    def rolls(self, key: _Key) -> list[Roll]:
        service, by_role = self._known.get(key), self._by_role(key)
        return [Roll(service, role, by_role.get(role.name, ())) for role in service.roles] if service else []

    def retired(self, key: _Key) -> list[Job]:
        """The replicas of roles and services that are gone."""
        roles = {role.name for role in self._known[key].roles} if key in self._known else set()
        retired = (job for name, jobs in self._by_role(key).items() if name not in roles for job in jobs)
        return sorted((job for job in retired if not job.cancel), key=lambda job: job.id)

    def strays(self, key: _Key) -> list[Job]:
        """Those of them that are to stop now. A healthy one goes on until the roles that remain are ready."""
        retired = self.retired(key)
        if retired and not all(roll.is_ready for roll in self.rolls(key)):
            return [job for job in retired if condition_of(job) is not Condition.HEALTHY]
        return retired

    def may_move(self, jobs: Iterable[Job]) -> list[Job]:
        """Of these replicas, as many as can be stopped now. Where none may be missing, that is one at a time."""
        jobs, held_back = dict.fromkeys(jobs), set[Job]()
        for key in dict.fromkeys((job.job_set.queue, job.job_set.name) for job in jobs):
            for roll in self.rolls(key):
                healthy = roll.by_condition[Condition.HEALTHY]
                spare = max(len(healthy) - min(roll.bounds.least_healthy, roll.role.count - 1), 0)
                held_back.update([job for job in healthy if job in jobs][spare:])
        return [job for job in jobs if job not in held_back]

    def _by_role(self, key: _Key) -> dict[str, list[Job]]:
        by_role: dict[str, list[Job]] = {}
        for job in self.replicas.get(key, ()):
            by_role.setdefault(role_of(job), []).append(job)
        return by_role


def _group(jobs: list[Job]) -> Group:
    healthy = sum(condition_of(job) is Condition.HEALTHY for job in jobs)
    return Group(healthy, len(jobs) - healthy)


def _patience_ends_ns(job: Job) -> int:
    assert job.shape.terms.replica
    return min(job.progress.changed_ns + job.shape.terms.replica.patience_ns, NEVER)


def _submit(role: Role, job_id: str, not_before_ns: int) -> Event:
    event = build.submit(job_id, pb.SubmitJob.FromString(role.template))
    event.submitJob.options.not_before_ns = not_before_ns
    return event
